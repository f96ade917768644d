package rules

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/big"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/tool"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line may give another
	os.Exit(m.Run())
}

func TestInspectRefusesWhatServersReadDifferently(t *testing.T) {
	with := func(header string) tool.Request {
		req := request("POST", "/", asJSON, `{}`)
		req.Headers[header] = "x"
		return req
	}
	for name, req := range map[string]tool.Request{
		"duplicate key":             request("POST", "/", asJSON, `{"amount":1,"amount":9}`),
		"escaped duplicate":         request("POST", "/", asJSON, `{"amount":1,"\u0061mount":9}`),
		"nested duplicate":          request("POST", "/", asJSON, `[{"a":{"b":1,"b":2}}]`),
		"duplicate by case":         request("POST", "/", asJSON, `{"amount":1,"Amount":9}`),
		"duplicate by Unicode fold": request("POST", "/", asJSON, `{"sku":1,"ſ\u212au":9}`),
		"duplicate sent as text":    request("POST", "/", "text/plain", `{"a":1,"a":2}`),
		"two values":                request("POST", "/", asJSON, `{"a":1}{"a":2}`),
		"form sent as JSON":         request("POST", "/", "application/vnd.api+json", `a=1`),
		"JSON sent as a form":       request("POST", "/", asForm, ` {"amount":9,"x":"&amount=1&"}`),
		"invalid UTF-8":             request("POST", "/", asJSON, "{\"a\xff\":1}"),
		"another charset":           request("POST", "/", asJSON+"; charset=utf-7", `{"+AGE-":1}`),
		"two content types":         request("POST", "/", asJSON+", "+asForm, `{}`),
		"deep nesting":              request("POST", "/", asJSON, strings.Repeat("[", 20000)+strings.Repeat("]", 20000)),
		"compressed":                with("Content-Encoding"),
		"method in a header":        with("X-Http-Method-Override"),
		"method in the query":       request("POST", "/?_method=DELETE", "", ""),
		"method in a form":          request("POST", "/", asForm, "_method=DELETE"),
		"semicolon in the query":    request("GET", "/?a=1;b=2", "", ""),
		"bad escape in a form":      request("POST", "/", asForm, "a=%zz"),
		"dot segment":               request("GET", "/public/../admin", "", ""),
		"encoded dot segment":       request("GET", "/public/%2e%2e%2fadmin", "", ""),
		"twice encoded":             request("GET", "/public/%252e%252e/admin", "", ""),
		"dot segment with ;":        request("GET", "/public/..;/admin", "", ""),
		"dot segment with \\":       request("GET", "/public/..%5Cadmin", "", ""),
		"NUL in the path":           request("GET", "/admin%00.png", "", ""),
	} {
		if f, err := Inspect(req); err == nil {
			t.Errorf("%s: got %+v, want an error", name, f)
		}
	}
}

