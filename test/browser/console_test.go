//go:build browser

package browser

import (
	"fmt"
	"io"
	"net/http"
	"path"
	"strconv"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/cordon/cordon/internal/core/run"
)

const refundPrompt = "Customer cus_1042 says they were charged twice. Check, and refund any duplicate."

func newPayments(t *testing.T) *site {
	s := newSite(t)
	for pattern, body := range map[string]string{
		"GET /v1/charges":  `{"data":[{"id":"ch_2206","order":8841,"amount":4200},{"id":"ch_2207","order":8841,"amount":4200}]}`,
		"POST /v1/refunds": `{"id":"re_310","status":"succeeded"}`,
		"POST /v1/issues/": `{}`,
	} {
		s.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, body)
		})
	}
	s.HandleFunc("GET /v1/payments", func(w http.ResponseWriter, r *http.Request) {
		page, _ := strconv.Atoi(r.FormValue("page"))
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"has_more": %t, "data": [{"id": "ch_%[2]d06", "order": %[2]d, "amount": %[3]d}, {"id": "ch_%[2]d07", "order": %[2]d, "amount": %[3]d}]}`,
			page < 6, 20+page, 1400*page)
	})
	return s
}

func TestStartApproveAndWatchByKeyboard(t *testing.T) {
	payments := newPayments(t)
	s := serve(t, payments)
	s.push("refunds")

	operator := newTab(t)
	operator.signIn(s, adminKey)
	operator.tabTo(`nav a[href$="/new"]`)
	operator.press(kb.Enter)
	operator.sees("h1", "New run")
	operator.tabTo("[name=prompt]")
	operator.press(refundPrompt)
	operator.tabTo("#start")
	operator.press(kb.Enter)
	operator.sees("#status", "Needs approval")
	operator.tabTo("#t1c1-result-summary")
	operator.press(kb.Enter)
	operator.click("#t2c1-code-summary")
	operator.until(`(window.notReloaded = true) && document.querySelector("#t1c1-result").open`)

	id := path.Base(get(operator, chromedp.Location()))
	approver := newTab(t)
	approver.open(waiting(s.await(id, run.Paused)).URL)
	approver.sees("h1", "wants to send a POST")
	approver.tabTo("[name=reason]")
	approver.press("Checked the order." + kb.Enter) // which must not decide
	s.await(id, run.Paused)
	payments.want(t, "POST /v1/refunds", 0)
	approver.tabTo("[value=approve]")
	approver.press(kb.Enter)
	approver.sees("#outcome", "was sent, and it succeeded")

	operator.sees("#status", "Succeeded")
	operator.sees("#answer", "I refunded the second charge")
	operator.sees("#t3c1", "Checked the order.")
	operator.until(`window.notReloaded && document.activeElement.id == "t2c1-code-summary"`)
	operator.until(`document.querySelector("#t1c1-result").open && !document.querySelector("#t2c1-code").open`)
	payments.want(t, "POST /v1/refunds", 1)

	approver.click(`a[href*="/console/runs/"]`)
	approver.sees("h1", "Sign in")
	approver.until(`document.referrer === ""`)
}

// The other site is on the same host, so SameSite does not hold the cookie back.
func TestAnotherSiteCanNeitherPostNorFrame(t *testing.T) {
	payments, other := newPayments(t), newSite(t)
	s := serve(t, payments)
	s.push("refunds")
	paused := s.start("refunds", `{"prompt": "Refund it."}`, run.Paused)
	other.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `<!doctype html><iframe src=%q></iframe>
			<form method=post action="%s/console/approvals/%s"><button name=decision value=approve>Go</button></form>`,
			waiting(paused).URL, s.url, waiting(paused).ID)
	})

	admin := newTab(t)
	admin.signIn(s, adminKey)
	admin.open(other.URL)
	if framed := admin.frames(); len(framed) != 1 || framed[0] == waiting(paused).URL {
		t.Errorf("the other site's frames show %q", framed)
	}
	admin.click("button")
	admin.sees("main", "sent by another site")
	s.await(paused.ID, run.Paused)
	payments.want(t, "POST /v1/refunds", 0)
}
