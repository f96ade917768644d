//go:build aws

package aws

import (
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/provider/providertest"
	"github.com/cordon/cordon/internal/tool"
)

var testSecretValues = map[string]string{
	"PAY_KEY":  "pay-7d41c09be5a2",
	"SALT":     "salt-90ac33e1f7",
	"LLM_KEY":  providertest.Key,
	"HOOK_KEY": "whsec_c2lnbmluZy1rZXktZm9yLXRoZS10ZXN0cy1vbmx5",
}

// reportRows makes the report larger than a reply from Lambda can be.
const reportRows = 1_200_000

// world is everything that the test agents talk to, on one loopback port.
type world struct {
	*httptest.Server

	mu   sync.Mutex
	seen map[string][]string // bodies, by path
}

func newWorld(t *testing.T) *world {
	w := &world{seen: map[string][]string{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v1/charges", func(out http.ResponseWriter, r *http.Request) {
		reply(out, "application/json", `{"amounts": [1200, 1200], "you_sent": "`+r.Header.Get("Authorization")+`"}`)
	})
	mux.HandleFunc("GET /v1/pages/{n}", func(out http.ResponseWriter, r *http.Request) {
		n := r.PathValue("n") // a page is too large for an item
		reply(out, "application/json", `{"amount":`+n+`,"more":`+strconv.FormatBool(n == "1")+`,"notes":"`+strings.Repeat("n", 2*run.MaxInline)+`"}`)
	})
	mux.HandleFunc("PUT /v1/archive", func(out http.ResponseWriter, _ *http.Request) { reply(out, "application/json", "{}") })
	mux.HandleFunc("GET /v1/report", func(out http.ResponseWriter, _ *http.Request) {
		reply(out, "text/csv", strings.Repeat("a,0.10\n", reportRows))
	})
	mux.HandleFunc("GET /v1/largest", func(out http.ResponseWriter, _ *http.Request) {
		reply(out, "text/plain", strings.Repeat("seven b\n", tool.MaxResultBytes/8))
	})
	mux.HandleFunc("GET /v1/together/{n}", w.together)
	mux.HandleFunc("POST /v1/refunds", func(out http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+testSecretValues["PAY_KEY"] {
			out.WriteHeader(http.StatusUnauthorized)
		}
		reply(out, "application/json", `{"id": "re_1"}`)
	})
	mux.HandleFunc("POST /v1/drop", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	mux.HandleFunc("GET /{$}", func(out http.ResponseWriter, _ *http.Request) {
		reply(out, "text/html", `<title>Portal</title>Please sign in<form method=post action=/login><input name=password type=password><button>Go</button></form>`)
	})
	mux.HandleFunc("POST /login", func(out http.ResponseWriter, _ *http.Request) { reply(out, "text/html", "Welcome") })
	mux.HandleFunc("POST /hooks/{kind}", w.hook)
	mux.HandleFunc("PUT /cloudformation", func(http.ResponseWriter, *http.Request) {})
	mux.Handle("/mcp", mcpServer())

	w.Server = httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		w.mu.Lock()
		w.seen[r.URL.Path] = append(w.seen[r.URL.Path], string(body))
		w.mu.Unlock()
		mux.ServeHTTP(out, r)
	}))
	t.Cleanup(w.Close)
	return w
}

func reply(out http.ResponseWriter, mediaType, body string) {
	out.Header().Set("Content-Type", mediaType)
	out.Header()["Date"] = nil
	_, _ = io.WriteString(out, body)
}

// together answers once n requests have come, which they never do one after another.
func (w *world) together(out http.ResponseWriter, r *http.Request) {
	n, _ := strconv.Atoi(r.PathValue("n"))
	for len(w.received(r.URL.Path)) < n && r.Context().Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
	reply(out, "text/plain", r.URL.RawQuery)
}

// hook takes only what the reference library verifies.
func (w *world) hook(out http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	verifier, err := standardwebhooks.NewWebhook(testSecretValues["HOOK_KEY"])
	switch kind := r.PathValue("kind"); {
	case err != nil || verifier.Verify(body, r.Header) != nil, kind == "gone":
		out.WriteHeader(http.StatusGone)
	case kind == "flaky" && len(w.received(r.URL.Path)) == 1:
		out.WriteHeader(http.StatusServiceUnavailable)
	}
}

func mcpServer() http.Handler {
	type query struct {
		Label string `json:"label"`
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "issues", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "count", Description: "Counts issues."}, func(_ context.Context, _ *mcp.CallToolRequest, in query) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "3 are labelled " + in.Label}}}, nil, nil
	})
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
}

func (w *world) address() string { return w.Listener.Addr().String() }

func (w *world) received(path string) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.seen[path]
}

func (w *world) forget() {
	w.mu.Lock()
	defer w.mu.Unlock()
	clear(w.seen)
}

// agent returns an agent whose model makes these calls, a turn for each list, and then answers.
func (w *world) agent(name string, turns ...[]object) object {
	var script []object
	for _, calls := range turns {
		script = append(script, object{"calls": calls})
	}
	return object{
		"name":  name,
		"model": object{"provider": "script", "script": append(script, object{"answer": "Done."})},
		"tools": []object{
			{"type": "code_execution", "secrets": []string{"SALT"}, "python": object{"timeout": "60s"}},
			{"type": "api_call", "name": "payments", "base_url": w.URL + "/v1", "headers": object{"Authorization": "Bearer ${secret:PAY_KEY}"}},
		},
	}
}

func with(definition, more object) object {
	maps.Copy(definition, more)
	return definition
}

// withPayments changes the settings of an agent's api_call.
func withPayments(definition, more object) object {
	with(definition["tools"].([]object)[1], more)
	return definition
}

func turn(calls ...object) []object { return calls }

func get(path string) object {
	return object{"tool": "payments", "arguments": object{"method": "GET", "url": path}}
}

func post(path string, body any) object {
	return object{"tool": "payments", "arguments": object{"method": "POST", "url": path, "body": body}}
}

func refund(amount int) object { return post("/refunds", object{"amount": amount}) }

// refunds returns the refunds of 1 to n, and the bodies that they send.
func refunds(n int) (calls []object, bodies []string) {
	for amount := 1; amount <= n; amount++ {
		calls, bodies = append(calls, refund(amount)), append(bodies, `{"amount":`+strconv.Itoa(amount)+`}`)
	}
	return calls, bodies
}

func code(language, source string, artifacts ...string) object {
	arguments := object{"language": language, "code": source}
	if artifacts != nil {
		arguments["artifacts"] = artifacts
	}
	return object{"tool": "code_execution", "arguments": arguments}
}
