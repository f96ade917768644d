package loop

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/loop/engine"
	"github.com/cordon/cordon/internal/store"
	"github.com/cordon/cordon/statemachine"
)

// Sweep reconciles every run that has work left. One run's trouble does not
// stop it.
func (s *Tasks) Sweep(ctx context.Context) error {
	// Four at once stays within Step Functions' quota for DescribeExecution.
	const page, atOnce = 200, 4
	var mu sync.Mutex
	first := s.publishKey(ctx)
	for after := ""; ; {
		rows, err := s.Ledger.Rows(ctx, ledger.OpenRuns, after, page)
		if err != nil || len(rows) == 0 {
			return errors.Join(first, err)
		}
		var group errgroup.Group
		group.SetLimit(atOnce)
		for _, row := range rows {
			group.Go(func() error {
				err := s.reconcile(ctx, row.ID, true)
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
func (s *Tasks) Reconcile(ctx context.Context, id string) error { return s.reconcile(ctx, id, false) }

func (s *Tasks) reconcile(ctx context.Context, id string, sweeping bool) error {
	state, err := s.Ledger.State(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	r := state.Run
	var failures error
	for _, d := range r.PendingDeliveries() {
		failures = errors.Join(failures, s.reconcileDelivery(ctx, id, d.ID))
	}
	if r.Status.Ended() {
		if !r.Sealed() {
			err = s.finish(ctx, statemachine.Task{Run: id})
		}
		return errors.Join(failures, err)
	}

	// Step Functions describes few executions a second. One that waits for a
	// person can do without: it is looked at once the wait is over.
	if next := state.Next(); sweeping && next != nil && next.Undecided(state.Now) && len(next.Approval.TaskTokens) > 0 {
		return failures
	}
	execution, err := s.Engine.RunState(ctx, id)
	switch {
	case err != nil:
	case execution == engine.Missing:
		err = s.Engine.StartRun(ctx, statemachine.RunInput{Run: id, MaxTurns: r.MaxTurns})
	case execution == engine.Ended:
		err = s.finish(ctx, statemachine.Task{Run: id, Failure: &statemachine.Failure{
			Error: "ExecutionEnded", Cause: "its execution was aborted, timed out or failed outside Cordon.",
		}})
	default:
		err = engine.WakeDue(ctx, s.Engine, state)
	}
	return errors.Join(failures, err)
}

func (s *Tasks) reconcileDelivery(ctx context.Context, runID, id string) error {
	execution, err := s.Engine.DeliveryState(ctx, id)
	switch {
	case err != nil:
		return err
	case execution == engine.Missing:
		return s.Engine.StartDelivery(ctx, statemachine.DeliveryInput{Run: runID, Delivery: id})
	case execution == engine.Ended:
		return s.giveUp(ctx, runID, id)
	}
	return nil
}
