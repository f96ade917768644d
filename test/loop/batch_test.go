package loop

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
	"github.com/cordon/cordon/internal/loop/engine"
	"github.com/cordon/cordon/internal/provider"
	"github.com/cordon/cordon/statemachine"
)

func refunds(n int) (many []provider.ToolUse) {
	for i := range n {
		many = append(many, refund(i+1))
	}
	return many
}

func (w *world) answerBatch(r *run.Record, answer service.Answer) error {
	_, err := w.service.Decide(ctx, admin, r.Batch.ID, answer)
	return err
}

func approveBut(except ...string) service.Answer {
	return service.Answer{Decision: run.Approve, Except: except}
}

func TestOneDecisionForABatch(t *testing.T) {
	w := newWorld(t)
	w.says(calls(refunds(120)...), calls(refund(3)), done)
	r := w.start()
	if len(r.Batch.Calls) != 120 || r.Batch.Calls[119] != "t1c120" || r.Calls[119].Approval.URL == "" {
		t.Fatalf("the batch is %+v", r.Batch)
	}
	answer := approveBut("t1c3", "t1c117")
	answer.Digest = r.Batch.Digest
	w.check(w.answerBatch(r, answer))
	w.check(w.answerBatch(r, answer))
	w.expectRefusal(w.answerBatch(r, approveBut()), http.StatusConflict, "already rejected")

	var want []string
	for amount := 1; amount <= 120; amount++ {
		if amount != 3 && amount != 117 {
			want = append(want, sentRefund(amount))
		}
	}
	r = w.after(r)
	w.expectSent(want...)
	if r.Status != run.Succeeded || r.Batch != nil || r.Writes[run.CallRejected] != 2 || r.Calls[120].Status != run.CallDenied {
		t.Errorf("the run is %s, with writes %v", r.Status, r.Writes)
	}
	if waits := strings.Count(strings.Join(w.visited.all(), " "), "AwaitApproval"); waits != 1 {
		t.Errorf("it waited %d times", waits)
	}
	w.verified(r)
}

func TestABatchDecidesOnlyWhatStillWaits(t *testing.T) {
	w := newWorld(t)
	w.says(calls(append(refunds(4), get("/a"))...), done)
	r := w.start()
	seen := approveBut()
	seen.Digest = r.Batch.Digest
	w.check(w.answer(r, "t1c2", service.Answer{Decision: run.Reject}))
	w.check(w.answer(r, "t1c3", edit(30)))

	w.expectRefusal(w.answerBatch(r, seen), http.StatusConflict, "read it again")
	w.expectRefusal(w.answerBatch(r, approveBut("t1c3")), http.StatusConflict, "already approved t1c3")
	w.expectRefusal(w.answerBatch(r, approveBut("t1c5")), http.StatusBadRequest, "not one of the batch's calls")
	w.expectRefusal(w.answerBatch(r, service.Answer{Decision: run.Reject, Except: []string{"t1c1"}}), http.StatusBadRequest)
	w.expectRefusal(w.answerBatch(r, edit(1)), http.StatusBadRequest)
	w.expectRefusal(w.answer(r, "t1c1", approveBut("t1c4")), http.StatusBadRequest)
	if r = w.after(r); !slices.Equal(r.Batch.Calls, []string{"t1c1", "t1c4"}) {
		t.Fatalf("the batch is %+v", r.Batch)
	}

	for range 2 {
		w.check(w.answerBatch(r, approveBut()))
	}
	w.expect(w.after(r), run.Succeeded, run.CallSucceeded, run.CallRejected, run.CallSucceeded, run.CallSucceeded, run.CallSucceeded)
	w.expectSent(sentRefund(1), sentRefund(30), sentRefund(4), "GET /v1/a")
}

func TestABatchHasOneLinkAndOneNotification(t *testing.T) {
	w := newWorld(t)
	w.secrets["SLACK"] = w.hooks.URL + "/slack"
	w.says(calls(refunds(3)...), done)
	r := w.start(withSlack, `webhooks: [{url: "$HOOKS/hook", secret: "${secret:HOOK_KEY}", events: [batch.requested, approval.requested]}]`)
	token, counts := path.Base(r.Batch.URL), map[string]int{}
	for _, got := range w.hooks.all() {
		kind, _, _ := strings.Cut(strings.TrimPrefix(got.Body, `{"type":"`), `"`)
		if got.Path == "/slack" {
			kind = "slack"
			w.expectIn(got.Body, "3 requests", "3 × POST")
		}
		if counts[kind]++; strings.Contains(got.Body, token) == (kind == "approval.requested") {
			t.Errorf("only what is about the batch may have its link: %s", got.Body)
		}
	}
	if fmt.Sprint(counts) != "map[approval.requested:3 batch.requested:1 slack:1]" {
		t.Errorf("the receivers got %v", counts)
	}

	w.expectRefusal(w.service.DecideByLink(ctx, r.Batch.ID, path.Base(r.Calls[0].Approval.URL), nil, approveBut()), http.StatusNotFound)
	w.check(w.service.DecideByLink(ctx, r.Batch.ID, token, nil, approveBut("t1c1")))
	w.expect(w.after(r), run.Succeeded, run.CallRejected, run.CallSucceeded, run.CallSucceeded)
}

