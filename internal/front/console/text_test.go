package console

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/html"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
	"github.com/cordon/cordon/internal/tool"
)

const (
	markup        = `"></pre></textarea></title><blink href="/x">`
	hostile       = markup + "\u202e\u200b\U000e0041"
	hostileAsSeen = markup + "<U+202E><U+200B><U+E0041>"
)

func TestTextStaysTextOnEveryPage(t *testing.T) {
	s := newStack(t)
	quoted := string(run.JSON(hostile))
	s.outcome = tool.Outcome{Status: tool.Failed, Reason: hostile, Result: run.JSON(map[string]string{"body": hostile})}
	s.push("refunds", "", refund)
	var script []agent.ScriptTurn
	s.must(json.Unmarshal(fmt.Appendf(nil, `[{"calls": [
		{"tool": "payments", "arguments": {"method": "POST", "query": {"q": %s}, "body": {%[1]s: %[1]s}}},
		{"tool": "payments", "arguments": {"method": "POST", "form": {%[1]s: %[1]s}}},
		{"tool": "payments", "arguments": {"method": "POST", "body": %[1]s}},
		{"tool": %[1]s, "arguments": {"a": %[1]s}}]}, {"answer": %[1]s}]`, quoted), &script))
	n := service.NewRun{Name: "refunds", Script: script, Options: service.Options{Prompt: hostile, Input: json.RawMessage(quoted)}}
	record := s.start(n)
	n.DryRun = true
	plan := s.start(n)

	admin := s.signedIn(adminKey)
	pages := []*shown{admin.get("/console/approvals"), admin.get(runPath(record.ID)), admin.get(runPath(plan.ID) + "/apply")}
	pages = append(pages, admin.get(record.Batch.URL).want(http.StatusOK, "Look closely at the 3 rows"))
	for _, call := range record.Calls[:3] {
		link := admin.get(call.Approval.URL).want(http.StatusOK, "Look closely")
		if request := textOf(elements(link.root, "section")[0]); !strings.Contains(request, hostileAsSeen) {
			t.Errorf("%s is shown as %s", call.ID, request)
		}
		pages = append(pages, link, link.decide("approve", "reason", hostile))
	}
	s.wantSent(3)
	call := runPath(record.ID) + "/calls/t1c1"
	for _, target := range []string{"/console/runs", record.Batch.URL, runPath(record.ID), call + "/request", call + "/arguments", call + "/result"} {
		pages = append(pages, admin.get(target))
	}
	for _, page := range pages {
		page.want(http.StatusOK, "<blink", "<U+202E><U+200B><U+E0041>").lacks("\u202e", "\u200b", "\U000e0041")
	}

	pages = append(pages,
		admin.get("/console/runs/"+url.PathEscape(hostile)), admin.get("/console/runs?agent="+url.QueryEscape(hostile)),
		admin.get("/console/sign-in?next="+url.QueryEscape(hostile)), admin.post("/console/new", "agent", "refunds", "prompt", hostile, "input", hostile))
	for _, page := range pages {
		if len(elements(page.root, "blink")) > 0 {
			t.Errorf("%s took text for markup", page.url)
		}
	}
}

func TestShowLosesAndAddsNothing(t *testing.T) {
	pieces := []string{"<", ">", "&", "&lt;", `"`, "'", "<mark>", "<!--", "a", "é", "字", "א", " ", "\n", "\t", "\r", "\x00", "\x1b", "\u00a0", "\u2066", "\ufe0f", "\u3164"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		s := "."
		for range random.IntN(12) {
			s += pieces[random.IntN(len(pieces))]
		}
		root, err := html.Parse(strings.NewReader(string(show(s))))
		if err != nil || textOf(root) != text.Visible(s) {
			t.Fatalf("%q reads as %q (%v)", s, textOf(root), err)
		}
	}
}

func TestEveryValueOfABodyGetsItsOwnRow(t *testing.T) {
	for body, want := range map[string]string{
		`{"a":{"b":[1,"1",null]},"n":12345678901234567890.10}`: `a.b[0]=1 a.b[1]="1" a.b[2]=null n=12345678901234567890.10`,
		`{"a.b":1,"":2,"e":{},"l":[]}`:                         `["a.b"]=1 [""]=2 e={} l=[]`,
		`{"amount":1,"amount":9}`:                              `amount=1 amount=9`,
		`[` + strings.Repeat("0,", maxRows) + `0]`:             ``, // too many for a table, so all of it is shown as text
		`"text"`: ``,
	} {
		var rows []string
		for _, f := range jsonFields([]byte(body)) {
			if f.Quoted {
				f.Value = `"` + f.Value + `"`
			}
			rows = append(rows, f.Name+"="+f.Value)
		}
		if got := strings.Join(rows, " "); got != want {
			t.Errorf("%s: got %s, want %s", body, got, want)
		}
	}
}

func TestALargeBodyCanBeReadWholeBeforeApproving(t *testing.T) {
	for name, c := range map[string]struct {
		body  string
		paged bool
	}{
		"500 KB on one page":        {strings.Repeat("0123456789", 50<<10) + "the end", false},
		"too much once spelled out": {"a" + strings.Repeat("字"+strings.Repeat("\x01", 47), 1300) + "the end", true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t)
			w := s.pause("refunds", "", string(run.JSON(map[string]string{"method": "POST", "body": c.body})))
			page := s.stranger().get(w.URL).want(http.StatusOK)
			read, pages := textOf(elements(page.root, "pre")[0]), 1
			for ; slices.ContainsFunc(elements(page.root, "a"), func(a *html.Node) bool { return textOf(a) == "Next" }); pages++ {
				page = page.follow("Next")
				read += textOf(elements(page.root, "pre")[0])
			}
			if want := text.Visible(c.body); read != want || pages > 1 != c.paged {
				t.Errorf("%d pages showed %d bytes, want %d", pages, len(read), len(want))
			}
			page.want(http.StatusOK, "Needs approval", "Reject")
		})
	}
}

func TestABodyThatIsNotTextIsShownAsBytes(t *testing.T) {
	view, err := viewRequest("t1c1", run.ShowRequest(tool.Request{Method: "PUT", Body: []byte{0xff, '<', 0}}, true), 1)
	if err != nil || !view.Content.Binary || !strings.Contains(string(view.Content.HTML), "ff 3c 00") {
		t.Errorf("got %+v, %v", view.Content, err)
	}
	if _, err := viewRequest("t1c1", run.ShowRequest(tool.Request{Body: make([]byte, run.MaxInline+1)}, false), 1); err == nil {
		t.Error("a sample was shown as if it were the body")
	}
}
