package ledger

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/base/budget"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/store"
)

// maxConflicts is far above what many approvers and a few tasks can cause.
const maxConflicts = 40

func pause(try int) { time.Sleep(rand.N(time.Duration(try*try) * 200 * time.Microsecond)) }

// Handle makes one transaction after another on a run. It remembers the state
// that the last one left, so the next costs the same however large the batch is.
// That is safe because a commit fails if anyone else has changed the run.
//
// It is safe for concurrent use, but a state must not be used outside the
// function that was given it.
type Handle struct {
	ledger *Ledger
	id     string
	turn   int

	mu    sync.Mutex
	state *run.State
}

// Open returns a Handle whose states hold the calls of that turn, and of the latest.
func (l *Ledger) Open(id string, turn int) *Handle { return &Handle{ledger: l, id: id, turn: turn} }

// State returns a run with the calls of that turn, if it is not 0, and of the latest.
func (l *Ledger) State(ctx context.Context, id string, turn int) (*run.State, error) {
	s, err := l.read(ctx, id, func(r *run.Run) []int {
		if turn > 0 && turn < r.Turn {
			return []int{turn, r.Turn}
		}
		return []int{r.Turn}
	})
	if err == nil {
		s.Now = l.Now()
	}
	return s, err
}

// Update makes one transaction on a run, and returns its head afterwards.
func (l *Ledger) Update(ctx context.Context, id string, change func(*run.State) error) (*run.Run, error) {
	h := l.Open(id, 0)
	if err := h.Update(ctx, change); err != nil {
		return nil, err
	}
	return h.state.Run, nil
}

// Cancel stops a run. One that is sending a large batch changes faster than its calls
// can be read, so its head is marked first: that is quick, and no claim is granted after it.
func (l *Ledger) Cancel(ctx context.Context, id, by, key string) error {
	cancel := func(s *run.State) error {
		s.Cancel(by, key)
		return nil
	}
	for try := 1; try <= 10*maxConflicts; try++ {
		r, err := l.Run(ctx, id)
		if err == nil && r.Status == run.Running {
			_, err = l.transact(ctx, &run.State{Run: r, Now: l.Now()}, cancel)
		}
		if err == nil {
			break
		} else if !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
	_, err := l.Update(ctx, id, cancel)
	return err
}

// Look shows the state as it was last read or changed. Others may have changed it since.
func (h *Handle) Look(ctx context.Context, look func(*run.State)) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	err := h.load(ctx)
	if err == nil {
		look(h.state)
	}
	return err
}

func (h *Handle) load(ctx context.Context) (err error) {
	if h.state == nil {
		h.state, err = h.ledger.State(budget.Without(ctx), h.id, h.turn)
	} else {
		h.state.Now = h.ledger.Now()
	}
	return err
}

// Update applies change in one transaction. If someone else has changed the run
// meanwhile, change is called again on the new state.
func (h *Handle) Update(ctx context.Context, change func(*run.State) error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	for try := 1; ; try++ {
		fresh := h.state == nil
		if err := h.load(ctx); err != nil {
			return err
		}
		s := h.state
		h.state = nil // until it is known to be what is stored
		committed, err := h.ledger.transact(ctx, s, change)
		switch {
		case err == nil && (committed || fresh):
			h.state = s
			return nil
		case errors.Is(err, store.ErrConflict) && try < maxConflicts:
			pause(try)
		case committed || fresh:
			return err
		} // Otherwise nothing has shown that the remembered state was still true.
	}
}

// transact reports whether it got as far as a commit.
func (l *Ledger) transact(ctx context.Context, s *run.State, change func(*run.State) error) (bool, error) {
	head, rows := encode(s.Run), indexRows(s)
	s.SkipIfCancelled()
	if err := change(s); err != nil {
		return false, err
	}
	if len(s.Touched) == 0 && bytes.Equal(encode(s.Run), head) {
		return false, nil
	}
	writes, err := l.writes(ctx, s, rows)
	if err == nil {
		err = l.Store.Commit(ctx, writes...)
	}
	if err != nil {
		return true, fmt.Errorf("saving run %s: %w", s.Run.ID, err)
	}
	logEvents(ctx, s)
	if s.Run.Status != run.Running {
		l.watchers.tell(s.Run.ID)
	}
	s.Run.Revision, s.Change = s.Run.Revision+1, run.Change{}
	return true, nil
}

// writes returns what stores a change. However many calls it touches, it is a few
// items: what is too large for one goes to a blob first, named by its digest. So
// two attempts never overwrite each other, and only the commit says which counts.
func (l *Ledger) writes(ctx context.Context, s *run.State, rowsBefore map[store.Key]bool) ([]store.Write, error) {
	r, revision := s.Run, s.Run.Revision+1
	parts := map[string][]byte{}
	for turn, calls := range changedCalls(s) {
		if parts[changeSort(turn, revision)] = encode(&calls); turn == r.Turn {
			r.Changes++
		}
	}
	if s.Turn != nil {
		parts[turnSort("turn", r.Turn)] = encode(s.Turn)
		parts[turnSort("exchange", r.Turn)] = encode(s.Exchange)
	}
	if len(s.Lines) > 0 {
		parts[fmt.Sprintf("event/%06d", s.Events[0].Seq)] = encode(&s.Lines)
	}
	if len(s.Barred) > 0 {
		parts[fmt.Sprintf("barred/%08d", revision)] = encode(&s.Barred)
	}
	if len(s.Deliveries) > 0 {
		parts[fmt.Sprintf("%s%08d", madeDeliveries, revision)] = encode(&s.Deliveries)
	}
	for name, session := range s.Sessions {
		parts[sessions+name] = encode(&session)
	}

	head, err := l.putHead(ctx, r)
	if err != nil {
		return nil, err
	}
	writes := []store.Write{head}
	for sort, data := range parts {
		write, err := l.putPart(ctx, r, sort, data)
		if err != nil {
			return nil, err
		}
		writes = append(writes, write)
	}
	return append(writes, indexChanges(r, rowsBefore, indexRows(s))...), nil
}

func (l *Ledger) putPart(ctx context.Context, r *run.Run, sort string, data []byte) (store.Write, error) {
	write, err := l.put(ctx, runKey(r.ID, sort), data, "values/"+r.ID)
	write.ExpiresAt = r.KeepUntil
	return write, err
}

func (l *Ledger) putHead(ctx context.Context, r *run.Run) (store.Write, error) {
	write, err := l.putPart(ctx, r, "head", encode(r))
	write.Unconditional, write.Version = false, r.Revision
	return write, err
}
