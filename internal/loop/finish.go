package loop

import (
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
func (s *Tasks) finish(ctx context.Context, task statemachine.Task) error {
	r, err := s.Ledger.Run(ctx, task.Run)
	if err != nil {
		return err
	}
	ending := r.Ending
	switch {
	case ending == nil && task.Failure != nil:
		ending = run.Failure("internal", "The run could not go on. "+explain(task.Failure))
	case ending == nil:
		ending = outOfTurns(r)
	case ending.Status == run.Succeeded && !r.Status.Ended() && !r.DryRun && r.Plan == "":
		if ending, err = s.checkSuccess(ctx, r); err != nil {
			return err
		}
	}
	if err := s.publishKey(ctx); err != nil {
		return err
	}
	state, err := s.Ledger.Update(ctx, task.Run, func(state *run.State) error {
		state.Finish(*ending)
		if r := state.Run; !r.Sealed() {
			r.Seal = evidence.Sign(s.SigningKey, r.ID, r.Chain)
		}
		return nil
	})
	if err == nil {
		s.startDeliveries(ctx, state.Run)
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
func (s *Tasks) checkSuccess(ctx context.Context, r *run.Run) (*run.Ending, error) {
	setup, err := s.Ledger.Setup(ctx, r.ID)
	if err != nil || setup.Agent.Success == "" {
		return r.Ending, err
	}
	record, err := s.Ledger.Record(ctx, r.ID, "")
	if err != nil {
		return nil, err
	}
	if err := s.Ledger.AddOutput(ctx, record, r.Ending); err != nil {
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

func (s *Tasks) publishKey(ctx context.Context) error {
	return s.Ledger.PublishKey(ctx, evidence.FormatKey(s.SigningKey.Public().(ed25519.PublicKey)))
}
