package apicall

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/rules"
	"github.com/cordon/cordon/internal/core/schema"
	"github.com/cordon/cordon/internal/tool"
)

var payments = agent.Tool{Type: agent.APICall, Name: "payments", BaseURL: "https://pay.test/v1", Hosts: []string{"files.test"}}

var artifacts = map[string]tool.Artifact{
	"t1c1": {MediaType: "text/csv", Data: []byte("a,b\n")},
	"t1c2": {MediaType: "text/plain", Data: []byte(`{"amount": 5}`)},
	"t1c3": {MediaType: "application/json", Data: []byte(`{"amount":5,"amount":9}`)},
}

// attempt checks the arguments against the tool's schema, as the loop does, and prepares them.
func attempt(t *testing.T, spec agent.Tool, arguments string) (tool.Request, error) {
	t.Helper()
	catalog, err := Define(t.Context(), spec, tool.Env{})
	if err != nil {
		t.Fatal(err)
	}
	compiled, err := schema.Compile(catalog.Definitions[0].Schema)
	if err != nil {
		t.Fatal(err)
	}
	if err := compiled.Validate([]byte(arguments)); err != nil {
		return tool.Request{}, err
	}
	return Prepare(tool.Input{Spec: spec, Arguments: []byte(arguments), Artifact: func(id string) (tool.Artifact, error) {
		if artifact, ok := artifacts[id]; ok {
			return artifact, nil
		}
		return tool.Artifact{}, fmt.Errorf("no call %s", id)
	}})
}

func line(req tool.Request) string {
	return strings.TrimSpace(fmt.Sprintf("%s %s %s %s %s", req.Effect, req.Method, req.URL, req.Headers["Content-Type"], req.Body))
}

func TestPrepare(t *testing.T) {
	const post = "write POST https://pay.test/v1 "
	for arguments, want := range map[string]string{
		`{"method":"get","url":"/a?z=1","query":{"id":[1,2],"at":{"gt":1.50},"no":null,"q":"a&b"}}`: "read GET https://pay.test/v1/a?z=1&id=1&id=2&at%5Bgt%5D=1.50&q=a%26b",

		`{"method":"GET","url":"","query":null,"body":{},"form":{},"body_from":""}`: "read GET https://pay.test/v1",
		`{"method":"HEAD","url":"https://files.test/a"}`:                            "write HEAD https://files.test/a",
		`{"method":"POST","body":{"n":12345678901234567890,"\u0061":"<é>"}}`:        post + `application/json {"n":12345678901234567890,"a":"<é>"}`,
		`{"method":"POST","body":{}}`:                                               post + `application/json {}`,
		`{"method":"POST","body":" {\"amount\": 5}"}`:                               post + `application/json {"amount":5}`,
		`{"method":"POST","body":"[draft] hello"}`:                                  post + `text/plain; charset=utf-8 [draft] hello`,
		`{"method":"POST","form":{"metadata":{"order":"7"},"items":[{"n":1}]}}`:     post + `application/x-www-form-urlencoded metadata[order]=7&items[0][n]=1`,
		`{"method":"POST","body_from":"t1c1"}`:                                      post + `text/csv a,b`,
		`{"method":"POST","body_from":"t1c2"}`:                                      post + `application/json {"amount": 5}`,
	} {
		if req, err := attempt(t, payments, arguments); err != nil || line(req) != want {
			t.Errorf("%s:\n got %s, %v\nwant %s", arguments, line(req), err, want)
		}
	}
}

