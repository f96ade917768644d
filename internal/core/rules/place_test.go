package rules

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"cel.dev/cel-go/common/types"

	"github.com/cordon/cordon/internal/tool"
)

// asked returns the requests that carry fields: JSON as it is, and anything
// else as a form, a query and flat JSON.
func asked(fields string) map[string]tool.Request {
	if strings.HasPrefix(fields, "{") {
		return map[string]tool.Request{"JSON": request("POST", "/", asJSON, fields)}
	}
	return map[string]tool.Request{
		"form":  request("POST", "/", asForm, fields),
		"query": request("POST", "/?"+fields, "", ""),
		"flat":  request("POST", "/", asJSON, `{"`+strings.NewReplacer("=", `":"`, "&", `","`).Replace(fields)+`"}`),
	}
}

func expectOn(t *testing.T, fields, when string, want ...string) {
	t.Helper()
	for as, req := range asked(fields) {
		when := when
		if as == "query" {
			when = strings.ReplaceAll(when, "request.data", "dyn(request.query)")
		}
		got, _, err := evaluated(when, Question{Request: inspect(t, req)})
		if !strings.Contains(strings.Join(want, " "), got) || CheckRule(when) != nil {
			t.Errorf("%s on %s as %s: got %s, %v; want %v", when, fields, as, got, err, want)
		}
	}
}

func TestNoNestingPassesADeniedField(t *testing.T) {
	for _, fields := range []string{
		"transfer[destination]=x", "transfer[destination][0]=x", "transfer[destination][]=x", "transfer[destination][id]=x",
		"transfer[destination][a][b][c]=x", "transfer.destination=x", "transfer.destination.id=x", "transfer[destination].id=x",
		"transfer[0][destination]=x", "transfer[][destination][id]=x", "transfer.0.1.Destination=x",
		`{"transfer":{"destination":"x"}}`, `{"transfer":{"destination":["x"]}}`, `{"Transfer":{"destination":{"id":"x"}}}`,
		`{"transfer":[{"destination":"x"}]}`, `{"transfer":[[{"destination":"x"}]]}`, `{"transfer":{"0":{"destination":"x"}}}`,
		`{"transfer":{"destination[id]":"x"}}`, `{"transfer":{"[0].destination":"x"}}`, `{"transfer[0]":{"destination":"x"}}`,
	} {
		for _, when := range []string{
			"'transfer[destination]' in request.data", "'transfer.destination' in request.data",
			"request.data[?'transfer[destination]'].hasValue()", "request.data['transfer[destination]'] == 'x'",
			"'x' in request.data.values('transfer[destination]')", "size(request.data.values('transfer.destination')) == 1",
			"has(request.data.transfer.destination)", "request.data.?transfer.?destination.hasValue()",
			"'transfer' in request.data && 'destination' in request.data.transfer",
		} {
			expectOn(t, fields, when, "true", "error")
		}
	}
}

func TestNestedFields(t *testing.T) {
	const stripe = "items[0][price]=a&items[0][price_data][x]=1&items[1][price]=b&expand[]=c&metadata[7]=d&metadata[order]=7&transfer[amount]=5"
	for _, tt := range [][3]string{
		{stripe, "request.data['items[0][price]'] == 'a' && request.data['items[1][price]'] == 'b'", "true"},
		{stripe, "request.data['metadata[order]'] == '7' && request.data['metadata[7]'] == 'd' && request.data['expand[]'] == 'c'", "true"},
		{stripe, "'transfer[destination]' in request.data || 'items[2][price]' in request.data || 'amount' in request.data", "false"},
		{stripe, "request.data.all(k, request.data[k] != '')", "true"},
		{stripe, "request.data.values('items[][price]') == ['a', 'b'] && request.data.values('items[price]') == ['a', 'b']", "true"},
		{stripe, "request.data.values('items[1][price]') == ['b'] && request.data.values('expand') == ['c']", "true"},
		{`{"user":{"id":1},"user_id":2,"id":3}`, "request.data.user.id == 1 && request.data.user_id == 2 && request.data.id == 3", "true"},
		{`{"transfer":{"amount":5},"destination":1}`, "'transfer[destination]' in request.data || has(request.data.transfer.destination)", "false"},
		{`{"10.0.0.1":1,"10.0.1.1":2,"10.1.0.1":3}`, "request.data.all(k, request.data[k] > 0)", "true"},
		{`{"id":[1,2]}`, "request.data.values('id[]') == [1, 2]", "true"},

		{"items[][price]=a", "'items[0][price]' in request.data", "error"},
		{"items[00][price]=a", "'items[0][price]' in request.data", "error"},
		{"items[price]=a", "'items[0][price]' in request.data", "error"},
		{"items=a", "'items[0]' in request.data", "error"},
		{"a.b[c][d]=1", "'a_b[c]' in request.data", "error"},
		{"a[b]=1&a[b][c]=2", "request.data['a[b]'] == '1'", "error"},
		{`{"items":[{"price":"a"},{"price":"b"}]}`, "'items[1][price]' in request.data", "error"},
	} {
		expectOn(t, tt[0], tt[1], tt[2])
	}
}

