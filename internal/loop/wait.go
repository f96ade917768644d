package loop

import (
	"context"

	"github.com/cordon/cordon/internal/loop/engine"
	"github.com/cordon/cordon/statemachine"
)

// wait parks a run until a person decides. A decision can arrive before the run
// has begun to wait. So each side stores its own half and then looks for the
// other's, and whichever comes second wakes the run.
func (t *Tasks) wait(ctx context.Context, task statemachine.Task) error {
	r, err := t.Ledger.Run(ctx, task.Run)
	if err == nil {
		err = t.Ledger.AddToken(ctx, r, task.Token)
	}
	if err != nil {
		return err
	}
	if r.Rounds > 0 {
		t.startDeliveries(ctx, r) // a round's: the send task starts no executions
	}
	return engine.WakeDue(ctx, t.Engine, t.Ledger, task.Run)
}
