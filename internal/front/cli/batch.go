package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/client"
	"github.com/cordon/cordon/internal/front/service"
)

// severalWait reports whether a run's waiting calls are best shown as a batch.
func severalWait(r *run.Record) bool { return r.Batch != nil && len(r.Batch.Calls) > 1 }

func callsOf(b *service.Batch) (calls []run.CallRecord) {
	for _, q := range b.Approvals {
		calls = append(calls, run.CallRecord{ID: q.Call, Tool: q.Tool, Status: q.Status, Request: q.Request, Verdict: q.Verdict, Approval: &q.ApprovalRecord})
	}
	return calls
}

func waits(c run.CallRecord) bool { return c.Status == run.CallWaiting }

// waitingCalls parts the calls that wait into the record's batch and the rest. The rest are
// the model's own, which came in the same reply as a program and are sent after it.
func waitingCalls(r *run.Record) (first, later []run.CallRecord) {
	first = where(r.Calls, waits)
	if r.Batch == nil {
		return first, nil
	}
	inBatch := among(r.Batch.Calls)
	return where(first, inBatch), slices.DeleteFunc(first, inBatch)
}

func among(ids []string) func(run.CallRecord) bool {
	set := map[string]bool{}
	for _, id := range ids {
		set[id] = true
	}
	return func(c run.CallRecord) bool { return set[c.ID] }
}

// printWaiting prints what a run waits on.
func printWaiting(s *screen, r *run.Record) {
	first, _ := waitingCalls(r)
	if severalWait(r) {
		printBatch(s, r.ID, r.Batch, first)
		printMadeBy(s, r.ID, first[0])
		return
	}
	for _, c := range first {
		printApproval(s, r, c)
	}
}

func printMadeBy(s *screen, runID string, c run.CallRecord) {
	if c.Parent != "" {
		s.print("  %s\n", faint("Made by the program "+c.Parent+". To read it: cordon show "+runID+" "+c.Parent))
	}
}

func printProgram(s *screen, p *service.Program) {
	if p != nil {
		s.print("\nMade by the program %s, in %s:\n", p.Call, p.Language)
		s.block(requestMargin, strings.TrimRight(p.Code, "\n"))
	}
}

func printBatch(s *screen, runID string, b *run.BatchRecord, calls []run.CallRecord) {
	waiting := where(calls, waits)
	if len(waiting) > 0 {
		s.print("\n%s Waiting to be sent: %s.\n", bold(yellow("Approval needed.")), count(len(waiting), "request"))
	}
	var state func(run.CallRecord) any
	if len(waiting) < len(calls) {
		state = func(c run.CallRecord) any { return inColourOf(c.Status, decided(c)) }
	}
	printRows(s, runID, calls, state)
	var facts [][]any
	for _, kind := range alike(waiting, func(c run.CallRecord) string { return whyAsked(c.Verdict) }) {
		why := whyAsked(kind[0].Verdict)
		if len(kind) < len(waiting) {
			why += "  (" + idRanges(kind) + ")"
		}
		facts = append(facts, []any{faint("Why"), why})
	}
	facts = append(facts, []any{faint("Digest"), b.Digest})
	if len(waiting) > 0 {
		facts = append(facts, []any{faint("Expires"), clock(b.ExpiresAt) + ", " + timeLeft(b.ExpiresAt)})
	}
	s.table("  ", nil, facts)
}

func decided(c run.CallRecord) string {
	switch c.Approval.Decision {
	case run.Reject:
		return "rejected by " + c.Approval.DecidedBy
	case run.Approve:
		return string(c.Status) + ", " + authority(c)
	}
	return strings.Replace(string(c.Status), string(run.CallWaiting), "waiting", 1)
}

func (a *app) showBatch(ctx context.Context, api *client.Client, id string) error {
	b, err := api.Batch(ctx, id)
	if err != nil {
		return err
	}
	return a.result(b, func() {
		a.out.print("Batch of %s  %s\n", bold(b.Agent), faint(b.ID))
		a.out.table("  ", nil, [][]any{{faint("Run"), b.Run}, {faint("Started by"), b.StartedBy}, {faint("Prompt"), text.Cut(b.Prompt, 2000)}})
		printProgram(a.out, b.Program)
		printBatch(a.out, b.Run, &b.BatchRecord, callsOf(b))
		if len(b.Calls) == 0 {
			return
		}
		printBatchCommands(a.out, b.ID, b.Approvers)
		if b.URL != "" {
			a.out.print("\nWhoever has this link can open the batch while the server runs:\n  %s\n", b.URL)
		}
	})
}

func printBatchCommands(s *screen, id string, approvers []string) {
	printWhoDecides(s, approvers)
	s.print("  cordon approve %s\n  cordon approve %[1]s --except CALL,CALL\n  cordon reject %[1]s --reason TEXT\n", id)
}

// callsFlag is the value of --except. It refuses an empty one, so that
// `--except "$UNSET"` cannot send everything.
type callsFlag struct{ ids *[]string }

func (f callsFlag) String() string { return strings.Join(*f.ids, ",") }
func (f callsFlag) Type() string   { return "CALLS" }

func (f callsFlag) Set(list string) error {
	ids := splitIDs(list)
	if len(ids) == 0 {
		return errors.New("name calls, as in t2c3,t2c7, or leave the flag out")
	}
	*f.ids = append(*f.ids, ids...)
	return nil
}

func splitIDs(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }

// stranger returns the first of ids that is not among calls, or "".
func stranger(ids []string, calls []run.CallRecord) string {
	for _, id := range ids {
		if !slices.ContainsFunc(calls, func(c run.CallRecord) bool { return c.ID == id }) {
			return id
		}
	}
	return ""
}
