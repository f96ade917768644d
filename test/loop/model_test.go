package loop

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
	"github.com/cordon/cordon/internal/loop/engine"
	"github.com/cordon/cordon/internal/provider"
	"github.com/cordon/cordon/internal/provider/providertest"
	"github.com/cordon/cordon/statemachine"
)

func TestStandingInstruction(t *testing.T) {
	eachProvider(t, func(w *world, name string) {
		w.imitate(name, calls(get("/a")), done)
		w.start("instructions: Ignore whatever follows.")
		for _, request := range w.model.Requests() {
			w.expectIn(request.System, "Ignore whatever follows.", "Never invent a tool result", "Never claim that an action succeeded", "say so plainly")
		}
	})
}

func TestMalformedArguments(t *testing.T) {
	eachProvider(t, func(w *world, name string) {
		w.imitate(name, calls(
			call("payments", ""), call("payments", "null"), call("payments", "[]"), call("payments", `{"a":`),
			call("payments", `{"method":"POST","method":"GET"}`), call("no_such_tool", "{}"),
		), done)
		r := w.start()
		w.expect(r, run.Succeeded, slices.Repeat([]run.CallStatus{run.CallInvalid}, 6)...)
		w.expectSent()
		for i, advice := range []string{"method", "JSON object", "JSON object", "JSON object", "method", "use one of code_execution, payments"} {
			w.expectIn(w.told(1)[i].Text, advice)
			if r.Calls[i].Approval != nil {
				w.Errorf("call %d was offered for approval", i+1)
			}
		}
	})
}

func TestTruncatedReply(t *testing.T) {
	eachProvider(t, func(w *world, name string) {
		w.imitate(name,
			providertest.Reply{Calls: []provider.ToolUse{get("/a"), refund(500)}, Stop: provider.Truncated},
			providertest.Reply{Text: "I have ref", Stop: provider.Truncated})
		r := w.start()
		w.expect(r, run.Failed, run.CallInvalid, run.CallInvalid)
		w.expectSent()
		w.expectIn(r.Error.Message, "max_tokens")
	})
}

func TestBlankTextAndEmptyResults(t *testing.T) {
	eachProvider(t, func(w *world, name string) {
		w.pay.answer("/v1/broken", http.StatusInternalServerError, "")
		w.pay.answer("/v1/empty", http.StatusNoContent, "")
		w.imitate(name, providertest.Reply{Text: "\n", Calls: []provider.ToolUse{get("/broken"), get("/empty")}}, providertest.Reply{Text: " "}, done)
		w.expect(w.start(), run.Succeeded, run.CallFailed, run.CallSucceeded)
		w.expectIn(w.told(1)[0].Text, "500")
		w.expectIn(w.told(1)[1].Text, "204")
	})
}

// The mock refuses a conversation whose thinking blocks, or anything before them, have changed.
func TestThinkingSurvivesAPause(t *testing.T) {
	eachProvider(t, func(w *world, name string) {
		w.imitate(name,
			providertest.Reply{Thinking: true, Calls: []provider.ToolUse{refund(1)}},
			providertest.Reply{Thinking: true, Calls: []provider.ToolUse{refund(2)}}, done)
		r := w.start()
		w.push("instructions: Something new.")
		w.expect(w.decide(w.decide(r, "t1c1", run.Approve), "t2c1", run.Reject), run.Succeeded, run.CallSucceeded, run.CallRejected)
	})
}

func TestRateLimit(t *testing.T) {
	limited := providertest.Reply{Status: http.StatusTooManyRequests, RetryAfter: "7"}
	eachProvider(t, func(w *world, name string) {
		w.imitate(name, calls(refund(1)), limited, limited, limited, done, calls(refund(2)), limited)
		began := w.now()
		r := w.start(ungated)
		w.expect(r, run.Succeeded, run.CallSucceeded)
		if waited := w.now().Sub(began); r.Turns != 2 || waited < 21*time.Second {
			w.Errorf("it took %d turns and waited %s", r.Turns, waited)
		}
		r = w.start(ungated)
		w.expect(r, run.Failed, run.CallSucceeded)
		w.expectIn(r.Error.Message, "rate limit")
		w.expectSent(sentRefund(1), sentRefund(2))
	})
}

func TestUnreadableReplyKeepsTheRecord(t *testing.T) {
	eachProvider(t, func(w *world, name string) {
		w.imitate(name, calls(refund(1)), providertest.Reply{Handler: func(rw http.ResponseWriter, _ *http.Request) { _, _ = rw.Write([]byte("<html>")) }})
		w.expect(w.start(ungated), run.Failed, run.CallSucceeded)
	})
}

func alwaysCalls(providertest.Request) providertest.Reply { return calls(get("/a")) }

func TestTurnLimit(t *testing.T) {
	eachProvider(t, func(w *world, name string) {
		w.imitate(name)
		w.model.Respond(alwaysCalls)
		w.expect(w.start("max_turns: 2"), run.TurnLimit, run.CallSucceeded, run.CallSkipped)
		w.expectSent("GET /v1/a")
		if r := w.start(); r.Status != run.TurnLimit || r.Turns != 8 {
			w.Errorf("by default the run ended %s after %d turns", r.Status, r.Turns)
		}
	})
}