func TestApprovalsArePagedThroughABatch(t *testing.T) {
	w := newWorld(t)
	w.says(calls(refunds(11)...), calls(refunds(4)...))
	older := w.start()
	w.pass(time.Second)
	var want []string
	for _, c := range append(w.start().Calls, older.Calls...) {
		want = append(want, c.Approval.ID)
	}
	for limit := 1; limit <= 16; limit++ {
		var got []string
		for f, more := (service.Filter{Limit: limit}), true; more; more = f.Cursor != "" {
			page, err := w.service.Approvals(ctx, admin, f)
			w.check(err)
			for _, a := range page.Items {
				got = append(got, a.ID)
			}
			f.Cursor = page.NextCursor
		}
		if !slices.Equal(got, want) {
			t.Fatalf("pages of %d gave %q", limit, got)
		}
	}
	if page, err := w.service.Approvals(ctx, admin, service.Filter{Batches: true}); err != nil || len(page.Items) != 2 || page.Items[1].BatchWaiting != 11 {
		t.Errorf("the batches are %+v: %v", page.Items, err)
	}
}

func TestReadsRunSideBySideAndNeverPassAWrite(t *testing.T) {
	const concurrency = 3
	w := newWorld(t)
	var running, most, arrived atomic.Int32
	waves := []chan struct{}{make(chan struct{}), make(chan struct{}), make(chan struct{})}
	w.pay.HandleFunc("GET /v1/{n}", func(http.ResponseWriter, *http.Request) {
		most.Store(max(most.Load(), running.Add(1)))
		defer running.Add(-1)
		// None is answered until a whole wave is there.
		n := arrived.Add(1)
		if n%concurrency == 0 {
			close(waves[(n-1)/concurrency])
		}
		select {
		case <-waves[(n-1)/concurrency]:
		case <-time.After(20 * time.Second):
			t.Error("a read was left on its own")
		}
	})
	w.pay.HandleFunc("POST /v1/refunds", func(http.ResponseWriter, *http.Request) {
		if arrived.Load() != 6 {
			t.Errorf("the write came after %d reads", arrived.Load())
		}
	})
	w.says(calls(slices.Concat(reads(6), refunds(1), reads(3))...), done)
	w.expect(w.start(fmt.Sprint("    concurrency: ", concurrency), ungated), run.Succeeded, slices.Repeat([]run.CallStatus{run.CallSucceeded}, 10)...)
	if most.Load() > concurrency {
		t.Errorf("%d reads ran at once", most.Load())
	}
}

func TestATaskClaimsOnlyWhatItHasTimeFor(t *testing.T) {
	w, tasks := newWorld(t), 0
	w.pay.HandleFunc("/v1/refunds", func(http.ResponseWriter, *http.Request) { w.pass(4 * time.Minute) })
	w.around = func(ctx context.Context, task statemachine.Task, handle engine.Handler) (any, error) {
		if task.Name == "send" && task.Turn == 1 {
			tasks++
		}
		ctx, cancel := context.WithTimeout(ctx, 15*time.Minute)
		defer cancel()
		return handle(ctx, task)
	}
	w.says(calls(refunds(7)...), done)
	w.expect(w.start("    timeout: 5m", ungated), run.Succeeded, slices.Repeat([]run.CallStatus{run.CallSucceeded}, 7)...)
	if tasks != 3 {
		t.Errorf("it took %d tasks, want three calls in each", tasks)
	}
}

func TestApplyLeavesWritesOut(t *testing.T) {
	w := newWorld(t)
	w.says(calls(refunds(3)...), calls(refund(4)), done)
	w.push(`    rules: [{when: "request.data.amount == 4 && !run.writes.exists(w, w.data.amount == 1)", then: deny}]`)
	plan := w.startAs(admin, dry)
	apply := func(except ...string) (*run.Record, error) { return w.service.Apply(ctx, admin, plan.ID, except...) }
	_, err := apply("t1c9")
	w.expectRefusal(err, http.StatusBadRequest, "t1c9")
	_, err = apply("t1c1", "t1c2", "t1c3", "t2c1")
	w.expectRefusal(err, http.StatusConflict, "no writes")
	_, err = apply("t1c1")
	w.expectRefusal(err, http.StatusConflict, "would not send t2c1")

	r, err := apply("t1c2", "t1c2")
	w.check(err)
	w.expect(w.after(r), run.Succeeded, run.CallSucceeded, run.CallSkipped, run.CallSucceeded, run.CallSucceeded)
	w.expectSent(sentRefund(1), sentRefund(3), sentRefund(4))
}
