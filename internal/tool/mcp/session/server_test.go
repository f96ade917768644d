package session

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/mcp"
)

const token = "tok-5b1e77c09a4d"

// message is a JSON-RPC request, as a server sees it.
type message struct {
	ID     json.RawMessage
	Method string
	Params struct {
		Name, Cursor string
		Arguments    json.RawMessage
	}
}

// fakeServer speaks the 2025 protocol, with sessions, and may misbehave.
type fakeServer struct {
	*httptest.Server

	mu       sync.Mutex
	pages    map[string]string // results of tools/list, by cursor
	onCall   func(http.ResponseWriter, *http.Request, message)
	sessions map[string]bool
	seen     []message
}

func newFakeServer(t *testing.T, tools ...string) *fakeServer {
	f := &fakeServer{pages: map[string]string{"": page("", tools...)}, sessions: map[string]bool{}, onCall: returning(`{"content":[]}`)}
	f.Server = httptest.NewServer(f)
	t.Cleanup(f.Close)
	return f
}

func page(next string, tools ...string) string {
	return fmt.Sprintf(`{"nextCursor":%q,"tools":[%s]}`, next, strings.Join(tools, ","))
}

func plain(name string) string {
	return fmt.Sprintf(`{"name":%q,"description":"Does it.","inputSchema":{"type":"object"}}`, name)
}

func respond(w http.ResponseWriter, m message, member, value string) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,%q:%s}`, m.ID, member, value)
}

func returning(result string) func(http.ResponseWriter, *http.Request, message) {
	return func(w http.ResponseWriter, _ *http.Request, m message) { respond(w, m, "result", result) }
}

func (f *fakeServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m := message{Method: r.Method}
	_ = json.NewDecoder(r.Body).Decode(&m)
	f.mu.Lock()
	f.seen = append(f.seen, m)
	id := fmt.Sprint(len(f.seen))
	f.sessions[id] = m.Method == "initialize"
	known, listing, onCall := f.sessions[r.Header.Get("Mcp-Session-Id")], f.pages[m.Params.Cursor], f.onCall
	f.mu.Unlock()

	switch {
	case r.Header.Get("Authorization") != "Bearer "+token:
		http.Error(w, "who are you?", http.StatusUnauthorized)
	case m.Method == "initialize":
		w.Header().Set("Mcp-Session-Id", id)
		respond(w, m, "result", `{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"fake","version":"1"}}`)
	case !known:
		http.Error(w, "no such session", http.StatusBadRequest)
	case m.Method == "tools/list":
		respond(w, m, "result", listing)
	case m.Method == "tools/call", m.Method == http.MethodGet:
		onCall(w, r, m)
	default:
		w.WriteHeader(http.StatusAccepted)
	}
}

func (f *fakeServer) change(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fakeServer) received(method string) []message {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.seen), func(m message) bool { return m.Method != method })
}

// entry is an agent's MCP tool, used as the turn loop would.
type entry struct {
	t       *testing.T
	spec    agent.Tool
	secrets secret.Map
	network egress.Policy
	catalog tool.Catalog
}

func newEntry(t *testing.T, serverURL string) *entry {
	u, _ := url.Parse(serverURL)
	exceptions, err := egress.ParseExceptions(u.Host)
	if err != nil {
		t.Fatal(err)
	}
	return &entry{
		t:       t,
		spec:    agent.Tool{Type: agent.MCP, Name: "hub", URL: serverURL + "/mcp", Headers: map[string]string{"Authorization": "Bearer ${secret:TOKEN}"}},
		secrets: secret.Map{"TOKEN": token},
		network: egress.Policy{UnsafeAllow: exceptions},
	}
}

func (e *entry) env() tool.Env {
	return tool.Env{Network: e.network, Secrets: secret.NewVault(e.secrets)}
}

func (e *entry) tryPush() (err error) {
	e.catalog, err = Define(e.t.Context(), e.spec, e.env())
	return err
}

func (e *entry) push() *entry {
	e.t.Helper()
	if err := e.tryPush(); err != nil {
		e.t.Fatal(err)
	}
	return e
}

func (e *entry) definition(operation string) tool.Definition {
	e.t.Helper()
	i := slices.IndexFunc(e.catalog.Definitions, func(d tool.Definition) bool { return d.Operation == operation })
	if i < 0 {
		e.t.Fatalf("no tool %s; warnings: %q", operation, e.catalog.Warnings)
	}
	return e.catalog.Definitions[i]
}

func (e *entry) prepare(operation, arguments string) (tool.Request, error) {
	e.t.Helper()
	return mcp.Prepare(tool.Input{Spec: e.spec, Definition: e.definition(operation), Arguments: []byte(arguments), Network: e.network})
}

func (e *entry) send(req tool.Request) tool.Outcome {
	return Send(e.t.Context(), e.spec, e.definition(req.Operation), req, e.env())
}

func (e *entry) call(operation, arguments string) tool.Outcome {
	e.t.Helper()
	req, err := e.prepare(operation, arguments)
	if err != nil {
		e.t.Fatal(err)
	}
	return e.send(req)
}

func wantOutcome(t *testing.T, got tool.Outcome, status tool.Status, says string) {
	t.Helper()
	if got.Status != status || !strings.Contains(got.Reason, says) {
		t.Errorf("got %s: %s\nwant %s: …%s…", got.Status, got.Reason, status, says)
	}
}

func wantError(t *testing.T, err error, says string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), says) {
		t.Errorf("got %v, want …%s…", err, says)
	}
}
