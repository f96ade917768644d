// Package loop tests the turn loop as a whole: the real state machines, tasks,
// gate and API, on a store in memory and a clock that the test moves.
package loop

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/config/agentfile"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/evidence"
	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/front/service"
	"github.com/cordon/cordon/internal/loop"
	"github.com/cordon/cordon/internal/loop/engine"
	"github.com/cordon/cordon/internal/provider"
	"github.com/cordon/cordon/internal/provider/anthropic"
	"github.com/cordon/cordon/internal/provider/bedrock"
	"github.com/cordon/cordon/internal/provider/openai"
	"github.com/cordon/cordon/internal/provider/providertest"
	"github.com/cordon/cordon/internal/provider/script"
	"github.com/cordon/cordon/internal/stack/local/asl"
	"github.com/cordon/cordon/internal/store/memory"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/code"
	"github.com/cordon/cordon/internal/tool/code/worker"
	"github.com/cordon/cordon/internal/tool/kinds"
	"github.com/cordon/cordon/sandbox"
	"github.com/cordon/cordon/statemachine"
)

const (
	payKey  = "pay-3f9a6c1e8b2d7f40"
	hookKey = "whsec_c2V2ZW50ZWVuIG9yIG1vcmUgYnl0ZXM="
	baseURL = "https://cordon.example.com"
)

var (
	ctx        = context.Background()
	admin      = service.Caller{Name: "admin", Roles: []string{service.RoleAdmin}, BaseURL: baseURL}
	signingKey = evidence.KeyFromSeed([]byte("test"))
	publicKey  = signingKey.Public().(ed25519.PublicKey)

	isolates *sandbox.Sandbox
	logs     list[string]
)

type logWriter struct{}

func (logWriter) Write(line []byte) (int, error) {
	logs.add(string(line))
	return len(line), nil
}

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.NewJSONHandler(logWriter{}, nil)))
	var config sandbox.Config
	if cache, err := os.UserCacheDir(); err == nil {
		config.CacheDir = filepath.Join(cache, "cordon")
	}
	isolates = sandbox.New(config)
	m.Run()
}

// list is a slice that servers and tasks append to.
type list[T any] struct {
	mu    sync.Mutex
	items []T
}

func (l *list[T]) add(item T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = append(l.items, item)
}

func (l *list[T]) all() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.items)
}

type received struct {
	Method, Path, Body string
	Header             http.Header
}

// server is a loopback server that notes what it gets, and answers 200 unless a route says otherwise.
type server struct {
	*httptest.Server
	*http.ServeMux
	list[received]
}

func newServer(t testing.TB) *server {
	s := &server{ServeMux: http.NewServeMux()}
	s.answer("/", http.StatusOK, `{"ok":true}`)
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.add(received{r.Method, r.URL.Path, string(body), r.Header})
		r.Body = io.NopCloser(bytes.NewReader(body))
		s.ServeHTTP(w, r)
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *server) answer(pattern string, status int, body string) {
	s.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	})
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

type secrets struct{ secret.Map }

func (s secrets) Put(_ context.Context, name, value string, _ bool) error {
	s.Map[name] = value
	return nil
}

func (s secrets) Delete(ctx context.Context, name string) error {
	_, err := s.Get(ctx, name)
	delete(s.Map, name)
	return err
}

func (s secrets) List(context.Context) (infos []secret.Info, _ error) {
	for name := range s.Map {
		infos = append(infos, secret.Info{Name: name})
	}
	return infos, nil
}

// noDNS fails the test that looks a name up, so that no test can leave loopback.
type noDNS struct{ testing.TB }

func (r noDNS) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	r.Errorf("%s was looked up", host)
	return nil, fmt.Errorf("no such host")
}

type world struct {
	testing.TB
	store   *memory.Store
	ledger  *ledger.Ledger
	engine  *asl.Engine
	steps   *loop.Tasks
	service *service.Service
	secrets secret.Map

	pay, hooks *server
	model      *providertest.Server

	// around, if set, stands between the state machine and each task.
	around func(ctx context.Context, task statemachine.Task, handle engine.Handler) (any, error)

	visited list[string]
	history list[string] // every payload, result and error that the state machine saw

	clock sync.Mutex
	time  time.Time
}

func newWorld(t testing.TB) *world {
	return worldWith(t, current, newServer(t), newServer(t))
}

// machine is a definition that runs can be on. An execution keeps its own for as long as it lasts.
type machine struct{ name, file string }

var (
	current  = machine{"current", "agent.asl.json"}
	machines = []machine{current, {"format 1", "testdata/format-1.asl.json"}}
)

