package gate

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/core/rules"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/store"
	"github.com/cordon/cordon/internal/store/memory"
	"github.com/cordon/cordon/internal/tool"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	m.Run()
}

// counting counts the reads of a store.
type counting struct {
	store.Store
	reads int
}

func (s *counting) Get(ctx context.Context, key store.Key) (store.Item, error) {
	s.reads++
	return s.Store.Get(ctx, key)
}

func (s *counting) Query(ctx context.Context, q store.Query) ([]store.Item, error) {
	s.reads++
	return s.Store.Query(ctx, q)
}

// bench is a gate, and a run whose one tool posts its arguments. It can send nothing.
type bench struct {
	*testing.T
	Gate
	Origin
	store    *counting
	prepared int
}

// newBench's rule denies what it matches.
func newBench(t *testing.T, denies string) *bench {
	data := memory.New()
	b := &bench{T: t, store: &counting{Store: data}}
	b.Ledger = &ledger.Ledger{Store: b.store, Blobs: data}
	b.Kinds = tool.Kinds{agent.APICall: {
		Send: func(context.Context, agent.Tool, tool.Definition, tool.Request, tool.Env) tool.Outcome { panic("sent") },
		Prepare: func(in tool.Input) (tool.Request, error) {
			b.prepared++
			return tool.Request{
				Type: agent.APICall, Tool: "pay", Effect: tool.Write, Method: "POST", URL: "https://pay.example.com/refunds",
				Headers: map[string]string{"Content-Type": "application/json"}, Body: in.Arguments,
			}, nil
		},
	}}
	b.Setup = &run.Setup{
		Agent:       agent.Agent{Tools: []agent.Tool{{Type: agent.APICall, Name: "pay", Rules: []agent.Rule{{When: denies, Then: "deny"}}}}},
		Definitions: []tool.Definition{{Name: "pay", Tool: "pay", Schema: json.RawMessage(`{"type":"object"}`)}},
		Input:       json.RawMessage(`{"limit":10}`),
	}
	b.Origin.Run = &run.Run{ID: run.NewID(time.Now()), ApprovalTTL: agent.Duration{Duration: time.Hour}}
	b.check(b.Ledger.Create(t.Context(), b.Origin.Run, b.Setup, ledger.Origin{}))
	b.Turn = 1
	return b
}

func (b *bench) check(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bench) drafts(amounts ...int) (drafts []Draft) {
	for i, amount := range amounts {
		c := run.Call{ID: run.CallID(b.Turn, i+1), Turn: b.Turn, Tool: "pay", Status: run.CallPending}
		drafts = append(drafts, Draft{c, fmt.Appendf(nil, `{"amount":%d}`, amount)})
	}
	return drafts
}

// admit checks how the drafts come out.
func (b *bench) admit(drafts []Draft, want string) []*run.Call {
	b.Helper()
	calls, err := b.Admit(b.Context(), b.Origin, drafts)
	b.check(err)
	var got []string
	for _, c := range calls {
		got = append(got, string(c.Status))
	}
	if strings.Join(got, " ") != want {
		b.Fatalf("the calls are %v, want %s\n%s", got, want, run.JSON(calls))
	}
	return calls
}

// commit stores a turn, and has a person decide all of it.
func (b *bench) commit(calls []*run.Call, decision run.Decision) {
	var err error
	b.Origin.Run, err = b.Ledger.Update(b.Context(), b.Origin.Run.ID, func(s *run.State) error {
		s.AddTurn(calls)
		return s.DecideBatch(run.BatchOf(s.Calls, &run.Call{Turn: b.Turn}), run.Answer{Decision: decision}, nil)
	})
	b.check(err)
	b.Turn++
}

const overLimit = "request.data.amount + run.writes.map(w, w.data.amount).sum() > run.input.limit"

func TestRulesSeeEachEarlierWriteOnce(t *testing.T) {
	b := newBench(t, overLimit)
	b.commit(b.admit(b.drafts(3, 8, 2), "pending denied pending"), run.Approve)
	calls := b.admit(b.drafts(4, 2, 1), "pending denied pending")
	b.commit(calls, run.Approve)

	// As for an edit of its last call, when the turn is stored already.
	b.Turn, b.Before = 2, calls[:2]
	b.admit(b.drafts(2, 1), "denied pending")
}

func TestEverySpellingOfRunWritesSeesThem(t *testing.T) {
	for _, writes := range []string{
		"run.writes", "run . writes", "run\n.writes", "run// run.input\n.writes", ".run.writes", "(run).writes", "[run][0].writes",
		"dyn(run)['writes']", "dyn(run)['wri' + 'tes']", "[run].map(r, r.writes)[0]", "{'run.input': run}['run.input'].writes",
		"(run.input.limit > 0 ? run : run).writes", "(has(run.input) ? run.writes : [])",
	} {
		t.Run(writes, func(t *testing.T) {
			b := newBench(t, "size("+writes+") == 2")
			b.check(rules.CheckRule(b.Setup.Agent.Tools[0].Rules[0].When))
			b.commit(b.admit(b.drafts(1), "pending"), run.Approve)
			if last := b.admit(b.drafts(2, 3), "pending denied")[1]; last.Verdict.Error != "" {
				t.Error(last.Verdict.Error)
			}
		})
	}
}

func TestEarlierCallsAreReadOnlyForRulesThatSeeThem(t *testing.T) {
	for _, when := range []string{"false", "request.data.amount > run.input.limit", "request.path == '/rerun/runs'"} {
		b := newBench(t, when)
		b.commit(b.admit(b.drafts(1, 2), "pending pending"), run.Approve)
		b.store.reads = 0
		if b.admit(b.drafts(3), "pending"); b.store.reads > 0 {
			t.Errorf("with the rule %s, the store was read %d times", when, b.store.reads)
		}
	}
}

func TestARejectedWriteStaysBarred(t *testing.T) {
	b := newBench(t, "false")
	b.commit(b.admit(b.drafts(1), "pending"), run.Reject)
	b.commit(b.admit(b.drafts(2), "pending"), run.Approve)
	b.admit(b.drafts(2, 1), "pending denied")
}

func TestADraftThatHasEndedStaysSoAndCountsForNothing(t *testing.T) {
	b := newBench(t, overLimit)
	drafts := b.drafts(10, 10)
	drafts[0].Status, drafts[0].Reason = run.CallSkipped, "Too many."
	if c := b.admit(drafts, "skipped pending")[0]; c.Reason != "Too many." || c.Verdict != nil || c.Shown == nil {
		t.Errorf("it became %s", run.JSON(c))
	}
}

func TestAPlanIsJudgedAgainAndNeverPreparedAgain(t *testing.T) {
	b := newBench(t, "request.data.amount == 99 || request.data.amount == 3 && size(run.writes) < 2")
	b.Origin.Run.DryRun = true
	plan := b.admit(b.drafts(1, 99, 2, 3), "previewed denied previewed previewed")

	b.Origin.Run.DryRun, b.prepared = false, 0
	b.admit(Planned(plan, []string{"t1c1"}), "skipped pending denied")
	if c := b.admit(Planned(plan, nil), "pending pending pending")[2]; c.ID != "t1c4" || c.Digest() != plan[3].Digest() || b.prepared > 0 {
		t.Errorf("after %d were prepared, the last is %s", b.prepared, run.JSON(c))
	}
}
