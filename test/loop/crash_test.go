package loop

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
	"time"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
	"github.com/cordon/cordon/internal/loop/engine"
	"github.com/cordon/cordon/internal/provider"
	"github.com/cordon/cordon/internal/store"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/code"
	"github.com/cordon/cordon/internal/tool/outbound"
	"github.com/cordon/cordon/statemachine"
)

var (
	schedules  = flag.Int("schedules", 20, "how many random schedules of faults to try")
	everyPoint = flag.Bool("every-point", false, "try every fault at every point, and not a sample")
)

// amountLimit is what the rules let a run's writes come to.
const amountLimit = 1000

var crashAgent = []string{
	"    concurrency: 2",
	`    rules: [{when: "request.method == 'POST' && request.data.amount + run.writes.map(w, w.data.amount).sum() > 1000", then: deny}]`,
	`  - {type: api_call, name: keyed, base_url: $PAY/v1, idempotency_header: Idempotency-Key}`,
	`webhooks: [{url: "$HOOKS/hook", secret: "${secret:HOOK_KEY}", events: [run.finished, approval.requested, batch.requested]}]`,
	`approvals: {expires_in: 1h, notify: [{type: slack, url: "${secret:SLACK}"}]}`,
}

// move is a decision that someone keeps making until it is acknowledged.
type move struct {
	on       string // a call, or a turn such as t1 for its batch
	decision run.Decision
	except   []string
	edit     int      // the new amount
	round    []string // if set, on is a program's round such as t1c1r2, with these calls
}

// says returns what the move makes of a call, or "".
func (m move) says(call string) run.Decision {
	switch {
	case m.on != call && !strings.HasPrefix(call, m.on+"c") && !slices.Contains(m.round, call):
		return ""
	case slices.Contains(m.except, call):
		return run.Reject
	}
	return m.decision
}

// scenario is a run under test. Each request's path is the id of its call.
type scenario struct {
	name  string
	turns [][]provider.ToolUse
	moves []move

	except []string      // if set, the turns are a plan, which is applied without these
	life   time.Duration // of a send task
	quiet  bool          // nobody is notified
	spills bool          // its batch is too large for an item

	calm string // how the calls end if nothing goes wrong
}

func pays(id string, amount, size int) provider.ToolUse {
	return post("/"+id, fmt.Sprintf(`{"amount":%d,"note":%q}`, amount, strings.Repeat("x", size)))
}

func paysKeyed(id string) provider.ToolUse { return call("keyed", pays(id, 0, 0).Arguments) }

func manyPay(n, size int) (many []provider.ToolUse) {
	for i := range n {
		many = append(many, pays(run.CallID(1, i+1), 1, size))
	}
	return many
}

var scenarios = []scenario{{
	name: "reads, code and single decisions",
	turns: [][]provider.ToolUse{
		{get("/t1c1"), get("/t1c2"), get("/t1c3"), javascript("artifacts.t1c1.length", "t1c1"), pays("t1c5", 1, run.MaxInline), pays("t1c6", 1, 0)},
		{paysKeyed("t2c1"), pays("t2c2", 1, 0)},
	},
	moves: []move{{on: "t1c5", decision: run.Approve}, {on: "t1c6", decision: run.Reject}, {on: "t2c1", decision: run.Approve}},
	quiet: true,
	calm:  "succeeded succeeded succeeded succeeded succeeded rejected succeeded expired",
}, {
	name:  "a batch decided in parts",
	turns: [][]provider.ToolUse{{pays("t1c1", 1, 0), get("/t1c2"), pays("t1c3", 1, 0), get("/t1c4"), paysKeyed("t1c5"), get("/t1c6")}},
	moves: []move{{on: "t1c5", decision: run.Approve}, {on: "t1", decision: run.Approve, except: []string{"t1c3"}}},
	calm:  "succeeded succeeded rejected succeeded succeeded succeeded",
}, {
	// Either edit fits the limit, and both together do not.
	name:  "decisions that race edits",
	turns: [][]provider.ToolUse{{pays("t1c1", 200, 0), pays("t1c2", 200, 0), pays("t1c3", 200, 0)}},
	moves: []move{{on: "t1c2", decision: run.Approve, edit: 600}, {on: "t1c1", decision: run.Approve, edit: 500}, {on: "t1", decision: run.Approve}},
	quiet: true,
}, {
	name:   "an apply",
	turns:  [][]provider.ToolUse{{pays("t1c1", 1, 0), pays("t1c2", 1, 0), paysKeyed("t1c3")}, {pays("t2c1", 1, 0)}},
	except: []string{"t1c2"},
	quiet:  true,
	calm:   "succeeded skipped succeeded succeeded",
}, {
	name:  "a large batch and short tasks",
	turns: [][]provider.ToolUse{manyPay(4, 10<<10)},
	moves: []move{{on: "t1", decision: run.Approve, except: []string{"t1c2"}}},
	life:  tool.SendTimeout + 10*time.Second + sendTakes*3/2,
	quiet: true, spills: true,
	calm: "succeeded rejected succeeded succeeded",
}}