func worldWith(t testing.TB, m machine, pay, hooks *server) *world {
	w := &world{
		TB: t, store: memory.New(), pay: pay, hooks: hooks, time: time.Date(2030, 1, 7, 9, 0, 0, 0, time.UTC),
		secrets: secret.Map{"PAY_KEY": payKey, "HOOK_KEY": hookKey, "LLM_KEY": providertest.Key},
	}
	exceptions, err := egress.ParseExceptions(w.pay.Listener.Addr().String() + "," + w.hooks.Listener.Addr().String())
	w.check(err)
	network := egress.Policy{UnsafeAllow: exceptions, Resolver: noDNS{t}}
	tools := kinds.All(kinds.Browser{})
	w.ledger = &ledger.Ledger{Store: w.store, Blobs: w.store, Clock: w.now}
	definition, err := os.ReadFile("../../statemachine/" + m.file)
	w.check(err)
	w.engine = asl.NewEngine(asl.Config{
		Store: w.store, Handler: w.handle, Agent: string(definition), Now: w.now, Visit: func(_, state string) { w.visited.add(state) },
	})
	w.steps = &loop.Tasks{
		Ledger: w.ledger, Engine: w.engine, Secrets: w.secrets, Network: network, Kinds: tools, SigningKey: signingKey,
		Providers: map[string]provider.Open{agent.Bedrock: bedrock.Open, agent.Anthropic: anthropic.Open, agent.OpenAI: openai.Open, agent.Script: script.Open},
		Sleep:     func(ctx context.Context, d time.Duration) error { w.pass(d); return ctx.Err() },
	}
	w.service = &service.Service{
		Ledger: w.ledger, Engine: w.engine, Secrets: secrets{w.secrets}, Network: network, Kinds: tools, CheckModel: w.steps.CheckModel,
	}
	return w
}

// sendWith puts send in the place of api_call's own.
func (w *world) sendWith(send tool.SendFunc) {
	kind := w.steps.Kinds[agent.APICall]
	kind.Send = send
	w.steps.Kinds[agent.APICall] = kind
}

func (w *world) now() time.Time {
	w.clock.Lock()
	defer w.clock.Unlock()
	return w.time
}

func (w *world) pass(d time.Duration) {
	w.clock.Lock()
	defer w.clock.Unlock()
	w.time = w.time.Add(d)
}

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) perform(ctx context.Context, task statemachine.Task) (any, error) {
	if task.Name == "code" {
		return (&worker.Worker{Blobs: w.ledger.Blobs, Secrets: w.secrets, Sandbox: isolates}).Handle(ctx, task)
	}
	return w.steps.Handle(ctx, task)
}

func (w *world) handle(ctx context.Context, task statemachine.Task) (result any, err error) {
	if w.around != nil {
		result, err = w.around(ctx, task, w.perform)
	} else {
		result, err = w.perform(ctx, task)
	}
	w.history.add(fmt.Sprintf("%s %s %v", run.JSON(task), run.JSON(result), err))
	return result, err
}

// settle drives every execution until it ends or waits for more than a minute.
func (w *world) settle() { w.Helper(); w.settleWithin(time.Minute) }

func (w *world) settleWithin(patience time.Duration) {
	w.Helper()
	for {
		next, err := w.engine.Settle(ctx)
		w.check(err)
		if next.IsZero() || next.Sub(w.now()) > patience {
			return
		}
		w.pass(max(next.Sub(w.now()), time.Millisecond))
	}
}

// imitate has a strict mock of that provider give the replies.
func (w *world) imitate(name string, replies ...providertest.Reply) {
	for variable, value := range providertest.AWSEnvironment(w) {
		w.Setenv(variable, value)
	}
	w.model = providertest.Start(w, name, replies...)
	w.steps.ModelNetwork = w.model.Env().Network
}

func (w *world) says(replies ...providertest.Reply) { w.imitate(agent.OpenAI, replies...) }

func eachProvider(t *testing.T, test func(w *world, name string)) {
	for _, name := range providertest.Providers {
		t.Run(name, func(t *testing.T) { test(newWorld(t), name) })
	}
}

// file returns the agent named refunds. Lines of more that are indented by four
// add to its payments tool, and those that are not indented add to the agent.
func (w *world) file(more ...string) string {
	model := agent.Model{Provider: agent.Script, Script: []agent.ScriptTurn{{Answer: new("Done.")}}}
	if w.model != nil {
		model = w.model.Model()
		model.Price = &agent.Price{Input: 1000, Output: 5000}
		if model.Provider != agent.Bedrock {
			model.APIKey = "${secret:LLM_KEY}"
		}
	}
	return strings.NewReplacer("$PAY", w.pay.URL, "$HOOKS", w.hooks.URL).Replace(`name: refunds
model: ` + string(run.JSON(model)) + `
tools:
  - type: code_execution
  - type: api_call
    name: payments
    base_url: $PAY/v1
    headers: {Authorization: "Bearer ${secret:PAY_KEY}"}
` + strings.Join(more, "\n") + "\n")
}

const webhook = `webhooks: [{url: "$HOOKS/hook", secret: "${secret:HOOK_KEY}", events: [run.finished, approval.requested]}]`

