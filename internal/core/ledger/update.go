package ledger

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/store"
)

// maxConflicts is far above what 16 approvers and a few tasks can cause.
const maxConflicts = 40

// Update applies change to a run in one transaction, and returns the result.
// The state holds the latest turn's calls and any others named. If someone
// else changed the run meanwhile, change is called again on the new state.
func (l *Ledger) Update(ctx context.Context, id string, change func(*run.State) error, also ...string) (*run.State, error) {
	for try := 1; ; try++ {
		s, err := l.State(ctx, id, also...)
		if err != nil {
			return nil, err
		}
		before := snapshotOf(s)
		if err := change(s); err != nil {
			return nil, err
		}
		writes, err := l.changes(ctx, before, s)
		if err != nil || len(writes) == 0 {
			return s, err
		}
		err = l.Store.Commit(ctx, writes...)
		if err == nil {
			s.Run.Revision++
			logEvents(ctx, s)
			return s, nil
		}
		if !errors.Is(err, store.ErrConflict) || try == maxConflicts {
			return nil, fmt.Errorf("saving run %s: %w", id, err)
		}
		pause(try)
	}
}

// Origin ties a new run to what started it, in the same transaction.
type Origin struct {
	// StartKey, if set, is an idempotency key, and Fingerprint its request.
	StartKey, Fingerprint string

	// Plan, if set, is the dry run being applied, as it was read.
	Plan *run.Run
}

// Started is what an idempotency key was first used for.
type Started struct {
	Run         string `json:"run"`
	Fingerprint string `json:"fingerprint"`
}

func startKey(key string) store.Key {
	return store.Key{Partition: "start/" + run.Digest([]byte(key)), Sort: "run"}
}

// Started returns what an idempotency key started.
func (l *Ledger) Started(ctx context.Context, key string) (*Started, error) {
	started, _, err := get[Started](ctx, l, startKey(key))
	return started, err
}

// Create stores a new run. It returns store.ErrConflict if the start key is
// taken or the plan has changed.
func (l *Ledger) Create(ctx context.Context, r *run.Run, setup *run.Setup, origin Origin) error {
	s := run.Begin(r, setup, l.Now())
	writes, err := l.changes(ctx, snapshot{}, s)
	if err != nil {
		return err
	}
	write, err := l.putPart(ctx, r, "setup", encode(setup))
	if err != nil {
		return err
	}
	writes = append(writes, write)
	if origin.StartKey != "" {
		writes = append(writes, store.Write{Key: startKey(origin.StartKey), Data: encode(&Started{r.ID, origin.Fingerprint}), ExpiresAt: r.KeepUntil})
	}
	if origin.Plan != nil {
		plan := *origin.Plan
		plan.AppliedAs = r.ID
		if write, err = l.putHead(ctx, &plan); err != nil {
			return err
		}
		writes = append(writes, write)
	}
	if err := l.Store.Commit(ctx, writes...); err != nil {
		return fmt.Errorf("saving run %s: %w", r.ID, err)
	}
	logEvents(ctx, s)
	return nil
}

// snapshot is a state before a change, to tell what must be written.
type snapshot struct {
	head    []byte
	calls   map[string][]byte
	indexed map[store.Key]bool
}

func snapshotOf(s *run.State) snapshot {
	snap := snapshot{head: encode(s.Run), calls: map[string][]byte{}, indexed: indexRows(s)}
	for _, c := range s.Calls {
		snap.calls[c.ID] = encode(c)
	}
	return snap
}

func (l *Ledger) changes(ctx context.Context, before snapshot, s *run.State) ([]store.Write, error) {
	r, after := s.Run, snapshotOf(s)
	parts := map[string][]byte{}
	for _, c := range s.Calls {
		if !bytes.Equal(after.calls[c.ID], before.calls[c.ID]) {
			c.Saves++
			parts[callSort(c.ID)] = encode(c)
		}
	}
	r.CallSaves = callSaves(s)
	if s.Turn != nil {
		parts[turnSort("turn", r.Turn)] = encode(s.Turn)
		parts[turnSort("exchange", r.Turn)] = encode(s.Exchange)
	}
	if len(s.Lines) > 0 {
		parts[fmt.Sprintf("event/%06d", s.Events[0].Seq)] = encode(&s.Lines)
	}
	if len(parts) == 0 && bytes.Equal(after.head, before.head) {
		return nil, nil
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
	return append(writes, indexChanges(r, before.indexed, after.indexed)...), nil
}

func callSaves(s *run.State) (sum int) {
	for _, c := range s.Calls {
		if c.Turn == s.Run.Turn {
			sum += c.Saves
		}
	}
	return sum
}

func pause(try int) { time.Sleep(rand.N(time.Duration(try*try) * 200 * time.Microsecond)) }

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

// The template's metric filters match these messages.
var logMessages = map[string]string{
	run.EventStarted:   "run started",
	run.EventGated:     "call gated",
	run.EventDecided:   "approval decided",
	run.EventCallEnded: "call ended",
	run.EventEnded:     "run ended",
}

// logEvents logs ids and verdicts, and no text from a model, a tool or a person.
func logEvents(ctx context.Context, s *run.State) {
	for _, e := range s.Events {
		message, ok := logMessages[e.Type]
		if !ok {
			continue
		}
		attrs := []slog.Attr{slog.String("run", e.Run), slog.String("agent", s.Run.Agent)}
		decision := string(e.Decision)
		if e.Verdict != nil {
			decision = string(e.Verdict.Ruling)
		}
		for _, field := range [][2]string{{"call", e.Call}, {"effect", string(e.Effect)}, {"decision", decision}, {"by", e.By}, {"status", e.Status}} {
			if field[1] != "" {
				attrs = append(attrs, slog.String(field[0], field[1]))
			}
		}
		slog.LogAttrs(ctx, slog.LevelInfo, message, attrs...)
	}
}