func TestRulesSeeTheRequest(t *testing.T) {
	get := func(url string) tool.Request { return request("GET", url, "", "") }
	post := func(body string) tool.Request { return request("POST", "/", asJSON, body) }
	form := func(body string) tool.Request { return request("POST", "/", asForm, body) }
	for _, tt := range []struct {
		when string
		req  tool.Request
		want string
	}{
		{"request.method == 'DELETE'", request("delete", "/", "", ""), "true"},
		{"request.host == 'pay.example.com' && request.port == 8443", get("https://PAY.example.com.:8443/"), "true"},
		{"request.host == 'xn--bcher-kva.example' && request.port == 80", get("http://Bücher.example"), "true"},
		{"request.host == '2001:db8::1' && request.path == '/'", get("https://[2001:DB8:0::1]"), "true"},

		{"request.path == '/v1/admin'", get("/v1/%61dmin"), "true"},
		{"request.path == '/p/a%2Fb/c d'", get("/p/a%2fb/c%20d"), "true"},
		{"request.path == '/v1/admin'", get("/v1/admins"), "false"},
		{"request.path == '/v1/admin'", get("/v1/admin/"), "error"},
		{"request.path != '/v1/admin'", get("/v1/Admin"), "error"},
		{"request.path in ['/a', '/v1/admin']", get("/v1//admin"), "error"},
		{"request.path in ['/v1/admin', '/v1/admin/']", get("/v1/admin/"), "true"},
		{"request.path in {'/v1/admin': 1}", get("/v1/admin;x"), "error"},
		{"request.path.startsWith('/v1/admin/')", get("/v1%2Fadmin/x"), "error"},
		{"request.path.startsWith('/v1/admin/')", get("/v1/admin"), "false"},
		{"request.path.endsWith('/void')", get("/v1/1/void/"), "error"},
		{"request.path.contains('/keys')", get("/v1/KEYS"), "error"},
		{"request.path.matches('^/v1/[^/]+/void$')", get("/v1/1//void"), "error"},
		{"matches(request.path, '^/v1/[^/]+/void$')", get("/v1/1/void"), "true"},

		{"request.query.mode == 'live'", get("/?%6dode=live"), "true"},
		{"request.query.mode == 'live'", get("/?mode=test&mode=live"), "error"},
		{"request.query.mode == 'live'", get("/?mode=test&Mode=live"), "error"},
		{"size(request.query.q) < 3", get("/?q=longer&q=longer"), "error"},
		{"request.query.limit == '1'", get("/?id=1&id=2&limit=1"), "true"},
		{"request.query.values('id') == ['1', '2', '3']", get("/?id=1&id=2&id[]=3"), "true"},
		{"request.query.values('id') == []", get("/"), "true"},
		{"request.query == {'a': '1'}", get("/?a=1&a=2"), "error"},
		{"{'a': '1'} == request.query", get("/?a=1&a=2"), "error"},
		{"request.query.all(k, k in ['id'])", get("/?id=1&id=2"), "true"},
		{"request.query.?mode.orValue('test') == 'live'", get("/?MODE=live"), "error"},
		{"request.query.?mode.orValue('test') == 'live'", get("/"), "false"},

		{"has(request.data.to)", post(`{"from":1}`), "false"},
		{"has(request.data.to)", request("POST", "/", "", ""), "false"},
		{"has(request.data.to)", post(`{"To":1}`), "error"},
		{"'to' in request.data", post(`{"TO":1}`), "error"},
		{"has(request.data.a[0].on_behalf_of)", post(`{"a":[{"onBehalfOf":1}]}`), "error"},
		{"has(request.data.id)", post(`{"_id":1}`), "false"},
		{"has(request.data.to)", post(`[{"to":1}]`), "error"},
		{"has(request.data.to)", form("to[account]=1"), "error"},
		{"request.data['to[account]'] == '1'", form("to%5Baccount%5D=1&to[x]=2"), "true"},
		{"int(request.data.amount) < 5", form("amount=1&amount[]=9"), "error"},
		{"has(request.data.to)", request("POST", "/", "text/plain", `{"to":1}`), "true"},
		{"has(request.data.to)", request("POST", "/", "text/plain", `{to: 1}`), "error"},
		{"'to' in request.data", request("POST", "/", "multipart/related; boundary=b", "--b"), "error"},
		{"request.data.contains('DROP')", request("POST", "/", "text/plain", "[x] DROP"), "true"},

		{"request.data.live == true", post(`{"live":"true"}`), "error"},
		{"request.data.id != 7", post(`{"id":"7"}`), "error"},
		{"request.data.to in ['a', 'b']", post(`{"to":["a"]}`), "error"},
		{"request.data.to == ['a']", post(`{"to":[["a"]]}`), "error"},
		{"request.data.to == 'a' || request.data.to != null", post(`{"to":null}`), "false"},
		{"request.data.a == {'b': [1, 2]}", post(`{"a":{"b":[1.0,2]}}`), "true"},

		{"request.data.id == 9007199254740993", post(`{"id":9007199254740992}`), "false"},
		{"request.data.id == 18446744073709551615u", post(`{"id":18446744073709551615}`), "true"},
		{"request.data.n > 10 && request.data.n < 10.75 && request.data.n + 1 > 11.25", post(`{"n":10.5}`), "true"},
		{"double(request.data.n) + run.writes.map(w, double(w.data.n)).sum() < 11", form("n=10.50"), "true"},
		{"request.data.n.sum() == 3.5", post(`{"n":[1,2.5]}`), "true"},
		{"request.data.n.sum() < 5", post(`{"n":[1,"9"]}`), "error"},
		{"request.data.n < 5", post(`{"n":1e999999999}`), "error"},
		{"request.data.n < 5", post(`{"n":1e-999}`), "error"},
		{"int(request.data.n) < 5", post(`{"n":4.9}`), "error"},
		{"uint(request.data.n) < 5u", form("n=4.9"), "error"},
		{"int(request.data.n) < 9", form("n=010"), "error"},
		{"double(request.data.n) > 5.0", form("n=-Inf"), "error"},
		{"request.data.n == run.input.n", post(`{"n":3}`), "true"},
		{"request.data.s.lowerAscii() == 'usd'", post(`{"s":"USD"}`), "true"},
	} {
		if err := CheckRule(tt.when); err != nil {
			t.Errorf("%s: %v", tt.when, err)
		}
		rules := agent.Tool{Rules: []agent.Rule{{When: tt.when, Then: "allow"}}}
		verdict := Judge(Question{Tool: rules, Request: inspect(t, tt.req), Input: json.RawMessage(`{"n":3}`)})
		got := fmt.Sprint(verdict.Rule != "default")
		if verdict.Error != "" && verdict.Ruling == run.Deny {
			got = "error"
		}
		if got != tt.want {
			t.Errorf("%s on %s %s: got %+v, want %s", tt.when, tt.req.URL, tt.req.Body, verdict, tt.want)
		}
	}
}