func (w *world) parse(file string) *agent.Agent {
	w.Helper()
	a, _, err := agentfile.Parse("agent.yaml", []byte(file))
	w.check(err)
	return a
}

func (w *world) push(more ...string) {
	w.Helper()
	_, err := w.service.PushAgent(ctx, admin, w.parse(w.file(more...)))
	w.check(err)
}

// start pushes the agent, and takes a run of it as far as it goes.
func (w *world) start(more ...string) *run.Record {
	w.Helper()
	w.push(more...)
	return w.startAs(admin, service.Options{})
}

func (w *world) startAs(caller service.Caller, options service.Options) *run.Record {
	w.Helper()
	options.Prompt = cmp.Or(options.Prompt, "Refund the duplicate.")
	r, err := w.service.StartRun(ctx, caller, service.NewRun{Name: "refunds", Options: options})
	w.check(err)
	return w.after(r)
}

// after returns the record once the run has gone as far as it can.
func (w *world) after(r *run.Record) *run.Record {
	w.Helper()
	w.settle()
	r, err := w.service.Run(ctx, admin, r.ID)
	w.check(err)
	return r
}

func (w *world) answer(r *run.Record, call string, answer service.Answer) error {
	_, err := w.service.Decide(ctx, admin, run.ApprovalID(r.ID, call), answer)
	return err
}

func (w *world) decide(r *run.Record, call string, decision run.Decision) *run.Record {
	w.Helper()
	w.check(w.answer(r, call, service.Answer{Decision: decision}))
	return w.after(r)
}

// expect checks a run's status and those of its calls.
func (w *world) expect(r *run.Record, status run.Status, calls ...run.CallStatus) {
	w.Helper()
	var got []run.CallStatus
	for _, c := range r.Calls {
		got = append(got, c.Status)
	}
	if r.Status != status || !slices.Equal(got, calls) {
		w.Fatalf("the run is %s with calls %v, want %s with %v\n%.3000s", r.Status, got, status, calls, run.JSON(r))
	}
}

func (w *world) requests() (got []string) {
	for _, r := range w.pay.all() {
		got = append(got, strings.TrimSpace(r.Method+" "+r.Path+" "+r.Body))
	}
	return got
}

// expectSent checks every request that the payments API has had.
func (w *world) expectSent(want ...string) {
	w.Helper()
	if got := w.requests(); !slices.Equal(got, want) {
		w.Fatalf("the API got %.200q, want %.200q", got, want)
	}
}

// expectSentInAnyOrder is for reads that run side by side.
func (w *world) expectSentInAnyOrder(want ...string) {
	w.Helper()
	if got := w.requests(); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		w.Fatalf("the API got %.200q, want %.200q in any order", got, want)
	}
}

func (w *world) expectIn(got string, parts ...string) {
	w.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			w.Errorf("%q is not in %.2000s", part, got)
		}
	}
}

func (w *world) expectRefusal(err error, status int, parts ...string) {
	w.Helper()
	refusal, ok := errors.AsType[*service.Error](err)
	if !ok || refusal.Status != status {
		w.Fatalf("got %#v, want a refusal with status %d", err, status)
	}
	w.expectIn(refusal.Message, parts...)
}

// told returns the results that the model last got for a turn's calls.
func (w *world) told(turn int) []provider.Result {
	requests := w.model.Requests()
	return requests[len(requests)-1].Turns[turn-1].Results
}

var callIDs atomic.Int64

func call(name, arguments string) provider.ToolUse {
	return provider.ToolUse{ID: fmt.Sprint("call_", callIDs.Add(1)), Name: name, Arguments: arguments}
}

func get(path string) provider.ToolUse {
	return call("payments", fmt.Sprintf(`{"method":"GET","url":%q}`, path))
}

func post(path, body string) provider.ToolUse {
	return call("payments", fmt.Sprintf(`{"method":"POST","url":%q,"body":%s}`, path, body))
}

func refund(amount int) provider.ToolUse {
	return post("/refunds", fmt.Sprintf(`{"amount":%d}`, amount))
}

func sentRefund(amount int) string { return fmt.Sprintf(`POST /v1/refunds {"amount":%d}`, amount) }

func javascript(program string, artifacts ...string) provider.ToolUse {
	return call("code_execution", string(run.JSON(code.Arguments{Language: "javascript", Code: program, Artifacts: artifacts})))
}

func calls(list ...provider.ToolUse) providertest.Reply { return providertest.Reply{Calls: list} }

var done = providertest.Reply{Text: "Done."}

// scripted is the same turns for the script provider, which needs no server.
func scripted(turns ...[]provider.ToolUse) (script []agent.ScriptTurn) {
	for _, list := range turns {
		var turn agent.ScriptTurn
		for _, c := range list {
			turn.Calls = append(turn.Calls, agent.ScriptCall{Tool: c.Name, Arguments: json.RawMessage(c.Arguments)})
		}
		script = append(script, turn)
	}
	return append(script, agent.ScriptTurn{Answer: new("Done.")})
}
