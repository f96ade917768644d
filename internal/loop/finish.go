package loop

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"encoding/json"
	"fmt"

	"github.com/cordon/cordon/internal/core/evidence"
	"github.com/cordon/cordon/internal/core/rules"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/statemachine"
)

// finish is the only way that a run ends. It signs the run's evidence.
func (t *Tasks) finish(ctx context.Context, task statemachine.Task) error {
	r, err := t.Ledger.Run(ctx, task.Run)
	if err != nil {
		return err
	}
	ending := r.Ending
	switch {
	case ending == nil && task.Failure != nil && task.Failure.Error == statemachine.StepLimit:
		ending = run.Failure("step_limit", fmt.Sprintf(
			"The run has waited for a person or run code %d times. Decide a batch's calls together, or ask for less.", statemachine.MaxSteps))
	case ending == nil && task.Failure != nil:
		ending = run.Failure("internal", "The run could not go on. "+explain(task.Failure))
	case ending == nil:
		ending = outOfTurns(r)
	case ending.Status == run.Succeeded && !r.Status.Ended() && !r.DryRun && r.Plan == "":
		if ending, err = t.checkSuccess(ctx, r); err != nil {
			return err
		}
	}
	if err := cmp.Or(t.publishKey(ctx), t.Ledger.DropSessions(ctx, r)); err != nil {
		return err
	}
	r, err = t.Ledger.Update(ctx, task.Run, func(state *run.State) error {
		state.Finish(*ending)
		if r := state.Run; !r.Sealed() {
			r.Seal = evidence.Sign(t.SigningKey, r.ID, r.Chain)
		}
		return nil
	})
	if err == nil {
		t.startDeliveries(ctx, r)
	}
	return err
}

func explain(failure *statemachine.Failure) string {
	// Lambda wraps a handler's error in JSON.
	var wrapped struct {
		Message string `json:"errorMessage"`
	}
	if json.Unmarshal([]byte(failure.Cause), &wrapped) == nil && wrapped.Message != "" {
		return wrapped.Message
	}
	return failure.Error + ": " + failure.Cause
}

// checkSuccess holds the model's answer to the agent's success expression.
func (t *Tasks) checkSuccess(ctx context.Context, r *run.Run) (*run.Ending, error) {
	setup, err := t.Ledger.Setup(ctx, r.ID)
	if err != nil || setup.Agent.Success == "" {
		return r.Ending, err
	}
	record, err := t.Ledger.Record(ctx, r.ID, "")
	if err != nil {
		return nil, err
	}
	if err := t.Ledger.AddOutput(ctx, record, r.Ending); err != nil {
		return nil, err
	}
	record.Input = setup.Input // whole, however deep
	met, problem := rules.RunSucceeded(setup.Agent.Success, run.JSON(record))
	if met && problem == nil {
		return r.Ending, nil
	}
	verdict := "is false"
	if problem != nil {
		verdict = "could not be evaluated: " + problem.Error()
	}
	ending := run.Failure("success_not_met", fmt.Sprintf("The model answered, but the agent's success condition (%s) %s.", setup.Agent.Success, verdict))
	ending.Output, ending.OutputJSON = r.Ending.Output, r.Ending.OutputJSON
	return ending, nil
}

func (t *Tasks) publishKey(ctx context.Context) error {
	return t.Ledger.PublishKey(ctx, evidence.FormatKey(t.SigningKey.Public().(ed25519.PublicKey)))
}
