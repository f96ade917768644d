package loop

import (
	"context"
	"errors"
	"net/http"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
	"github.com/cordon/cordon/internal/loop/engine"
	"github.com/cordon/cordon/internal/provider/providertest"
	"github.com/cordon/cordon/statemachine"
)

func TestWriteWaitsForAPerson(t *testing.T) {
	eachProvider(t, func(w *world, name string) {
		w.imitate(name, calls(get("/charges"), refund(500)), providertest.Reply{Status: 500}, done)
		w.around = func(ctx context.Context, task statemachine.Task, handle engine.Handler) (any, error) {
			_, _ = handle(ctx, task)
			return handle(ctx, task)
		}
		r := w.start()
		w.expect(r, run.Paused, run.CallSucceeded, run.CallWaiting)
		w.expectSent("GET /v1/charges")

		w.check(w.answer(r, "t1c2", service.Answer{Decision: run.Approve, Reason: "A true duplicate."}))
		r = w.decide(r, "t1c2", run.Approve)
		w.expect(r, run.Succeeded, run.CallSucceeded, run.CallSucceeded)
		w.expectSent("GET /v1/charges", sentRefund(500))
		if a := r.Calls[1].Approval; a.DecidedBy != "admin" || a.Reason != "A true duplicate." || a.Digest != r.Calls[1].Digest || a.DecidedAt.IsZero() {
			w.Errorf("the decision was recorded as %+v", a)
		}
		if r.Turns != 2 || r.Output != "Done." || r.Writes[run.CallSucceeded] != 1 || len(w.told(1)) != 2 {
			w.Errorf("the run ended as %s", run.JSON(r))
		}
	})
}

func TestSafeModeOverridesWhatAllowsAWrite(t *testing.T) {
	for _, allowance := range []string{"    approval: never", `    rules: [{when: "true", then: allow}]`} {
		w := newWorld(t)
		w.says(calls(refund(1)), calls(refund(1)), calls(refund(2)), done)
		w.expect(w.start(allowance), run.Paused, run.CallWaiting)
		_, err := w.service.StartRun(ctx, admin, service.NewRun{Name: "refunds", Options: service.Options{Prompt: "Go.", SafeMode: new(false)}})
		w.expectRefusal(err, http.StatusBadRequest, "never off")

		w.push(allowance, "safe_mode: false")
		w.expect(w.startAs(admin, service.Options{SafeMode: new(true)}), run.Paused, run.CallWaiting)
		w.expectSent()
		w.expect(w.startAs(admin, service.Options{}), run.Succeeded, run.CallSucceeded)
		w.expectSent(sentRefund(2))
	}
}

func TestOnlyTheStoreCanApprove(t *testing.T) {
	detours := map[string]func(w *world, task statemachine.Task, result any) (any, error){
		"the machine is told not to wait": func(_ *world, _ statemachine.Task, result any) (any, error) {
			if sent, ok := result.(statemachine.Sent); ok && sent.Next == statemachine.NextWait {
				result = statemachine.Sent{Next: statemachine.NextSend}
			}
			return result, nil
		},
		"the token is used without a decision": func(w *world, task statemachine.Task, result any) (any, error) {
			return result, w.engine.Wake(ctx, task.Token)
		},
		"the wait fails": func(_ *world, task statemachine.Task, result any) (any, error) {
			if task.Name == "wait" {
				return nil, errors.New("broken")
			}
			return result, nil
		},
	}
	for name, detour := range detours {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.says(calls(refund(500)), done)
			w.around = func(ctx context.Context, task statemachine.Task, handle engine.Handler) (any, error) {
				result, err := handle(ctx, task)
				w.check(err)
				w.pass(time.Hour)
				return detour(w, task, result)
			}
			w.expect(w.start(), run.Succeeded, run.CallExpired)
			w.expectSent()
		})
	}
}

func TestStoredRequestOutlivesItsAgent(t *testing.T) {
	w := newWorld(t)
	w.says(calls(refund(500)), done)
	r := w.start()
	_, err := w.service.PushAgent(ctx, admin, w.parse(strings.ReplaceAll(w.file(), w.pay.URL, w.hooks.URL)))
	w.check(err)
	w.pay.HandleFunc("POST /v1/refunds", func(http.ResponseWriter, *http.Request) {
		if n := len(w.model.Requests()); n != 1 {
			t.Errorf("the model was asked %d times before the send", n)
		}
	})
	w.expect(w.decide(r, "t1c1", run.Approve), run.Succeeded, run.CallSucceeded)
	w.expectSent(sentRefund(500))
	if got := w.hooks.all(); len(got) > 0 {
		t.Errorf("the new URL got %v", got)
	}
}

