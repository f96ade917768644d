package loop

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
	"github.com/cordon/cordon/internal/provider"
	"github.com/cordon/cordon/internal/tool"
)

func form(fields string) provider.ToolUse {
	return call("payments", `{"method":"POST","url":"/refunds","form":`+fields+`}`)
}

func TestSpellingsThatAServerReadsOtherwise(t *testing.T) {
	w := newWorld(t)
	w.says(calls(
		form(`{"amount":"9000000e-6"}`), post("/refunds", `{"amount":"9000000E-6"}`),
		form(`{"amount":1,"amount\u0000x":9000000}`), post("/refunds", `{"amount":1,"amount\u0000":9000000}`),
		post("/refunds", `{"amount":1,"_METHOD":"DELETE"}`), form(`{"amount":1,".method":"DELETE"}`), get("/refunds?_method=DELETE"),
	), done)
	r := w.start(`    rules: [{when: "int(request.data.amount) < 50", then: allow}, {when: "true", then: deny}]`, "safe_mode: false")
	w.expect(r, run.Succeeded, append([]run.CallStatus{run.CallDenied, run.CallDenied}, slices.Repeat([]run.CallStatus{run.CallInvalid}, 5)...)...)
	w.expectSent()
}

func TestSmallArgumentsCannotStandForHugeBodies(t *testing.T) {
	w := newWorld(t)
	w.pay.answer("/v1/many", http.StatusOK, "["+strings.Repeat("0,", tool.MaxValues)+"0]")
	repeated := form(`{"` + strings.Repeat("n", 8000) + `":[` + strings.Repeat("0,", 5000) + `0]}`)
	byReference := func() provider.ToolUse { return call("payments", `{"method":"POST","body_from":"t1c1"}`) }
	w.says(calls(get("/many"), repeated), calls(byReference(), byReference()), calls(refund(1)), done)
	r := w.start("    success: response.status == 200 || size(response.body) > 0", ungated)
	w.expect(r, run.Succeeded, run.CallSucceeded, run.CallInvalid, run.CallInvalid, run.CallInvalid, run.CallSucceeded)
	w.expectIn(r.Calls[1].Reason, "limit of 8 MB")
	w.expectIn(r.Calls[3].Reason, fmt.Sprint(tool.MaxValues+2, " JSON values"))
}

func TestWritesThatAServerLeavesInDoubt(t *testing.T) {
	for name, answer := range map[string]http.HandlerFunc{
		"502": func(rw http.ResponseWriter, _ *http.Request) { rw.WriteHeader(http.StatusBadGateway) },
		"504": func(rw http.ResponseWriter, _ *http.Request) { rw.WriteHeader(http.StatusGatewayTimeout) },
		"101": func(rw http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(rw).Hijack()
			_, _ = conn.Write([]byte("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"))
			_ = conn.Close()
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.pay.Handle("/v1/refunds", answer)
			w.says(calls(refund(1)), calls(refund(1)), done)
			w.expect(w.start("    success: response.status == 200", ungated), run.Succeeded, run.CallUnknown, run.CallDenied)
			w.expectSent(sentRefund(1))
		})
	}
}

func TestExpressionErrorQuotesNoSecret(t *testing.T) {
	w := newWorld(t)
	w.pay.answer("/v1/a", http.StatusOK, `{"code":"`+strings.Repeat("-", 22)+payKey+`"}`)
	w.says(calls(get("/a")), done)
	w.expect(w.start("    success: int(response.body.code) == 0"), run.Succeeded, run.CallFailed)
	w.expectHidden(payKey[:16])
}

func TestRedirectCannotLeadPastTheRules(t *testing.T) {
	w := newWorld(t)
	w.pay.Handle("/v1/go", http.RedirectHandler("/v1/keys", http.StatusFound))
	w.says(calls(get("/go")), done)
	w.expect(w.start(`    rules: [{when: "request.path == '/v1/keys'", then: deny}]`), run.Succeeded, run.CallFailed)
	w.expectSent("GET /v1/go")
	w.expectIn(w.told(1)[0].Text, `"location":"/v1/keys"`)
}

func TestRecordNamesEachRedirect(t *testing.T) {
	w := newWorld(t)
	w.pay.Handle("/v1/go", http.RedirectHandler("/v1/on?k="+payKey, http.StatusFound))
	w.pay.Handle("/v1/on", http.RedirectHandler("/v1/here", http.StatusFound))
	w.says(calls(get("/go")), done)
	r := w.start()
	if hops := r.Calls[0].Redirects; len(hops) != 2 || hops[1] != w.pay.URL+"/v1/here" {
		t.Errorf("the record has the redirects %q", hops)
	}
	w.expectIn(string(w.verified(r)), "/v1/here")
	w.expectIn(w.told(1)[0].Text, "/v1/here")
	w.expectHidden(payKey)
}

func TestRedirectCarriesNoSecretAway(t *testing.T) {
	w := newWorld(t)
	w.pay.HandleFunc("/v1/{path}", func(rw http.ResponseWriter, r *http.Request) {
		target := w.hooks.URL + "/file?" + r.URL.RawQuery
		if r.PathValue("path") == "renamed" {
			target += "&other=" + r.URL.Query().Get("key")
		}
		http.Redirect(rw, r, target, http.StatusFound)
	})
	var queries list[string]
	w.hooks.HandleFunc("/file", func(_ http.ResponseWriter, r *http.Request) { queries.add(r.URL.RawQuery) })
	w.says(calls(get("/kept?page=2"), get("/renamed")), done)
	r := w.start(`    auth: {type: query, name: key, value: "${secret:PAY_KEY}"}`, "    hosts: ["+w.hooks.Listener.Addr().String()+"]")
	w.expect(r, run.Succeeded, run.CallSucceeded, run.CallDenied)
	if got := queries.all(); !slices.Equal(got, []string{"page=2"}) {
		t.Errorf("the other host got %q", got)
	}
}

func TestLimitedKeyCannotTakeAnotherSecret(t *testing.T) {
	w := newWorld(t)
	limited := key("deploy", service.RoleAdmin)
	limited.Agents = []string{"refunds"}
	push := func(file string) error {
		_, err := w.service.PushAgent(ctx, limited, w.parse(file))
		return err
	}
	w.expectRefusal(push(w.file()), http.StatusForbidden, "PAY_KEY")
	w.push()
	w.check(push(w.file("max_turns: 3")))
	for _, file := range []string{
		w.file(`    auth: {type: query, name: key, value: "${secret:OTHER}"}`),
		w.file(`approvals: {notify: [{type: slack, url: "https://example.com/${secret:OTHER}"}]}`),
		strings.Replace(w.file(), "code_execution\n", "code_execution\n    secrets: [OTHER]\n", 1),
	} {
		w.expectRefusal(push(file), http.StatusForbidden, "OTHER")
	}
}
