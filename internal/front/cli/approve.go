package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
)

func (a *app) approveCommand() *cobra.Command {
	answer, edit := &service.Answer{Decision: run.Approve}, new(string)
	cmd := a.decisionCommand(answer, edit, `Approve a waiting call or a batch, and follow its run.

"cordon show ID" prints what will be sent. A batch's id approves all of it that still waits, and
rejects the calls in --except. With --edit, a call's new arguments make a new request, which must
pass the agent's rules too.`)
	cmd.Example = `  cordon approve bat_… --except t2c3,t2c7 --reason "Those two are not duplicates"
  cordon show apr_… --arguments > refund.json    # then change the file
  cordon approve apr_… --edit refund.json --reason "Only the shipping"`
	cmd.Flags().Var(callsFlag{&answer.Except}, "except", "reject these calls of a batch, such as t2c3,t2c1.17")
	cmd.Flags().Var(fileFlag{edit}, "edit", "JSON or YAML that replaces all of the call's arguments (- for stdin)")
	return cmd
}

func (a *app) rejectCommand() *cobra.Command {
	return a.decisionCommand(&service.Answer{Decision: run.Reject}, new(string), `Reject a waiting call or a batch, and follow its run.

What is rejected is never sent. The model is told the reason, and goes on.`)
}

func (a *app) decisionCommand(answer *service.Answer, edit *string, help string) *cobra.Command {
	var cmd *cobra.Command
	cmd = a.command(string(answer.Decision)+" ID", help, func(ctx context.Context, args []string) (err error) {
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
		named := func(c run.CallRecord) bool { return c.ID == callID }
		if _, _, ok := run.ParseBatchID(id); ok {
			// A turn can have several batches, and only the stack knows which calls are in this one.
			b, err := api.Batch(ctx, id)
			if err != nil {
				return err
			}
			var ids []string
			for _, q := range b.Approvals {
				ids = append(ids, q.Call)
			}
			runID, named = b.Run, among(ids)
		}
		if err := a.checkReach(ctx, api, runID, sentAfter(*answer, named)); err != nil {
			return err
		}
		r, err := api.Decide(ctx, id, *answer)
		if err != nil {
			return a.whereSettingsLive(err)
		}
		p := a.newProgress(r)
		p.skipTo(r, named)
		return a.follow(ctx, api, r, p)
	})
	cmd.Flags().StringVar(&answer.Reason, "reason", "", "`TEXT` that says why, for the record")
	cmd.Flags().StringVar(&answer.Digest, "digest", "", "decide only if the request, or the batch, has this `SHA256`")
	return cmd
}

// sentAfter says which calls an answer to the named ones lets go. Even a
// rejection frees those that were queued behind it.
func sentAfter(answer service.Answer, named func(run.CallRecord) bool) func(run.CallRecord) bool {
	return func(c run.CallRecord) bool {
		return c.Status == run.CallPending || waits(c) && named(c) && answer.Decision == run.Approve && !slices.Contains(answer.Except, c.ID)
	}
}

func printApproval(s *screen, r *run.Record, c run.CallRecord) {
	s.print("\n%s %s asks to send this, as %s:\n", bold(yellow("Approval needed.")), c.Tool, c.ID)
	printRequest(s, r.ID, c)
	s.table("    ", nil, [][]any{
		{faint("Why"), whyAsked(c.Verdict)},
		{faint("Digest"), c.Approval.Digest},
		{faint("Expires"), clock(c.Approval.ExpiresAt) + ", " + timeLeft(c.Approval.ExpiresAt)},
	})
	printMadeBy(s, r.ID, c)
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
