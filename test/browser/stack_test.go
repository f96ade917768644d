//go:build browser

// Package browser tests the pages and the browser tool in real Chromium, on a
// whole local stack. Everything that they reach is on loopback.
package browser

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/stack/local"
)

const (
	adminKey = "admin-key-for-tests"
	password = "correct horse&battery"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})))
	os.Exit(m.Run())
}

// site is a server that agents may reach. It remembers what it was sent.
type site struct {
	*httptest.Server
	*http.ServeMux

	mu       sync.Mutex
	requests []string
}

func newSite(t *testing.T) *site {
	s := &site{ServeMux: http.NewServeMux()}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests = append(s.requests, r.Method+" "+r.URL.Path)
		s.mu.Unlock()
		s.ServeHTTP(w, r)
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *site) want(t *testing.T, request string, n int) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if got := len(slices.DeleteFunc(slices.Clone(s.requests), func(r string) bool { return r != request })); got != n {
		t.Fatalf("the site got %s %d times, want %d: %q", request, got, n, s.requests)
	}
}

// stack is what `cordon serve` runs.
type stack struct {
	*testing.T
	url  string
	host string // of the site that its agents may reach
}

func serve(t *testing.T, reachable *site) *stack {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	s := &stack{T: t, url: "http://" + listener.Addr().String(), host: reachable.Listener.Addr().String()}
	home, err := local.Open(local.Config{Home: t.TempDir(), Environ: []string{
		"CORDON_UNSAFE_ALLOW=" + s.host, "CORDON_SECRET_PAY_KEY=key-for-tests", "CORDON_SECRET_PORTAL_PASSWORD=" + password,
	}})
	must(t, err)
	served := make(chan error)
	go func() { served <- home.Serve(t.Context(), listener, local.ServeConfig{AdminKey: adminKey}) }()
	t.Cleanup(func() {
		must(t, <-served)
		must(t, home.Close(context.Background()))
	})
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s *stack) call(method, path, body string) []byte {
	s.Helper()
	request, err := http.NewRequestWithContext(s.Context(), method, s.url+path, strings.NewReader(body))
	must(s.T, err)
	request.Header.Set("Authorization", "Bearer "+adminKey)
	response, err := http.DefaultClient.Do(request)
	must(s.T, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode >= http.StatusBadRequest {
		s.Fatalf("%s %s: %s %s %v", method, path, response.Status, data, err)
	}
	return data
}

func (s *stack) push(name string) {
	s.Helper()
	file, err := os.ReadFile(filepath.Join("testdata", name+".yaml"))
	must(s.T, err)
	s.call(http.MethodPut, "/v1/agents/"+name, strings.ReplaceAll(string(file), "SITE", s.host))
}

func (s *stack) key(name, role string) string {
	var made struct{ Key string }
	must(s.T, json.Unmarshal(s.call(http.MethodPost, "/v1/keys", `{"name": "`+name+`", "roles": ["`+role+`"]}`), &made))
	return made.Key
}

func (s *stack) start(agent, options string, want run.Status) run.Record {
	s.Helper()
	var started run.Record
	must(s.T, json.Unmarshal(s.call(http.MethodPost, "/v1/agents/"+agent+"/runs", options), &started))
	return s.await(started.ID, want)
}

// await returns a run once it has ended or halted, as it must have.
func (s *stack) await(id string, want run.Status) (record run.Record) {
	s.Helper()
	for range 8 {
		record = run.Record{}
		must(s.T, json.Unmarshal(s.call(http.MethodGet, "/v1/runs/"+id+"?wait=20", ""), &record))
		if record.Status != run.Running {
			break
		}
	}
	if record.Status != want {
		s.Fatalf("want a run that is %s, got %s", want, run.JSON(record))
	}
	return record
}

// waiting returns the approval of the last call that a run has made.
func waiting(record run.Record) *run.ApprovalRecord {
	return record.Calls[len(record.Calls)-1].Approval
}

func (s *stack) decide(record run.Record, decision run.Decision, want run.Status) run.Record {
	s.Helper()
	s.call(http.MethodPost, "/v1/approvals/"+url.PathEscape(waiting(record).ID), `{"decision": "`+string(decision)+`"}`)
	return s.await(record.ID, want)
}
