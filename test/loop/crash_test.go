package loop

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
	"github.com/cordon/cordon/internal/loop/engine"
	"github.com/cordon/cordon/internal/provider"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/outbound"
	"github.com/cordon/cordon/statemachine"
)

var (
	schedules  = flag.Int("schedules", 20, "how many random schedules of faults to try")
	everyPoint = flag.Bool("every-point", false, "try every fault at every point, and not a sample")
)

const keyedTool = `  - {type: api_call, name: keyed, base_url: $PAY/v1, idempotency_header: Idempotency-Key}`

// The run under test, and what its approver answers. Nobody answers t2c2.
var (
	crashTurns = [][]provider.ToolUse{
		{get("/t1c1"), javascript("artifacts.t1c1.length", "t1c1"), post("/t1c3", `"`+strings.Repeat("x", run.MaxInline)+`"`), post("/t1c4", "{}")},
		{call("keyed", `{"method":"POST","url":"/t2c1","body":{}}`), post("/t2c2", "{}")},
	}
	crashAnswers = map[string]run.Decision{"t1c3": run.Approve, "t1c4": run.Reject, "t2c1": run.Approve}
)

// trial is one run under one schedule of faults.
type trial struct {
	*world
	chaos
	random *rand.Rand
	id     string

	cancels      bool
	acknowledged map[string]bool // decisions, by call, and "cancel"
}

func newTrial(t *testing.T, pay, hooks *server, seed uint64) *trial {
	pay.items, hooks.items = nil, nil
	tr := &trial{world: worldWith(t, pay, hooks), random: rand.New(rand.NewPCG(seed, 0)), acknowledged: map[string]bool{}}
	tr.push(keyedTool, webhook, "approvals: {expires_in: 1h}")
	faulty := faultyStore{tr.store, tr.store, &tr.chaos}
	tr.ledger.Store, tr.ledger.Blobs = faulty, faulty
	tr.steps.Engine = faultyEngine{tr.engine, &tr.chaos}
	tr.service.Engine = tr.steps.Engine
	tr.sendWith(tr.send)
	// Longer steps than a real wait's, so that waiting out a claim takes few polls.
	tr.steps.Sleep = func(_ context.Context, d time.Duration) error { tr.pass(max(d, 8*time.Second)); return nil }
	tr.around = func(ctx context.Context, task statemachine.Task, handle engine.Handler) (any, error) {
		if tr.random.IntN(4) == 0 {
			tr.interfere()
		}
		return tr.spawn(ctx, func(ctx context.Context) (result any, err error) {
			err = tr.at(ctx, func() (err error) { result, err = handle(ctx, task); return err })
			return result, err
		})
	}
	return tr
}

// send is never repeated by the harness: that no client does is the guard's own test.
func (tr *trial) send(ctx context.Context, spec agent.Tool, def tool.Definition, req tool.Request, env tool.Env) (outcome tool.Outcome) {
	err := tr.at(ctx, func() error {
		if outcome.Status == "" {
			outcome = outbound.Send(ctx, spec, def, req, env)
		}
		return nil
	})
	if err != nil {
		return tool.Outcome{Status: tool.Unknown, Reason: "The connection broke."}
	}
	return outcome
}

// request is a person's or a timer's, and reports whether it was acknowledged.
func (tr *trial) request(do func(context.Context) (any, error)) bool {
	_, err := tr.spawn(ctx, do)
	return err == nil
}

// interfere is what can happen between any two tasks.
func (tr *trial) interfere() {
	if tr.random.IntN(3) == 0 {
		tr.revive()
	}
	if tr.id == "" {
		return
	}
	if tr.cancels && tr.random.IntN(6) == 0 && tr.request(func(ctx context.Context) (any, error) { return tr.service.Cancel(ctx, admin, tr.id) }) {
		tr.cancels, tr.acknowledged["cancel"] = false, true
	}
	for _, call := range slices.Sorted(maps.Keys(crashAnswers)) {
		if !tr.acknowledged[call] && tr.random.IntN(3) > 0 {
			tr.acknowledged[call] = tr.request(func(ctx context.Context) (any, error) {
				return tr.service.Decide(ctx, admin, run.ApprovalID(tr.id, call), service.Answer{Decision: crashAnswers[call]})
			})
		}
	}
}

// play takes the run to its end, and checks what must hold whatever befell it.
func (tr *trial) play() *run.Record {
	start := service.NewRun{Name: "refunds", Options: service.Options{Prompt: "Go."}, Script: scripted(crashTurns...), IdempotencyKey: "once"}
	for tr.id == "" {
		if r, err := tr.spawn(ctx, func(ctx context.Context) (any, error) { return tr.service.StartRun(ctx, admin, start) }); err == nil {
			tr.id = r.(*run.Record).ID
		}
	}
	for round := 0; ; round++ {
		tr.settle()
		open, err := tr.ledger.Rows(ctx, ledger.OpenRuns, "", 0)
		if tr.check(err); len(open)+len(tr.stalled) == 0 {
			break
		}
		if round == 500 {
			tr.Fatalf("the run never ended: %s", run.JSON(tr.after(&run.Record{ID: tr.id})))
		}
		tr.interfere()
		tr.pass(5 * time.Minute)
		tr.request(func(ctx context.Context) (any, error) { return nil, tr.steps.Reconcile(ctx, tr.id) })
	}
	r := tr.after(&run.Record{ID: tr.id})
	tr.audit(r)
	return r
}

