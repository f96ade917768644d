package rules

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/tool"
)

const (
	asJSON = "application/json"
	asForm = "application/x-www-form-urlencoded"
	origin = "https://pay.example.com"
)

func request(method, url, contentType, body string) tool.Request {
	req := tool.Request{Type: agent.APICall, Tool: "payments", Effect: tool.Write, Method: method, URL: url, Body: []byte(body)}
	if method == "GET" {
		req.Effect = tool.Read
	}
	if strings.HasPrefix(url, "/") {
		req.URL = origin + url
	}
	if contentType != "" {
		req.Headers = map[string]string{"Content-Type": contentType}
	}
	return req
}

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func inspect(t failer, req tool.Request) Facts {
	t.Helper()
	f, err := Inspect(req)
	if err != nil {
		t.Fatalf("Inspect(%s %s): %v", req.URL, req.Body, err)
	}
	return f
}

func refund(t failer, amount any) Facts {
	return inspect(t, request("POST", "/v1/refunds", asJSON, fmt.Sprintf(`{"amount":%v}`, amount)))
}

var refundRules = agent.Tool{Rules: []agent.Rule{
	{When: "request.method == 'GET'", Then: "allow"},
	{When: "request.path != '/v1/refunds' || size(request.query) > 0 || int(request.data.amount) < 1", Then: "deny"},
	{When: "int(request.data.amount) + run.writes.map(w, int(w.data.amount)).sum() < 5000", Then: "allow"},
	{When: "int(request.data.amount) <= 50000", Then: "ask"},
	{When: "true", Then: "deny", Reason: "Over the limit"},
}}

func TestRefundRules(t *testing.T) {
	tests := []struct {
		name    string
		request Facts
		earlier []Facts
		want    run.Ruling
		rule    int
		fails   bool
	}{
		{"read", inspect(t, request("GET", "/v1/charges?limit=3", "", "")), nil, run.Allow, 1, false},
		{"small", refund(t, 4999), nil, run.Allow, 3, false},
		{"small as a form", inspect(t, request("POST", "/v1/refunds", asForm, "amount=4999")), nil, run.Allow, 3, false},
		{"small as text", refund(t, `"4999"`), nil, run.Allow, 3, false},
		{"at the limit", refund(t, 5000), nil, run.Ask, 4, false},
		{"at the limit, with an exponent", refund(t, "5e3"), nil, run.Ask, 4, false},
		{"small ones add up", refund(t, 2000), []Facts{refund(t, 1500), refund(t, 1500)}, run.Ask, 4, false},
		{"large", refund(t, 50001), nil, run.Deny, 5, false},
		{"negative", refund(t, -5), nil, run.Deny, 2, false},
		{"another path", inspect(t, request("POST", "/v1/payouts", asJSON, `{"amount":1}`)), nil, run.Deny, 2, false},
		{"amount in the query", inspect(t, request("POST", "/v1/refunds?amount=99999", asJSON, `{"amount":1}`)), nil, run.Deny, 2, false},
		{"no amount", inspect(t, request("POST", "/v1/refunds", "", "")), nil, run.Deny, 2, true},
		{"a fraction", refund(t, 4999.5), nil, run.Deny, 2, true},
		{"a fraction too fine for a double", refund(t, "4999.00000000000000001"), nil, run.Deny, 2, true},
		{"past 64 bits", refund(t, "18446744073709551617"), nil, run.Deny, 2, true},
		{"a sum that overflows", refund(t, int64(1<<63-1)), []Facts{refund(t, 10)}, run.Deny, 3, true},
		{"a repeated amount", inspect(t, request("POST", "/v1/refunds", asForm, "amount=1&amount=99999")), nil, run.Deny, 2, true},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			got := Judge(Question{Tool: refundRules, Request: tt.request, Writes: tt.earlier})
			if got.Ruling != tt.want || !strings.HasPrefix(got.Rule, fmt.Sprintf("rule %d: ", tt.rule)) || (got.Error != "") != tt.fails {
				t.Errorf("got %+v, want %s by rule %d, failing: %t", got, tt.want, tt.rule, tt.fails)
			}
		})
	}
}

func TestGate(t *testing.T) {
	always := func(then string) agent.Tool { return agent.Tool{Rules: []agent.Rule{{When: "true", Then: then}}} }
	never := agent.Tool{Approval: "never"}
	read, write := Facts{Effect: tool.Read}, Facts{Effect: tool.Write}
	tests := []struct {
		name string
		q    Question
		want run.Ruling
		rule string
	}{
		{"code", Question{Request: Facts{Effect: tool.None}, SafeMode: true}, run.Allow, "default"},
		{"read", Question{Request: read, SafeMode: true}, run.Allow, "default"},
		{"write", Question{Request: write}, run.Ask, "default"},
		{"unrecognised effect", Question{Request: Facts{Effect: "other"}}, run.Ask, "default"},
		{"nothing known", Question{}, run.Ask, "default"},
		{"approval never", Question{Tool: never, Request: write}, run.Allow, "approval: never"},
		{"Safe Mode over approval never", Question{Tool: never, Request: write, SafeMode: true}, run.Ask, "safe_mode"},
		{"Safe Mode over a rule", Question{Tool: always("allow"), Request: write, SafeMode: true}, run.Ask, "safe_mode"},
		{"Safe Mode keeps a denial", Question{Tool: always("deny"), Request: write, SafeMode: true}, run.Deny, "rule 1: true"},
		{"a rule asks about a read", Question{Tool: always("ask"), Request: read}, run.Ask, "rule 1: true"},
		{"barred", Question{Tool: always("allow"), Request: write, Barred: true}, run.Deny, "repeated write"},
		{"unknown then", Question{Tool: always("Allow"), Request: read}, run.Deny, "rule 1: true"},
		{"a rule that does not compile", Question{Tool: agent.Tool{Rules: []agent.Rule{{When: "(", Then: "allow"}}}, Request: read}, run.Deny, "rule 1: ("},
	}
	for _, tt := range tests {
		if got := Judge(tt.q); got.Ruling != tt.want || got.Rule != tt.rule {
			t.Errorf("%s: got %+v, want %s by %s", tt.name, got, tt.want, tt.rule)
		}
	}
}

