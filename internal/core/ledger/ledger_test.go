package ledger

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/store"
	"github.com/cordon/cordon/internal/store/memory"
	"github.com/cordon/cordon/internal/tool"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	m.Run()
}

// cost is what was asked of a store.
type cost struct{ operations, items, bytes int }

// spy counts, and lets a test spoil what passes.
type spy struct {
	*memory.Store
	cost
	query  func([]store.Item) []store.Item
	commit func(do func() error) error
}

func (s *spy) Get(ctx context.Context, key store.Key) (store.Item, error) {
	item, err := s.Store.Get(ctx, key)
	s.operations, s.bytes = s.operations+1, s.bytes+len(item.Data)
	return item, err
}

func (s *spy) Query(ctx context.Context, q store.Query) ([]store.Item, error) {
	items, err := s.Store.Query(ctx, q)
	s.operations++
	for _, item := range items {
		s.bytes += len(item.Data)
	}
	if s.query != nil {
		items = s.query(items)
	}
	return items, err
}

func (s *spy) Commit(ctx context.Context, writes ...store.Write) error {
	s.operations, s.items = s.operations+1, s.items+len(writes)
	for _, w := range writes {
		s.bytes += len(w.Data)
	}
	if s.commit != nil {
		return s.commit(func() error { return s.Store.Commit(ctx, writes...) })
	}
	return s.Store.Commit(ctx, writes...)
}

func (s *spy) PutBlob(ctx context.Context, name string, data []byte) error {
	s.operations, s.bytes = s.operations+1, s.bytes+len(data)
	return s.Store.PutBlob(ctx, name, data)
}

func (s *spy) measure(work func()) cost {
	s.cost = cost{}
	work()
	return s.cost
}

// hide keeps the last item with that prefix from so many queries, as when DynamoDB
// shows a transaction's head before the rest of it.
func (s *spy) hide(prefix string, queries int) {
	s.query = func(items []store.Item) []store.Item {
		for i, item := range slices.Backward(items) {
			if queries > 0 && strings.HasPrefix(item.Sort, prefix) {
				queries--
				return slices.Delete(items, i, i+1)
			}
		}
		return items
	}
}

// bench is a ledger with one run.
type bench struct {
	*testing.T
	*Ledger
	spy *spy
	id  string
}

func newBench(t *testing.T) *bench {
	now, s := time.Date(2030, 1, 7, 9, 0, 0, 0, time.UTC), &spy{Store: memory.New()}
	b := &bench{t, &Ledger{Store: s, Blobs: s, Clock: func() time.Time { return now }}, s, run.NewID(now)}
	r := &run.Run{ID: b.id, Agent: "refunds", ApprovalTTL: agent.Duration{Duration: time.Hour}}
	r.Listeners = []run.Listener{{Event: agent.ApprovalRequested, Receiver: run.WebhookReceiver}}
	b.check(b.Create(t.Context(), r, new(run.Setup), Origin{}))
	return b
}

func (b *bench) check(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bench) change(h *Handle, change func(*run.State)) {
	b.Helper()
	b.check(h.Update(b.Context(), func(s *run.State) error { change(s); return nil }))
}

func (b *bench) fresh() *Handle { return b.Open(b.id, 0) }

func write(id, body string) *run.Call {
	turn, _, _ := run.ParseCallID(id)
	value := run.NewValue([]byte(id+body+strings.Repeat(" ", 300)), run.TextForm)
	return &run.Call{ID: id, Turn: turn, Effect: tool.Write, Status: run.CallPending, Prepared: run.Prepared{
		Arguments: value, Request: value, Fingerprint: value.SHA256, Verdict: &run.Verdict{Ruling: run.Ask},
	}}
}

// addWrites begins a turn with n writes that ask.
func addWrites(n int) func(*run.State) {
	return func(s *run.State) {
		var calls []*run.Call
		for i := range n {
			calls = append(calls, write(run.CallID(s.Run.Turn+1, i+1), ""))
		}
		s.AddTurn(calls)
	}
}

