package console

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
	"github.com/cordon/cordon/internal/tool"
)

func TestARunFromStartToFinish(t *testing.T) {
	for _, prefix := range []string{"", "/ops/cordon"} {
		s := newStack(t)
		s.prefix = prefix
		s.push("refunds", "", refund)
		inbox := s.signedIn(adminKey).get("/").want(http.StatusOK, "Nothing is waiting")
		form := inbox.follow("New run")
		fields := []string{"agent", "refunds", "prompt", "Refund ch_1.", "mode", "real"}
		form.submit("new", append(fields, "input", "{")...).want(http.StatusBadRequest, "input cannot be used", "Refund ch_1.")
		first, again := form.submit("new", fields...).want(http.StatusOK, "Working"), form.submit("new", fields...)
		if *first.url != *again.url {
			t.Errorf("a double click started %s and %s", first.url, again.url)
		}
		s.wantSent(0)

		first.follow("Approvals").follow("Refund ch_1.").decide("approve").want(http.StatusOK, "Approved by admin")
		s.wantSent(1)
		finished := first.follow("Runs").follow("Refund ch_1.").want(http.StatusOK, "Succeeded", "Done.")
		finished.follow("Open in full").want(http.StatusOK, "Request of t1c1", "4200").follow("Back to the run")
		finished.submit("sign-out").want(http.StatusOK, "Sign in")
		finished.get("/console/runs").want(http.StatusOK, "Sign in").lacks("Refund ch_1.")
	}
}

func TestAPlanIsShownAndAppliedOnce(t *testing.T) {
	s := newStack(t)
	s.push("refunds", "", refund, `{"method": "DELETE", "url": "cards/7"}`)
	started := s.signedIn(adminKey).get("/console/new").submit("new", "agent", "refunds", "prompt", "Plan it.", "mode", "reads")
	s.settle()
	plan := started.get(started.url.String()).want(http.StatusOK, "Dry run").follow("Review and apply")
	plan.want(http.StatusOK, "4200", "DELETE https://pay.example.com/v1/cards/7", "It has 2 writes")
	s.wantSent(0)
	plan.submit("").want(http.StatusOK, "applies a plan")
	plan.submit("").want(http.StatusConflict, "already applied")
	s.wantSent(2)
}

// pagesOf returns every address that shows something of a waiting run.
func pagesOf(w waiting) []string {
	call := runPath(w.run) + "/calls/t1c1"
	return []string{runPath(w.run), "/console/approvals/" + w.ID, call + "/request", call + "/arguments", call + "/result", call + "/images/1"}
}

func TestNothingIsShownOrDoneWithoutAKey(t *testing.T) {
	s := newStack(t)
	w := s.pause("refunds", "", refund)
	revoked := s.signedIn(s.key("leaver", service.RoleAdmin))
	s.must(s.service.RevokeKey(t.Context(), s.admin(), "leaver"))
	for _, p := range []*person{s.stranger(), revoked} {
		for _, target := range append(pagesOf(w), "/console/runs", "/console/approvals", "/console/new", runPath(w.run)+"/apply") {
			p.get(target).want(http.StatusOK, "Sign in").lacks("refunds")
		}
		for _, target := range []string{"/console/approvals/" + w.ID, runPath(w.run) + "/cancel", runPath(w.run) + "/apply", "/console/new"} {
			p.post(target, "decision", "approve").want(http.StatusUnauthorized, "nothing was done")
		}
	}
	s.stranger().post("/console/sign-in", "key", "guess").want(http.StatusUnauthorized, "unknown")
	s.wantCall(w, run.CallWaiting)
}