func (tr *trial) audit(r *run.Record) {
	fail := func(format string, args ...any) {
		tr.Helper()
		tr.Fatalf("%s\n%s", fmt.Sprintf(format, args...), tr.verified(r))
	}
	if runs, _ := tr.ledger.Rows(ctx, ledger.Runs("", ""), "", 0); len(runs) != 1 || !r.Status.Ended() {
		fail("there are %d runs, and this one is %s", len(runs), r.Status)
	}
	if open, _ := tr.ledger.Rows(ctx, ledger.Approvals, "", 0); len(open) > 0 {
		fail("approvals are left: %v", open)
	}
	sends := map[string][]received{}
	for _, got := range tr.pay.all() {
		id := strings.TrimPrefix(got.Path, "/v1/")
		sends[id] = append(sends[id], got)
	}
	writes := map[run.CallStatus]int{}
	for _, c := range r.Calls {
		if c.Effect != tool.Write {
			continue
		}
		writes[c.Status]++
		sent := sends[c.ID]
		var decision run.Decision
		if c.Approval != nil {
			decision = c.Approval.Decision
		}
		switch {
		case len(sent) > 0 && (crashAnswers[c.ID] != run.Approve || decision != run.Approve):
			fail("%s was sent unapproved", c.ID)
		case len(sent) > 1 && (c.Tool != "keyed" || sent[0].Header.Get("Idempotency-Key") != sent[len(sent)-1].Header.Get("Idempotency-Key")):
			fail("%s was sent %d times", c.ID, len(sent))
		case tr.acknowledged[c.ID] && (decision != crashAnswers[c.ID] || c.Status == run.CallExpired):
			fail("the decision on %s was lost: it is %s", c.ID, c.Status)
		case c.Status != run.CallUnknown && (c.Status == run.CallSucceeded) != (len(sent) > 0):
			fail("%s is recorded as %s, and was sent %d times", c.ID, c.Status, len(sent))
		case c.Status == run.CallDenied || c.Status == run.CallInvalid || !c.Status.Ended():
			fail("%s ended %s: %s", c.ID, c.Status, c.Reason)
		}
	}
	if !maps.Equal(writes, r.Writes) {
		fail("the writes are counted as %v, and are %v", r.Writes, writes)
	}
	for _, d := range r.Deliveries {
		arrived := slices.ContainsFunc(tr.hooks.all(), func(got received) bool { return got.Header.Get("Webhook-Id") == d.ID })
		if d.Status == run.DeliveryPending || d.Status == run.Delivered && !arrived {
			fail("delivery %s is %s", d.ID, d.Status)
		}
	}
	tr.verified(r)
}

func TestOneFaultAtEachPoint(t *testing.T) {
	pay, hooks := newServer(t), newServer(t)
	calm := newTrial(t, pay, hooks, 0)
	calm.choose = func(int) fault { return none }
	calm.expect(calm.play(), run.Succeeded, run.CallSucceeded, run.CallSucceeded, run.CallSucceeded, run.CallRejected, run.CallSucceeded, run.CallExpired)

	tried := 0
	for point := 1; point <= calm.points; point++ {
		for f := fails; f < faultKinds; f++ {
			if !*everyPoint && (point*int(faultKinds)+int(f))%23 != 0 {
				continue
			}
			tried++
			t.Run(fmt.Sprintf("point %d fault %d", point, f), func(t *testing.T) {
				tr := newTrial(t, pay, hooks, 0)
				tr.choose = func(at int) fault {
					if at == point {
						return f
					}
					return none
				}
				if r := tr.play(); r.Status != run.Succeeded {
					t.Errorf("one fault ended the run %s: %s", r.Status, r.Error.Message)
				}
			})
		}
	}
	t.Logf("%d schedules with one fault, over %d points", tried, calm.points)
}

func TestFaultsAtRandom(t *testing.T) {
	pay, hooks := newServer(t), newServer(t)
	faults, endings, writes := 0, map[run.Status]int{}, map[run.CallStatus]int{}
	for seed := range uint64(*schedules) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			tr := newTrial(t, pay, hooks, seed)
			rate := 0.03 + 0.3*tr.random.Float64()
			tr.cancels = seed%4 == 0
			tr.choose = func(int) fault {
				if tr.random.Float64() < rate {
					return 1 + fault(tr.random.IntN(int(faultKinds)-1))
				}
				return none
			}
			r := tr.play()
			faults += tr.dealt
			endings[r.Status]++
			for status, n := range r.Writes {
				writes[status] += n
			}
		})
	}
	t.Logf("%d random schedules, %d faults; runs %v; writes %v", *schedules, faults, endings, writes)
}
