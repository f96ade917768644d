package console

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/config/agentfile"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/front/service"
	"github.com/cordon/cordon/internal/loop"
	"github.com/cordon/cordon/internal/provider"
	scripted "github.com/cordon/cordon/internal/provider/script"
	"github.com/cordon/cordon/internal/stack/local/asl"
	"github.com/cordon/cordon/internal/store/memory"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/apicall"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	os.Exit(m.Run())
}

const (
	origin   = "https://cordon.test"
	adminKey = "admin-key-for-tests"
	refund   = `{"method": "POST", "url": "refunds", "body": {"charge": "ch_1", "amount": 4200}}`
)

// stack is the real service and state machine, in memory. Runs move only in
// settle, and their requests are noted in place of being sent.
type stack struct {
	*testing.T
	service *service.Service
	engine  *asl.Engine
	prefix  string       // what a proxy puts before every path
	ahead   atomic.Int64 // how far its clock is ahead
	outcome tool.Outcome // of every request

	mu   sync.Mutex
	sent []string
}

func newStack(t *testing.T) *stack {
	s := &stack{T: t, outcome: tool.Outcome{Status: tool.Succeeded, Result: json.RawMessage(`{"status":200}`)}}
	now := func() time.Time { return time.Now().Add(time.Duration(s.ahead.Load())) }
	db := memory.New()
	records := &ledger.Ledger{Store: db, Blobs: db, Clock: now}
	tools := tool.Kinds{agent.APICall: {Define: apicall.Define, Prepare: apicall.Prepare, Send: s.send}}
	steps := &loop.Tasks{
		Ledger: records, Secrets: secret.Map{}, Kinds: tools, Alone: true,
		Providers:  map[string]provider.Open{agent.Script: scripted.Open},
		SigningKey: ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)),
	}
	s.engine = asl.NewEngine(asl.Config{Store: db, Handler: steps.Handle, Now: now})
	steps.Engine = s.engine
	s.service = &service.Service{
		Ledger: records, Engine: s.engine, AdminKey: adminKey, Secrets: unusedSecrets{}, Kinds: tools,
	}
	return s
}

type unusedSecrets struct{ secret.Store }

func (s *stack) send(_ context.Context, _ agent.Tool, _ tool.Definition, req tool.Request, _ tool.Env) tool.Outcome {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sent = append(s.sent, req.Method+" "+req.URL)
	return s.outcome
}

func (s *stack) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *stack) settle() {
	s.Helper()
	_, err := s.engine.Settle(s.Context())
	s.must(err)
}

// wantSent lets every run go on, and then counts the requests.
func (s *stack) wantSent(n int) {
	s.Helper()
	if s.settle(); len(s.sent) != n {
		s.Errorf("%d requests were sent, want %d: %q", len(s.sent), n, s.sent)
	}
}

// push stores an agent that makes the calls in one turn, and then answers.
func (s *stack) push(name, moreYAML string, arguments ...string) {
	s.Helper()
	a, _, err := agentfile.Parse("agent.yaml", fmt.Appendf(nil, `
name: %s
model: {provider: script, script: [{answer: Done.}]}
tools: [{type: api_call, name: payments, description: Payments., base_url: "https://pay.example.com/v1"}]
%s`, name, moreYAML))
	s.must(err)
	var turn agent.ScriptTurn
	s.must(json.Unmarshal([]byte(`{"calls":[{"tool":"payments","arguments":`+strings.Join(arguments, `},{"tool":"payments","arguments":`)+`}]}`), &turn))
	a.Model.Script = append([]agent.ScriptTurn{turn}, a.Model.Script...)
	_, err = s.service.PushAgent(s.Context(), s.admin(), a)
	s.must(err)
}

func (s *stack) admin() service.Caller {
	admin := service.Admin()
	admin.BaseURL = origin + s.prefix
	return admin
}

func (s *stack) start(n service.NewRun) *run.Record {
	s.Helper()
	record, err := s.service.StartRun(s.Context(), s.admin(), n)
	s.must(err)
	s.settle()
	return s.record(record.ID)
}

func (s *stack) record(id string) *run.Record {
	s.Helper()
	record, err := s.service.Run(s.Context(), s.admin(), id)
	s.must(err)
	return record
}

// waiting is a run that has halted before its first call.
type waiting struct {
	*run.ApprovalRecord
	run string
}

func (s *stack) pause(name, moreYAML string, arguments ...string) waiting {
	s.Helper()
	s.push(name, moreYAML, arguments...)
	record := s.start(service.NewRun{Name: name, Options: service.Options{Prompt: "Refund the duplicate."}})
	if record.Status != run.Paused {
		s.Fatalf("the run did not halt: %.2000s", run.JSON(record))
	}
	return waiting{record.Calls[0].Approval, record.ID}
}

func (s *stack) wantCall(w waiting, want run.CallStatus) run.CallRecord {
	s.Helper()
	s.settle()
	call := s.record(w.run).Calls[0]
	if call.Status != want {
		s.Errorf("the call is %s, want %s", call.Status, want)
	}
	return call
}

func (s *stack) key(name, role string, agents ...string) string {
	s.Helper()
	key, err := s.service.CreateKey(s.Context(), s.admin(), service.NewKey{Name: name, Roles: []string{role}, Agents: agents})
	s.must(err)
	return key.Key
}