func TestStoredFingerprintsStand(t *testing.T) {
	for want, req := range map[string]tool.Request{
		"8a48e4d74942ac2edc8019247950ec25d8a3866f81b0031814b6ba4c33c8c4d2": request("POST", "/v1/x?q=10", asJSON,
			`{"amount":5e3,"a":[1.50,"-0","010",true,null,{"b":"1E+2"}],"n":1e999999999}`),
		"aa07a3f455c74d3ce717c7f20506f1a4f1874267843d5597b7db89cd68b6b4f3": request("POST", "/v1/x?q=10", asForm, "a[b][0]=1&a=2&a=3.0"),
	} {
		if got := inspect(t, req).Fingerprint(); got != want {
			t.Errorf("%s: got %s", req.Body, got)
		}
	}
}

// serverHas plays a server that reads brackets and dots as nesting, ignores
// case, and looks into lists. It reports whether value has something at path.
func serverHas(value any, path []string) bool {
	if len(path) == 0 {
		return true
	}
	list, _ := value.([]any)
	for _, item := range list {
		if serverHas(item, path) {
			return true
		}
	}
	fields, _ := value.(map[string]any)
	for key, field := range fields {
		rest, lost := path, false
		for _, part := range strings.FieldsFunc(key, func(r rune) bool { return strings.ContainsRune("[].", r) }) {
			if len(rest) > 0 && strings.Trim(part, "0123456789") != "" {
				lost = lost || !strings.EqualFold(part, rest[0])
				rest = rest[1:]
			}
		}
		if !lost && serverHas(field, rest) {
			return true
		}
	}
	return false
}

func FuzzInspect(f *testing.F) {
	f.Add("/v1/%61;x?a[b][0]=1&A.b=2", uint8(0), `{"a":{"b":[1e3]}}`, "a[b]")
	f.Add("/?a[][b]=1", uint8(1), "a[0][b][c]=1&a=2&a=3&c.d=4", "a[0]")
	f.Add("/", uint8(2), `{"a":[{"B.c":null}],"a[c]":{"":1},"0":{"a":1}}`, "a.c")
	f.Add("/?_id=1&+a]b=2", uint8(1), "x.y[a]=1&[a][b]=%ff", "x_y")
	f.Add("/", uint8(0), `{"A":{}}`, "A[")
	f.Add("/", uint8(3), multipartOf("a[b][0]", "1", "a@f", "2", "a", "3"), "a[b]")
	f.Add("/?a=1", uint8(3), multipartOf("A.b@f", "\xff", "c", "--X"), "a.b.size")
	f.Add("/", uint8(3), multipartOf("c", "1\n"+multipartOf("a[b]", "2")), "a")
	f.Fuzz(func(t *testing.T, target string, contentType uint8, body, name string) {
		req := request("POST", origin+"/"+strings.TrimPrefix(target, "/"), []string{asJSON, asForm, "text/plain", asMultipart}[contentType%4], body)
		facts, err := Inspect(req)
		if err != nil || len(target)+len(body)+len(name) > 500 {
			return
		}
		if u, _ := url.Parse(req.URL); strings.Contains(u.Path+"/", "/../") {
			t.Fatalf("%s was read", req.URL)
		}
		if inspect(t, req).Fingerprint() != facts.Fingerprint() {
			t.Fatal("the fingerprint varies")
		}
		for field, value := range map[string]any{"dyn(request.query)": facts.Query, "request.data": facts.Data} {
			for _, form := range []string{"'a[b]' in %s", "'a.b' in %s", "%s.?a.?b.hasValue()", "has(%s.a.b)"} {
				when := fmt.Sprintf(form, field)
				got, work, err := evaluated(when, Question{Request: facts})
				if got == "false" && serverHas(value, []string{"a", "b"}) || strings.Contains(fmt.Sprint(err), "internal error") {
					t.Fatalf("%s is %s, %v", when, got, err)
				}
				if again, workAgain, _ := evaluated(when, Question{Request: facts}); again != got || workAgain != work {
					t.Fatalf("%s is %s in %d units, and then %s in %d", when, got, work, again, workAgain)
				}
			}
			if o, ok := toValue(newMeter(), value, true).(*object); ok {
				checkLookup(t, o, name)
			}
		}
	})
}

// checkLookup holds that a lookup fails exactly if another key gives something
// for the name, and always if tool.Readings says so.
func checkLookup(t *testing.T, o *object, name string) {
	defer func() {
		if problem := recover(); problem != nil && o.meter.used <= maxWork {
			panic(problem)
		}
	}()
	others := map[string]bool{}
	for _, g := range o.givenFor(name) {
		others[g.key] = true
	}
	for key := range o.fields {
		for _, reading := range tool.Readings(key) {
			if reading == tool.LooseKey(name) && !others[key] {
				t.Fatalf("%q is not listed for %q", key, name)
			}
		}
	}
	delete(others, name)
	if v, _ := o.Find(types.String(name)); len(others) > 0 && (v == nil || !types.IsError(v)) {
		t.Fatalf("%q was read beside %v", name, others)
	}
}