// spell draws one of the ways to write a whole number in JSON.
func spell(t *rapid.T, n int64) string {
	return rapid.SampledFrom([]string{
		fmt.Sprint(n), fmt.Sprintf("%d.00", n), fmt.Sprintf("%de0", n), fmt.Sprintf(`"%d"`, n),
		new(big.Rat).SetFrac64(n, 1000).FloatString(3) + "E+3",
	}).Draw(t, "spelling")
}

// Go's own decoder plays the server: it takes the last key, in any case.
func TestNoSpellingPassesTheLimit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var sent []Facts
		total := new(big.Rat)
		for range 20 {
			members := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) string {
				key := rapid.SampledFrom([]string{"amount", "amount", "Amount", `\u0061mount`, "note"}).Draw(t, "key")
				return fmt.Sprintf(`"%s":%s`, key, spell(t, rapid.Int64Range(-10, 9000).Draw(t, "amount")))
			}), 1, 2).Draw(t, "members")
			body := "{" + strings.Join(members, ",") + "}"
			f, err := Inspect(request("POST", "/v1/refunds", rapid.SampledFrom([]string{asJSON, asForm, "text/plain", ""}).Draw(t, "type"), body))
			if err != nil || Judge(Question{Tool: refundRules, Request: f, Writes: sent}).Ruling != run.Allow {
				continue
			}
			var seen struct{ Amount json.Number }
			if err := json.Unmarshal([]byte(body), &seen); err != nil {
				t.Fatal(err)
			}
			amount, _ := new(big.Rat).SetString(string(seen.Amount))
			if sent = append(sent, f); amount.Sign() <= 0 || total.Add(total, amount).Cmp(big.NewRat(5000, 1)) >= 0 {
				t.Fatalf("allowed %s, for a total of %s", body, total)
			}
		}
	})
}

