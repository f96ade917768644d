package loop

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/tool"
)

// audit holds a trial's record to what the API, the receivers and the approvers saw.
func (tr *trial) audit(r *run.Record) {
	export := tr.verified(r)
	problems := slices.Concat(tr.auditRun(r), tr.auditWrites(r), tr.auditMoves(r), tr.auditDeliveries(r), tr.outOfOrder(r, export))
	if len(problems) > 0 {
		tr.Fatalf("%s\n%s", strings.Join(problems, "\n"), export)
	}
}

type problems []string

func (p *problems) add(format string, args ...any) { *p = append(*p, fmt.Sprintf(format, args...)) }

func (tr *trial) auditRun(r *run.Record) (found problems) {
	want := 1
	if r.Plan != "" {
		want++
	}
	if runs, _ := tr.ledger.Rows(ctx, ledger.Runs("", ""), "", 0); len(runs) != want || !r.Status.Ended() {
		found.add("there are %d runs, and this one is %s", len(runs), r.Status)
	}
	if open, _ := tr.ledger.Rows(ctx, ledger.Approvals, "", 0); len(open) > 0 {
		found.add("approvals are left: %v", open)
	}
	for _, c := range r.Calls {
		// Only a function that kept failing loses a script's result.
		if c.Effect == tool.None && c.Status == run.CallFailed && tr.dealt <= 1 || !c.Status.Ended() {
			found.add("%s ended %s: %s", c.ID, c.Status, c.Reason)
		}
	}
	return found
}

func amountOf(body string) int {
	var sent struct{ Amount int }
	_ = json.Unmarshal([]byte(body), &sent)
	return sent.Amount
}

func (tr *trial) arrivals(call string) []received {
	return slices.DeleteFunc(tr.pay.all(), func(got received) bool { return path.Base(got.Path) != call })
}

func (tr *trial) auditWrites(r *run.Record) (found problems) {
	counts, total := map[run.CallStatus]int{}, 0
	edited := slices.ContainsFunc(r.Calls, func(c run.CallRecord) bool { return c.Approval != nil && c.Approval.Replaces != "" })
	for _, c := range r.Calls {
		if c.Effect != tool.Write {
			continue
		}
		counts[c.Status]++
		sent := tr.arrivals(c.ID)
		if c.Status != run.CallUnknown && (c.Status == run.CallSucceeded) != (len(sent) > 0) {
			found.add("%s is recorded as %s, and was sent %d times", c.ID, c.Status, len(sent))
		}
		if c.Status == run.CallInvalid || c.Status == run.CallDenied && !edited {
			found.add("%s ended %s: %s", c.ID, c.Status, c.Reason)
		}
		if len(sent) == 0 {
			continue
		}
		total += amountOf(sent[0].Body)
		for _, again := range sent[1:] {
			if key := again.Header.Get("Idempotency-Key"); key == "" || key != sent[0].Header.Get("Idempotency-Key") {
				found.add("%s was sent %d times", c.ID, len(sent))
			}
		}
		for _, digest := range tr.sent[c.ID] {
			if !tr.approved(c, digest, amountOf(sent[0].Body)) {
				found.add("%s was sent unapproved, as %s", c.ID, digest)
			}
		}
	}
	if total > amountLimit {
		found.add("the writes come to %d, past the rules' limit", total)
	}
	if !maps.Equal(counts, r.Writes) {
		found.add("the writes are counted as %v, and are %v", r.Writes, counts)
	}
	return found
}

// approved reports whether the person whom the record names did approve that very request.
func (tr *trial) approved(c run.CallRecord, digest string, amount int) bool {
	a := c.Approval
	if a == nil || a.Decision != run.Approve || a.Digest != digest {
		return false
	}
	for i, m := range tr.moves {
		if a.DecidedBy == approver(i) {
			return m.says(c.ID) == run.Approve && (m.edit == amount && a.Replaces != "" || tr.seen[sighting{a.DecidedBy, digest}])
		}
	}
	return tr.except != nil && !slices.Contains(tr.except, c.ID)
}