func TestChangedRequestIsNotSent(t *testing.T) {
	w := newWorld(t)
	w.says(calls(post("/refunds", `"`+strings.Repeat("x", 2*run.MaxInline)+`"`)), done)
	r := w.start()
	stored, err := w.ledger.Call(ctx, r.ID, "t1c1")
	w.check(err)
	req, err := w.ledger.Request(ctx, &stored.Prepared)
	w.check(err)
	req.Body = []byte("something else")
	w.check(w.store.PutBlob(ctx, stored.Request.Blob, run.JSON(req)))

	r = w.decide(r, "t1c1", run.Approve)
	w.expectSent()
	w.expect(r, run.Failed, run.CallSkipped)
	w.expectIn(r.Error.Message, "does not match its digest")
}

func TestDecisionNamesTheDigestThatWasSeen(t *testing.T) {
	w := newWorld(t)
	w.says(calls(refund(500)), done)
	r := w.start()
	w.expectRefusal(w.answer(r, "t1c1", service.Answer{Decision: run.Approve, Digest: run.Digest(nil)}), http.StatusConflict, "read it again")
	w.expect(w.after(r), run.Paused, run.CallWaiting)
	w.check(w.answer(r, "t1c1", service.Answer{Decision: run.Approve, Digest: r.Calls[0].Approval.Digest}))
	w.expect(w.after(r), run.Succeeded, run.CallSucceeded)
}

func TestApprovalsInAnyOrder(t *testing.T) {
	eachProvider(t, func(w *world, name string) {
		w.imitate(name, calls(get("/a"), refund(2), refund(3)), done)
		r := w.start()
		w.check(w.answer(r, "t1c3", service.Answer{Decision: run.Reject, Reason: "Not a duplicate."}))
		w.pass(time.Hour)
		w.expect(w.after(r), run.Paused, run.CallSucceeded, run.CallWaiting, run.CallRejected)

		w.expect(w.decide(r, "t1c2", run.Approve), run.Succeeded, run.CallSucceeded, run.CallSucceeded, run.CallRejected)
		w.expectSent("GET /v1/a", sentRefund(2))
		told := w.told(1)
		w.expectIn(told[0].Text, `"t1c1"`, "succeeded")
		w.expectIn(told[1].Text, `"t1c2"`, "succeeded")
		w.expectIn(told[2].Text, `"t1c3"`, "rejected", "Not a duplicate.")
	})
}

func TestApprovedCallWaitsItsTurn(t *testing.T) {
	w := newWorld(t)
	w.says(calls(refund(1), refund(2)), done)
	r := w.decide(w.start(), "t1c2", run.Approve)
	w.expect(r, run.Paused, run.CallWaiting, run.CallPending)
	w.expectSent()
	w.decide(r, "t1c1", run.Approve)
	w.expectSent(sentRefund(1), sentRefund(2))
}

func TestOneOfTwoDecisionsWins(t *testing.T) {
	for range 10 {
		w := newWorld(t)
		w.says(calls(refund(500)), done)
		r := w.start()
		link := r.Calls[0].Approval
		var approval, rejection error
		var both sync.WaitGroup
		both.Go(func() {
			approval = w.service.DecideByLink(ctx, link.ID, path.Base(link.URL), nil, service.Answer{Decision: run.Approve})
		})
		both.Go(func() {
			rejection = w.service.DecideByLink(ctx, link.ID, path.Base(link.URL), nil, service.Answer{Decision: run.Reject})
		})
		both.Wait()
		if w.settle(); approval == nil {
			w.expectRefusal(rejection, http.StatusConflict, "already approved")
			w.expectSent(sentRefund(500))
		} else {
			w.check(rejection)
			w.expectRefusal(approval, http.StatusConflict, "already rejected")
			w.expectSent()
		}
	}
}

func TestExpiryMeansNo(t *testing.T) {
	w := newWorld(t)
	w.says(calls(refund(1), refund(2)), done)
	r := w.start("approvals: {expires_in: 1h}")
	w.pass(time.Hour)
	w.expectRefusal(w.answer(r, "t1c1", service.Answer{Decision: run.Approve}), http.StatusConflict, "expired")
	if open, _ := w.service.Approvals(ctx, admin, service.Filter{}); len(open.Items) > 0 {
		t.Errorf("still listed: %+v", open.Items)
	}
	w.expect(w.after(r), run.Succeeded, run.CallExpired, run.CallExpired)
	w.expectSent()
	w.expectIn(w.told(1)[0].Text, "expired")
}

func TestCancelWhilePaused(t *testing.T) {
	w := newWorld(t)
	w.says(calls(refund(1), refund(2), get("/a")), done)
	r := w.decide(w.start(), "t1c2", run.Approve)
	_, err := w.service.Cancel(ctx, admin, r.ID)
	w.check(err)
	link := r.Calls[0].Approval
	w.expectRefusal(w.service.DecideByLink(ctx, link.ID, path.Base(link.URL), nil, service.Answer{Decision: run.Approve}), http.StatusConflict, "cancelled")
	w.expect(w.after(r), run.Cancelled, run.CallSkipped, run.CallSkipped, run.CallSkipped)
	w.expectSent()
	if n := len(w.model.Requests()); n != 1 {
		t.Errorf("the model was asked %d times", n)
	}
}

