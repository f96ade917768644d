//go:build browser

package browser

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/cordon/cordon/internal/core/run"
)

// pushTriage stores an agent that labels n issues in one reply.
func (s *stack) pushTriage(n int, moreYAML string) {
	s.Helper()
	calls := ""
	for i := range n {
		calls += fmt.Sprintf("{tool: tracker, arguments: {method: POST, url: issues/%d/labels, body: {labels: [%s], notify: false}}}, ",
			301+i, []string{"bug", "feature", "bug, regression", "question"}[i%4])
	}
	s.call(http.MethodPut, "/v1/agents/triage", fmt.Sprintf(`name: triage
model: {provider: script, script: [{calls: [%s]}, {answer: I labelled them.}]}
tools: [{type: api_call, name: tracker, description: Issues., base_url: "http://%s/v1", idempotency_header: Idempotency-Key}]
%s`, calls, s.host, moreYAML))
}

func TestABatchIsDecidedOnAPhoneWithoutJavaScript(t *testing.T) {
	tracker := newPayments(t)
	s := serve(t, tracker)
	s.pushTriage(128, "approvals: {approvers: [lead]}")
	key, paused := s.key("lead", "approve"), s.start("triage", `{"prompt": "Label them."}`, run.Paused)

	phone := newTab(t)
	get(phone, chromedp.EmulateViewport(360, 640))
	_, err := chromedp.Call(phone.session, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true})
	must(t, err)
	phone.open(paused.Batch.URL)
	const inReach = `(b => b.top > 0 && b.bottom <= innerHeight)(document.querySelector("#approve").getBoundingClientRect())`
	phone.until(inReach)
	phone.click("#send-t1c64")
	phone.click("#t1c64-summary")
	phone.sees("#t1c64 pre", "/issues/364/labels")
	phone.until(inReach)
	phone.click("#key")
	phone.press(key + kb.Enter) // which must not decide
	s.await(paused.ID, run.Paused)
	phone.click("#approve")
	phone.sees("#outcome", "Rejected: 1")
	s.await(paused.ID, run.Succeeded)
	tracker.want(t, "POST /v1/issues/364/labels", 0)
	tracker.want(t, "POST /v1/issues/428/labels", 1)
}

func TestTicksOutliveAnUpdateOfThePage(t *testing.T) {
	tracker := newPayments(t)
	s := serve(t, tracker)
	s.pushTriage(3, "")
	paused := s.start("triage", `{"prompt": "Label them."}`, run.Paused)

	approver := newTab(t)
	approver.open(paused.Batch.URL)
	approver.tabTo("#send-t1c2")
	approver.press(" ")
	s.decide(paused, run.Reject, run.Paused)
	approver.sees("#t1c3", "Rejected")
	approver.tabTo("#approve")
	approver.press(kb.Enter)
	approver.sees("#outcome", "Succeeded")
	s.await(paused.ID, run.Succeeded)
	tracker.want(t, "POST /v1/issues/301/labels", 1)
	tracker.want(t, "POST /v1/issues/302/labels", 0)
}
