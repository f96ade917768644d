//go:build browser

package chromium

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/tool"
)

func redirectingSite(t *testing.T) *site {
	s := newSite(t, "http")
	s.Handle("/go", http.RedirectHandler("/admin", http.StatusFound))
	s.page("/script", `<script>location = "/admin"</script>`)
	s.page("/refresh", `<meta http-equiv=refresh content="0; url=/admin">`)
	s.page("/form", `<iframe src=/frame></iframe><form action=/go><input name=p><button>Go</button></form>`)
	s.page("/admin", "admin")
	return s
}

func TestAJudgedCallStaysAtItsURL(t *testing.T) {
	s := redirectingSite(t)
	ruled, approved := newCaller(t, s), newCaller(t, s)
	ruled.spec.Rules = []agent.Rule{{When: "request.path == '/admin'", Then: "deny"}}
	approved.approved = true
	for _, o := range []outcome{
		ruled.call(t, tool.Failed, s.URL+"/go"),
		ruled.call(t, tool.Failed, s.URL+"/script"),
		ruled.call(t, tool.Failed, s.URL+"/refresh"),
		approved.call(t, tool.Failed, s.URL+"/go", click("button")),
	} {
		if !strings.HasSuffix(o.Reason, "call "+s.URL+"/admin") || len(o.Redirects) > 0 || s.count("GET /admin") > 0 {
			t.Errorf("%s, by %q, after %d requests", o.Reason, o.Redirects, s.count("GET /admin"))
		}
	}
}

func TestEachHopOfTheTopFrameIsNamed(t *testing.T) {
	s, unlisted := redirectingSite(t), newSite(t, "http")
	s.Handle("/away", http.RedirectHandler(unlisted.URL, http.StatusFound))
	c := newCaller(t, s)
	check := func(o outcome, want ...string) {
		t.Helper()
		if !slices.Equal(o.Redirects, want) {
			t.Errorf("got %q, want %q", o.Redirects, want)
		}
	}
	check(c.call(t, tool.Succeeded, s.URL+"/go"), s.URL+"/admin")
	check(c.call(t, tool.Denied, s.URL+"/away"))
	c.approved = true
	check(c.call(t, tool.Succeeded, s.URL+"/form", fill("input", "${secret:PASSWORD}"), click("button")), s.URL+"/go?p=[redacted]", s.URL+"/admin")
}

func TestAPageIsRequestedOnce(t *testing.T) {
	s := newSite(t, "https")
	s.HandleFunc("/drop", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	s.HandleFunc("/hints", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Accept-CH", "Sec-CH-UA-Arch")
		w.Header().Set("Critical-CH", "Sec-CH-UA-Arch")
		_, _ = w.Write([]byte("hello"))
	})
	for path, want := range map[string]tool.Status{"/drop": tool.Failed, "/hints": tool.Succeeded} {
		if newCaller(t, s).call(t, want, s.URL+path); s.count("GET "+path) != 1 {
			t.Errorf("%s was requested %d times", path, s.count("GET "+path))
		}
	}
}
