package browser

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/tool"
)

var portal = agent.Tool{
	Type: agent.Browser, Name: "browser", Hosts: []string{"portal.example.com"},
	Secrets: agent.Secrets{Hosts: map[string]string{"PASSWORD": "portal.example.com", "PIN": "portal.example.com"}},
}

func prepare(arguments string) (tool.Request, error) {
	return Prepare(tool.Input{Spec: portal, Arguments: json.RawMessage(arguments)})
}

func withSteps(steps string) string {
	return `{"url": "https://portal.example.com/", "steps": [` + steps + `]}`
}

func TestAnyStepMakesAWrite(t *testing.T) {
	read, err := prepare(withSteps(""))
	if err != nil || read.Effect != tool.Read || read.Method != "GET" || read.Body != nil {
		t.Errorf("no steps: %+v, %v", read, err)
	}
	write, err := prepare(withSteps(`{"selector": "form > p", "action": "wait"}`))
	if err != nil || write.Effect != tool.Write || write.Method != "POST" || string(write.Body) != `{"steps":[{"action":"wait","selector":"form > p"}]}` {
		t.Errorf("one step: %+v (%s), %v", write, write.Body, err)
	}
}

func TestRulesSeeThePathThatChromiumRequests(t *testing.T) {
	for raw, want := range map[string]string{
		"https://PORTAL.example.com:443":                "https://portal.example.com/",
		"https://portal.example.com/a/../admin":         "https://portal.example.com/admin",
		"https://portal.example.com/a/%2e%2E/%61dmin/":  "https://portal.example.com/admin/",
		"https://portal.example.com/a b?q=c d#/orders1": "https://portal.example.com/a%20b?q=c%20d#/orders1",
	} {
		if got, err := prepare(`{"url": "` + raw + `"}`); err != nil || got.URL != want {
			t.Errorf("%s: got %s, %v; want %s", raw, got.URL, err, want)
		}
	}
}

func TestPrepareRefusesOtherAddresses(t *testing.T) {
	for _, raw := range []string{
		"https://other.example.com/", "https://portal.example.com:8443/", "https://portal.example.com@other.example.com/",
		"file:///etc/hostname", "javascript:alert(1)", "data:text/html,hi", "chrome://version", "view-source:https://portal.example.com/",
	} {
		var refusal *egress.Refusal
		if _, err := prepare(`{"url": "` + raw + `"}`); !errors.As(err, &refusal) {
			t.Errorf("%s: got %v, want a refusal", raw, err)
		}
	}
}

func TestPrepareSaysWhatToChange(t *testing.T) {
	for arguments, want := range map[string]string{
		`{"url": "/orders"}`:                                                                  "absolute URL",
		`{"url": "https://portal.example.com/a\\..\\b"}`:                                      "backslash",
		`{"url": "https://portal.example.com/a/..%2fb"}`:                                      "encoded slash",
		withSteps(`{"action": "click"}`):                                                      "needs a selector",
		withSteps(`{"action": "hover", "selector": "a"}`):                                     "no action",
		withSteps(`{"action": "wait", "value": "11s"}`):                                       "up to 10s",
		withSteps(`{"action": "fill", "selector": "a", "value": "${secret:OTHER}"}`):          "secret named OTHER",
		withSteps(`{"action": "fill", "selector": "a", "value": "x ${secret:PASSWORD}"}`):     "whole value",
		withSteps(`{"action": "select", "selector": "a", "value": "${secret:PASSWORD}"}`):     "whole value",
		withSteps(strings.Repeat(`{"action":"wait","value":"1"},`, 32) + `{"action":"wait"}`): "limit is 32",
	} {
		if _, err := prepare(arguments); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.120s: got %v, want %q", arguments, err, want)
		}
	}
}

func send(t *testing.T, steps string, secrets secret.Map, visit VisitFunc) tool.Outcome {
	t.Helper()
	request, err := prepare(withSteps(steps))
	if err != nil {
		t.Fatal(err)
	}
	return Sender(visit)(t.Context(), portal, tool.Definition{}, request, tool.Env{Secrets: secret.NewVault(secrets)})
}

const typePassword = `{"action": "fill", "selector": "#p", "value": "${secret:PASSWORD}"}`

