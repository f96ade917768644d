package loop

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/loop/engine"
	"github.com/cordon/cordon/internal/store"
	"github.com/cordon/cordon/statemachine"
)

// Sweep reconciles every run that has work left. One run's trouble does not
// stop it.
func (t *Tasks) Sweep(ctx context.Context) error {
	// Four at once stays within Step Functions' quota for DescribeExecution.
	const page, atOnce = 200, 4
	var mu sync.Mutex
	first := t.publishKey(ctx)
	for after := ""; ; {
		rows, err := t.Ledger.Rows(ctx, ledger.OpenRuns, after, page)
		if err != nil || len(rows) == 0 {
			return errors.Join(first, err)
		}
		var group errgroup.Group
		group.SetLimit(atOnce)
		for _, row := range rows {
			group.Go(func() error {
				err := t.reconcile(ctx, row.ID, true)
				mu.Lock()
				defer mu.Unlock()
				if first == nil && err != nil {
					first = fmt.Errorf("sweeping run %s: %w", row.ID, err)
				}
				return nil
			})
		}
		_ = group.Wait()
		after = rows[len(rows)-1].ID
	}
}

// Reconcile makes a run's executions agree with its record. It repeats a lost
// start or callback, ends a run whose execution ended without it, and signs
// events that came after the end.
func (t *Tasks) Reconcile(ctx context.Context, id string) error { return t.reconcile(ctx, id, false) }

func (t *Tasks) reconcile(ctx context.Context, id string, sweeping bool) error {
	tokens, r, err := t.Ledger.Tokens(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	deliveries, failures := t.Ledger.Deliveries(ctx, r)
	for _, d := range deliveries {
		if d.Pending() {
			failures = errors.Join(failures, t.reconcileDelivery(ctx, r, d))
		}
	}
	if r.Status.Ended() {
		if !r.Sealed() {
			err = t.finish(ctx, statemachine.Task{Run: id})
		}
		return errors.Join(failures, err, t.Ledger.SettleDeliveries(ctx, r))
	}

	// Step Functions describes few executions a second. One that waits for a
	// person can do without: it is looked at once the wait is over.
	if sweeping && r.Waits(t.Ledger.Now()) && len(tokens) > 0 {
		return failures
	}
	execution, err := t.Engine.RunState(ctx, id)
	switch {
	case err != nil:
	case execution == engine.Missing:
		err = t.Engine.StartRun(ctx, statemachine.RunInput{Run: id, MaxTurns: r.MaxTurns})
	case execution == engine.Ended:
		err = t.finish(ctx, statemachine.Task{Run: id, Failure: &statemachine.Failure{
			Error: "ExecutionEnded", Cause: "its execution was aborted, timed out or failed outside Cordon.",
		}})
	case len(tokens) > 0:
		err = engine.WakeDue(ctx, t.Engine, t.Ledger, id)
	}
	return errors.Join(failures, err)
}

func (t *Tasks) reconcileDelivery(ctx context.Context, r *run.Run, d *run.Delivery) error {
	execution, err := t.Engine.DeliveryState(ctx, d.ID)
	switch {
	case err != nil:
		return err
	case execution == engine.Missing:
		return t.Engine.StartDelivery(ctx, statemachine.DeliveryInput{Run: r.ID, Delivery: d.ID})
	case execution == engine.Ended:
		return t.changeDelivery(ctx, r, d, giveUp)
	}
	return nil
}
