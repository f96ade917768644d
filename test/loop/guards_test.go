package loop

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/front/service"
	"github.com/cordon/cordon/internal/store"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/browser"
	"github.com/cordon/cordon/internal/tool/code"
	"github.com/cordon/cordon/internal/tool/code/worker"
	"github.com/cordon/cordon/internal/tool/kinds"
	"github.com/cordon/cordon/statemachine"
)

type guestSecret struct{ secret.Source }

func (guestSecret) GetGuest(context.Context, string) (string, error) { return payKey, nil }

func TestAScriptsBytesAreScrubbed(t *testing.T) {
	w := newWorld(t)
	job := code.Job{Language: "javascript", Secrets: []string{"KEY"}, Code: `Uint8Array.from("\xff" + secrets.KEY, c => c.charCodeAt(0))`}
	w.check(w.store.PutBlob(ctx, code.JobBlob("r", "t1c1"), run.JSON(job)))
	_, err := (&worker.Worker{Blobs: w.store, Secrets: guestSecret{}, Sandbox: isolates}).Handle(ctx, statemachine.Task{Run: "r", Call: "t1c1"})
	w.check(err)
	data, err := store.ReadBlob(ctx, w.store, code.OutputBlob("r", "t1c1"))
	w.check(err)
	var output code.Output
	if w.check(json.Unmarshal(data, &output)); output.Bytes == nil || string(*output.Bytes) != "\xff"+secret.Redacted {
		t.Errorf("the output is %s", data)
	}
}

func TestRedirectsAreScrubbed(t *testing.T) {
	w := newWorld(t)
	w.sendWith(func(context.Context, agent.Tool, tool.Definition, tool.Request, tool.Env) tool.Outcome {
		return tool.Outcome{Status: tool.Succeeded, Result: []byte("{}"), Redirects: []string{"https://example.com/" + payKey}}
	})
	w.says(calls(get("/a")), done)
	r := w.start()
	w.expectIn(string(run.JSON(r)), "https://example.com/"+secret.Redacted)
	w.expectIn(string(w.verified(r)), "https://example.com/"+secret.Redacted)
}

func TestALostBrowserLeavesAnApprovedReadUnknown(t *testing.T) {
	w := newWorld(t)
	w.steps.Kinds[agent.Browser] = kinds.All(kinds.Browser{Visit: func(context.Context, browser.Visit) (browser.Report, error) {
		return browser.Report{}, errors.New("it crashed")
	}})[agent.Browser]
	w.says(calls(call("portal", `{"url":"https://example.com/"}`), call("portal", `{"url":"https://example.com/logout"}`)), done)
	r := w.start(`  - {type: browser, name: portal, hosts: [example.com], rules: [{when: "request.path == '/logout'", then: ask}]}`)
	w.expect(w.decide(r, "t1c2", run.Approve), run.Succeeded, run.CallFailed, run.CallUnknown)
}

func TestALinkRepeatsItsDecisionOnlyUntilItExpires(t *testing.T) {
	w := newWorld(t)
	w.says(calls(refund(1)), done)
	link := w.start("approvals: {expires_in: 1h}").Calls[0].Approval
	approve := func() error {
		return w.service.DecideByLink(ctx, link.ID, path.Base(link.URL), nil, service.Answer{Decision: run.Approve})
	}
	w.check(approve())
	w.check(approve())
	w.pass(time.Hour)
	w.expectRefusal(approve(), http.StatusConflict, "link expired")
}

func TestAnApprovalSummarisesADeepInput(t *testing.T) {
	w := newWorld(t)
	w.says(calls(refund(1)), done)
	w.push()
	r := w.startAs(admin, service.Options{Input: []byte(strings.Repeat("[", 60) + strings.Repeat("]", 60))})
	asked, err := w.service.Approval(ctx, admin, r.Calls[0].Approval.ID)
	w.check(err)
	w.expectIn(string(asked.Approval.Input), `{"size":120,`)
}

func TestARunNamesTheKeysThatStartedAndCancelledIt(t *testing.T) {
	w, starter, canceller := newWorld(t), admin, admin
	starter.KeyID, canceller.KeyID = "first", "second"
	w.says(calls(refund(1)), done)
	w.push()
	r := w.startAs(starter, service.Options{})
	w.expectIn(string(run.JSON(r)), `"started_by_key":"first"`)
	_, err := w.service.Cancel(ctx, canceller, r.ID)
	w.check(err)
	w.expectIn(string(w.verified(w.after(r))), `"run.started","by":"admin","key":"first"`, `"run.cancel_requested","by":"admin","key":"second"`)
}

func TestRequestsCountTowardsWhatARunStores(t *testing.T) {
	const size = 2 * run.MaxInline
	w := newWorld(t)
	w.says(calls(post("/notes", `{"text":"`+strings.Repeat("a", size)+`"}`)), done)
	head, err := w.ledger.Run(ctx, w.start().ID)
	if w.check(err); head.Stored < 2*size {
		t.Errorf("arguments and a request of over %d bytes each count as %d", size, head.Stored)
	}
}
