package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/client"
	"github.com/cordon/cordon/internal/tool"
)

func (a *app) applyCommand() *cobra.Command {
	var yes bool
	cmd := a.command("apply RUN", `Send the writes that a dry run planned.

They go unchanged, in order and once, with no model call. The first that does not succeed stops the
rest. Make the plan with "cordon run --dry-run --allow-reads".`,
		a.connected(func(ctx context.Context, api *client.Client, args []string) error {
			if err := a.checkReach(ctx, api, args[0], planned); err != nil {
				return err
			}
			if !yes {
				if err := a.confirmPlan(ctx, api, args[0]); err != nil {
					return err
				}
			}
			r, err := api.Apply(ctx, args[0])
			if err != nil {
				return a.whereSettingsLive(err)
			}
			return a.follow(ctx, api, r, a.newProgress(r))
		}))
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not show the plan and ask")
	return cmd
}

func (a *app) confirmPlan(ctx context.Context, api *client.Client, id string) error {
	r, err := api.Run(ctx, id)
	if err != nil {
		return err
	}
	if why := whyNotApplicable(r); why != "" {
		return errors.New(why)
	}
	if !a.canAsk() {
		return badUsage("there is no terminal to ask on: read the plan with `cordon show %s`, then add --yes", id)
	}
	for i, c := range r.Calls {
		if planned(c) {
			if r.Calls[i].Request, err = api.CallRequest(ctx, id, c.ID); err != nil {
				return err
			}
		}
	}
	printPlannedCalls(a.stderr, r)
	answer, err := a.ask(ctx, "Send "+count(r.Writes[run.CallPreviewed], "write")+`? Only "yes" will:`)
	if err != nil || !strings.EqualFold(answer, "yes") {
		return errors.New("nothing was sent: the plan can still be applied")
	}
	a.stderr.print("\n")
	return nil
}

func planned(c run.CallRecord) bool { return c.Status == run.CallPreviewed && c.Effect == tool.Write }

// whyNotApplicable spares a person from reading a plan that the stack would
// refuse. The stack has the last word.
func whyNotApplicable(r *run.Record) string {
	unread := func(c run.CallRecord) bool { return c.Status == run.CallPreviewed && !planned(c) }
	switch {
	case !r.DryRun:
		return "this is not a dry run: make a plan with `cordon run --dry-run --allow-reads`"
	case r.AppliedAs != "":
		return "this plan was already applied, as run " + r.AppliedAs
	case r.Status != run.Succeeded:
		return "the dry run is " + string(r.Status) + ", so its plan is not complete"
	case slices.ContainsFunc(r.Calls, unread):
		return "a read was only previewed, so this plan rests on data that the model never saw: make it again with --allow-reads"
	case !slices.ContainsFunc(r.Calls, planned):
		return "this plan has no writes"
	}
	return ""
}

func printPlan(s *screen, r *run.Record) {
	printPlannedCalls(s, r)
	if why := whyNotApplicable(r); why != "" {
		s.print("Nothing to apply: %s.\n", why)
	} else {
		s.print("To send exactly these: %s\n", bold("cordon apply "+r.ID))
	}
}

func printPlannedCalls(s *screen, r *run.Record) {
	var send, refused, unread int
	for _, c := range r.Calls {
		switch {
		case planned(c):
			send++
			note := "allowed by " + ruleName(c.Verdict)
			if c.Verdict.Asks() {
				note = "needs approval, by " + ruleName(c.Verdict)
			}
			s.print("  %s %s %s  %s\n", green("+"), c.ID, bold(c.Tool), faint("("+note+")"))
			printRequest(s, r.ID, c)
			s.print("\n")
		case c.Status == run.CallPreviewed:
			unread++
			s.print("  %s %s %s  %s\n\n", yellow("?"), c.ID, describe(c), faint("(a read, not made)"))
		case c.Status == run.CallDenied || c.Status == run.CallInvalid:
			refused++
			s.print("  %s %s %s  %s\n", red("x"), c.ID, describe(c), faint("("+string(c.Status)+")"))
			s.block("    ", c.Reason)
			s.print("\n")
		}
	}
	totals := fmt.Sprintf("%s to send, %s refused", count(send, "write"), count(refused, "call"))
	if unread > 0 {
		totals += ", " + count(unread, "read") + " not made"
	}
	s.print("%s %s.\n", bold("Plan:"), totals)
}