func (tr *trial) auditMoves(r *run.Record) (found problems) {
	for i, m := range tr.moves {
		for _, c := range r.Calls {
			a, want := c.Approval, m.says(c.ID)
			if !tr.acknowledged[i] || a == nil || want == "" {
				continue
			}
			// A batch's decision passes over what another has decided, or an edit has denied.
			passedOver := m.on != c.ID && a.DecidedBy != approver(i) && (a.Decision == run.Reject || want == run.Approve && a.Decision != "" || c.Status == run.CallDenied)
			if !passedOver && (a.Decision != want || c.Status == run.CallExpired) || m.edit != 0 && !bytes.Contains(c.Arguments, fmt.Append(nil, m.edit)) {
				found.add("the decision of %s on %s was lost: it is %s", approver(i), c.ID, c.Status)
			}
		}
	}
	return found
}

func (tr *trial) auditDeliveries(r *run.Record) (found problems) {
	want, got := map[string]int{}, map[string]int{}
	if !tr.quiet {
		want["webhook run.finished"] = 1
		calls, err := tr.ledger.Calls(ctx, r.ID, ledger.AllTurns)
		tr.check(err)
		batches := map[string]bool{}
		for _, c := range calls {
			if c.Approval == nil {
				continue
			}
			if batches[c.BatchID(r.ID)] = true; c.Parent == "" {
				want["webhook approval.requested"]++
			}
			want["webhook batch.requested"], want["slack approval.requested"] = len(batches), len(batches)
		}
	}
	for _, d := range r.Deliveries {
		got[d.Receiver+" "+d.Event]++
		arrived := slices.ContainsFunc(tr.hooks.all(), func(m received) bool {
			if d.Receiver == run.SlackReceiver { // for a batch of one, it links to the call
				return m.Path == "/slack" && (strings.Contains(m.Body, d.Batch) || strings.Contains(m.Body, run.ApprovalID(r.ID, d.Call)+"/"))
			}
			return m.Header.Get("Webhook-Id") == d.ID && strings.Contains(m.Body, d.Batch)
		})
		if d.Pending() || d.Status == run.Delivered && !arrived || d.Status != run.Delivered && tr.dealt <= 1 {
			found.add("delivery %s is %s", d.ID, d.Status)
		}
	}
	if !maps.Equal(got, want) {
		found.add("the deliveries are %v, want %v", got, want)
	}
	return found
}

// outOfOrder checks that a write starts after every earlier call has ended, and a read
// after every earlier write. Each request's path must end in the id of its call.
func (w *world) outOfOrder(r *run.Record, export []byte) (found problems) {
	claimed, ended, arrived := map[string]int{}, map[string]int{}, map[string]int{}
	for line := range bytes.Lines(export) {
		var e run.Event
		w.check(json.Unmarshal(line, &e))
		if e.Type == run.EventClaimed && e.Attempt == 1 {
			claimed[e.Call] = e.Seq
		} else if e.Type == run.EventCallEnded {
			ended[e.Call] = e.Seq
		}
	}
	for i, got := range slices.Backward(w.pay.all()) {
		arrived[path.Base(got.Path)] = i + 1
	}
	harmless := func(c run.CallRecord) bool { return c.Effect == tool.Read && c.Approval == nil }
	for i, c := range r.Calls {
		if arrived[c.ID] > 0 && claimed[c.ID] == 0 {
			found.add("%s was sent without a claim", c.ID)
		}
		for _, before := range r.Calls[:i] {
			switch {
			case claimed[c.ID] == 0, before.ID == c.Parent, harmless(c) && harmless(before) && c.Turn == before.Turn:
			case ended[before.ID] > claimed[c.ID]:
				found.add("%s was claimed before %s had ended", c.ID, before.ID)
			// A request that was given up for lost can arrive at any time.
			case before.Status == run.CallSucceeded && arrived[c.ID] > 0 && arrived[before.ID] > arrived[c.ID]:
				found.add("%s arrived before %s", c.ID, before.ID)
			}
		}
	}
	return found
}
