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

// A plan of up to maxWhole writes prints each request by itself.
const maxWhole = 3

func (a *app) applyCommand() *cobra.Command {
	var yes bool
	var except []string
	cmd := a.command("apply RUN", `Send the writes that a dry run planned.

They go unchanged, in order and once, with no model call. The first that does not succeed stops the
rest. Make the plan with "cordon run --dry-run --allow-reads".`,
		a.connected(func(ctx context.Context, api *client.Client, args []string) error {
			kept := func(c run.CallRecord) bool { return planned(c) && !slices.Contains(except, c.ID) }
			if err := a.checkReach(ctx, api, args[0], kept); err != nil {
				return err
			}
			if !yes {
				if err := a.confirmPlan(ctx, api, args[0], except); err != nil {
					return err
				}
			}
			r, err := api.Apply(ctx, args[0], except...)
			if err != nil {
				return a.whereSettingsLive(err)
			}
			return a.follow(ctx, api, r, a.newProgress(r))
		}))
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not show the plan and ask")
	cmd.Flags().Var(callsFlag{&except}, "except", "leave out these writes, such as t2c3,t2c7")
	return cmd
}

func (a *app) confirmPlan(ctx context.Context, api *client.Client, id string, except []string) error {
	r, err := api.Run(ctx, id)
	if err != nil {
		return err
	}
	if why := whyNotApplicable(r); why != "" {
		return errors.New(why)
	}
	if other := stranger(except, where(r.Calls, planned)); other != "" {
		return badUsage("--except has %.80q, which is not one of the plan's writes: `cordon show %s` lists them", other, id)
	}
	if !a.canAsk() {
		return badUsage("there is no terminal to ask on: read the plan with `cordon show %s`, then add --yes", id)
	}
	excepted := func(c run.CallRecord) bool { return slices.Contains(except, c.ID) }
	leftOut := where(r.Calls, excepted)
	r.Calls = slices.DeleteFunc(r.Calls, excepted)
	writes := len(where(r.Calls, planned))
	if writes == 0 {
		return errors.New("--except leaves out every write, so there is nothing to apply")
	}
	for i, c := range r.Calls {
		if planned(c) && writes <= maxWhole {
			if r.Calls[i].Request, err = api.CallRequest(ctx, id, c.ID); err != nil {
				return err
			}
		}
	}
	if printPlannedCalls(a.stderr, r, false); len(leftOut) > 0 {
		a.stderr.print("Left out, for good: %s.\n", idRanges(leftOut))
	}
	answer, err := a.ask(ctx, "Send "+count(writes, "write")+`? Only "yes" will:`)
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

func printPlan(s *screen, r *run.Record, all bool) {
	printPlannedCalls(s, r, all)
	if why := whyNotApplicable(r); why != "" {
		s.print("Nothing to apply: %s.\n", why)
	} else {
		s.print("To send exactly these: %s\n", bold("cordon apply "+r.ID))
	}
}

func plannedBy(c run.CallRecord) string {
	if c.Verdict.Asks() {
		return "needs approval, by " + ruleName(c.Verdict)
	}
	return "allowed by " + ruleName(c.Verdict)
}

func refused(c run.CallRecord) bool { return c.Status == run.CallDenied || c.Status == run.CallInvalid }
func unread(c run.CallRecord) bool  { return c.Status == run.CallPreviewed && !planned(c) }

func printPlannedCalls(s *screen, r *run.Record, all bool) {
	writes := where(r.Calls, planned)
	asRows := !all && len(writes) > maxWhole
	if asRows {
		printRows(s, r.ID, writes, nil)
		for _, kind := range alike(writes, plannedBy) {
			s.print("  %s %s  %s\n", green("+"), idRanges(kind), faint("("+plannedBy(kind[0])+")"))
		}
		s.print("\n")
	}
	listed := where(r.Calls, func(c run.CallRecord) bool { return planned(c) && !asRows || refused(c) || unread(c) })
	for _, kind := range alike(listed, func(c run.CallRecord) string {
		if all || planned(c) || len(listed) <= maxListed {
			return c.ID
		}
		return kindOf(c) + " " + c.Reason
	}) {
		switch c := kind[0]; {
		case planned(c):
			s.print("  %s %s %s  %s\n", green("+"), c.ID, bold(c.Tool), faint("("+plannedBy(c)+")"))
			printRequest(s, r.ID, c)
		case unread(c):
			s.print("  %s %s %s  %s\n", yellow("?"), c.ID, describe(c), faint("(a read, not made)"))
		default:
			s.print("  %s %s %s  %s\n", red("x"), c.ID, describe(c), faint("("+string(c.Status)+")"))
			s.block("    ", c.Reason)
		}
		if len(kind) > 1 {
			s.print("    Likewise %s.\n", idRanges(kind[1:]))
		}
		s.print("\n")
	}
	totals := fmt.Sprintf("%s to send, %s refused", count(len(writes), "write"), count(len(where(r.Calls, refused)), "call"))
	if n := len(where(r.Calls, unread)); n > 0 {
		totals += ", " + count(n, "read") + " not made"
	}
	s.print("%s %s.\n", bold("Plan:"), totals)
}