func approveAllBut(except ...string) func(*run.State) {
	return func(s *run.State) {
		_ = s.DecideBatch(run.BatchOf(s.Calls, &run.Call{Turn: s.Run.Turn}), run.Answer{Decision: run.Approve}, except)
	}
}

// sendNext claims the next call, and reports that outcome and a session.
func (b *bench) sendNext(h *Handle, status run.CallStatus) {
	b.change(h, func(s *run.State) { s.Claim(s.Next(), run.Bid{Attempt: "a", Digest: s.Next().Digest()}) })
	b.change(h, func(s *run.State) {
		s.Report(s.Next(), "a", "browser", run.Receipt{Status: status, Session: run.NewValue([]byte(s.Next().ID), run.BytesForm)})
	})
}

func TestABatchOfAnySizeIsAFewItems(t *testing.T) {
	b := newBench(t)
	var half []string
	for i := range 256 {
		half = append(half, run.CallID(1, 2*i+1))
	}
	for i, change := range []func(*run.State){addWrites(512), approveAllBut(half...), func(s *run.State) { s.Cancel("admin", "") }} {
		if c := b.spy.measure(func() { b.change(b.fresh(), change) }); c.items > 10 || c.operations > 10 {
			t.Errorf("transaction %d cost %+v", i+1, c)
		}
	}
	calls, err := b.Calls(b.Context(), b.id, 1)
	if b.check(err); len(calls) != 512 {
		t.Fatalf("%d calls were stored", len(calls))
	}
	for i, c := range calls {
		want := write(run.CallID(1, i+1), "")
		if c.ID != want.ID || c.Digest() != want.Digest() || c.Status != []run.CallStatus{run.CallRejected, run.CallSkipped}[i%2] {
			t.Fatalf("call %d is %s", i+1, run.JSON(c))
		}
	}
}

func TestACallCostsTheSameAfterAnyNumberOfOthers(t *testing.T) {
	b := newBench(t)
	h := b.fresh()
	var first cost
	var firstHead int
	for turn := 1; turn <= 3; turn++ {
		b.change(h, addWrites(40*turn))
		b.change(h, approveAllBut())
		for i := range 40 * turn {
			c := b.spy.measure(func() { b.sendNext(h, run.CallUnknown) }) // which also bars it
			head, err := b.Store.Get(b.Context(), runKey(b.id, "head"))
			if b.check(err); first.operations == 0 {
				first, firstHead = c, len(head.Data)
			}
			const digits = 64 // counters get longer
			if c.operations != 2 || c.items != first.items || c.bytes > first.bytes+digits || len(head.Data) > firstHead+digits/2 {
				t.Fatalf("call %d of turn %d cost %+v, with a head of %d bytes; the first cost %+v, with %d", i+1, turn, c, len(head.Data), first, firstHead)
			}
		}
	}
}

// toFormat1 stores the run as the first release would have, in a turn with two calls that wait.
func (b *bench) toFormat1() {
	put := func(sort, data string) {
		b.check(b.Store.Commit(b.Context(), store.Write{Key: runKey(b.id, sort), Unconditional: true, Data: []byte(`{"format":1,"data":` + data + `}`)}))
	}
	put("head", fmt.Sprintf(`{"id":%q,"status":"approval_required","turn":1,"writes":{"approval_required":2},"call_saves":3}`, b.id))
	for i := 1; i <= 2; i++ {
		put(fmt.Sprintf("call/01/%02d", i), fmt.Sprintf(`{"id":"t1c%d","turn":1,"effect":"write","status":"approval_required","saves":%[1]d,
			"approval":{"expires_at":"2031-01-01T00:00:00Z","link_token":"link"}}`, i))
	}
}

