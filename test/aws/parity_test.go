//go:build aws

package aws

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cordon/cordon/internal/core/evidence"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/test/aws/rig"
)

var approve = object{"decision": "approve"}

// largeBatch is more than the 100 items of a DynamoDB transaction.
const largeBatch = 120

// The states of a turn up to its first stop, and of each kind of stop.
const (
	thinkStates = "Think Send Route"
	waitStates  = "AwaitApproval NextStep Send Route"
	codeStates  = "Code NextStep Send Route"
)

// A scenario checks its own outcome, and returns the run to compare.
var scenarios = []struct {
	name string
	play func(t *testing.T, c client, w *world) string
}{
	{"approve and resume", func(t *testing.T, c client, w *world) string {
		id := c.start(t, typicalAgent(w), nil)
		paused := c.expect(t, id, "approval_required: succeeded succeeded approval_required")
		wantReceived(t, w, "/v1/refunds")
		c.decide(t, paused.Calls[2], approve)
		c.decide(t, paused.Calls[2], approve)
		record := c.expect(t, id, "succeeded: succeeded succeeded succeeded")
		wantReceived(t, w, "/v1/refunds", `{"amount":1200}`)
		wantResult(t, record.Calls[1], `"result":[2400,15]`)
		wantEvidence(t, c, id)
		return id
	}},
	{"reject the later call, then approve the earlier by its link", func(t *testing.T, c client, w *world) string {
		id := c.start(t, w.agent("two", turn(refund(1), refund(2), code("javascript", "1+1"))), nil)
		paused := c.expect(t, id, "approval_required: approval_required approval_required pending")
		c.decide(t, paused.Calls[1], object{"decision": "reject", "reason": "Too much."})

		link, ok := strings.CutPrefix(paused.Calls[0].Approval.URL, "https://"+rig.Domain)
		if !ok {
			t.Fatalf("the link is %s", link)
		}
		visitor := client{url: c.url}
		visitor.do(t, "GET", link, nil)
		visitor.send(t, 2, "POST", link, "application/x-www-form-urlencoded", []byte(url.Values{"decision": {"approve"}}.Encode()))
		c.expect(t, id, "succeeded: succeeded rejected succeeded")
		wantReceived(t, w, "/v1/refunds", `{"amount":1}`)
		return id
	}},
	{"a batch larger than a transaction", func(t *testing.T, c client, w *world) string {
		calls, bodies := refunds(largeBatch)
		id := c.start(t, w.agent("batch", calls), nil)
		batch := c.expect(t, id, "approval_required:"+strings.Repeat(" approval_required", largeBatch)).Batch
		decision := object{"decision": "approve", "digest": batch.Digest, "except": []string{"t1c2", batch.Calls[largeBatch-1]}}
		c.do(t, "POST", "/v1/approvals/"+batch.ID, decision)
		c.do(t, "POST", "/v1/approvals/"+batch.ID, decision)
		c.expect(t, id, "succeeded: succeeded rejected"+strings.Repeat(" succeeded", largeBatch-3)+" rejected")
		wantReceived(t, w, "/v1/refunds", slices.Concat(bodies[:1], bodies[2:largeBatch-1])...)
		c.wantPath(t, id, "Begin", thinkStates, waitStates, "NextTurn", thinkStates, "Finish")
		wantEvidence(t, c, id)
		return id
	}},
	{"reads side by side", func(t *testing.T, c client, w *world) string {
		var calls []object
		for i := range 8 {
			calls = append(calls, get(fmt.Sprint("/together/8?read=", i)))
		}
		id := c.start(t, w.agent("reads", calls), nil)
		for i, call := range c.expect(t, id, "succeeded:"+strings.Repeat(" succeeded", 8)).Calls {
			wantResult(t, call, fmt.Sprint("read=", i))
		}
		c.wantPath(t, id, "Begin", thinkStates, "NextTurn", thinkStates, "Finish")
		wantEvidence(t, c, id)
		return id
	}},
	{"a partial decision", func(t *testing.T, c client, w *world) string {
		id := c.start(t, w.agent("partial", turn(refund(1), get("/charges"), refund(2), refund(3), refund(4))), nil)
		paused := c.expect(t, id, "approval_required: approval_required pending approval_required approval_required approval_required")
		c.decide(t, paused.Calls[3], approve)
		c.decide(t, paused.Calls[0], approve)
		paused = c.expect(t, id, "approval_required: succeeded succeeded approval_required pending approval_required")
		wantReceived(t, w, "/v1/refunds", `{"amount":1}`)
		c.do(t, "POST", "/v1/approvals/"+paused.Batch.ID, object{"decision": "reject"})
		c.expect(t, id, "succeeded: succeeded succeeded rejected succeeded rejected")
		wantReceived(t, w, "/v1/refunds", `{"amount":1}`, `{"amount":3}`)
		c.wantPath(t, id, "Begin", thinkStates, waitStates, waitStates, "NextTurn", thinkStates, "Finish")
		return id
	}},
	{"scripts between requests", func(t *testing.T, c client, w *world) string {
		id := c.start(t, w.agent("mixed", turn(
			get("/charges"), code("javascript", "JSON.parse(artifacts.t1c1).amounts.length", "t1c1"),
			refund(1), code("javascript", "JSON.parse(artifacts.t1c3).id", "t1c3"), code("javascript", "artifacts.t1c4 + '!'", "t1c4"), get("/charges"),
		)), nil)
		paused := c.expect(t, id, "approval_required: succeeded succeeded approval_required pending pending pending")
		wantResult(t, paused.Calls[1], `"result":2`)
		c.decide(t, paused.Calls[2], approve)
		wantResult(t, c.expect(t, id, "succeeded:"+strings.Repeat(" succeeded", 6)).Calls[4], "re_1!")
		c.wantPath(t, id, "Begin", thinkStates, codeStates, waitStates, codeStates, codeStates, "NextTurn", thinkStates, "Finish")
		return id
	}},
	{"a program", func(t *testing.T, c client, w *world) string {
		definition := with(w.agent("program", turn(code("javascript", `const pages = [];
do pages.push((await tools.payments({method: "GET", url: "/pages/" + (pages.length + 1)})).body); while (pages.at(-1).more);
await Promise.all([
  ...pages.map(({amount}) => tools.payments({method: "POST", url: "/refunds", body: {amount}})),
  tools.payments({method: "PUT", url: "/archive", body_from: "t1c1.1"}),
]);
save("notes.txt", pages[1].notes);`))), object{"webhooks": []object{hook(w, "ok", "batch.requested")}})
		definition["tools"].([]object)[0]["tools"] = []string{"payments"}
		id := c.start(t, definition, nil)
		paused := c.expect(t, id, "approval_required: pending succeeded succeeded"+strings.Repeat(" approval_required", 3))
		waitForDeliveries(t, c, id, "delivered")
		if hooks := w.received("/hooks/ok"); len(hooks) != 1 || !strings.Contains(hooks[0], paused.Batch.ID) {
			t.Errorf("the webhooks were %.500q", hooks)
		}
		c.do(t, "POST", "/v1/approvals/"+paused.Batch.ID, approve)
		files := c.expect(t, id, "succeeded:"+strings.Repeat(" succeeded", 6)).Files
		notes := strings.Repeat("n", 2*run.MaxInline)
		if len(files) != 1 || files[0].SHA256 != run.Digest([]byte(notes)) {
			t.Errorf("the files are %+v", files)
		}
		wantReceived(t, w, "/v1/pages/1", "")
		wantReceived(t, w, "/v1/refunds", `{"amount":1}`, `{"amount":2}`)
		wantReceived(t, w, "/v1/archive", `{"amount":1,"more":true,"notes":"`+notes+`"}`)
		c.wantPath(t, id, "Begin", thinkStates, codeStates, codeStates, codeStates, waitStates, codeStates, "NextTurn", thinkStates, "Finish")
		wantEvidence(t, c, id)
		return id
	}},
	{"edit before approving", func(t *testing.T, c client, w *world) string {
		id := c.start(t, w.agent("edit", turn(refund(900))), nil)
		paused := c.expect(t, id, "approval_required: approval_required")
		c.decide(t, paused.Calls[0], object{"decision": "approve", "arguments": refund(9)["arguments"]})
		c.expect(t, id, "succeeded: succeeded")
		wantReceived(t, w, "/v1/refunds", `{"amount":9}`)
		return id
	}},
	{"expiry", func(t *testing.T, c client, w *world) string {
		id := c.start(t, with(w.agent("expiry", turn(refund(1))), object{"approvals": object{"expires_in": "5s"}}), nil)
		c.expect(t, id, "succeeded: expired")
		wantReceived(t, w, "/v1/refunds")
		return id
	}},
	{"cancel", func(t *testing.T, c client, w *world) string {
		id := c.start(t, w.agent("cancel", turn(refund(1))), nil)
		c.expect(t, id, "approval_required: approval_required")
		c.do(t, "POST", "/v1/runs/"+id+"/cancel", nil)
		c.expect(t, id, "cancelled: skipped")
		wantReceived(t, w, "/v1/refunds")
		return id
	}},
	{"dry run", func(t *testing.T, c client, w *world) string {
		id := c.start(t, w.agent("dry", turn(get("/charges"), refund(1))), object{"prompt": "Plan it.", "dry_run": true})
		c.expect(t, id, "succeeded: previewed previewed")
		wantReceived(t, w, "/v1/charges")
		return id
	}},
	{"apply", func(t *testing.T, c client, w *world) string {
		plan := c.start(t, w.agent("apply", turn(refund(1)), turn(refund(2))), object{"prompt": "Plan it.", "dry_run": true})
		c.expect(t, plan, "succeeded: previewed previewed")
		id := decode[run.Record](t, c.do(t, "POST", "/v1/runs/"+plan+"/apply", nil)).ID
		c.expect(t, id, "succeeded: succeeded succeeded")
		wantReceived(t, w, "/v1/refunds", `{"amount":1}`, `{"amount":2}`)
		return id
	}},
	{"apply with exceptions", func(t *testing.T, c client, w *world) string {
		plan := c.start(t, w.agent("except", turn(refund(1), refund(2)), turn(refund(3)), turn(refund(4))), object{"prompt": "Plan it.", "dry_run": true})
		c.expect(t, plan, "succeeded:"+strings.Repeat(" previewed", 4))
		id := decode[run.Record](t, c.do(t, "POST", "/v1/runs/"+plan+"/apply", object{"except": []string{"t1c1", "t2c1"}})).ID
		c.expect(t, id, "succeeded: skipped succeeded skipped succeeded")
		wantReceived(t, w, "/v1/refunds", `{"amount":2}`, `{"amount":4}`)
		return id
	}},
	{"a dropped write", func(t *testing.T, c client, w *world) string {
		id := c.start(t, w.agent("dropped", turn(post("/drop", "x"))), nil)
		c.decide(t, c.expect(t, id, "approval_required: approval_required").Calls[0], approve)
		c.expect(t, id, "succeeded: unknown")
		wantReceived(t, w, "/v1/drop", "x")
		return id
	}},
	{"the turn limit", func(t *testing.T, c client, w *world) string {
		id := c.start(t, with(w.agent("endless", slices.Repeat([][]object{turn(get("/charges"))}, 40)...), object{"max_turns": 32}), nil)
		c.expect(t, id, "turn_limit:"+strings.Repeat(" succeeded", 31)+" skipped")
		return id
	}},
	{"an MCP tool", func(t *testing.T, c client, w *world) string {
		id := c.start(t, with(w.agent("triage", turn(object{"tool": "issues_count", "arguments": object{"label": "bug"}})), object{
			"tools": []object{{"type": "mcp", "name": "issues", "url": w.URL + "/mcp", "read_only": []string{"count"}}},
		}), nil)
		wantResult(t, c.expect(t, id, "succeeded: succeeded").Calls[0], "3 are labelled bug")
		return id
	}},
	{"large values", func(t *testing.T, c client, w *world) string {
		const total = "from decimal import Decimal\nstr(sum(Decimal(row[2:]) for row in artifacts['t1c1'].split()[:1000])) + ' of ' + str(len(artifacts['t1c1']))"
		body := strings.Repeat("b", 500<<10)
		forward := object{"tool": "payments", "arguments": object{"method": "POST", "url": "/refunds", "body_from": "t2c1"}}
		id := c.start(t, with(w.agent("large",
			turn(get("/report")),
			turn(code("javascript", "artifacts.t1c1.slice(0, 20000)", "t1c1"), code("python", total, "t1c1")),
			turn(post("/refunds", body), forward),
		), largeHooks(w)), object{"prompt": strings.Repeat("p", 300<<10)})
		paused := c.expect(t, id, "approval_required: succeeded succeeded succeeded approval_required approval_required")
		wantResult(t, paused.Calls[2], "100.00 of 8400000")
		if whole := c.do(t, "GET", "/v1/runs/"+id+"/calls/t1c1/result", nil); len(whole) < 7*reportRows {
			t.Errorf("the whole result has %d bytes", len(whole))
		}
		c.do(t, "POST", "/v1/approvals/"+paused.Batch.ID, approve)
		c.expect(t, id, "succeeded:"+strings.Repeat(" succeeded", 5))
		wantReceived(t, w, "/v1/refunds", body, strings.Repeat("a,0.10\n", 3000)[:20000])
		waitForDeliveries(t, c, id, "delivered")
		return id
	}},
}

