//go:build browser

package chromium

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/browser"
)

const password = "correct horse&battery"

// site is a server on loopback that remembers who came.
type site struct {
	*httptest.Server
	*http.ServeMux

	mu          sync.Mutex
	requests    []string
	connections int
}

func newSite(t *testing.T, scheme string) *site {
	s := &site{ServeMux: http.NewServeMux()}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests = append(s.requests, strings.TrimSpace(r.Method+" "+r.URL.Path+" "+r.Header.Get("Upgrade")))
		s.mu.Unlock()
		s.ServeHTTP(w, r)
	}))
	s.Config.ErrorLog = quiet
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if state == http.StateNew {
			s.connections++
		}
	}
	if scheme == "https" {
		s.StartTLS()
	} else {
		s.Start()
	}
	t.Cleanup(s.Close)
	return s
}

func (s *site) host() string { return s.Listener.Addr().String() }

func (s *site) serve(path, mediaType, content string) {
	s.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", mediaType+"; charset=utf-8")
		_, _ = io.WriteString(w, content)
	})
}

func (s *site) page(path, html string) { s.serve(path, "text/html", "<!doctype html>"+html) }

func (s *site) seen() (requests []string, connections int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests), s.connections
}

func (s *site) count(request string) int {
	requests, _ := s.seen()
	return len(slices.DeleteFunc(requests, func(r string) bool { return r != request }))
}

// caller makes the calls of one run.
type caller struct {
	spec     agent.Tool
	browser  Browser
	session  []byte
	approved bool
}

// newCaller lists and excepts the sites, and binds PASSWORD to the first.
func newCaller(t *testing.T, sites ...*site) *caller {
	c := &caller{spec: agent.Tool{Type: agent.Browser, Name: "browser"}}
	c.browser.Network = egress.Policy{RootCAs: x509.NewCertPool(), Resolver: new(resolver)}
	for _, s := range sites {
		c.spec.Hosts = append(c.spec.Hosts, s.host())
		if s.TLS != nil {
			c.browser.Network.RootCAs.AddCert(s.Certificate())
		}
	}
	c.spec.Secrets.Hosts = map[string]string{"PASSWORD": sites[0].host()}
	var err error
	if c.browser.Network.UnsafeAllow, err = egress.ParseExceptions(strings.Join(c.spec.Hosts, ",")); err != nil {
		t.Fatal(err)
	}
	return c
}

type outcome struct {
	tool.Outcome
	page          browser.Page
	sent, blocked []browser.Exchange
}

func (c *caller) call(t *testing.T, want tool.Status, url string, steps ...browser.Step) outcome {
	t.Helper()
	return c.callWithin(t.Context(), t, want, url, steps...)
}

func (c *caller) callWithin(ctx context.Context, t *testing.T, want tool.Status, url string, steps ...browser.Step) outcome {
	t.Helper()
	arguments, _ := json.Marshal(map[string]any{"url": url, "steps": steps})
	request, err := browser.Prepare(tool.Input{Spec: c.spec, Arguments: arguments, Network: c.browser.Network})
	if err != nil {
		t.Fatal(err)
	}
	// The visit and its report cross as JSON, as they do on Lambda.
	remote := func(ctx context.Context, v browser.Visit) (browser.Report, error) {
		report, err := c.browser.Visit(ctx, throughJSON(t, v))
		return throughJSON(t, report), err
	}
	env := tool.Env{Secrets: secret.NewVault(secret.Map{"PASSWORD": password}), Session: c.session, Approved: c.approved}
	o := outcome{Outcome: browser.Sender(remote)(ctx, c.spec, tool.Definition{}, request, env)}
	if o.Status != want {
		t.Fatalf("the call ended %s (%s), want %s: %s", o.Status, o.Reason, want, o.Result)
	}
	if o.Session != nil {
		c.session = o.Session
	}
	if o.Result != nil {
		var result struct {
			browser.Page
			Sent, Blocked []browser.Exchange
		}
		if err := json.Unmarshal(o.Result, &result); err != nil {
			t.Fatal(err)
		}
		o.page, o.sent, o.blocked = result.Page, result.Sent, result.Blocked
		o.page.Text = string(o.Artifact.Data)
	}
	return o
}

func throughJSON[T any](t *testing.T, in T) (out T) {
	encoded, err := json.Marshal(in)
	if err == nil {
		err = json.Unmarshal(encoded, &out)
	}
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func fill(selector, value string) browser.Step {
	return browser.Step{Action: browser.Fill, Selector: selector, Value: value}
}

func click(selector string) browser.Step {
	return browser.Step{Action: browser.Click, Selector: selector}
}
func wait(selector string) browser.Step {
	return browser.Step{Action: browser.Wait, Selector: selector}
}

// resolver answers from a table, and remembers what it was asked.
type resolver struct {
	mu      sync.Mutex
	answers map[string]string
	asked   []string
}

func (r *resolver) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	host = strings.TrimSuffix(host, ".")
	r.asked = append(r.asked, host)
	if answer, ok := r.answers[host]; ok {
		return []netip.Addr{netip.MustParseAddr(answer)}, nil
	}
	return nil, fmt.Errorf("no such host %s", host)
}

// detour connects to one loopback server, whatever address it is given.
type detour struct{ to *site }

func (d detour) DialContext(ctx context.Context, network, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, d.to.host())
}

func overBothSchemes(t *testing.T, test func(t *testing.T, scheme string)) {
	for _, scheme := range []string{"http", "https"} {
		t.Run(scheme, func(t *testing.T) { test(t, scheme) })
	}
}