func TestAVisitGetsOnlyTheSecretsThatItTypes(t *testing.T) {
	outcome := send(t, typePassword, secret.Map{"PASSWORD": "hunter2", "PIN": "90210"}, func(_ context.Context, v Visit) (Report, error) {
		if len(v.Secrets) != 1 || v.Secrets["PASSWORD"] != (Bound{"hunter2", "portal.example.com"}) {
			t.Errorf("the visit got %v", v.Secrets)
		}
		return Report{Page: &Page{Status: 200, Text: "Your PIN is 90210"}, Screenshot: &tool.Artifact{}}, nil
	})
	if got := string(outcome.Artifact.Data); got != "Your PIN is [redacted]" || outcome.Attachments != nil {
		t.Errorf("a secret that an earlier call typed came back: %q, %d screenshots", got, len(outcome.Attachments))
	}
}

func TestAMissingSecretSendsNothing(t *testing.T) {
	outcome := send(t, typePassword, nil, func(context.Context, Visit) (Report, error) {
		t.Error("the visit was made")
		return Report{}, nil
	})
	if outcome.Status != tool.Failed || !strings.Contains(outcome.Reason, "cordon secret set PASSWORD") {
		t.Errorf("got %+v", outcome)
	}
}

func TestAWriteWhoseEndWasNotSeenIsUnknown(t *testing.T) {
	const click = `{"action": "click", "selector": "#pay"}`
	ok := &Page{Status: 200}
	for name, c := range map[string]struct {
		steps  string
		report Report
		err    error
		want   tool.Status
	}{
		"done":                  {click, Report{Page: ok, Traffic: Traffic{Writes: 1}}, nil, tool.Succeeded},
		"error page":            {click, Report{Page: &Page{Status: 422}, Traffic: Traffic{Writes: 1}}, nil, tool.Failed},
		"no element":            {click, Report{Page: ok, Problem: "no element"}, nil, tool.Failed},
		"refused":               {click, Report{Problem: "no", Refused: true}, nil, tool.Denied},
		"refused after a write": {click, Report{Problem: "no", Refused: true, Traffic: Traffic{Writes: 1}}, nil, tool.Unknown},
		"unanswered":            {click, Report{Page: ok, Traffic: Traffic{Unanswered: "POST /pay"}}, nil, tool.Unknown},
		"interrupted":           {click, Report{Problem: "time", Interrupted: true}, nil, tool.Unknown},
		"lost write":            {click, Report{}, errors.New("timeout"), tool.Unknown},
		"lost read":             {"", Report{}, errors.New("timeout"), tool.Failed},
	} {
		got := send(t, c.steps, nil, func(context.Context, Visit) (Report, error) { return c.report, c.err })
		if got.Status != c.want {
			t.Errorf("%s: got %s (%s), want %s", name, got.Status, got.Reason, c.want)
		}
	}
}

func TestRedactFindsEachSpelling(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.StringMatching(`q[a-zé&+/%$.(\\ ]{4,20}z`).Draw(t, "secret")
		for _, shown := range []string{value, strings.ToUpper(value), url.QueryEscape(value), strings.Join(strings.Fields(value), "\n")} {
			report := Report{Page: &Page{Text: "<" + shown + ">"}, Screenshot: &tool.Artifact{}}
			report.Redact([]string{value})
			if report.Page.Text != "<[redacted]>" || report.Screenshot != nil {
				t.Fatalf("%q shown as %q became %q", value, shown, report.Page.Text)
			}
		}
	})
}

func TestTrimmedReportFitsLambda(t *testing.T) {
	long := strings.Repeat("\x01", 1<<20)
	page := &Page{URL: long, Title: long, Text: long}
	report := Report{Page: page, Problem: long, Screenshot: &tool.Artifact{Data: make([]byte, 1<<20)}}
	report.Cookies = json.RawMessage(`"` + strings.Repeat("c", 256<<10) + `"`)
	for range 200 {
		page.Fields = append(page.Fields, Field{Selector: "#a", Label: long, Value: long})
		page.Links = append(page.Links, Link{Text: long})
		page.Dialogs = append(page.Dialogs, long)
		report.Sent = append(report.Sent, Exchange{URL: long})
	}
	report.Trim()
	encoded, err := json.Marshal(report)
	if err != nil || len(encoded) > 6e6 || len(page.Notes) != 2 || len(page.Fields) == 0 {
		t.Errorf("%d bytes, %d fields, notes %q, %v", len(encoded), len(page.Fields), page.Notes, err)
	}
}
