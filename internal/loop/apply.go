package loop

import (
	"context"
	"fmt"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/statemachine"
)

// planTurn stands in for the model in an apply. Its turn N holds the writes
// that the plan's turn N previewed, under the same ids and digests.
func (s *Tasks) planTurn(ctx context.Context, state *run.State, _ *run.Setup) (func(*run.State), error) {
	r, turn := state.Run, state.Run.Turn+1
	previewed, err := s.Ledger.Calls(ctx, r.Plan)
	if err != nil {
		return nil, err
	}
	var calls []*run.Call
	finished := true
	for _, planned := range previewed {
		if planned.Effect != tool.Write || planned.Status != run.CallPreviewed || planned.Turn < turn {
			continue
		}
		finished = false
		if planned.Turn == turn {
			calls = append(calls, &run.Call{
				ID: planned.ID, Turn: turn, Tool: planned.Tool, Effect: planned.Effect, Prepared: planned.Prepared,
				Status: run.CallPending, Route: statemachine.RouteRequest,
			})
		}
	}
	switch {
	case !finished:
		return func(s *run.State) { s.AddPlanned(turn, calls) }, nil
	case r.StoppedAt != "":
		return endWith(run.Failure("apply_stopped", fmt.Sprintf("The plan stopped at %s, which did not succeed. The writes after it were not sent.", r.StoppedAt))), nil
	default:
		return endWith(&run.Ending{Status: run.Succeeded}), nil
	}
}