func TestAReadNeverSeesPartOfATransaction(t *testing.T) {
	rejectSecond := func(s *run.State) { _ = s.Decide(s.Calls[1], run.Answer{Decision: run.Reject}) }
	for name, c := range map[string]struct {
		prepare func(*bench)
		second  run.CallStatus
	}{
		"the calls of a new turn": {func(b *bench) { b.change(b.fresh(), addWrites(2)); b.spy.hide("calls/", 3) }, run.CallWaiting},
		"a decision": {func(b *bench) {
			b.change(b.fresh(), addWrites(2))
			b.change(b.fresh(), rejectSecond)
			b.spy.hide("calls/", 3)
		}, run.CallRejected},
		"a decision that is newer than the head": {func(b *bench) {
			b.change(b.fresh(), addWrites(2))
			head, err := b.Store.Get(b.Context(), runKey(b.id, "head"))
			b.check(err)
			b.change(b.fresh(), rejectSecond)
			b.Store = oldHead{b.spy, head}
		}, run.CallWaiting},
		"a call of format 1": {func(b *bench) { b.toFormat1(); b.spy.hide("call/", 3) }, run.CallWaiting},
		"an older version of a call of format 1": {func(b *bench) {
			b.toFormat1()
			stale := strings.NewReplacer(`"saves":2`, `"saves":1`, "approval_required", "pending")
			b.spy.query = func(items []store.Item) []store.Item {
				items[1].Data, b.spy.query = []byte(stale.Replace(string(items[1].Data))), nil
				return items
			}
		}, run.CallWaiting},
		"a decision on a call of format 1": {func(b *bench) {
			b.toFormat1()
			b.change(b.fresh(), rejectSecond)
			b.spy.hide("calls/", 3)
		}, run.CallRejected},
	} {
		for _, turn := range []int{1, AllTurns} {
			t.Run(fmt.Sprintf("%s, turn %d", name, turn), func(t *testing.T) {
				b := newBench(t)
				c.prepare(b)
				calls, err := b.Calls(b.Context(), b.id, turn)
				if b.check(err); len(calls) != 2 || calls[1].Status != c.second {
					t.Errorf("it read %s", run.JSON(calls))
				}
			})
		}
	}
}

// oldHead is a store in which a run changes just after its head was read.
type oldHead struct {
	store.Store
	head store.Item
}

func (s oldHead) Get(context.Context, store.Key) (store.Item, error) { return s.head, nil }

// Several handles make every kind of change, while commits fail or go unanswered.
func TestWhatAHandleRemembersIsWhatIsStored(t *testing.T) {
	errLost, compared := errors.New("lost"), 0
	for seed := range uint64(12) {
		b, random := newBench(t), rand.New(rand.NewPCG(seed, 0))
		if seed%3 == 0 {
			b.toFormat1()
		}
		b.spy.commit = func(do func() error) error {
			switch random.IntN(8) {
			case 0:
				return errLost
			case 1:
				return errors.Join(do(), errLost)
			case 2:
				_ = do()
			}
			return do()
		}
		handles := []*Handle{b.fresh(), b.fresh()}
		for step := range 60 {
			h, kind, choice := handles[random.IntN(5)/4], random.IntN(12), random.Int()
			err := h.Update(b.Context(), func(s *run.State) error { return changeAtRandom(s, kind, choice) })
			stored, failure := b.State(b.Context(), b.id, 0)
			b.check(failure)
			b.check(h.Look(b.Context(), func(s *run.State) {
				if err != nil && s.Run.Revision < stored.Run.Revision {
					return // which its next commit will find out
				}
				compared++
				if got, want := describe(s), describe(stored); got != want {
					t.Fatalf("seed %d, step %d: the handle has\n%s\nand the store\n%s", seed, step, got, want)
				}
			}))
		}
	}
	if compared < 600 {
		t.Errorf("only %d states were compared", compared)
	}
}

func describe(s *run.State) string {
	return fmt.Sprintf("%d %s %s %s %v", s.Run.Revision, run.JSON(s.Run), run.JSON(append([]*run.Call{}, s.Calls...)), run.JSON(s.Next()), s.Change)
}

