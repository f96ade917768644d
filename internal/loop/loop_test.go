package loop

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/loop/engine"
	"github.com/cordon/cordon/internal/provider"
	"github.com/cordon/cordon/internal/provider/script"
	"github.com/cordon/cordon/internal/store"
	"github.com/cordon/cordon/internal/store/memory"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/statemachine"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	m.Run()
}

// bench calls a run's tasks one by one, with no state machine. It is their store,
// their engine and their tools, each of whose calls takes a second.
type bench struct {
	*testing.T
	store.Store
	engine.Engine
	tasks *Tasks
	id    string

	mu         sync.Mutex
	operations int
	sent       []string // tools, each with the second at which it began
	woken      []string
	began      time.Time
}

// benchTools are named by one letter.
var benchTools = []agent.Tool{
	{Type: agent.APICall, Name: "r", Concurrency: 2},
	{Type: agent.APICall, Name: "s", Timeout: agent.Duration{Duration: 5 * time.Minute}}, // a read too
	{Type: agent.APICall, Name: "w", Approval: "never"},
	{Type: agent.APICall, Name: "a"}, // a write that asks
	{Type: agent.CodeExecution, Name: "c"},
}

// withBench runs test on a run whose first reply has a call for each letter.
func withBench(t *testing.T, letters string, test func(*bench)) {
	synctest.Test(t, func(t *testing.T) {
		data := memory.New()
		b := &bench{T: t, Store: data, id: run.NewID(time.Now()), began: time.Now()}
		kind := tool.Kind{Send: b.send, Prepare: func(in tool.Input) (tool.Request, error) {
			effect := map[string]tool.Effect{"r": tool.Read, "s": tool.Read, "w": tool.Write, "a": tool.Write, "c": tool.None}[in.Spec.Name]
			return tool.Request{Type: in.Spec.Type, Tool: in.Spec.Name, Effect: effect, Method: "POST", URL: "https://example.com/" + in.Key}, nil
		}}
		b.tasks = &Tasks{
			Ledger: &ledger.Ledger{Store: b, Blobs: data}, Engine: b, Providers: map[string]provider.Open{agent.Script: script.Open},
			Kinds: tool.Kinds{agent.APICall: kind, agent.CodeExecution: {Prepare: kind.Prepare}},
		}
		setup, reply := &run.Setup{Agent: agent.Agent{Tools: benchTools}}, agent.ScriptTurn{}
		for _, spec := range benchTools {
			setup.Definitions = append(setup.Definitions, tool.Definition{Name: spec.Name, Tool: spec.Name, Schema: json.RawMessage(`{}`)})
		}
		for _, letter := range letters {
			reply.Calls = append(reply.Calls, agent.ScriptCall{Tool: string(letter), Arguments: json.RawMessage(`{}`)})
		}
		setup.Agent.Model = agent.Model{Provider: agent.Script, Script: []agent.ScriptTurn{reply, {Answer: new("Done.")}}}
		r := &run.Run{ID: b.id, MaxTurns: 8, ApprovalTTL: agent.Duration{Duration: time.Hour}}
		b.check(b.tasks.Ledger.Create(t.Context(), r, setup, ledger.Origin{}))
		test(b)
	})
}

func (b *bench) count() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.operations++
}

func (b *bench) Get(ctx context.Context, key store.Key) (store.Item, error) {
	b.count()
	return b.Store.Get(ctx, key)
}

func (b *bench) Query(ctx context.Context, q store.Query) ([]store.Item, error) {
	b.count()
	return b.Store.Query(ctx, q)
}

func (b *bench) Commit(ctx context.Context, writes ...store.Write) error {
	b.count()
	return b.Store.Commit(ctx, writes...)
}

func (b *bench) Wake(_ context.Context, token string) error {
	if b.woken = append(b.woken, token); token == "lost" {
		return errors.New("the callback was lost")
	}
	return nil
}

func (b *bench) send(_ context.Context, spec agent.Tool, _ tool.Definition, _ tool.Request, _ tool.Env) tool.Outcome {
	b.mu.Lock()
	b.sent = append(b.sent, fmt.Sprintf("%d%s", time.Since(b.began)/time.Second, spec.Name))
	b.mu.Unlock()
	time.Sleep(time.Second)
	return tool.Outcome{Status: tool.Succeeded, Result: json.RawMessage(`{}`)}
}