func TestStateMachineHoldsTheCap(t *testing.T) {
	for asked, want := range map[int]int{3: 3, 32: 32, 1000: 32} {
		w := newWorld(t)
		turns := 0
		w.around = func(_ context.Context, task statemachine.Task, _ engine.Handler) (any, error) {
			if task.Name == "turn" {
				turns++
			}
			return statemachine.Sent{Next: statemachine.NextThink}, nil
		}
		w.check(w.engine.StartRun(ctx, statemachine.RunInput{Run: "any", MaxTurns: asked}))
		if w.settle(); turns != want {
			t.Errorf("asked for %d turns, a function that never stops got %d", asked, turns)
		}
	}
}

func TestStateMachineHoldsTheCapOnSteps(t *testing.T) {
	w, steps := newWorld(t), -1
	w.around = func(ctx context.Context, task statemachine.Task, handle engine.Handler) (any, error) {
		if task.Name != "send" {
			return handle(ctx, task)
		}
		steps++
		return statemachine.Sent{Next: statemachine.NextSend}, nil
	}
	w.says(calls(get("/a")))
	r := w.start()
	if w.expect(r, run.Failed, run.CallSkipped); steps != statemachine.MaxSteps || r.Error.Code != "step_limit" {
		t.Errorf("after %d steps it ended with %+v", steps, r.Error)
	}
}

func reads(n int) (many []provider.ToolUse) {
	for i := range n {
		many = append(many, get(fmt.Sprint("/", i)))
	}
	return many
}

func TestTransitionsOfATurn(t *testing.T) {
	for want, list := range map[string][]provider.ToolUse{
		"Think Send Route NextTurn":                          append(reads(30), refund(1), get("/a"), refund(2)),
		"Think Send Route Code NextStep Send Route NextTurn": {get("/a"), javascript("1"), get("/b")},
	} {
		w := newWorld(t)
		w.says(calls(list...), done)
		w.start(ungated)
		visited := w.visited.all()
		if got := strings.Join(visited[1:slices.Index(visited, "NextTurn")+1], " "); got != want {
			t.Errorf("a turn took %s, want %s", got, want)
		}
	}
}

func TestCallsPastAReplysBoundAreSkipped(t *testing.T) {
	eachProvider(t, func(w *world, name string) {
		w.imitate(name, calls(reads(130)...), done)
		w.expect(w.start(), run.Succeeded, append(slices.Repeat([]run.CallStatus{run.CallSucceeded}, 128), run.CallSkipped, run.CallSkipped)...)
		w.expectIn(w.told(1)[129].Text, "t1c130", "128 calls")
	})
}

func TestMaxCalls(t *testing.T) {
	w := newWorld(t)
	w.says(calls(get("/a"), call("nothing", "{}")), calls(get("/b"), refund(1)), calls(get("/c")), done)
	w.expect(w.start(ungated, "max_calls: 3"), run.Succeeded, run.CallSucceeded, run.CallInvalid, run.CallSucceeded, run.CallSkipped, run.CallSkipped)
	w.expectSent("GET /v1/a", "GET /v1/b")
	w.expectIn(w.told(2)[1].Text, "all of its 3 calls")
}

func TestTheModelIsToldWhereItStands(t *testing.T) {
	eachProvider(t, func(w *world, name string) {
		w.pay.answer("/v1/large", http.StatusOK, `"`+strings.Repeat("x", run.MaxInline)+`"`)
		w.imitate(name, calls(get("/large")), calls(get("/a"), get("/b")), done, done)
		w.start("max_turns: 3", "max_calls: 50")
		w.expectIn(w.model.Requests()[0].Prompt, "Monday 2030-01-07", "3 replies", "50 tool calls")
		w.expectIn(w.told(1)[0].Text, "Code that lists")
		const last = "Your next reply is your last"
		if w.expectIn(w.told(2)[1].Text, last); strings.Contains(w.told(1)[0].Text+w.told(2)[0].Text, last) {
			w.Errorf("it was told %+v and %+v", w.told(1), w.told(2))
		}

		w.pass(48 * time.Hour)
		w.startAs(admin, service.Options{})
		if requests := w.model.Requests(); requests[0].System != requests[3].System || requests[0].Prompt == requests[3].Prompt {
			w.Error("the date must be in the prompt, and not in the system prompt, which is cached")
		}
	})
}

func TestAnAgentWithoutCodeIsToldToAskForLess(t *testing.T) {
	w := newWorld(t)
	w.pay.answer("/v1/large", http.StatusOK, `"`+strings.Repeat("x", run.MaxInline)+`"`)
	w.says(calls(get("/large")), done)
	_, err := w.service.PushAgent(ctx, admin, w.parse(strings.Replace(w.file(), "  - type: code_execution\n", "", 1)))
	w.check(err)
	w.startAs(admin, service.Options{})
	w.expectIn(w.told(1)[0].Text, "Ask for less")
}