// outcome is "true", "false" or "error".
func outcome(ok bool, err error) string {
	if err != nil {
		return "error"
	}
	return fmt.Sprint(ok)
}

func TestToolSucceeded(t *testing.T) {
	for _, tt := range [][3]string{
		{"response.status < 300", `{"status":204}`, "true"},
		{"response.body.ok", `{"status":200,"body":{"ok":false}}`, "false"},
		{"response.body.ok", `{"status":200,"body":{"ok":true,"OK":false}}`, "true"},
		{"response.body.ok", `{"status":200,"body":"<html>"}`, "error"},
		{"response.body.ok", `{"status":200,"body":{"ok":"yes"}}`, "error"},
		{"response.body.amount == request.data.amount", `{"body":{"amount":5.0}}`, "true"},
		{"response.status < 300", `{`, "error"},
	} {
		ok, err := ToolSucceeded(tt[0], refund(t, 5), json.RawMessage(tt[1]))
		if outcome(ok, err) != tt[2] {
			t.Errorf("%s on %s: got %t, %v; want %s", tt[0], tt[1], ok, err, tt[2])
		}
	}
}

func TestRunSucceeded(t *testing.T) {
	const full = `{"turns":2,"output":"done","output_json":{"n":3},"input":{"n":3},"writes":{"succeeded":1},
		"usage":{"input_tokens":5},"calls":[{"id":"t1c1","effect":"write","status":"succeeded","result":{"status":201}}]}`
	for _, tt := range [][3]string{
		{"calls.exists(c, c.effect == 'write' && c.status == 'succeeded')", full, "true"},
		{"calls.exists(c, c.effect == 'write' && c.status == 'succeeded')", `{"calls":null}`, "false"},
		{"writes.succeeded == 1 && writes.failed == 0 && !has(writes.failed) && has(writes.succeeded)", full, "true"},
		{"output == 'done' && output_json.n == input.n && turns < 3 && usage.input_tokens == 5 && !dry_run", full, "true"},
		{"calls[0].result.status == 201 && calls[0].reason == ''", full, "true"},
		{"output == '' && writes.failed == 0 && size(calls) == 0", `{}`, "true"},
		{"output_json.n == 3", `{}`, "error"},
		{"true", `[]`, "error"},
	} {
		ok, err := RunSucceeded(tt[0], json.RawMessage(tt[1]))
		if outcome(ok, err) != tt[2] {
			t.Errorf("%s: got %t, %v; want %s", tt[0], ok, err, tt[2])
		}
	}
}

func TestCheckCatchesMistakes(t *testing.T) {
	for _, tt := range []struct {
		check      func(string) error
		expr, want string
	}{
		{CheckRule, "request.methd == 'GET'", "request has data, effect, host, method"},
		{CheckRule, "run.writes.exists(w, w.pth == '/')", "undefined field 'pth'"},
		{CheckRule, "request.method == GET", "text goes in quotes"},
		{CheckRule, "response.status < 300", "the variables are request, run"},
		{CheckRule, "request.method", "true or false"},
		{CheckRule, "request.method = 'GET'", "character 16"},
		{CheckRule, "request.query.limit < 5", "int() or double()"},
		{CheckRule, "request.path.matches('(')", "matches"},
		{CheckRule, "matches(request.path, '(')", "matches"},
		{CheckRule, "request.path.matches('" + strings.Repeat("a{1000}", 1000) + "')", "limit of 50000 states"},
		{CheckRule, "request.method == 'delete'", "upper case"},
		{CheckRule, "request.method in ['PUT', 'Delete']", "upper case"},
		{CheckRule, "'Pay.example.com' != request.host", "lower case"},
		{CheckRule, "request.host == 'pay.example.com:8443'", "request.port"},
		{CheckRule, "request.path == 'v1/refunds'", "first slash"},
		{CheckRule, "true" + strings.Repeat(" ", maxExpression), "limit is 8192"},
		{CheckRule, strings.Repeat("(", 4000), "recursion"},
		{CheckRule, "", "expression"},
		{CheckToolSuccess, "run.input.a", "request, response"},
		{CheckRunSuccess, "calls.exists(c, c.staus == 'failed')", "each of calls has"},
		{CheckRunSuccess, "calls.exists(c, c.status == 'success')", "succeeded"},
	} {
		if err := tt.check(tt.expr); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%.50s: got %v, want %q", tt.expr, err, tt.want)
		}
	}
}

func TestCostLimitDenies(t *testing.T) {
	body := `{"a":[` + strings.Repeat("1,", 999) + `1]}`
	rule := agent.Rule{When: "request.data.a.all(x, request.data.a.all(y, x == y))", Then: "allow"}
	got := Judge(Question{Tool: agent.Tool{Rules: []agent.Rule{rule}}, Request: inspect(t, request("POST", "/", asJSON, body))})
	if got.Ruling != run.Deny || got.Error == "" {
		t.Errorf("got %+v, want a denial for the cost", got)
	}
}

func BenchmarkDecide(b *testing.B) {
	req, earlier := request("POST", "/v1/refunds", asJSON, `{"amount":2000,"charge":"ch_1"}`), []Facts{refund(b, 1500)}
	for b.Loop() {
		Judge(Question{Tool: refundRules, Request: inspect(b, req), Writes: earlier})
	}
}
