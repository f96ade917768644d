package service

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/cordon/cordon/internal/core/gate"
	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/store"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/outbound"
	"github.com/cordon/cordon/statemachine"
)

// Apply sends a dry run's planned writes, unchanged and in order, as a new
// run. A plan is applied once.
func (s *Service) Apply(ctx context.Context, caller Caller, id string) (*run.Record, error) {
	for try := 1; ; try++ {
		plan, setup, err := s.plan(ctx, caller, id)
		if err != nil {
			return nil, err
		}
		r := s.newRun(caller)
		r.Plan, r.MaxTurns, r.SafeMode, r.Listeners = plan.ID, statemachine.MaxTurns, plan.SafeMode, plan.Listeners
		r.Agent, r.AgentVersion, r.AgentDigest, r.Prompt, r.KeepUntil = plan.Agent, plan.AgentVersion, plan.AgentDigest, plan.Prompt, plan.KeepUntil
		if err := s.checkAllSecrets(ctx, r, setup); err != nil {
			return nil, err
		}
		err = s.create(ctx, r, setup, ledger.Origin{Plan: plan})
		if err == nil {
			return s.Ledger.Record(ctx, r.ID, "")
		}
		if !errors.Is(err, store.ErrConflict) || try == 3 {
			return nil, err
		}
	}
}

// CanApply says why the caller cannot apply a plan, or returns nil.
func (s *Service) CanApply(ctx context.Context, caller Caller, id string) error {
	_, _, err := s.plan(ctx, caller, id)
	return err
}

func (s *Service) plan(ctx context.Context, caller Caller, id string) (*run.Run, *run.Setup, error) {
	plan, err := s.head(ctx, caller, RoleApprove, id)
	if err != nil {
		return nil, nil, err
	}
	approvers, err := s.approvers(ctx, plan)
	if err != nil {
		return nil, nil, err
	}
	if err := plan.MayDecide(approvers, caller.Name, run.Approve); err != nil {
		return nil, nil, forbidden("%v", err)
	}
	switch expires := plan.ExpiryFrom(plan.EndedAt); {
	case !plan.DryRun:
		return nil, nil, conflict("run %s is not a dry run: make a plan with `cordon run --dry-run`", id)
	case plan.AppliedAs != "":
		return nil, nil, refuse(http.StatusConflict, "already_applied", "this plan was already applied, as run %s: nothing is sent twice", plan.AppliedAs)
	case plan.Status != run.Succeeded:
		return nil, nil, conflict("run %s is %s, so its plan is not complete: only a dry run that succeeded can be applied", id, plan.Status)
	case !s.Ledger.Now().Before(expires):
		return nil, nil, conflict("this plan expired at %s: make a new one", expires.Format(time.RFC3339))
	}
	setup, err := s.Ledger.Setup(ctx, id)
	if err != nil {
		return nil, nil, err
	}
	calls, err := s.Ledger.Calls(ctx, id)
	if err != nil {
		return nil, nil, err
	}
	for _, c := range calls {
		spec, _, _ := setup.Tool(c.Tool)
		switch {
		case c.Status != run.CallPreviewed:
		case c.Effect != tool.Write:
			return nil, nil, conflict("the read %s was only previewed, so this plan rests on data that the model never saw: make it again with --allow-reads", c.ID)
		case outbound.IsSecret(spec.BaseURL+spec.URL) && setup.SecretOrigins[spec.Name] == "":
			return nil, nil, conflict("this plan does not say where %s goes, since the secret URL of tool %s was not set: set it, and make the plan again", c.ID, spec.Name)
		}
	}
	if plan.Writes[run.CallPreviewed] == 0 {
		return nil, nil, conflict("this plan has no writes, so there is nothing to apply")
	}
	return plan, setup, s.checkStillAllowed(ctx, plan, *setup, calls)
}

// checkStillAllowed puts a stored agent's plan through the gate of its latest
// version. Removing or tightening an agent must not leave its plans as a way round.
func (s *Service) checkStillAllowed(ctx context.Context, plan *run.Run, setup run.Setup, calls []*run.Call) error {
	v, err := s.Ledger.AgentOf(ctx, plan)
	switch {
	case err != nil || plan.AgentVersion == 0 || v != nil && v.Number == plan.AgentVersion:
		return err
	case v == nil:
		return conflict("agent %s has been removed since this plan was made: push it, and make a new plan", plan.Agent)
	}
	setup.Agent, setup.Definitions = v.Agent, v.Catalog.Definitions
	g := gate.Gate{Ledger: s.Ledger, Preparers: s.Preparers, Network: s.Network}
	head := run.Run{ID: plan.ID, SafeMode: plan.SafeMode, Writes: plan.Writes} // with all of its room
	var pass *gate.Pass
	for i, planned := range calls {
		if i == 0 || planned.Turn != calls[i-1].Turn {
			if pass, err = g.Begin(ctx, &head, &setup, planned.Turn); err != nil {
				return err
			}
		}
		if planned.Status == run.CallPreviewed {
			arguments, err := s.Ledger.Load(ctx, planned.Arguments)
			now := *planned
			if err = cmp.Or(err, pass.Prepare(ctx, &now, arguments)); err != nil {
				return err
			}
			if !now.Status.Ended() && now.Fingerprint != planned.Fingerprint {
				now.Reason = "It would now be another request."
			}
			if now.Reason != "" {
				return conflict("agent %s is now at version %d, which would not send %s: make a new plan. %s", plan.Agent, v.Number, planned.ID, now.Reason)
			}
		}
		pass.Passed(planned)
	}
	return nil
}
