//go:build browser

package browser

import (
	_ "embed"
	"flag"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/cordon/cordon/internal/core/run"
)

var screenshots = flag.String("screenshots", "", "a folder for a picture of each page")

//go:embed testdata/audit.js
var audit string

var screens = []struct {
	name, scheme string
	width        int64
}{
	{"desktop", "light", 960},
	{"dark", "dark", 960},
	{"phone", "light", 360},
}

func TestEveryPageReadsWell(t *testing.T) {
	s := serve(t, newPayments(t))
	person := newTab(t)
	person.inspect("sign-in", s.url)
	person.signIn(s, adminKey)
	person.inspect("empty", s.url)

	s.push("refunds")
	s.push("payouts")
	s.key("finance-lead", "approve")
	refund := `{"prompt": "` + refundPrompt + `"`
	rejected := s.start("refunds", refund+"}", run.Paused)
	s.decide(rejected, run.Reject, run.Succeeded)
	plan := s.start("refunds", refund+`, "dry_run": true, "allow_reads": true}`, run.Succeeded)
	finished := s.decide(s.start("refunds", refund+"}", run.Paused), run.Approve, run.Succeeded)
	awkward := s.start("payouts", `{"prompt": "Pay this week's invoices.", "input": {"week": 51}}`, run.Paused)
	paused := s.start("refunds", refund+"}", run.Paused)

	s.pushTriage(120, "")
	triage := `{"prompt": "Label this week's new issues."`
	batch, longPlan := s.start("triage", triage+"}", run.Paused), s.start("triage", triage+`, "dry_run": true}`, run.Succeeded)
	decided := s.start("triage", triage+"}", run.Paused)
	s.call(http.MethodPost, "/v1/approvals/"+decided.Batch.ID, `{"decision": "approve", "except": ["t1c2"]}`)
	s.await(decided.ID, run.Succeeded)
	s.pushTriage(6, "")
	short := s.start("triage", triage+"}", run.Paused)

	s.pushProgram(1)
	single := s.start("labels", triage+"}", run.Paused)
	s.pushProgram(450)
	round := s.start("labels", triage+"}", run.Paused)
	s.push("duplicates")
	duplicates := `{"prompt": "Refund the duplicate charges."}`
	asked, program := s.start("duplicates", duplicates, run.Paused), s.start("duplicates", duplicates, run.Paused)
	s.call(http.MethodPost, "/v1/approvals/"+program.Batch.ID, `{"decision": "approve", "except": ["t1c1.11"], "reason": "That customer ordered twice."}`)
	s.await(program.ID, run.Succeeded)

	runs := s.url + "/console/runs/"
	for name, url := range map[string]string{
		"inbox": s.url + "/console/approvals", "runs": s.url + "/console/runs", "start": s.url + "/console/new",
		"run": runs + finished.ID, "run-awkward": runs + awkward.ID, "result": runs + finished.ID + "/calls/t1c1/result",
		"dry-run": runs + plan.ID, "plan": runs + plan.ID + "/apply", "missing": runs + "none",
		"approval": waiting(paused).URL, "approval-awkward": awkward.Calls[3].Approval.URL,
		"batch": short.Batch.URL, "batch-long": batch.Batch.URL, "batch-decided": decided.Batch.URL, "batch-awkward": awkward.Batch.URL,
		"run-batch": runs + batch.ID, "run-long": runs + decided.ID, "plan-long": runs + longPlan.ID + "/apply",
		"round": asked.Batch.URL, "round-of-one": single.Batch.URL, "round-long": round.Batch.URL + "?part=2",
		"run-program": runs + program.ID, "calls": runs + program.ID + "/calls?parent=t1c1&status=rejected",
		"approved": s.url + "/console/approvals/" + waiting(finished).ID,
		"rejected": s.url + "/console/approvals/" + waiting(rejected).ID,
	} {
		person.inspect(name, url)
	}
}

// inspect checks a page on each screen.
func (t tab) inspect(name, url string) {
	t.Helper()
	t.open(url)
	for _, screen := range screens {
		get(t, chromedp.EmulateViewport(screen.width, 480))
		_, err := chromedp.Call(t.session, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: screen.scheme}},
		})
		must(t.T, err)
		for _, fault := range get(t, chromedp.Evaluate[[]string](audit)) {
			t.Errorf("%s, %s: %s", name, screen.name, fault)
		}
		if *screenshots != "" {
			get(t, chromedp.EmulateViewport(screen.width, get(t, chromedp.Evaluate[int64](`document.documentElement.scrollHeight`))))
			must(t.T, os.WriteFile(filepath.Join(*screenshots, name+"-"+screen.name+".png"), get(t, chromedp.CaptureScreenshot()), 0o644))
		}
	}
}
