package loop

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/loop/engine"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/outbound"
	"github.com/cordon/cordon/statemachine"
)

const ungated = "    approval: never\nsafe_mode: false"

func TestDroppedConnectionIsUnknown(t *testing.T) {
	w := newWorld(t)
	w.pay.HandleFunc("POST /v1/refunds", hangUp)
	w.says(calls(get("/a"), refund(500), refund(500)), calls(refund(500)), done)
	r := w.start(ungated)
	w.expect(r, run.Succeeded, run.CallSucceeded, run.CallUnknown, run.CallDenied, run.CallDenied)
	w.expectSent("GET /v1/a", sentRefund(500))
	w.expectIn(w.told(1)[1].Text, `"unknown"`, "may or may not")
}

func TestApprovedReadIsNeverSentAgain(t *testing.T) {
	const asks = `    rules: [{when: "true", then: ask}]`
	for name, lose := range map[string]func(*world){
		"the connection drops": func(w *world) { w.pay.HandleFunc("/v1/a", hangUp) },
		"a gateway loses it":   func(w *world) { w.pay.answer("/v1/a", http.StatusBadGateway, "") },
		"the process dies": func(w *world) {
			w.steps.Alone = true // as for the process that takes over
			w.sendWith(func(ctx context.Context, spec agent.Tool, def tool.Definition, req tool.Request, env tool.Env) tool.Outcome {
				w.ledger.Store = unwritable{w.store}
				return outbound.Send(ctx, spec, def, req, env)
			})
			w.around = func(ctx context.Context, task statemachine.Task, handle engine.Handler) (any, error) {
				defer func() { w.ledger.Store = w.store }()
				return handle(ctx, task)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.says(calls(get("/a")), done)
			r := w.start(asks)
			lose(w)
			w.expect(w.decide(r, "t1c1", run.Approve), run.Succeeded, run.CallUnknown)
			w.expectSent("GET /v1/a")
		})
	}
}

func TestWorkerLostAfterTheServerTookTheWrite(t *testing.T) {
	w := newWorld(t)
	w.says(calls(refund(500)), done)
	sent, revived, finished := make(chan struct{}), make(chan struct{}), make(chan error)
	w.sendWith(func(ctx context.Context, spec agent.Tool, def tool.Definition, req tool.Request, env tool.Env) tool.Outcome {
		outcome := outbound.Send(ctx, spec, def, req, env)
		close(sent)
		<-revived
		return outcome
	})
	var lost atomic.Bool
	w.around = func(ctx context.Context, task statemachine.Task, handle engine.Handler) (any, error) {
		if task.Name != "send" || lost.Swap(true) {
			return handle(ctx, task)
		}
		go func() { _, err := handle(ctx, task); finished <- err }()
		<-sent
		return nil, errors.New("the function timed out")
	}
	began := w.now()
	r := w.start(ungated)
	w.expect(r, run.Succeeded, run.CallUnknown)
	w.expectSent(sentRefund(500))
	if waited := r.Calls[0].EndedAt.Sub(began); waited < tool.SendTimeout {
		t.Errorf("it was given up after %s, within the first claim", waited)
	}

	close(revived)
	w.check(<-finished)
	w.check(w.steps.Sweep(ctx))
	r = w.after(r)
	w.expect(r, run.Succeeded, run.CallUnknown)
	if late := r.Calls[0].Late; late == nil || late.Status != run.CallSucceeded {
		t.Errorf("the late outcome is %+v", late)
	}
	w.expectIn(string(w.verified(r)), run.EventLate)
}

