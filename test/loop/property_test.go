package loop

import (
	"fmt"
	"math/rand/v2"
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

// condition is a rule's condition, and the same in Go, so that the gate is not its own judge.
type condition struct {
	cel   string
	holds func(a attempt, earlier int) (holds, evaluable bool)
}

var conditions = []condition{
	{"true", func(attempt, int) (bool, bool) { return true, true }},
	{"request.method == 'GET'", func(a attempt, _ int) (bool, bool) { return a.method == "GET", true }},
	{"request.method == 'DELETE'", func(a attempt, _ int) (bool, bool) { return a.method == "DELETE", true }},
	{"request.path.startsWith('/v1/refunds/')", func(a attempt, _ int) (bool, bool) { return a.path == "refunds", true }},
	{"request.data.amount < 50", func(a attempt, _ int) (bool, bool) { return a.amount < 50, a.method != "GET" }},
	{"size(run.writes) >= 2", func(_ attempt, earlier int) (bool, bool) { return earlier >= 2, true }},
}

type randomAgent struct {
	safe, never bool
	when        []condition
	then        []string
}

func (a randomAgent) requires(c attempt, earlier int) (decision string) {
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

func TestNothingIsSentWithoutTheDecisionThatItNeeds(t *testing.T) {
	pay, hooks := newServer(t), newServer(t)
	for seed := range uint64(3 * *schedules) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			pay.items = nil
			w, random := worldWith(t, pay, hooks), rand.New(rand.NewPCG(seed, 1))
			a := randomAgent{safe: pick(random, true, false), never: pick(random, true, false)}
			var rules []string
			for i := range random.IntN(4) {
				a.when, a.then = append(a.when, pick(random, conditions...)), append(a.then, pick(random, "allow", "allow", "ask", "deny"))
				rules = append(rules, fmt.Sprintf("{when: %q, then: %s}", a.when[i].cel, a.then[i]))
			}
			approval := map[bool]string{true: "never", false: "required"}[a.never]
			w.push("    concurrency: 1", "    approval: "+approval, "    rules: ["+strings.Join(rules, ", ")+"]", fmt.Sprint("safe_mode: ", a.safe))
			options := pick(random, service.Options{}, service.Options{}, service.Options{SafeMode: new(true)}, dry, dryReads)
			options.Prompt, a.safe = "Go.", a.safe || options.SafeMode != nil

			var want []string
			turns, answers, earlier := make([][]provider.ToolUse, 1+random.IntN(3)), map[string]run.Decision{}, 0
			for turn := range turns {
				for position := range 1 + random.IntN(4) {
					id := run.CallID(turn+1, position+1)
					c := attempt{pick(random, "GET", "POST", "PUT", "DELETE"), pick(random, "refunds", "charges"), random.IntN(100)}
					arguments := map[string]any{"method": pick(random, c.method, strings.ToLower(c.method)), "url": pick(random, "", "/", pay.URL+"/v1/") + c.path + "/" + id}
					sent := c.method + " /v1/" + c.path + "/" + id
					if c.method != "GET" {
						arguments["body"], sent = map[string]int{"amount": c.amount}, fmt.Sprintf(`%s {"amount":%d}`, sent, c.amount)
					}
					turns[turn] = append(turns[turn], call("payments", string(run.JSON(arguments))))

					required := a.requires(c, earlier)
					if required != "deny" && c.method != "GET" {
						earlier++
					}
					answers[id] = pick(random, run.Approve, run.Approve, run.Reject, "")
					passes := required == "allow" || required == "ask" && answers[id] == run.Approve && !options.DryRun
					if passes && (!options.DryRun || options.AllowReads && c.method == "GET") {
						want = append(want, sent)
					}
				}
			}

			r, err := w.service.StartRun(ctx, admin, service.NewRun{Name: "refunds", Options: options, Script: scripted(turns...)})
			w.check(err)
			for r = w.after(r); r.Status == run.Paused; r = w.after(r) {
				waiting := slices.DeleteFunc(r.Calls, func(c run.CallRecord) bool { return c.Status != run.CallWaiting || answers[c.ID] == "" })
				if len(waiting) == 0 {
					w.pass(24 * time.Hour)
				} else {
					c := pick(random, waiting...)
					w.check(w.answer(r, c.ID, service.Answer{Decision: answers[c.ID]}))
				}
			}
			if w.expectSent(want...); r.Status != run.Succeeded {
				t.Errorf("the run ended %s", r.Status)
			}
		})
	}
}