func changeAtRandom(s *run.State, kind, choice int) error {
	next, rest := s.Next(), s.Rest()
	if next == nil {
		addWrites(1 + choice%4)(s)
		return nil
	}
	switch c := rest[choice%len(rest)]; kind {
	case 0:
		return s.Decide(c, run.Answer{Decision: run.Reject})
	case 1:
		return s.Decide(c, run.Answer{Decision: run.Approve, Edit: write(c.ID, "edited")})
	case 2:
		s.Rejudge(c, run.Verdict{Ruling: run.Deny})
	case 3:
		return s.DecideBatch(run.BatchOf(s.Calls, &run.Call{Turn: s.Run.Turn}), run.Answer{Decision: run.Approve}, []string{c.ID})
	case 4:
		s.Refuse(c, run.CallSkipped, "")
		return errors.New("thought better of it")
	case 5, 6:
		return s.Decide(next, run.Answer{Decision: run.Approve})
	case 7, 8:
		s.Claim(next, run.Bid{Attempt: fmt.Sprint(choice % 2), Digest: next.Digest()})
	default: // which may be late
		s.Report(s.Calls[choice%len(s.Calls)], "0", "browser", run.Receipt{Status: run.CallSucceeded, Session: next.Request})
	}
	return nil
}

func TestAHandleDoesNotAnswerFromAStaleState(t *testing.T) {
	b := newBench(t)
	stale := b.fresh()
	b.change(stale, addWrites(1))
	b.change(b.fresh(), approveAllBut())
	var saw run.CallStatus
	if b.change(stale, func(s *run.State) { saw = s.Calls[0].Status }); saw != run.CallPending {
		t.Errorf("a transaction that changed nothing ended on a call that is %s", saw)
	}
}

func TestALateOutcomeIsStoredWithItsOwnTurn(t *testing.T) {
	b := newBench(t)
	h := b.fresh()
	b.change(h, addWrites(1))
	b.change(h, approveAllBut())
	for _, attempt := range []string{"lost", "next"} {
		b.change(h, func(s *run.State) { s.Claim(s.Calls[0], run.Bid{Attempt: attempt, Digest: s.Calls[0].Digest()}) })
	}
	b.change(h, addWrites(1))
	b.change(b.Open(b.id, 1), func(s *run.State) { s.Report(s.Call("t1c1"), "lost", "", run.Receipt{Status: run.CallSucceeded}) })
	calls, err := b.Calls(b.Context(), b.id, AllTurns)
	if b.check(err); len(calls) != 2 || calls[0].Status != run.CallUnknown || calls[0].Late == nil || calls[0].Digest() == "" {
		t.Errorf("the calls are %s", run.JSON(calls))
	}
}

func TestCancelOvertakesASenderThatNeverRests(t *testing.T) {
	b := newBench(t)
	sender := b.fresh()
	b.change(sender, addWrites(100))
	b.change(sender, approveAllBut())
	b.sendNext(sender, run.CallSucceeded)
	// The sender gets in before the commit of anyone who has read the calls.
	var interrupt func([]store.Item) []store.Item
	interrupt = func(items []store.Item) []store.Item {
		b.spy.query = nil
		b.change(sender, func(s *run.State) {
			if c := s.Next(); c != nil && s.Claim(c, run.Bid{Attempt: "a", Digest: c.Digest()}) == run.Granted {
				s.Report(c, "a", "", run.Receipt{Status: run.CallSucceeded})
			}
		})
		b.spy.query = interrupt
		return items
	}
	b.spy.query = interrupt
	b.check(b.Cancel(t.Context(), b.id, "admin", ""))
	b.spy.query = nil
	s, err := b.State(t.Context(), b.id, 0)
	b.check(err)
	if w := s.Run.Writes; w[run.CallSucceeded] != 1 || w[run.CallSkipped] != 99 {
		t.Errorf("the writes ended %v", w)
	}
}
