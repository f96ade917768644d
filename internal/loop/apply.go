package loop

import (
	"context"
	"fmt"

	"github.com/cordon/cordon/internal/base/budget"
	"github.com/cordon/cordon/internal/core/gate"
	"github.com/cordon/cordon/internal/core/run"
)

// planTurn stands in for the model in an apply. Its turn N holds the writes
// that the plan's turn N previewed, under the same ids and digests.
func (t *Tasks) planTurn(ctx context.Context, r *run.Run, setup *run.Setup) (func(*run.State), error) {
	plan, err := t.Ledger.Run(ctx, r.Plan)
	if err != nil {
		return nil, err
	}
	taken := 0
	for _, n := range r.Writes {
		taken += n
	}
	switch {
	case taken < plan.Writes[run.CallPreviewed] && r.Turn < plan.Turn:
	case r.StoppedAt != "":
		return endWith(run.Failure("apply_stopped", fmt.Sprintf("The plan stopped at %s, which did not succeed. The writes after it were not sent.", r.StoppedAt))), nil
	default:
		return endWith(&run.Ending{Status: run.Succeeded}), nil
	}
	ctx, end := budget.Begin(ctx)
	defer end()
	previewed, err := t.Ledger.Calls(ctx, r.Plan, r.Turn+1)
	if err != nil {
		return nil, err
	}
	calls, err := t.admit(ctx, r, setup, gate.Planned(previewed, setup.Except))
	return func(s *run.State) { s.AddTurn(calls) }, err
}
