// This wrote homes/format-1-mid-turn and its responses. It is not for today's code:
// it ran as a test in internal/local of the first release, commit ba3dc05.
package local

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cordon/cordon/internal/agent"
	"github.com/cordon/cordon/internal/run"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/outbound"
)

func TestWriteMidTurn(t *testing.T) { synctest.Test(t, writeMidTurn) }

func writeMidTurn(t *testing.T) {
	const dir = "format-1-mid-turn"
	post := func(body string) string {
		return `{tool: payments, arguments: {method: POST, url: refunds, body: ` + body + `}}, `
	}
	reads := func(n int) string {
		return strings.Repeat(`{tool: payments, arguments: {method: GET, url: charges/1}}, `, n)
	}
	file := func(more string, turns ...string) string {
		head, tools, _ := strings.Cut(refunds, "    - calls")
		_, tools, _ = strings.Cut(tools, "Refunded.\n")
		for _, calls := range turns {
			head += "    - calls: [" + calls + "]\n"
		}
		return head + "    - answer: Refunded.\n" + tools + more
	}

	// The receivers are down, so that deliveries stay pending.
	api := new(payments)
	api.status = func() int {
		api.mu.Lock()
		defer api.mu.Unlock()
		if strings.HasPrefix(api.requests[len(api.requests)-1], "POST /to/") {
			return http.StatusServiceUnavailable
		}
		return http.StatusOK
	}
	must(t, os.RemoveAll(dir))
	c := open(t, dir, api)
	c.steps.Senders[agent.APICall] = func(ctx context.Context, spec agent.Tool, def tool.Definition, req tool.Request, env tool.Env) tool.Outcome {
		outcome := outbound.Send(ctx, spec, def, req, env)
		outcome.Session = []byte("cookies") // as the browser leaves
		return outcome
	}
	c.call("PUT", "/v1/secrets/PAY_KEY", `{"value": "key-for-tests"}`)
	c.call("PUT", "/v1/secrets/HOOK_KEY", `{"value": "whsec_c2V2ZW50ZWVuIG9yIG1vcmUgYnl0ZXM="}`)
	c.call("PUT", "/v1/secrets/SLACK", `{"value": "http://127.0.0.1:9/to/slack"}`)
	must(t, c.service.AdoptAdminKey(t.Context(), adminKey))
	start := func(name, file, options string) string {
		time.Sleep(time.Millisecond)
		c.call("PUT", "/v1/agents/"+name, strings.Replace(file, "name: refunds", "name: "+name, 1))
		return c.record("POST", "/v1/agents/"+name+"/runs", `{"prompt": "Refund them."`+options+`}`).ID
	}
	decide := func(id, call, answer string) {
		synctest.Wait()
		c.call("POST", "/v1/approvals/"+run.ApprovalID(id, call), answer)
		synctest.Wait()
	}
	const approve = `{"decision": "approve"}`

	finished := start("finished", file("", reads(1)+strings.Repeat(`{tool: nothing, arguments: {}}, `, 14)+post("{charge: 1}")+post("{charge: 2}")+reads(1)), "")
	c.follow(finished, run.Paused)
	decide(finished, "t1c16", `{"decision": "approve", "arguments": {"method": "POST", "url": "refunds", "body": {"charge": 7}}}`)
	c.follow(finished, run.Succeeded)

	c.follow(start("plan", file("", post("{charge: 1}")+post("{charge: 2}"), post("{charge: 3}")), `, "dry_run": true`), run.Succeeded)

	// The second holds JSON in a string, which fingerprints have since come to respell.
	rejected := post("{charge: 9}") + post(`{charge: 9, note: '{"b": 1, "a": 2}'}`)
	paused := start("paused", file(`    rules: [{when: "request.method == 'POST' && request.data.charge == 8 && run.writes.exists(w, w.data.charge == 1)", then: deny}]
  - type: code_execution
approvals: {notify: [{type: slack, url: "${secret:SLACK}"}]}
webhooks: [{url: "http://127.0.0.1:9/to/hook", secret: "${secret:HOOK_KEY}", events: [approval.requested, run.finished]}]
`,
		rejected,
		reads(1)+post("{charge: 1}")+post("{charge: 2}")+
			`{tool: code_execution, arguments: {language: javascript, code: artifacts.t2c1.length, artifacts: [t2c1]}}, `+
			post("{charge: 3}")+post("{charge: 4}")+post(`{charge: 5, note: '[1, 2]'}`),
		rejected+post(`{charge: 5, note: '[1, 2]'}`)+post("{charge: 8}")+post("{charge: 6}")+reads(12)), "")
	c.follow(paused, run.Paused)
	decide(paused, "t1c1", `{"decision": "reject", "reason": "Not that one."}`)
	decide(paused, "t1c2", `{"decision": "reject"}`)
	decide(paused, "t2c2", approve)
	decide(paused, "t2c6", approve)
	c.follow(paused, run.Paused)
	time.Sleep(500 * time.Millisecond) // until each delivery has had its attempt

	responses := map[string]json.RawMessage{}
	save := func(path string) {
		data := c.call("GET", path, "")
		if strings.HasSuffix(path, "/audit") {
			data = run.JSON(string(data))
		}
		responses[path] = data
	}
	for _, path := range []string{"/v1/runs", "/v1/approvals", "/v1/keys", "/v1/approvals/" + run.ApprovalID(paused, "t2c3"), "/v1/runs/" + finished + "/calls/t1c1/result"} {
		save(path)
	}
	for _, r := range c.runs() {
		if save("/v1/runs/" + r.ID); r.Status.Ended() {
			save("/v1/runs/" + r.ID + "/audit")
		}
	}
	c.interrupt()
	must(t, os.RemoveAll(filepath.Join(dir, locksDir)))
	must(t, os.WriteFile(filepath.Join(dir, "responses.json"), run.JSON(responses), 0o600))
}