func typicalAgent(w *world) object {
	return w.agent("refunds",
		turn(get("/charges")),
		turn(code("javascript", "[JSON.parse(artifacts.t1c1).amounts.reduce((a, b) => a + b), secrets.SALT.length]", "t1c1")),
		turn(refund(1200)))
}

// largeHooks makes the finish and deliver functions read a large run too.
func largeHooks(w *world) object {
	return object{"success": "size(calls) == 5", "webhooks": []object{hook(w, "ok", "run.finished")}}
}

// testParity holds that both engines visit the same states and leave the same record.
func (s *stack) testParity(t *testing.T) {
	onMachine := s.serveLocal(t)
	for _, scenario := range scenarios {
		t.Run(scenario.name, func(t *testing.T) {
			var outcomes []any
			for _, c := range []client{onMachine, s.api} {
				s.world.forget()
				id := scenario.play(t, c, s.world)
				outcomes = append(outcomes, object{"states": c.states(t, id), "record": comparableRecord(t, c, id)})
			}
			if diff := cmp.Diff(outcomes[0], outcomes[1]); diff != "" {
				t.Errorf("-local +AWS:\n%s", diff)
			}
		})
	}
}

var (
	clockValue = regexp.MustCompile(`("(?:\w+_at|\w+_by_key|duration_ms|revision|input_tokens)"): ?("[^"]*"|[\d.e-]+)`)
	linkToken  = regexp.MustCompile(`(/approve/[^/"]+/)([^"]+)`)
)