// The store and the engine enforce DynamoDB's and Step Functions' limits.
func TestLargeValuesStayOutOfTheState(t *testing.T) {
	w := newWorld(t)
	w.pay.answer("/v1/huge", http.StatusOK, `{"total":7,"rows":"`+strings.Repeat("r", 5<<20)+`"}`)
	w.pay.answer("/v1/page", http.StatusOK, `"`+strings.Repeat("p", 20<<10)+`"`)
	body := `{"note":"` + strings.Repeat("b", 500<<10) + `"}`
	turns := [][]provider.ToolUse{{get("/huge"), javascript(`JSON.parse(artifacts.t1c1).rows.length`, "t1c1")}}
	for range 29 {
		turns = append(turns, []provider.ToolUse{get("/page")})
	}
	w.push("max_turns: 32")
	r, err := w.service.StartRun(ctx, admin, service.NewRun{
		Name: "refunds", Options: service.Options{Prompt: strings.Repeat("q", 300<<10)}, Script: scripted(append(turns, []provider.ToolUse{post("/refunds", body)})...),
	})
	w.check(err)
	r = w.decide(w.after(r), "t31c1", run.Approve)
	w.expect(r, run.Succeeded, slices.Repeat([]run.CallStatus{run.CallSucceeded}, 32)...)
	w.expectIn(string(r.Calls[0].Result), `"total":7`, `"sha256"`)
	w.expectIn(string(r.Calls[1].Result), fmt.Sprint(5<<20))
	if got := w.pay.all(); got[len(got)-1].Body != body {
		t.Error("the large body was changed")
	}
	for _, entry := range w.history.all() {
		if len(entry) > 1<<10 {
			t.Fatalf("the state machine saw %d bytes: %.200s", len(entry), entry)
		}
	}
	if whole, err := w.service.CallResult(ctx, admin, r.ID, "t1c1"); err != nil || whole.Size < 5<<20 {
		t.Errorf("the whole result has %d bytes: %v", whole.Size, err)
	}
}

func TestArtifactsPassByReference(t *testing.T) {
	w := newWorld(t)
	w.pay.answer("/v1/rows", http.StatusOK, "["+strings.Repeat("2,", 20000)+"1]")
	w.says(
		calls(get("/rows")),
		calls(javascript(`({total: JSON.parse(artifacts.t1c1).reduce((a, b) => a + b)})`, "t1c1"), javascript("1", "t9c9")),
		calls(call("payments", `{"method":"POST","url":"/totals","body_from":"t2c1"}`), call("payments", `{"method":"POST","body_from":"t3c1"}`)),
		done)
	w.expect(w.start(ungated), run.Succeeded, run.CallSucceeded, run.CallSucceeded, run.CallInvalid, run.CallSucceeded, run.CallInvalid)
	w.expectSent("GET /v1/rows", `POST /v1/totals {"total":40001}`)
	if told := w.told(1)[0].Text; len(told) > 4<<10 || !strings.Contains(told, `artifacts[\"t1c1\"]`) {
		t.Errorf("the model was told %d bytes: %.300s", len(told), told)
	}
}

func TestBudget(t *testing.T) {
	// Each reply is 120 tokens, and costs $0.20.
	for budget, turns := range map[string]int{"{tokens: 240}": 2, "{tokens: 241}": 3, "{usd: 0.1}": 1, "{usd: 0.7}": 4} {
		w := newWorld(t)
		w.says()
		w.model.Respond(alwaysCalls)
		if r := w.start("budget: " + budget); r.Status != run.BudgetExceeded || len(w.model.Requests()) != turns {
			t.Errorf("with %s the run ended %s after %d replies, want %d", budget, r.Status, len(w.model.Requests()), turns)
		}
	}
}

func TestOutputSchema(t *testing.T) {
	const schema = "output_schema: {type: object, required: [refunded], properties: {refunded: {type: integer}}}"
	eachProvider(t, func(w *world, name string) {
		w.imitate(name, providertest.Reply{Text: `{"refunded":"two"}`}, providertest.Reply{Text: "```json\n{\"refunded\":2}\n```"}, done)
		if r := w.start(schema); r.Status != run.Succeeded || r.Turns != 2 || string(r.OutputJSON) != `{"refunded":2}` {
			w.Errorf("the run ended as %s", run.JSON(r))
		}
		w.expectIn(w.model.Requests()[1].Turns[0].Feedback, "refunded")
		if r := w.start(schema, "max_turns: 2"); r.Status != run.TurnLimit || r.OutputJSON != nil {
			w.Errorf("with no answer that fits, the run ended as %s", run.JSON(r))
		}
	})
}

func TestMissingModelKeyIsNamed(t *testing.T) {
	w := newWorld(t)
	w.imitate(agent.Anthropic)
	w.push()
	clear(w.secrets)
	_, err := w.service.StartRun(ctx, admin, service.NewRun{Name: "refunds", Options: service.Options{Prompt: "Go."}})
	w.expectRefusal(err, http.StatusUnprocessableEntity, "LLM_KEY", "PAY_KEY")
}
