package console

import (
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/api"
	"github.com/cordon/cordon/internal/front/service"
)

func TestAFormFromAnotherSiteIsRefused(t *testing.T) {
	s := newStack(t)
	w := s.pause("refunds", "", refund)
	plan := s.start(service.NewRun{Name: "refunds", Options: service.Options{Prompt: "Plan it.", DryRun: true}})
	admin := s.signedIn(adminKey)
	forms := []string{
		"/console/approvals/" + w.ID, runPath(w.run) + "/cancel", runPath(plan.ID) + "/apply", "/console/new", "/console/sign-out", "/console/sign-in",
	}
	refuse := func(header http.Header, targets ...string) {
		for _, target := range targets {
			admin.with(header).post(target, "decision", "approve", "agent", "refunds", "prompt", "Go.", "key", adminKey).
				want(http.StatusForbidden, "sent by another site")
		}
	}
	for _, header := range []http.Header{
		{"Sec-Fetch-Site": {"cross-site"}},
		{"Sec-Fetch-Site": {"same-site"}, "Origin": {"https://cordon.test:8443"}},
		{"Sec-Fetch-Site": {"cross-site"}, "Origin": {"null"}},
		{"Origin": {"https://other.test"}},
		{"Origin": {"https://cordon.test.other.test"}},
	} {
		refuse(header, append(forms, w.URL)...)
	}
	refuse(http.Header{"Origin": {"null"}}, forms...)
	s.wantSent(0)
	s.wantCall(w, run.CallWaiting)
}

func TestAFormFromItsOwnPageIsTaken(t *testing.T) {
	s := newStack(t)
	s.prefix = "/ops/cordon"
	w := s.pause("refunds", "", refund)
	for _, header := range []http.Header{{"Sec-Fetch-Site": {"same-origin"}}, {"Origin": {origin}}, {"Origin": {"https://gateway.test"}}} {
		s.stranger().with(header).post("/console/sign-in", "key", adminKey).want(http.StatusOK, "Sign out")
	}
	s.stranger().with(http.Header{"Origin": {"null"}}).post(w.URL, "decision", "approve").want(http.StatusOK, "Approved")
}

func TestEveryReplyIsLockedDown(t *testing.T) {
	s := newStack(t)
	w := s.pause("refunds", "", refund)
	admin := s.signedIn(adminKey)
	for _, page := range []*shown{
		admin.get(w.URL), admin.get(w.URL + "x"), admin.get(w.URL + "/x"), admin.get("/nowhere"), admin.get("/console/sign-in"),
		admin.get("/console/approvals"), admin.get(runPath(w.run)), admin.post(w.URL, "decision", "reject"),
	} {
		referrer := "no-referrer"
		if strings.HasPrefix(page.url.Path, "/console") {
			referrer = "same-origin"
		}
		for name, want := range map[string]string{
			"X-Frame-Options": "DENY", "X-Content-Type-Options": "nosniff", "Cache-Control": "no-store", "Referrer-Policy": referrer,
			"Content-Security-Policy": "default-src 'none'; style-src " + hashSource(elements(page.root, "style")[0].FirstChild.Data) +
				"; script-src " + hashSource(elements(page.root, "script")[0].FirstChild.Data) +
				"; img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
		} {
			if got := page.headers.Get(name); got != want {
				t.Errorf("%s: %s is %q, want %q", page.url, name, got, want)
			}
		}
		page.lacks(path.Base(w.URL), adminKey)
	}
}

func TestAFormOverTheLimitIsRefused(t *testing.T) {
	s := newStack(t)
	s.stranger().post("/console/sign-in", "key", strings.Repeat("k", maxOpenFormBytes)).want(http.StatusRequestEntityTooLarge, "limit of 32.0 KB")
	s.signedIn(adminKey).post("/console/new", "prompt", strings.Repeat("k", maxFormBytes)).want(http.StatusRequestEntityTooLarge, "limit of 3.0 MB")
}

func TestAStrangersBodyIsNotRead(t *testing.T) {
	s := newStack(t)
	w := s.pause("refunds", "", refund)
	base := func(*http.Request) string { return origin }
	handler := api.New(api.Config{Service: s.service, Pages: New(s.service, base)})
	for _, target := range []string{"/nowhere", "/console/new", "/console/approvals/" + w.ID, "/console/sign-in", w.URL, "/v1/runs", "/v1/nowhere"} {
		for _, declared := range []int64{3 << 20, -1} {
			body := strings.NewReader(strings.Repeat("k", 3<<20))
			r := httptest.NewRequest("POST", target, body)
			r.ContentLength = declared
			r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
			if handler.ServeHTTP(httptest.NewRecorder(), r); 3<<20-body.Len() > maxOpenFormBytes+1 {
				t.Errorf("%s: %d bytes were read", target, 3<<20-body.Len())
			}
		}
	}
}