func TestOrderIsAsWritten(t *testing.T) {
	const sort = `{"sort":{"score":-1,"created":1},"by":[{"z":1,"a":2}]}`
	for arguments, want := range map[string]string{
		`"body":` + sort:               sort,
		fmt.Sprintf(`"body":%q`, sort): sort,
		`"form":` + sort:               "sort[score]=-1&sort[created]=1&by[0][z]=1&by[0][a]=2",
		`"query":` + sort:              "?sort%5Bscore%5D=-1&sort%5Bcreated%5D=1&by%5B0%5D%5Bz%5D=1&by%5B0%5D%5Ba%5D=2",
		`"url":"?z=1&a=2&z=3"`:         "?z=1&a=2&z=3",
	} {
		if req, err := attempt(t, payments, `{"method":"POST",`+arguments+`}`); err != nil || !strings.HasSuffix(line(req), want) {
			t.Errorf("%s:\n got %s, %v\nwant %s", arguments, line(req), err, want)
		}
	}
}

func TestOrderDoesNotMakeAnotherWrite(t *testing.T) {
	for _, part := range []string{"body", "form", "query"} {
		fingerprint := func(value string) string {
			req, err := attempt(t, payments, fmt.Sprintf(`{"method":"POST",%q:%s}`, part, value))
			facts, problem := rules.Inspect(req)
			if err != nil || problem != nil {
				t.Fatal(err, problem)
			}
			return facts.Fingerprint()
		}
		if fingerprint(`{"id":[1,2],"sort":{"b":1,"a":2}}`) != fingerprint(`{"sort":{"a":2,"b":1},"id":[1,2]}`) {
			t.Errorf("%s: the fingerprints differ", part)
		}
	}
}

func TestEntrysContentTypeDecidesTheBody(t *testing.T) {
	spec := payments
	spec.Headers = map[string]string{"content-type": "application/x-www-form-urlencoded"}
	if req, err := attempt(t, spec, `{"method":"POST","body":{"amount":5}}`); err != nil || string(req.Body) != "amount=5" {
		t.Errorf("got %s, %v", line(req), err)
	}
	spec.Headers = map[string]string{"Content-Type": "application/vnd.api+json"}
	if req, err := attempt(t, spec, `{"method":"POST","body":{}}`); err != nil || !strings.HasSuffix(line(req), "application/vnd.api+json {}") {
		t.Errorf("got %s, %v", line(req), err)
	}
	if _, err := attempt(t, spec, `{"method":"POST","form":{"amount":5}}`); err == nil {
		t.Error("a form was sent as JSON")
	}
}

func TestMistakesSayWhatToChange(t *testing.T) {
	for arguments, want := range map[string]string{
		`{"method":"CONNECT"}`:                            "use one of GET, POST",
		`{"method":"GET","headers":{"Host":"a"}}`:         "headers",
		`{"method":"GET","body":{"a":1}}`:                 "put its parameters in query",
		`{"method":"POST","body":{"a":1},"form":{"a":1}}`: "only one of",
		`{"method":"POST","body":"{\"a\":1,\"a\":2}"}`:    "duplicate key",
		`{"method":"POST","body":"{\"a\":1} trailing"}`:   "one JSON value",
		`{"method":"POST","body_from":"t1c3"}`:            "duplicate key",
		`{"method":"POST","body_from":"t9c9"}`:            "body_from: no call t9c9",
	} {
		if _, err := attempt(t, payments, arguments); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", arguments, err, want)
		}
	}
}

func TestUnlistedHostIsDeniedBeforeApproval(t *testing.T) {
	req, err := attempt(t, payments, `{"method":"POST","url":"https://evil.test/"}`)
	if !errors.As(err, new(*egress.Refusal)) || req.Effect != tool.Write || !strings.Contains(err.Error(), "below https://pay.test/v1, files.test") {
		t.Errorf("got %q, %v", req.Effect, err)
	}
}

func TestDefinitionHidesASecretURL(t *testing.T) {
	catalog, err := Define(t.Context(), agent.Tool{Name: "bot", BaseURL: "https://bot.test/hidden/${secret:KEY}"}, tool.Env{})
	if shown := fmt.Sprintf("%s", catalog); err != nil || strings.Contains(shown, "hidden") || strings.Contains(shown, "KEY") {
		t.Errorf("got %s, %v", shown, err)
	}
}
