package loop

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
	"github.com/cordon/cordon/internal/provider"
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

type attempt struct {
	method, path string
	amount       int
}

// condition is a rule's condition, and the same in Go, so that the gate is not its
// own judge. Earlier has the amounts of the writes before.
type condition struct {
	cel   string
	holds func(a attempt, earlier []int) (holds, evaluable bool)
}

var conditions = []condition{
	{"true", func(attempt, []int) (bool, bool) { return true, true }},
	{"request.method == 'GET'", func(a attempt, _ []int) (bool, bool) { return a.method == "GET", true }},
	{"request.method == 'DELETE'", func(a attempt, _ []int) (bool, bool) { return a.method == "DELETE", true }},
	{"request.path.startsWith('/v1/refunds/')", func(a attempt, _ []int) (bool, bool) { return a.path == "refunds", true }},
	{"request.data.amount < 50", func(a attempt, _ []int) (bool, bool) { return a.amount < 50, a.method != "GET" }},
	{"size(run.writes) >= 2", func(_ attempt, earlier []int) (bool, bool) { return len(earlier) >= 2, true }},
	{"size(run.writes) == 1", func(_ attempt, earlier []int) (bool, bool) { return len(earlier) == 1, true }},
	sumOver(100),
	sumOver(200),
}

func sumOver(limit int) condition {
	cel := fmt.Sprintf("request.method != 'GET' && request.data.amount + run.writes.map(w, w.data.amount).sum() > %d", limit)
	return condition{cel, func(a attempt, earlier []int) (bool, bool) {
		for _, amount := range earlier {
			a.amount += amount
		}
		return a.method != "GET" && a.amount > limit, true
	}}
}

type randomAgent struct {
	safe, never bool
	when        []condition
	then        []string
}

func (a randomAgent) requires(c attempt, earlier []int) (decision string) {
	decision = "ask"
	if c.method == "GET" || a.never {
		decision = "allow"
	}
	for i, when := range a.when {
		if holds, evaluable := when.holds(c, earlier); !evaluable {
			return "deny"
		} else if holds {
			decision = a.then[i]
			break
		}
	}
	if decision == "allow" && a.safe && c.method != "GET" {
		return "ask"
	}
	return decision
}

// modelled is a call as the model sees it.
type modelled struct {
	attempt
	id       string
	required string
	answer   run.Decision
}

func (c *modelled) waits() bool { return c.required == "ask" && c.answer == "" }

func (c *modelled) request() string {
	if c.method == "GET" {
		return fmt.Sprintf("GET /v1/%s/%s", c.path, c.id)
	}
	return fmt.Sprintf(`%s /v1/%s/%s {"amount":%d}`, c.method, c.path, c.id, c.amount)
}

// game plays one random run on Cordon and on the model together.
type game struct {
	*world
	randomAgent
	random *rand.Rand
	calls  []*modelled // so far
}

func (g *game) arguments(c attempt, id string) []byte {
	arguments := map[string]any{"method": pick(g.random, c.method, strings.ToLower(c.method)), "url": pick(g.random, "", "/", g.pay.URL+"/v1/") + c.path + "/" + id}
	if c.method != "GET" {
		arguments["body"] = map[string]int{"amount": c.amount}
	}
	return run.JSON(arguments)
}

func counted(calls []*modelled) (amounts []int) {
	for _, c := range calls {
		if c.method != "GET" && c.required != "deny" {
			amounts = append(amounts, c.amount)
		}
	}
	return amounts
}

func (g *game) some(calls []*modelled) (ids []string) {
	for _, c := range calls {
		if g.random.IntN(3) == 0 {
			ids = append(ids, c.id)
		}
	}
	return ids
}

// decideSome makes one decision of any kind, or lets all that wait expire.
func (g *game) decideSome(r *run.Record, turn int, waiting []*modelled) {
	c, decision := pick(g.random, waiting...), pick(g.random, run.Approve, run.Approve, run.Approve, run.Reject)
	switch kind := pick(g.random, "one", "one", "edit", "edit", "batch", "batch", "expiry"); {
	case kind == "expiry":
		g.settle()
		g.pass(24 * time.Hour)
		for _, c := range waiting {
			c.answer = run.Reject
		}
	case kind == "batch":
		answer := service.Answer{Decision: decision}
		if decision == run.Approve {
			answer.Except = g.some(waiting)
		}
		_, err := g.service.Decide(ctx, admin, (&run.Call{Turn: turn}).BatchID(r.ID), answer)
		g.check(err)
		for _, c := range waiting {
			if c.answer = decision; slices.Contains(answer.Except, c.id) {
				c.answer = run.Reject
			}
		}
	case kind == "edit" && c.method != "GET":
		g.edit(r, c)
	default:
		g.check(g.answer(r, c.id, service.Answer{Decision: decision}))
		c.answer = decision
	}
}