func TestCancelKeepsAClaimedCallsOutcome(t *testing.T) {
	w := newWorld(t)
	w.says(calls(refund(1), refund(2)), done)
	r := w.decide(w.start(), "t1c2", run.Approve)
	w.pay.HandleFunc("POST /v1/refunds", func(http.ResponseWriter, *http.Request) { _, _ = w.service.Cancel(ctx, admin, r.ID) })
	w.expect(w.decide(r, "t1c1", run.Approve), run.Cancelled, run.CallSucceeded, run.CallSkipped)
	w.expectSent(sentRefund(1))
}

func TestDecisionBeforeTheToken(t *testing.T) {
	w := newWorld(t)
	w.says(calls(refund(500)), done)
	w.around = func(ctx context.Context, task statemachine.Task, handle engine.Handler) (any, error) {
		if task.Name == "wait" {
			w.check(w.answer(&run.Record{ID: task.Run}, "t1c1", service.Answer{Decision: run.Approve}))
		}
		return handle(ctx, task)
	}
	w.expect(w.start(), run.Succeeded, run.CallSucceeded)
	w.expectSent(sentRefund(500))
}

// deaf loses every start and callback.
type deaf struct{ engine.Engine }

func (deaf) Wake(context.Context, string) error                    { return errors.New("lost") }
func (deaf) StartRun(context.Context, statemachine.RunInput) error { return errors.New("lost") }

func TestLostCallback(t *testing.T) {
	for name, recovery := range map[string]func(*world){
		"found by the sweep":   func(w *world) { w.check(w.steps.Sweep(ctx)) },
		"found by the timeout": func(w *world) { w.pass(25 * time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.says(calls(refund(500)), done)
			r := w.start()
			w.service.Engine = deaf{w.engine}
			w.expect(w.decide(r, "t1c1", run.Approve), run.Running, run.CallPending)
			recovery(w)
			w.expect(w.after(r), run.Succeeded, run.CallSucceeded)
			w.expectSent(sentRefund(500))
		})
	}
}

func TestLostStart(t *testing.T) {
	w := newWorld(t)
	w.service.Engine = deaf{w.engine}
	r := w.start()
	w.expect(r, run.Running)
	w.check(w.steps.Sweep(ctx))
	w.expect(w.after(r), run.Succeeded)
}

type aborted struct{ engine.Engine }

func (aborted) RunState(context.Context, string) (engine.State, error) { return engine.Ended, nil }

func TestAbortedExecutionIsSettled(t *testing.T) {
	w := newWorld(t)
	w.says(calls(refund(500)), done)
	r := w.start()
	w.steps.Engine = aborted{w.engine}
	w.check(w.steps.Sweep(ctx))
	w.expect(w.after(r), run.Paused, run.CallWaiting)
	w.pass(24 * time.Hour)
	w.check(w.steps.Sweep(ctx))
	r = w.after(r)
	w.expect(r, run.Failed, run.CallSkipped)
	w.expectIn(r.Error.Message, "aborted")
	w.expectRefusal(w.answer(r, "t1c1", service.Answer{Decision: run.Approve}), http.StatusConflict)
	w.verified(r)
}

func TestRejectedWriteIsNotAskedAgain(t *testing.T) {
	w := newWorld(t)
	w.says(calls(post("/refunds", `{"a":1,"b":2}`)), calls(post("refunds", `{"b":2, "a":1}`)), done)
	r := w.decide(w.start(), "t1c1", run.Reject)
	w.expect(r, run.Succeeded, run.CallRejected, run.CallDenied)
	w.expectSent()
}

func FuzzLink(f *testing.F) {
	w := newWorld(f)
	w.push()
	r, err := w.service.StartRun(ctx, admin, service.NewRun{Name: "refunds", Options: service.Options{Prompt: "Go."}, Script: scripted(calls(refund(1), refund(2)).Calls)})
	w.check(err)
	r = w.after(r)
	id, token := r.Calls[0].Approval.ID, path.Base(r.Calls[0].Approval.URL)
	for _, seed := range [][2]string{
		{id, token}, {id, ""}, {id, token[1:]}, {id, token + "A"}, {id, strings.ToLower(token)}, {id + "\n", token},
		{r.Calls[1].Approval.ID, token}, {strings.Replace(id, "t1c1", "t01c1", 1), token}, {r.ID, token}, {r.Batch.ID, token}, {r.Batch.ID, ""}, {id, path.Base(r.Batch.URL)}, {"", ""},
	} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, triedID, triedToken string) {
		_, err := w.service.OpenLink(ctx, triedID, triedToken, "")
		refusal, _ := errors.AsType[*service.Error](err)
		if right := triedID == id && triedToken == token; right != (err == nil) || !right && refusal.Status != http.StatusNotFound {
			t.Fatalf("link %q %q gave %v", triedID, triedToken, err)
		}
	})
}
