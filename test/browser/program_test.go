//go:build browser

package browser

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/cordon/cordon/internal/core/run"
)

// pushProgram stores an agent whose program reads once, and then labels n issues together.
func (s *stack) pushProgram(n int) {
	s.Helper()
	s.call(http.MethodPut, "/v1/agents/labels", fmt.Sprintf(`name: labels
max_calls: 5000
model:
  provider: script
  script:
    - calls:
        - tool: code_execution
          arguments:
            language: javascript
            code: |
              await tools.tracker({method: "GET", url: "charges"}); // <b>text</b>
              await Promise.allSettled(Array.from({length: %d}, (_, i) =>
                tools.tracker({method: "POST", url: "issues/" + (i + 2) + "/labels", body: {labels: ["bug"]}})));
              "done";
    - answer: I labelled them.
tools:
  - {type: code_execution, tools: [tracker]}
  - {type: api_call, name: tracker, description: Issues., base_url: "http://%s/v1"}
`, n, s.host))
}

func (t tab) wantSmallPage() {
	t.Helper()
	if size := get(t, chromedp.Evaluate[int](`performance.getEntriesByType("navigation")[0].decodedBodySize`)); size == 0 || size > 1500<<10 {
		t.Errorf("the page has %d bytes", size)
	}
}

func TestTheLargestRoundIsDecidedByItsLink(t *testing.T) {
	// Sending them all would only take time, so the first is held until the run is cancelled.
	tracker := newPayments(t)
	held, release := context.WithCancel(t.Context())
	defer release()
	tracker.HandleFunc("POST /v1/issues/{n}/labels", func(http.ResponseWriter, *http.Request) { <-held.Done() })
	s := serve(t, tracker)
	s.pushProgram(4998)
	paused := s.start("labels", `{"prompt": "Label them."}`, run.Paused)

	person := newTab(t)
	person.open(paused.Batch.URL)
	person.wantSmallPage()
	person.sees("#overview", "4998 × POST")
	person.click("#program-summary")
	person.sees("#program pre", "// <b>text</b>")
	person.open(paused.Batch.URL + "?part=13")
	person.sees(`[id="t1c1.4999"]`, "4999")
	person.click("#leave-out")
	person.press("t1c1.3 t1c1.5000")
	person.click("#approve")
	person.sees("main", "not one of the batch's calls")
	person.until(`document.querySelector("#leave-out").value == "t1c1.3 t1c1.5000"`)
	get(person, chromedp.Evaluate[string](`document.querySelector("#leave-out").value = "t1c1.3, t1c1.4999"`))
	person.click("#approve")
	person.sees("#outcome", "Rejected: 2")
	s.call(http.MethodPost, "/v1/runs/"+paused.ID+"/cancel", "")
	release()
	for _, c := range s.await(paused.ID, run.Cancelled).Calls[2:] {
		if leftOut := c.ID == "t1c1.3" || c.ID == "t1c1.4999"; c.Approval.Decision == "" || leftOut != (c.Approval.Decision == run.Reject) {
			t.Fatalf("%s was decided %q", c.ID, c.Approval.Decision)
		}
	}

	// The sign-in leads on to a dotted id.
	runPage := s.url + "/console/runs/" + paused.ID
	person.open(runPage + "/calls/t1c1.17/request")
	person.click("[name=key]")
	person.press(adminKey + "\r")
	person.sees("h1", "t1c1.17")

	person.open(runPage)
	person.wantSmallPage()
	person.sees("#t1c1-calls-summary", "Rejected: 2")
	person.click("#t1c1-calls-summary")
	person.click("#t1c1-skipped-summary")
	person.click(`#t1c1-skipped a[href*="/calls?"]`)
	person.sees("h1", "Calls of labels")
	person.click(`nav[aria-label=Parts] a:last-child`)
	person.sees("main", "/issues/4998/labels")
	person.wantSmallPage()
}