func (b *bench) check(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// do runs a task of the first turn, with the time that a Lambda function has.
func (b *bench) do(name, call string) any { b.Helper(); return b.within(15*time.Minute, name, call) }

func (b *bench) within(life time.Duration, name, call string) any {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.Context(), life)
	defer cancel()
	result, err := b.tasks.Handle(ctx, statemachine.Task{Name: name, Run: b.id, Turn: 1, Call: call})
	b.check(err)
	return result
}

func (b *bench) decide(call string, decision run.Decision) {
	_, err := b.tasks.Ledger.Update(b.Context(), b.id, func(s *run.State) error { return s.Decide(s.Call(call), run.Answer{Decision: decision}) })
	b.check(err)
}

func (b *bench) expect(got, want any, sent string) {
	b.Helper()
	if slices.Sort(b.sent); fmt.Sprint(got) != fmt.Sprint(want) || strings.Join(b.sent, " ") != sent {
		b.Errorf("got %+v after sending %v, want %+v after %s", got, b.sent, want, sent)
	}
}

func TestSendGoesAsFarAsItMay(t *testing.T) {
	think := statemachine.Sent{Next: statemachine.NextThink}
	for letters, c := range map[string]struct {
		want statemachine.Sent
		sent string
	}{
		"rrrwr": {think, "0r 0r 1r 2w 3r"},
		"srsr":  {think, "0r 0r 0s 1s"},
		"ww":    {think, "0w 1w"},
		"rar":   {statemachine.Sent{Next: statemachine.NextWait, Seconds: 3599}, "0r"},
		"wcr":   {statemachine.Sent{Next: statemachine.NextCode, Call: "t1c2"}, "0w"},
	} {
		withBench(t, letters, func(b *bench) {
			for range 2 { // a repeat changes nothing
				b.do("turn", "")
				b.expect(b.do("send", ""), c.want, c.sent)
			}
		})
	}
}

func TestASlowReadIsLeftForATaskThatHasTimeForIt(t *testing.T) {
	withBench(t, "rsrw", func(b *bench) {
		b.do("turn", "")
		b.expect(b.within(5*time.Minute, "send", ""), statemachine.Sent{Next: statemachine.NextSend}, "0r 0r")
		b.expect(b.do("send", ""), statemachine.Sent{Next: statemachine.NextThink}, "0r 0r 1s 2w")
	})
}

func TestEachCallAddsAtMostAClaimAndAReport(t *testing.T) {
	operations := func(calls int) (n int) {
		withBench(t, strings.Repeat("rw", calls/2), func(b *bench) {
			b.do("turn", "")
			b.do("send", "")
			if n = b.operations; len(b.sent) != calls {
				b.Fatalf("%d of %d calls were sent", len(b.sent), calls)
			}
		})
		return n
	}
	if few, many := operations(2), operations(run.CallsPerReply); many-few > 2*(run.CallsPerReply-2) {
		t.Errorf("2 calls take %d operations of the store, and %d take %d", few, run.CallsPerReply, many)
	}
}

func TestATokenIsKeptUntilItHasWokenTheRun(t *testing.T) {
	withBench(t, "aa", func(b *bench) {
		b.do("turn", "")
		for _, token := range []string{"lost", "retried"} {
			b.check(b.tasks.wait(b.Context(), statemachine.Task{Run: b.id, Token: token}))
		}
		wake := func() []string {
			b.woken = nil
			_ = engine.WakeDue(b.Context(), b, b.tasks.Ledger, b.id)
			return slices.Sorted(slices.Values(b.woken))
		}
		b.decide("t1c2", run.Approve)
		b.expect(wake(), "[]", "")
		b.decide("t1c1", run.Reject)
		b.expect(wake(), "[lost retried]", "")
		b.expect(wake(), "[lost]", "")
	})
}

func TestFormat1sMapGetsItsRoutesAndSixteenCalls(t *testing.T) {
	withBench(t, "rac"+strings.Repeat("w", 14), func(b *bench) {
		thought := b.do("think", "").(statemachine.Thought)
		if !thought.More || len(thought.Calls) != 16 {
			b.Fatalf("got %+v", thought)
		}
		b.expect(thought.Calls[:4], "[{t1c1 request} {t1c2 approval} {t1c3 code} {t1c4 request}]", "")
		// The Map would not come back to a call that was left for lack of time.
		b.within(2*time.Second, "request", "t1c1")
		b.expect(b.do("time_left", "t1c2"), statemachine.TimeLeft{Seconds: 3599}, "0r")
	})
}