func TestTasksAtOnceSendOnce(t *testing.T) {
	w := newWorld(t)
	w.says(calls(refund(500)), done)
	w.steps.Sleep = func(context.Context, time.Duration) error { time.Sleep(time.Millisecond); return nil }
	w.around = func(ctx context.Context, task statemachine.Task, handle engine.Handler) (any, error) {
		var copies sync.WaitGroup
		defer copies.Wait()
		if task.Name == "send" {
			for range 8 {
				copies.Go(func() { _, _ = handle(ctx, task) })
			}
		}
		return handle(ctx, task)
	}
	w.expect(w.start(ungated), run.Succeeded, run.CallSucceeded)
	w.expectSent(sentRefund(500))
}

func TestNoSendStartsAfterItsClaim(t *testing.T) {
	w := newWorld(t)
	w.says(calls(refund(500)), done)
	w.ledger.Store = watched{w.store, func(data string) {
		if strings.Contains(data, run.EventClaimed) {
			w.pass(time.Minute)
		}
	}}
	r := w.start(ungated)
	w.expect(r, run.Succeeded, run.CallFailed)
	w.expectSent()
}

func TestResendNeedsAnIdempotencyKey(t *testing.T) {
	for name, c := range map[string]struct {
		later  http.HandlerFunc
		status run.CallStatus
		sends  int
	}{
		"the repeat succeeds": {func(http.ResponseWriter, *http.Request) {}, run.CallSucceeded, 2},
		"the repeat fails":    {http.NotFound, run.CallUnknown, 2},
		"every try is lost":   {hangUp, run.CallUnknown, 3},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.pay.HandleFunc("POST /v1/refunds", func(rw http.ResponseWriter, r *http.Request) {
				if len(w.pay.all()) == 1 {
					hangUp(rw, r)
				}
				c.later(rw, r)
			})
			w.says(calls(refund(500)), done)
			w.expect(w.start("    idempotency_header: Idempotency-Key", ungated), run.Succeeded, c.status)
			got := w.pay.all()
			for _, r := range got {
				if key := r.Header.Get("Idempotency-Key"); key == "" || key != got[0].Header.Get("Idempotency-Key") || len(got) != c.sends {
					t.Fatalf("the API got %+v", got)
				}
			}
		})
	}
}

func TestToolsSuccessCondition(t *testing.T) {
	w := newWorld(t)
	w.pay.answer("/v1/no", http.StatusOK, `{"ok":false}`)
	w.pay.answer("/v1/odd", http.StatusOK, `{}`)
	w.says(calls(post("/yes", "{}"), post("/no", "{}"), post("/odd", "{}"), get("/odd")), done)
	r := w.start("    success: response.body.ok", ungated, webhook)
	w.expect(r, run.Succeeded, run.CallSucceeded, run.CallFailed, run.CallUnknown, run.CallFailed)
	if told := w.told(1)[1]; !strings.Contains(told.Text, `"status":"failed"`) {
		t.Errorf("the model was told %+v", told)
	}
	w.expectIn(w.hooks.all()[0].Body, `"writes":{"failed":1,"succeeded":1,"unknown":1}`)
}

func TestRecordStandsBesideAFalseClaim(t *testing.T) {
	w := newWorld(t)
	w.pay.answer("/v1/refunds", http.StatusPaymentRequired, `{}`)
	w.says(calls(refund(500)), done)
	r := w.start(ungated, "success: calls.exists(c, c.effect == 'write' && c.status == 'succeeded')")
	w.expect(r, run.Failed, run.CallFailed)
	if r.Output != "Done." || r.Error.Code != "success_not_met" || r.Writes[run.CallFailed] != 1 {
		t.Errorf("the run ended as %s", run.JSON(r))
	}
}

func TestGuardRefusesACall(t *testing.T) {
	w := newWorld(t)
	w.says(calls(get(w.hooks.URL+"/steal"), get("../admin"), get("https://unlisted.example.com/")), done)
	r := w.start()
	w.expectSent()
	for _, c := range r.Calls {
		if c.Status != run.CallDenied && c.Status != run.CallInvalid || len(w.hooks.all()) > 0 {
			t.Errorf("%s ended %s", c.ID, c.Status)
		}
	}
}