func TestRolesHold(t *testing.T) {
	s := newStack(t)
	w := s.pause("refunds", "", refund)
	plan := s.start(service.NewRun{Name: "refunds", Options: service.Options{Prompt: "Plan it.", DryRun: true}})
	reader, runner := s.signedIn(s.key("reader", service.RoleRead)), s.signedIn(s.key("runner", service.RoleRun))
	approver := s.signedIn(s.key("approver", service.RoleApprove))
	for _, p := range []*person{reader, runner} {
		p.get(runPath(w.run)).want(http.StatusOK, "Needs approval").lacks("/approvals", "/approve/")
		p.get(runPath(plan.ID)).want(http.StatusOK).lacks("/apply")
		p.get("/console/approvals").want(http.StatusForbidden, "lacks the approve role")
		for _, target := range []string{"/console/approvals/" + w.ID, runPath(plan.ID) + "/apply"} {
			p.get(target).want(http.StatusForbidden)
			p.post(target, "decision", "approve").want(http.StatusForbidden)
		}
	}
	for _, p := range []*person{reader, approver} {
		p.get(runPath(w.run)).lacks("/cancel", "/new")
		p.get("/console/new").want(http.StatusForbidden, "lacks the run role")
		p.post("/console/new", "agent", "refunds", "prompt", "Go.").want(http.StatusForbidden)
		p.post(runPath(w.run) + "/cancel").want(http.StatusForbidden)
	}
	s.wantCall(w, run.CallWaiting)
	runner.get(runPath(w.run)).submit("cancel")
	s.wantCall(w, run.CallSkipped)
	s.wantSent(0)
}

func TestAKeySeesOnlyItsAgents(t *testing.T) {
	s := newStack(t)
	own, other := s.pause("refunds", "", refund), s.pause("payroll", "", refund)
	p := s.signedIn(s.key("team", service.RoleAdmin, "refunds"))
	for _, list := range []string{"/console/approvals", "/console/runs", "/console/new"} {
		p.get(list).want(http.StatusOK, "refunds").lacks("payroll", other.run)
	}
	p.get("/console/runs?agent=payroll").want(http.StatusOK).lacks(other.run)
	for _, target := range pagesOf(other) {
		p.get(target).want(http.StatusNotFound, "There is no").lacks("payroll", "pay.example.com")
	}
	p.post("/console/approvals/"+other.ID, "decision", "approve").want(http.StatusNotFound)
	p.post(runPath(other.run) + "/cancel").want(http.StatusNotFound)
	p.post("/console/new", "agent", "payroll", "prompt", "Go.").want(http.StatusForbidden, "limited to refunds")
	p.post("/console/approvals/"+own.ID, "decision", "approve").want(http.StatusOK)
	s.wantCall(other, run.CallWaiting)
	s.wantSent(1)
}

func TestSigningInLeadsOnlyIntoTheConsole(t *testing.T) {
	s := newStack(t)
	w := s.pause("refunds", "", refund)
	s.stranger().get(w.URL).follow("Open the run").submit("sign-in", "key", adminKey).want(http.StatusOK, "Timeline")
	for _, next := range []string{"https://other.test", "//other.test", `/\other.test`, "/console/../v1/keys", "/console\r\nX: y"} {
		if page := s.stranger().post("/console/sign-in", "key", adminKey, "next", next); page.url.String() != origin+"/console/approvals" {
			t.Errorf("next=%q led to %s", next, page.url)
		}
	}
}

func TestTheCookieStaysInTheConsole(t *testing.T) {
	s := newStack(t)
	p := s.stranger()
	p.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	cookie, err := http.ParseSetCookie(p.post("/console/sign-in", "key", adminKey).headers.Get("Set-Cookie"))
	s.must(err)
	if !cookie.HttpOnly || !cookie.Secure || cookie.SameSite != http.SameSiteLaxMode || cookie.MaxAge <= 0 {
		t.Errorf("the cookie is %s", cookie)
	}
	if got := p.client.Jar.Cookies(&url.URL{Scheme: "https", Host: "cordon.test", Path: "/v1/runs"}); len(got) > 0 {
		t.Errorf("the API would get %s", got)
	}
}

func TestAnAttachmentIsNeverAPage(t *testing.T) {
	s := newStack(t)
	s.outcome.Attachments = []tool.Artifact{{MediaType: "image/png", Data: []byte("png")}, {MediaType: "image/svg+xml", Data: []byte("<svg/>")}}
	w := s.pause("refunds", "", refund)
	admin := s.signedIn(adminKey)
	admin.get(w.URL).decide("approve")
	s.settle()
	for n, want := range map[string]string{"1": "image/png", "2": "application/octet-stream"} {
		if got := admin.get(runPath(w.run) + "/calls/t1c1/images/" + n).want(http.StatusOK).headers.Get("Content-Type"); got != want {
			t.Errorf("attachment %s is %s, want %s", n, got, want)
		}
	}
	if images := elements(admin.get(runPath(w.run)).root, "img"); len(images) != 1 {
		t.Errorf("the timeline has %d images, want the one that can be shown", len(images))
	}
}