// fullBatch has too many points to try each, and too many calls for format 1.
var fullBatch = scenario{
	name:  "a full batch",
	turns: [][]provider.ToolUse{manyPay(run.CallsPerReply, 0)},
	moves: []move{{on: "t1c100", decision: run.Reject}, {on: "t1", decision: run.Approve, except: []string{"t1c2", "t1c128"}}},
	life:  3 * time.Minute,
	quiet: true, spills: true,
}

const sendTakes = 4 * time.Second

// trial is one run under one schedule of faults.
type trial struct {
	*world
	chaos
	scenario
	id string

	cancels, interfering bool
	acknowledged         map[int]bool // moves
	seen                 map[sighting]bool
	sent                 map[string][]string // digests, by call
}

// sighting says that a person was shown a request, and sent a decision on it.
type sighting struct{ by, digest string }

// rig is the servers that trials share.
type rig struct{ pay, hooks *server }

func newRig(t *testing.T) rig { return rig{newServer(t), newServer(t)} }

// try hands a trial to test. The seed decides all that happens in it.
func (r rig) try(t *testing.T, m machine, s scenario, seed uint64, test func(*trial)) {
	t.Run(fmt.Sprintf("%s, %s, seed %d", m.name, s.name, seed), func(t *testing.T) {
		cryptotest.SetGlobalRandom(t, seed)
		synctest.Test(t, func(t *testing.T) {
			r.pay.items, r.hooks.items, logs.items = nil, nil, nil
			test(newTrial(worldWith(t, m, r.pay, r.hooks), s, seed))
		})
	})
}

func newTrial(w *world, s scenario, seed uint64) *trial {
	tr := &trial{world: w, scenario: s, acknowledged: map[int]bool{}, seen: map[sighting]bool{}, sent: map[string][]string{}}
	tr.chaos = chaos{random: rand.New(rand.NewPCG(seed, 0)), clock: w.now, choose: func(int) fault { return none }, meanwhile: tr.mayInterfere}
	tr.secrets["SLACK"] = tr.hooks.URL + "/slack"
	if s.quiet {
		tr.push(append(crashAgent[:3:3], "approvals: {expires_in: 1h}")...)
	} else {
		tr.push(crashAgent...)
	}
	faulty := faultyStore{tr.store, tr.store, &tr.chaos}
	tr.ledger.Store, tr.ledger.Blobs = faulty, faulty
	tr.steps.Engine = faultyEngine{tr.engine, &tr.chaos}
	tr.service.Engine = tr.steps.Engine
	tr.steps.Network.Dialer = pipes{tr.pay, tr.hooks}

	kind := tr.steps.Kinds[agent.APICall]
	prepare := kind.Prepare
	kind.Send, kind.Prepare = tr.send, func(in tool.Input) (tool.Request, error) {
		req, err := prepare(in)
		if req.Effect == tool.Read {
			req.Detail = padding
		}
		return req, err
	}
	tr.steps.Kinds[agent.APICall] = kind
	// Longer steps than a real wait's, so that waiting out a claim takes few polls.
	tr.steps.Sleep = func(ctx context.Context, d time.Duration) error {
		yield(ctx, "")
		tr.pass(max(d, 8*time.Second))
		return nil
	}
	tr.around = func(ctx context.Context, task statemachine.Task, handle engine.Handler) (any, error) {
		tr.mayInterfere()
		var life time.Duration
		switch task.Name {
		case "send":
			life = s.life
		case "code":
			handle = tr.code
		}
		return tr.spawn(ctx, life, func(ctx context.Context) (result any, err error) {
			err = tr.at(ctx, func() (err error) { result, err = handle(ctx, task); return err })
			return result, err
		})
	}
	return tr
}

// code stands in for the code function, since bubbles cannot share a sandbox.
func (tr *trial) code(ctx context.Context, task statemachine.Task) (any, error) {
	job, err := store.ReadBlob(ctx, tr.ledger.Blobs, code.JobBlob(task.Run, task.Call))
	if err != nil {
		return nil, err
	}
	return nil, tr.ledger.Blobs.PutBlob(ctx, code.OutputBlob(task.Run, task.Call), run.JSON(tr.replay(job)))
}