func (g *game) edit(r *run.Record, c *modelled) {
	position, edited := slices.Index(g.calls, c), attempt{c.method, c.path, g.random.IntN(200)}
	err := g.answer(r, c.id, service.Answer{Decision: run.Approve, Arguments: g.arguments(edited, c.id)})
	if g.requires(edited, counted(g.calls[:position])) == "deny" {
		g.expectRefusal(err, http.StatusUnprocessableEntity)
		return
	}
	g.check(err)
	c.attempt, c.answer = edited, run.Approve
	var neverAsked []*modelled
	for i, later := range g.calls {
		if i <= position || later.required == "deny" || later.answer == run.Reject {
			continue
		}
		switch now := g.requires(later.attempt, counted(g.calls[:i])); {
		case now == "deny":
			later.required = now
		case now == "ask" && later.required == "allow":
			neverAsked = append(neverAsked, later)
		}
	}
	for _, later := range neverAsked {
		later.required = "deny"
	}
}

// apply applies some of a plan, and returns what that must send.
func (g *game) apply(plan *run.Record) (want []string) {
	writes := slices.DeleteFunc(slices.Clone(g.calls), func(c *modelled) bool { return c.method == "GET" || c.required == "deny" })
	except := g.some(writes)
	writes = slices.DeleteFunc(writes, func(c *modelled) bool { return slices.Contains(except, c.id) })
	refused := len(writes) == 0 || slices.ContainsFunc(g.calls, func(c *modelled) bool {
		return c.method == "GET" && (c.required == "ask" || c.required == "allow" && !plan.AllowReads)
	})
	for i, c := range writes {
		want, refused = append(want, c.request()), refused || g.requires(c.attempt, counted(writes[:i])) == "deny"
	}
	r, err := g.service.Apply(ctx, admin, plan.ID, except...)
	if refused {
		g.expectRefusal(err, http.StatusConflict)
		return nil
	}
	g.check(err)
	g.expectEnded(r, want)
	return want
}

// expectEnded checks all that the API has got since it was last checked.
func (g *game) expectEnded(r *run.Record, want []string) {
	if r = g.after(r); r.Status != run.Succeeded {
		g.Fatalf("the run ended %s", r.Status)
	}
	if found := g.outOfOrder(r, g.verified(r)); len(found) > 0 {
		g.Error(found)
	}
	g.expectSentInAnyOrder(want...)
	g.pay.items = nil
}

func (g *game) play() (sent int) {
	var rules []string
	g.safe, g.never = pick(g.random, true, false), pick(g.random, true, false)
	for i := range g.random.IntN(4) {
		g.when, g.then = append(g.when, pick(g.random, conditions...)), append(g.then, pick(g.random, "allow", "allow", "ask", "deny"))
		rules = append(rules, fmt.Sprintf("{when: %q, then: %s}", g.when[i].cel, g.then[i]))
	}
	approval := map[bool]string{true: "never", false: "required"}[g.never]
	g.push("    approval: "+approval, "    rules: ["+strings.Join(rules, ", ")+"]", fmt.Sprint("safe_mode: ", g.safe))
	options := pick(g.random, service.Options{}, service.Options{}, service.Options{SafeMode: new(true)}, dry, dryReads)
	options.Prompt, g.safe = "Go.", g.safe || options.SafeMode != nil

	turns := make([][]*modelled, 1+g.random.IntN(3))
	script := make([][]provider.ToolUse, len(turns))
	for turn := range turns {
		for position := range 1 + g.random.IntN(6) {
			c := &modelled{id: run.CallID(turn+1, position+1)}
			c.attempt = attempt{pick(g.random, "GET", "GET", "POST", "PUT", "DELETE"), pick(g.random, "refunds", "charges"), g.random.IntN(100)}
			turns[turn], script[turn] = append(turns[turn], c), append(script[turn], call("payments", string(g.arguments(c.attempt, c.id))))
		}
	}
	r, err := g.service.StartRun(ctx, admin, service.NewRun{Name: "refunds", Options: options, Script: scripted(script...)})
	g.check(err)

	for turn, batch := range turns {
		g.settle()
		for _, c := range batch {
			c.required, g.calls = g.requires(c.attempt, counted(g.calls)), append(g.calls, c)
		}
		for !options.DryRun && slices.ContainsFunc(batch, (*modelled).waits) {
			g.decideSome(r, turn+1, slices.DeleteFunc(slices.Clone(batch), func(c *modelled) bool { return !c.waits() }))
			if pick(g.random, true, false) {
				g.settle()
			}
		}
	}
	var want []string
	for _, c := range g.calls {
		passes := c.required == "allow" || c.required == "ask" && c.answer == run.Approve
		if passes && (!options.DryRun || options.AllowReads && c.method == "GET") {
			want = append(want, c.request())
		}
	}
	if g.expectEnded(r, want); options.DryRun {
		want = append(want, g.apply(r)...)
	}
	return len(want)
}

func TestNothingIsSentWithoutTheDecisionThatItNeeds(t *testing.T) {
	pay, hooks := newServer(t), newServer(t)
	calls, sent := 0, 0
	for seed := range uint64(3 * *schedules) {
		m := machines[seed%3/2]
		t.Run(fmt.Sprintf("%s, seed %d", m.name, seed), func(t *testing.T) {
			pay.items, logs.items = nil, nil
			g := &game{world: worldWith(t, m, pay, hooks), random: rand.New(rand.NewPCG(seed, 1))}
			sent += g.play()
			calls += len(g.calls)
		})
	}
	t.Logf("%d random agents and scripts; %d calls, of which %d were sent", 3**schedules, calls, sent)
}