// comparableRecord is a run's record without its ids, times, keys and random tokens.
// Its revision goes too: a decision may come before or after the task token.
// So do its input tokens, which a script counts from text that holds durations.
func comparableRecord(t *testing.T, c client, id string) any {
	text := string(c.do(t, "GET", "/v1/runs/"+id, nil))
	if plan := decode[run.Record](t, []byte(text)).Plan; plan != "" {
		text = strings.ReplaceAll(text, plan, "PLAN")
	}
	text = strings.ReplaceAll(text, strings.TrimPrefix(id, "run_"), "RUN")
	text = clockValue.ReplaceAllString(text, "$1: 0")
	return decode[any](t, []byte(linkToken.ReplaceAllString(text, "$1")))
}

func wantReceived(t *testing.T, w *world, path string, bodies ...string) {
	t.Helper()
	if got := w.received(path); !slices.Equal(got, bodies) {
		t.Errorf("%s received %.100q, want %.100q", path, got, bodies)
	}
}

func wantEvidence(t *testing.T, c client, id string) {
	t.Helper()
	key, err := evidence.ParseKey(c.do(t, "GET", "/v1/audit/key", nil))
	check(t, err)
	_, err = evidence.Verify(c.do(t, "GET", "/v1/runs/"+id+"/audit", nil), key)
	check(t, err)
}

func wantResult(t *testing.T, call run.CallRecord, part string) {
	t.Helper()
	if result := run.JSON(call.Result); !strings.Contains(string(result), part) {
		t.Errorf("the result of %s lacks %s: %.500s", call.ID, part, result)
	}
}