// send is never repeated by the harness: that no client does is the guard's own test.
func (tr *trial) send(ctx context.Context, spec agent.Tool, def tool.Definition, req tool.Request, env tool.Env) (outcome tool.Outcome) {
	id, digest := req.URL[strings.LastIndex(req.URL, "/")+1:], run.Digest(run.JSON(req))
	req.Detail = nil
	yield(ctx, id)
	err := tr.at(ctx, func() error {
		if outcome.Status == "" {
			// Without its deadline, so that a request that stalls can arrive at any time.
			outcome, tr.sent[id] = outbound.Send(context.WithoutCancel(ctx), spec, def, req, env), append(tr.sent[id], digest)
			tr.pass(sendTakes)
		}
		return nil
	})
	if yield(ctx, id); err != nil {
		return tool.Outcome{Status: tool.Unknown, Reason: "The connection broke."}
	}
	return outcome
}

// request is a person's or a timer's, and reports whether it was acknowledged.
func (tr *trial) request(do func(context.Context) (any, error)) bool {
	_, err := tr.spawn(ctx, 0, do)
	return err == nil
}

func (tr *trial) mayInterfere() {
	if !tr.interfering && tr.random.IntN(4) == 0 {
		tr.interfere()
	}
}

// interfere is what can happen between any two tasks, and in the middle of one.
func (tr *trial) interfere() {
	tr.interfering = true
	defer func() { tr.interfering = false }()
	if len(tr.asleep) > 0 && tr.random.IntN(3) == 0 {
		tr.revive(0)
	}
	if tr.id == "" {
		return
	}
	if tr.cancels && tr.random.IntN(6) == 0 && tr.request(func(ctx context.Context) (any, error) { return tr.service.Cancel(ctx, admin, tr.id) }) {
		tr.cancels = false
	}
	// In a race, each has read and judged before any of them stores anything.
	race, asleep := tr.random.IntN(2) == 0, len(tr.asleep)
	for i := range tr.moves {
		if !tr.acknowledged[i] && tr.random.IntN(4) > 0 {
			tr.decideBy(i, race)
		}
	}
	for race && len(tr.asleep) > asleep {
		tr.revive(asleep + tr.random.IntN(len(tr.asleep)-asleep))
	}
}

func approver(move int) string { return fmt.Sprint("approver-", move) }

// decideBy reads what waits, as a person would, and answers with the digest that they saw.
func (tr *trial) decideBy(i int, hesitates bool) {
	m, by := tr.moves[i], key(approver(i), service.RoleApprove)
	answer, id := service.Answer{Decision: m.decision, Except: m.except}, run.ApprovalID(tr.id, m.on)
	if !strings.Contains(m.on, "c") || m.round != nil {
		id = "bat" + strings.TrimPrefix(id, "apr")
	}
	asked, err := tr.service.Approval(ctx, by, id)
	switch {
	case err != nil:
		return
	case asked.Batch != nil:
		answer.Digest = asked.Batch.Digest
		for _, q := range asked.Batch.Approvals {
			tr.seen[sighting{by.Name, q.Digest}] = true
		}
	case m.edit != 0:
		answer.Arguments = []byte(pays(m.on, m.edit, 0).Arguments)
	default:
		answer.Digest, tr.seen[sighting{by.Name, asked.Approval.Digest}] = asked.Approval.Digest, true
	}
	tr.request(func(ctx context.Context) (any, error) {
		p := ctx.Value(processKey{}).(*process)
		p.hesitates = hesitates
		_, err := tr.service.Decide(ctx, by, id, answer)
		tr.acknowledged[i] = tr.acknowledged[i] || err == nil && !p.dead
		return nil, err
	})
}

func (tr *trial) begin() {
	start := service.NewRun{Name: "refunds", Options: service.Options{Prompt: "Go."}, Script: scripted(tr.turns...), IdempotencyKey: "once"}
	if tr.except == nil {
		for tr.id == "" {
			if r, err := tr.spawn(ctx, 0, func(ctx context.Context) (any, error) { return tr.service.StartRun(ctx, admin, start) }); err == nil {
				tr.id = r.(*run.Record).ID
			}
		}
		return
	}
	around := tr.around
	start.DryRun, tr.around = true, nil
	plan, err := tr.service.StartRun(ctx, admin, start)
	tr.check(err)
	tr.settle()
	for tr.around = around; tr.id == ""; tr.id = tr.after(plan).AppliedAs {
		tr.request(func(ctx context.Context) (any, error) { return tr.service.Apply(ctx, admin, plan.ID, tr.except...) })
	}
}