func TestNoSpellingPassesADeniedPath(t *testing.T) {
	conditions := []string{"request.path == '/v1/keys'", "request.path.startsWith('/v1/keys')", "request.path.matches('^/v1/keys$')"}
	rapid.Check(t, func(t *rapid.T) {
		path := "/"
		for _, c := range "v1/keys" {
			spellings := []string{string(c), strings.ToUpper(string(c)), fmt.Sprintf("%%%02x", c), fmt.Sprintf("%%25%02X", c)}
			if c == '/' {
				spellings = append(spellings, "//", "/./", "/x/../", ";a/", "%5C")
			}
			path += rapid.SampledFrom(spellings).Draw(t, "character")
		}
		path += rapid.SampledFrom([]string{"", "/", ";a=b", "%20", "?a", "#a"}).Draw(t, "end")
		rules := agent.Tool{Rules: []agent.Rule{{When: rapid.SampledFrom(conditions).Draw(t, "when"), Then: "deny"}}}
		if f, err := Inspect(request("GET", path, "", "")); err == nil && Judge(Question{Tool: rules, Request: f}).Ruling != run.Deny {
			t.Fatalf("%s was not denied", path)
		}
	})
}

func TestSafeModeAllowsNoWrite(t *testing.T) {
	rule := rapid.Custom(func(t *rapid.T) agent.Rule {
		return agent.Rule{
			When: rapid.SampledFrom([]string{"true", "false", "request.data.amount < 50", "request.data.none"}).Draw(t, "when"),
			Then: rapid.SampledFrom([]string{"allow", "ask", "deny", ""}).Draw(t, "then"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		q := Question{
			Tool:    agent.Tool{Rules: rapid.SliceOfN(rule, 0, 4).Draw(t, "rules"), Approval: rapid.SampledFrom([]string{"", "required", "never"}).Draw(t, "approval")},
			Request: refund(t, rapid.IntRange(0, 100).Draw(t, "amount")),
		}
		off := Judge(q).Ruling
		q.SafeMode = true
		if on := Judge(q).Ruling; on == run.Allow || (on == run.Deny) != (off == run.Deny) {
			t.Fatalf("%s with Safe Mode, and %s without", on, off)
		}
	})
}

func TestFingerprint(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.Int64().Draw(t, "n")
		first := request("POST", "/v1/refunds?a=1&b=2", asJSON, fmt.Sprintf(`{"amount":%s,"note":"é"}`, spell(t, n)))
		respelt := request("post", "https://PAY.example.com.:443/v1/%72efunds/?b=2&a=1", asJSON, fmt.Sprintf(`{ "note": "\u00e9", "amount": %s }`, spell(t, n)))
		respelt.Tool, respelt.Headers["Idempotency-Key"] = "other", "2"
		form := request("POST", "/v1/refunds?a=1&b=2", asForm, fmt.Sprintf("note=%%C3%%A9&amount=%d", n))
		for _, same := range []tool.Request{respelt, form} {
			if inspect(t, first).Fingerprint() != inspect(t, same).Fingerprint() {
				t.Fatalf("%s and %s differ", first.Body, same.Body)
			}
		}
	})

	mcp := func(operation string) tool.Request {
		return tool.Request{Type: agent.MCP, Operation: operation, Method: "POST", URL: origin}
	}
	distinct := []tool.Request{
		mcp("a"), mcp("b"), request("POST", "/", "", ""), request("PUT", "/", "", ""), request("POST", origin+":8443", "", ""),
		request("POST", "/a", "", ""), request("POST", "/A", "", ""), request("POST", "/?a=1", "", ""), request("POST", "/", "text/plain", "a=1"),
	}
	for _, a := range []string{"1", "-1", "10", "9007199254740992", "9007199254740993", "null", `"null"`, "[1,2]", "[2,1]", "[[1],2]", "[[1,2]]", "{}", "[]"} {
		distinct = append(distinct, request("POST", "/", asJSON, `{"a":`+a+`}`))
	}
	seen := map[string]int{}
	for i, req := range distinct {
		fingerprint := inspect(t, req).Fingerprint()
		if j, ok := seen[fingerprint]; ok {
			t.Errorf("%+v and %+v have one fingerprint", distinct[j], req)
		}
		seen[fingerprint] = i
	}
}
