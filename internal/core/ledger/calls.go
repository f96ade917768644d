package ledger

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/store"
)

// A batch can have more calls than a transaction can have items. So calls are not
// items. Each transaction adds one item to its turn, with the calls that it changed,
// and a reader plays those in order. They are never rewritten.

// AllTurns stands for every turn of a run.
const AllTurns = -1

func turnPrefix(kind string, turn int) string {
	if turn == AllTurns {
		return kind + "/"
	}
	return turnSort(kind, turn)
}

func changeSort(turn int, revision int64) string {
	return fmt.Sprintf("%s/%08d", turnSort("calls", turn), revision)
}

// changedCalls returns what a transaction stores of its calls, by turn. A request
// is left out unless it is new.
func changedCalls(s *run.State) map[int][]run.Call {
	changed := map[int][]run.Call{}
	for c, newRequest := range s.Touched {
		stored := *c
		if !newRequest {
			stored.Prepared = run.Prepared{}
		}
		changed[c.Turn] = append(changed[c.Turn], stored)
	}
	for _, calls := range changed {
		slices.SortFunc(calls, func(a, b run.Call) int { return run.CompareCallIDs(a.ID, b.ID) })
	}
	return changed
}

// read returns a head with the calls of some of its turns, as they were together.
func (l *Ledger) read(ctx context.Context, id string, turns func(*run.Run) []int) (*run.State, error) {
	for try := 1; try <= maxConflicts; try++ {
		r, err := l.Run(ctx, id)
		if err != nil {
			return nil, err
		}
		s, whole := &run.State{Run: r}, true
		for _, turn := range turns(r) {
			calls, complete, err := l.turnCalls(ctx, r, turn)
			if err != nil {
				return nil, err
			}
			s.Calls, whole = append(s.Calls, calls...), whole && complete
		}
		if whole {
			return s, nil
		}
		pause(try)
	}
	return nil, fmt.Errorf("reading run %s: its calls do not match its head: the record is damaged", id)
}

// turnCalls plays a turn's changes up to the head's revision. A DynamoDB query can
// see part of a transaction, so the head counts them, and whole says that all were there.
func (l *Ledger) turnCalls(ctx context.Context, r *run.Run, turn int) (calls []*run.Call, whole bool, err error) {
	if calls, whole, err = l.format1Calls(ctx, r, turn); err != nil || turn == r.Turn && r.Changes == 0 {
		return calls, whole, err
	}
	items, err := l.Store.Query(ctx, store.Query{Partition: "run/" + r.ID, Prefix: turnPrefix("calls", turn)})
	if err != nil {
		return nil, false, fmt.Errorf("reading the calls of run %s: %w", r.ID, err)
	}
	byID, latest := map[string]*run.Call{}, 0
	for _, c := range calls {
		byID[c.ID] = c
	}
	for _, item := range items {
		if revision, _ := strconv.ParseInt(item.Sort[strings.LastIndex(item.Sort, "/")+1:], 10, 64); revision > r.Revision {
			continue
		}
		if strings.HasPrefix(item.Sort, turnSort("calls", r.Turn)) {
			latest++
		}
		changed, err := decode[[]*run.Call](ctx, l, item)
		if err != nil {
			return nil, false, err
		}
		for _, c := range *changed {
			if old := byID[c.ID]; old == nil {
				byID[c.ID], calls = c, append(calls, c)
			} else {
				if c.Arguments.IsZero() {
					c.Prepared = old.Prepared
				}
				*old = *c
			}
		}
	}
	if r.Rounds > 0 { // a round is stored after the calls that it goes before
		slices.SortFunc(calls, func(a, b *run.Call) int { return run.CompareCallIDs(a.ID, b.ID) })
	}
	return calls, whole && (latest == r.Changes || turn != r.Turn && turn != AllTurns), nil
}

// Calls returns the calls of one turn, or of AllTurns, in order.
func (l *Ledger) Calls(ctx context.Context, id string, turn int) ([]*run.Call, error) {
	s, err := l.read(ctx, id, func(*run.Run) []int { return []int{turn} })
	if err != nil {
		return nil, err
	}
	return s.Calls, nil
}

// Call returns one call.
func (l *Ledger) Call(ctx context.Context, id, call string) (*run.Call, error) {
	turn, _, _ := run.ParseCallID(call)
	calls, err := l.Calls(ctx, id, turn)
	if i := slices.IndexFunc(calls, func(c *run.Call) bool { return c.ID == call }); i >= 0 {
		return calls[i], nil
	} else if err == nil {
		err = store.ErrNotFound
	}
	return nil, err
}

// Barred returns the fingerprints of a run's writes that ended rejected or unknown.
func (l *Ledger) Barred(ctx context.Context, r *run.Run) (map[string]bool, error) {
	barred, missing := map[string]bool{}, r.Writes[run.CallRejected]+r.Writes[run.CallUnknown]
	if missing == 0 {
		return barred, nil
	}
	for fingerprint := range r.Barred {
		barred[fingerprint] = true
	}
	lists, err := list[[]string](ctx, l, "run/"+r.ID, "barred/")
	for _, fingerprints := range lists {
		for _, fingerprint := range *fingerprints {
			barred[fingerprint] = true
			missing--
		}
	}
	// A query can see part of a transaction. Format 1 kept no count to check against.
	if err == nil && missing > 0 && len(r.Barred) == 0 {
		err = fmt.Errorf("reading run %s: %d of its barred writes could not be read", r.ID, missing)
	}
	return barred, err
}
