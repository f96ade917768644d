package ledger

import (
	"context"
	"fmt"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/store"
)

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
	r.FirstTurn = 1
	s := run.Begin(r, setup, l.Now())
	writes, err := l.writes(ctx, s, nil)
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
