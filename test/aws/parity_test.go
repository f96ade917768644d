//go:build aws

package aws

import (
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

		key, err := evidence.ParseKey(c.do(t, "GET", "/v1/audit/key", nil))
		check(t, err)
		_, err = evidence.Verify(c.do(t, "GET", "/v1/runs/"+id+"/audit", nil), key)
		check(t, err)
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
	{"edit before approving", func(t *testing.T, c client, w *world) string {
		id := c.start(t, w.agent("edit", turn(refund(900))), nil)
		paused := c.expect(t, id, "approval_required: approval_required")
		c.decide(t, paused.Calls[0], object{"decision": "approve", "arguments": refund(9)["arguments"]})
		c.expect(t, id, "succeeded: succeeded")
		wantReceived(t, w, "/v1/refunds", `{"amount":9}`)
		return id
	}},
	{"expiry", func(t *testing.T, c client, w *world) string {
		id := c.start(t, with(w.agent("expiry", turn(refund(1))), object{"approvals": object{"expires_in": "2s"}}), nil)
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
		c.decide(t, paused.Calls[3], approve)
		c.decide(t, paused.Calls[4], approve)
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
	clockValue = regexp.MustCompile(`("(?:\w+_at|duration_ms|revision|input_tokens)"): ?("[^"]*"|[\d.e-]+)`)
	linkToken  = regexp.MustCompile(`(/approve/[^/"]+/)([^"]+)`)
)

// comparableRecord is a run's record without its ids, times and random tokens.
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

func wantResult(t *testing.T, call run.CallRecord, part string) {
	t.Helper()
	if result := run.JSON(call.Result); !strings.Contains(string(result), part) {
		t.Errorf("the result of %s lacks %s: %.500s", call.ID, part, result)
	}
}
