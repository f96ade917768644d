package cli

import (
	"fmt"
	"strings"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/tool"
)

// printOutcome gives the runtime's own account of a run, whatever the model says of it.
// Unless all is set, many like writes share a line.
func printOutcome(s *screen, r *run.Record, all bool) {
	var facts []string
	if r.Plan == "" {
		facts = append(facts, count(r.Turns, "turn"), count(int(r.Usage.InputTokens+r.Usage.OutputTokens), "token"))
	}
	if r.Usage.USD > 0 {
		facts = append(facts, fmt.Sprintf("$%.4f", r.Usage.USD))
	}
	if r.Status.Ended() {
		facts = append(facts, span(r.EndedAt.Sub(r.CreatedAt)))
	}
	s.print("%s  %s\n", bold(inColourOf(r.Status, r.Status)), faint(strings.Join(facts, ", ")))
	if r.Error != nil {
		s.labelled(red("  "+r.Error.Code+":"), r.Error.Message)
	}
	if !r.DryRun {
		printWrites(s, r, all)
	}
	for _, d := range r.Deliveries {
		if d.Status != run.Delivered && d.Reason != "" {
			s.print("  %s  %s of %s: %s\n", yellow("undelivered"), d.Receiver, d.Event, d.Reason)
		}
	}
}

func printWrites(s *screen, r *run.Record, all bool) {
	writes := where(r.Calls, func(c run.CallRecord) bool { return c.Effect == tool.Write })
	var rows [][]any
	counted := false
	for _, kind := range alike(writes, func(c run.CallRecord) string {
		// A write that someone must go and check always has its own line.
		if all || len(writes) <= maxListed || c.Status == run.CallUnknown {
			return c.ID
		}
		fate, detail := fateOf(c)
		return fate + " " + detail + " " + c.Tool
	}) {
		fate, detail := fateOf(kind[0])
		if len(kind) > maxAlike {
			words := fmt.Sprintf("%s  %s  (%s)", text.Cut(kind[0].Tool, 80), idRanges(kind), detail)
			rows, counted = append(rows, []any{inColourOf(kind[0].Status, fate), bold(count(len(kind), "write")), words}), counted || !waits(kind[0])
			continue
		}
		for _, c := range kind {
			rows = append(rows, []any{inColourOf(c.Status, fate), faint(c.ID), describe(c) + "  (" + detail + ")"})
		}
	}
	if s.table("  ", nil, rows); len(rows) == 0 {
		s.print("  No write was sent.\n")
	} else if counted {
		s.print("  %s\n", faint("For a line each: cordon show "+r.ID+" --all"))
	}
}

// fateOf says whether a write went out, and on whose word or why not.
func fateOf(c run.CallRecord) (fate, detail string) {
	switch c.Status {
	case run.CallSucceeded:
		return "sent", authority(c)
	case run.CallFailed:
		return "failed", authority(c)
	case run.CallUnknown:
		if c.Late != nil {
			return "unknown", "it was later found to have " + string(c.Late.Status)
		}
		return "unknown", "it may have taken effect: check before you send it again"
	case run.CallWaiting:
		return "waiting", "for approval"
	case run.CallPending:
		return "queued", authority(c)
	case run.CallRejected:
		return "refused", "rejected by " + c.Approval.DecidedBy
	case run.CallDenied:
		if c.Verdict == nil || c.Verdict.Ruling != "deny" {
			return "refused", "denied by the network guard"
		}
		return "refused", "denied by " + ruleName(c.Verdict)
	default:
		return "not sent", string(c.Status)
	}
}

func authority(c run.CallRecord) string {
	switch approval := c.Approval; {
	case approval != nil && approval.Replaces != "":
		return "edited and approved by " + approval.DecidedBy
	case approval != nil:
		return "approved by " + approval.DecidedBy
	default:
		return "allowed by " + ruleName(c.Verdict)
	}
}

// ruleName shortens "rule 3: CONDITION" to "rule 3".
func ruleName(gate *run.Verdict) string {
	if gate == nil {
		return "the gate"
	}
	switch name, _, _ := strings.Cut(gate.Rule, ":"); {
	case strings.HasPrefix(name, "rule "):
		return name
	case name == "egress":
		return "the network guard"
	case name == "safe_mode":
		return "Safe Mode"
	default:
		return gate.Rule
	}
}

func printNextSteps(s *screen, r *run.Record) {
	waiting, later := waitingCalls(r)
	switch {
	case severalWait(r):
		printBatchCommands(s, r.Batch.ID, r.Approvers)
	case len(waiting) > 0:
		printWhoDecides(s, r.Approvers)
		for _, c := range waiting {
			s.print("  cordon approve %s\n  cordon reject %[1]s --reason TEXT\n", c.Approval.ID)
		}
	}
	if len(later) > 0 {
		id := later[0].Approval.ID
		if len(later) > 1 {
			id = (&run.Call{Turn: later[0].Turn}).BatchID(r.ID)
		}
		s.print("\nAlso waiting, for a decision of its own: %s.\n  cordon show %s\n", idRanges(later), id)
	}
}

func printWhoDecides(s *screen, approvers []string) {
	if len(approvers) > 0 {
		s.print("\nWith the key of %s:\n", strings.Join(approvers, " or "))
	} else {
		s.print("\nTo decide:\n")
	}
}
