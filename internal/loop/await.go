package loop

import (
	"context"
	"math"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/loop/engine"
	"github.com/cordon/cordon/statemachine"
)

// timeLeft returns the timeout of the wait for an approval.
func (s *Tasks) timeLeft(ctx context.Context, task statemachine.Task) (statemachine.TimeLeft, error) {
	left := statemachine.TimeLeft{Seconds: 1}
	c, err := s.Ledger.Call(ctx, task.Run, task.Call)
	if err == nil && c.Approval != nil {
		left.Seconds = max(1, int(math.Ceil(c.Approval.ExpiresAt.Sub(s.Ledger.Now()).Seconds())))
	}
	return left, err
}

// await stores its token, then reads the decision. A decision does the
// reverse, so whichever comes second finds both.
func (s *Tasks) await(ctx context.Context, task statemachine.Task) error {
	state, err := s.Ledger.Update(ctx, task.Run, func(state *run.State) error {
		if c := state.Call(task.Call); c.Status == run.CallWaiting {
			c.Approval.AddToken(task.Token)
		}
		return nil
	}, task.Call)
	if err != nil {
		return err
	}
	if state.Call(task.Call).Status != run.CallWaiting {
		return s.Engine.Wake(ctx, task.Token)
	}
	return engine.WakeDue(ctx, s.Engine, state)
}
