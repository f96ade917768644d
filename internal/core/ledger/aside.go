package ledger

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/store"
)

// What is kept aside from a run's head, so that the head stays small and changes
// only when the run does: task tokens, tools' sessions and deliveries.
const (
	tokens          = "token/"
	sessions        = "session/"
	deliveries      = "delivery/"
	madeDeliveries  = deliveries + "made/"
	triedDeliveries = deliveries + "tried/"
)

func tokenSort(token string) string { return tokens + run.Digest([]byte(token)) }

// AddToken stores the token of a task that waits for a person. A retried task has
// a new token, and a late one an old token, so each is kept until it has been used.
func (l *Ledger) AddToken(ctx context.Context, r *run.Run, token string) error {
	write, err := l.putPart(ctx, r, tokenSort(token), encode(&token))
	if err != nil {
		return err
	}
	return l.Store.Commit(ctx, write)
}

// Tokens returns a run's task tokens, and its head as it was after they were stored.
func (l *Ledger) Tokens(ctx context.Context, id string) ([]string, *run.Run, error) {
	stored, err := list[string](ctx, l, "run/"+id, tokens)
	if err != nil {
		return nil, nil, err
	}
	r, err := l.Run(ctx, id)
	if err != nil {
		return nil, nil, err
	}
	all, err := l.format1Tokens(ctx, r)
	for _, token := range stored {
		all = append(all, *token)
	}
	return all, r, err
}

// DropToken forgets a token that has been used.
func (l *Ledger) DropToken(ctx context.Context, id, token string) error {
	return l.Store.Commit(ctx, store.Write{Key: runKey(id, tokenSort(token)), Delete: true, Unconditional: true})
}

// Session returns what a tool carries from one call to the next, or nil.
func (l *Ledger) Session(ctx context.Context, r *run.Run, toolName string) ([]byte, error) {
	if !r.HasSessions {
		return l.Load(ctx, r.Sessions[toolName])
	}
	session, _, err := get[run.Value](ctx, l, runKey(r.ID, sessions+toolName))
	if errors.Is(err, store.ErrNotFound) {
		return l.Load(ctx, r.Sessions[toolName])
	} else if err != nil {
		return nil, err
	}
	return l.Load(ctx, *session)
}

// DropSessions forgets the sessions of a run that has no more use for them.
func (l *Ledger) DropSessions(ctx context.Context, r *run.Run) error {
	if !r.HasSessions {
		return nil
	}
	items, err := l.Store.Query(ctx, store.Query{Partition: "run/" + r.ID, Prefix: sessions})
	for _, item := range items {
		err = errors.Join(err, l.Store.Commit(ctx, store.Write{Key: item.Key, Delete: true, Unconditional: true}))
	}
	return err
}

// Deliveries returns a run's deliveries in order, each as it now stands.
func (l *Ledger) Deliveries(ctx context.Context, r *run.Run) ([]*run.Delivery, error) {
	if r.Announced == 0 {
		return nil, nil
	}
	items, err := l.Store.Query(ctx, store.Query{Partition: "run/" + r.ID, Prefix: deliveries})
	if err != nil {
		return nil, err
	}
	all, tried := slices.Clone(r.Deliveries), map[string]*run.Delivery{}
	for _, item := range items {
		some, err := decode[[]*run.Delivery](ctx, l, item)
		if err != nil {
			return nil, err
		}
		if id, ok := strings.CutPrefix(item.Sort, triedDeliveries); ok {
			tried[id] = (*some)[0]
		} else {
			all = append(all, *some...)
		}
	}
	for i, d := range all {
		if tried[d.ID] != nil {
			all[i] = tried[d.ID]
		}
	}
	return all, nil
}

// ChangeDelivery changes a delivery unless it has ended, and returns it as it then stands.
func (l *Ledger) ChangeDelivery(ctx context.Context, r *run.Run, d run.Delivery, change func(*run.Delivery)) (run.Delivery, error) {
	key := runKey(r.ID, triedDeliveries+d.ID)
	for try := 1; ; try++ {
		stored, version, err := get[[]run.Delivery](ctx, l, key)
		if errors.Is(err, store.ErrNotFound) {
			stored = &[]run.Delivery{d}
		} else if err != nil {
			return d, err
		}
		now := &(*stored)[0]
		if !now.Pending() {
			return *now, nil
		}
		change(now)
		err = l.Store.Commit(ctx, store.Write{Key: key, Data: encode(stored), Version: version, ExpiresAt: r.KeepUntil})
		if !errors.Is(err, store.ErrConflict) || try == maxConflicts {
			return *now, err
		}
	}
}

// SettleDeliveries takes a run that has ended off the open list, once its deliveries have too.
func (l *Ledger) SettleDeliveries(ctx context.Context, r *run.Run) error {
	if !r.Status.Ended() || r.Settled == r.Announced {
		return nil
	}
	all, err := l.Deliveries(ctx, r)
	if err != nil || slices.ContainsFunc(all, (*run.Delivery).Pending) {
		return err
	}
	_, err = l.Update(ctx, r.ID, func(s *run.State) error {
		s.Run.Settled = len(all)
		return nil
	})
	return err
}