// play takes the run to its end, and checks what must hold whatever befell it.
func (tr *trial) play() *run.Record {
	tr.begin()
	for round := 0; ; round++ {
		tr.settle()
		open, err := tr.ledger.Rows(ctx, ledger.OpenRuns, "", 0)
		if tr.check(err); len(open)+len(tr.asleep) == 0 {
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

// atRate deals a fault of any kind to that share of all points.
func (tr *trial) atRate(rate float64) {
	tr.choose = func(int) fault {
		if tr.random.Float64() < rate {
			return 1 + fault(tr.random.IntN(int(faultKinds)-1))
		}
		return none
	}
}

// playCalm checks that a scenario is what it is meant to be, and returns how many points it has.
func (tr *trial) playCalm(m machine) int {
	spilled := false
	tr.ledger.Store = watched{tr.ledger.Store, func(data string) { spilled = spilled || strings.HasPrefix(data, `{"format":2,"blob":`) }}
	r := tr.play()
	var statuses []string
	for _, c := range r.Calls {
		statuses = append(statuses, string(c.Status))
	}
	if got := strings.Join(statuses, " "); r.Status != run.Succeeded || tr.calm != "" && got != tr.calm {
		tr.Errorf("the run ended %s, with calls %s", r.Status, got)
	}
	history := strings.Join(tr.history.all(), "\n")
	switch reads := strings.Count(string(run.JSON(scripted(tr.turns...))), "GET"); {
	case tr.spills && !spilled:
		tr.Error("the batch did not spill to a blob")
	case m == current && reads > 1 && tr.abreast < 2:
		tr.Error("no reads ran side by side")
	case m == current && tr.life > 0 && !strings.Contains(history, `"next":"send"`):
		tr.Error("no task ran out of time")
	}
	return tr.points
}

func TestOneFaultAtEachPoint(t *testing.T) {
	rig := newRig(t)
	for _, m := range machines {
		tried, allPoints, endings := 0, 0, map[run.Status]int{}
		for _, s := range scenarios {
			if m != current && s.life > 0 {
				continue // format 1 has a task for each call
			}
			points := 0
			rig.try(t, m, s, 0, func(tr *trial) { points = tr.playCalm(m) })
			allPoints += points
			for n := range points * int(faultKinds-1) {
				point, f := 1+n/int(faultKinds-1), fails+fault(n)%(faultKinds-1)
				if !*everyPoint && n%101 != 50 {
					continue
				}
				tried++
				rig.try(t, m, s, 0, func(tr *trial) {
					tr.choose = func(at int) fault {
						if at == point {
							return f
						}
						return none
					}
					r := tr.play()
					// An apply stops at a write whose outcome is lost.
					if endings[r.Status]++; r.Status != run.Succeeded && (r.Error.Code != "apply_stopped" || r.Writes[run.CallUnknown] == 0) {
						tr.Errorf("fault %d at point %d ended the run %s: %s", f, point, r.Status, r.Error.Message)
					}
				})
			}
		}
		t.Logf("%s: %d schedules with one fault, over %d points; runs %v", m.name, tried, allPoints, endings)
	}
}

func TestFaultsAtRandom(t *testing.T) {
	rig := newRig(t)
	faults, endings, writes := 0, map[run.Status]int{}, map[run.CallStatus]int{}
	for seed := range *schedules {
		m, s, scale := machines[seed%3/2], scenarios[seed%len(scenarios)], 1.0
		if seed%200 == 199 {
			m, s, scale = current, fullBatch, 0.2
		}
		rig.try(t, m, s, uint64(seed), func(tr *trial) {
			tr.cancels = seed%4 == 0
			tr.atRate(scale * (0.03 + 0.3*tr.random.Float64()))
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

func TestASeedGivesOneScheduleOfFaults(t *testing.T) {
	rig := newRig(t)
	for _, s := range scenarios[:2] {
		var histories []string
		for range 3 {
			rig.try(t, current, s, 7, func(tr *trial) {
				tr.atRate(0.2)
				r := tr.play()
				histories = append(histories, fmt.Sprintf("%s%d points", tr.verified(r), tr.points))
			})
		}
		if histories = slices.Compact(histories); len(histories) > 1 {
			t.Errorf("%s went in two ways:\n%s\n\n%s", s.name, histories[0], histories[1])
		}
	}
}
