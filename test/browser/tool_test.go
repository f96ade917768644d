//go:build browser

package browser

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/run"
)

const sessionCookie = "session-7f3a91c2"

// newPortal is a shop that takes orders from whoever has logged in.
func newPortal(t *testing.T) *site {
	s := newSite(t)
	loggedIn := func(h http.HandlerFunc) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if c, err := r.Cookie("session"); err != nil || c.Value != sessionCookie {
				http.Redirect(w, r, "/login", http.StatusSeeOther)
				return
			}
			h(w, r)
		}
	}
	s.HandleFunc("GET /login", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `<!doctype html><h1>Log in</h1><form method=post><input id=password name=password type=password><button>Go</button></form>`)
	})
	s.HandleFunc("POST /login", func(w http.ResponseWriter, r *http.Request) {
		if r.PostFormValue("password") == password {
			http.SetCookie(w, &http.Cookie{Name: "session", Value: sessionCookie, HttpOnly: true})
		}
		http.Redirect(w, r, "/orders", http.StatusSeeOther)
	})
	s.HandleFunc("GET /orders", loggedIn(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `<!doctype html><h1>New order</h1><form method=post><input id=quantity name=quantity><button>Order</button></form>`)
	}))
	s.HandleFunc("POST /orders", loggedIn(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, `<!doctype html><h1>Ordered %s boxes</h1>`, url.QueryEscape(r.PostFormValue("quantity")))
	}))
	return s
}

func TestAnAgentLogsInHaltsAndSubmitsOnce(t *testing.T) {
	portal := newPortal(t)
	s := serve(t, portal)
	s.push("portal")
	reads := func(call run.CallRecord, text string) {
		t.Helper()
		if call.Status != run.CallSucceeded || !strings.Contains(string(call.Result), text) {
			t.Fatalf("want %q from %s", text, run.JSON(call))
		}
	}

	first := s.start("portal", `{"prompt": "Order 12 boxes."}`, run.Paused)
	reads(first.Calls[0], "Log in")
	reads(first.Calls[1], "New order")
	portal.want(t, "POST /login", 1)

	// While the first run holds a session, a second begins with none.
	second := s.start("portal", `{"prompt": "Order 12 more."}`, run.Paused)
	reads(second.Calls[0], "Log in")
	s.decide(second, run.Reject, run.Succeeded)
	portal.want(t, "POST /orders", 0)

	person := newTab(t)
	person.signIn(s, adminKey)
	person.inspect("browser-approval", waiting(first).URL)
	person.sees("main", "#quantity")
	person.click("[value=approve]")
	person.sees("#outcome", "was sent, and it succeeded")
	first = s.decide(first, run.Approve, run.Succeeded) // again, which changes nothing
	reads(first.Calls[2], "Ordered 12 boxes")
	portal.want(t, "POST /orders", 1)
	portal.want(t, "POST /login", 2)

	kept := string(run.JSON(first)) + string(s.call(http.MethodGet, "/v1/runs/"+first.ID+"/audit", ""))
	for _, secret := range []string{password, url.QueryEscape(password), sessionCookie} {
		if strings.Contains(kept, secret) {
			t.Errorf("the run's record holds %q", secret)
		}
	}
	person.open(s.url + "/console/runs/" + first.ID + "#t3c1")
	person.until(`document.querySelector("#t3c1 img").naturalWidth == 1280`)
	person.inspect("browser-run", s.url+"/console/runs/"+first.ID)
}
