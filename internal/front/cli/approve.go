package cli

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/client"
	"github.com/cordon/cordon/internal/front/service"
)

func (a *app) approveCommand() *cobra.Command {
	var edit string
	cmd := a.decisionCommand(run.Approve, &edit, `Approve a waiting call, and follow its run.

"cordon show ID" prints the request that will be sent. With --edit, the new arguments make a new
request, which must pass the agent's rules too.`)
	cmd.Example = `  cordon show apr_… --arguments > refund.json    # then change the file
  cordon approve apr_… --edit refund.json --reason "Only the shipping"`
	cmd.Flags().Var(fileFlag{&edit}, "edit", "JSON or YAML that replaces all of the call's arguments (- for stdin)")
	return cmd
}

func (a *app) rejectCommand() *cobra.Command {
	return a.decisionCommand(run.Reject, new(string), `Reject a waiting call, and follow its run.

The call is never sent. The model is told the reason, and goes on.`)
}

func (a *app) decisionCommand(decision run.Decision, edit *string, help string) *cobra.Command {
	answer := service.Answer{Decision: decision}
	var cmd *cobra.Command
	cmd = a.command(string(decision)+" ID", help, func(ctx context.Context, args []string) (err error) {
		id := args[0]
		if run.ValidID(id) {
			return badUsage("%s is a run, and this needs one of its approvals: `cordon show %[1]s` lists them", id)
		}
		if cmd.Flags().Changed("digest") && answer.Digest == "" {
			return badUsage("--digest is empty: give the digest that `cordon show %s` prints", id)
		}
		if answer.Arguments, err = readValue(ctx, *edit); err != nil {
			return err
		}
		if answer.Arguments != nil && answer.Arguments[0] != '{' {
			return badUsage("%s must hold the call's arguments as an object: `cordon show %s --arguments` prints them", *edit, id)
		}
		api, err := a.connect()
		if err != nil {
			return err
		}
		runID, callID, _ := run.ParseApprovalID(id)
		if err := a.checkReach(ctx, api, runID, func(c run.CallRecord) bool {
			return c.Status == run.CallPending || c.ID == callID && c.Status == run.CallWaiting && decision == run.Approve
		}); err != nil {
			return err
		}
		r, err := api.Decide(ctx, id, answer)
		if err != nil {
			return a.whereSettingsLive(err)
		}
		p := a.newProgress(r)
		p.skipTo(r, callID)
		return a.follow(ctx, api, r, p)
	})
	cmd.Flags().StringVar(&answer.Reason, "reason", "", "`TEXT` that says why, for the record")
	cmd.Flags().StringVar(&answer.Digest, "digest", "", "decide only if the request has this `SHA256`")
	return cmd
}

func printApproval(s *screen, r *run.Record, c run.CallRecord) {
	s.print("\n%s %s asks to send this, as %s:\n", bold(yellow("Approval needed.")), c.Tool, c.ID)
	printRequest(s, r.ID, c)
	s.table("    ", nil, [][]any{
		{faint("Why"), whyAsked(c.Verdict)},
		{faint("Digest"), c.Approval.Digest},
		{faint("Expires"), clock(c.Approval.ExpiresAt) + ", " + timeLeft(c.Approval.ExpiresAt)},
	})
}

func whyAsked(gate *run.Verdict) string {
	switch gate.Rule {
	case "default":
		return "a write waits for a person unless a rule allows it"
	case "safe_mode":
		return "Safe Mode is on"
	default:
		return strings.TrimSpace(strings.Join(strings.Fields(gate.Rule), " ") + "  " + gate.Reason)
	}
}

func timeLeft(expires time.Time) string {
	if left := time.Until(expires); left > 0 {
		return "in " + span(left)
	}
	return "which has passed"
}

// mayApprove avoids a question whose answer the stack would refuse.
func mayApprove(ctx context.Context, api *client.Client, r *run.Record) bool {
	me, err := api.Whoami(ctx)
	head := run.Run{StartedBy: r.StartedBy}
	return err == nil && me.Has(service.RoleApprove) && head.MayDecide(r.Approvers, me.Name, run.Approve) == nil && len(waitingCalls(r)) > 0
}

// askApproval shows the whole of the next waiting request, and sends the
// person's decision with the digest of what was shown.
func (a *app) askApproval(ctx context.Context, api *client.Client, r *run.Record) (decided bool, err error) {
	c := waitingCalls(r)[0]
	whole, err := api.Approval(ctx, c.Approval.ID)
	if err != nil {
		return false, err
	}
	c.Request, c.Verdict, c.Approval = whole.Request, whole.Verdict, &whole.ApprovalRecord
	printApproval(a.stderr, r, c)
	if err := a.checkReach(ctx, api, r.ID, func(other run.CallRecord) bool { return other.ID == c.ID }); err != nil {
		return false, err
	}

	if err := a.beginApproval(); err != nil {
		return false, err
	}
	answer := service.Answer{Digest: c.Approval.Digest}
	for answer.Decision == "" {
		// The target again, since a long body has pushed it off the screen.
		line, err := a.ask(ctx, "Send "+target(c.Request)+"? [y]es, [n]o, Enter for later:")
		switch line = strings.ToLower(line); {
		case err != nil || line == "":
			return false, nil //nolint:nilerr // Ctrl-C and Ctrl-D mean later too
		case line == "y" || line == "yes":
			answer.Decision = run.Approve
		case line == "n" || line == "no":
			answer.Decision = run.Reject
			if answer.Reason, err = a.ask(ctx, "Reason, for the model (optional):"); err != nil {
				return false, nil //nolint:nilerr // likewise
			}
		}
	}
	_, err = api.Decide(ctx, c.Approval.ID, answer)
	if refusal, ok := errors.AsType[*service.Error](err); ok && refusal.Status == http.StatusConflict {
		a.warn(refusal.Message) // it expired, or somebody else was first
		err = nil
	}
	a.stderr.print("\n")
	return true, err
}
