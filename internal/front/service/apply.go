package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/cordon/cordon/internal/core/gate"
	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/store"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/outbound"
	"github.com/cordon/cordon/statemachine"
)

// Applying is what a caller may say of an apply.
type Applying struct {
	Except []string `json:"except,omitempty"` // writes to leave out
}

// Apply sends a dry run's planned writes, unchanged and in order, as a new
// run. A plan is applied once.
func (s *Service) Apply(ctx context.Context, caller Caller, id string, except ...string) (*run.Record, error) {
	for try := 1; ; try++ {
		plan, setup, err := s.plan(ctx, caller, id, except)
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
	_, _, err := s.plan(ctx, caller, id, nil)
	return err
}

func (s *Service) plan(ctx context.Context, caller Caller, id string, except []string) (*run.Run, *run.Setup, error) {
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
	calls, err := s.Ledger.Calls(ctx, id, ledger.AllTurns)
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
	setup.Except = slices.Compact(slices.Sorted(slices.Values(except)))
	drafts := gate.Planned(calls, setup.Except)
	for _, id := range setup.Except {
		if !slices.ContainsFunc(drafts, func(d gate.Draft) bool { return d.ID == id }) {
			return nil, nil, invalid("except has %.80q, which is not one of the plan's writes: `cordon show %s` lists them", id, plan.ID)
		}
	}
	if len(drafts) == len(setup.Except) {
		return nil, nil, conflict("this plan has no writes to send, so there is nothing to apply")
	}
	return plan, setup, s.checkStillAllowed(ctx, plan, *setup, drafts)
}

// checkStillAllowed admits a plan again if anything has changed, for a stored agent
// under its latest version. Removing or tightening an agent must not leave its plans as a way round.
func (s *Service) checkStillAllowed(ctx context.Context, plan *run.Run, setup run.Setup, drafts []gate.Draft) error {
	planned := setup
	v, err := s.Ledger.AgentOf(ctx, plan)
	pushed, because := v != nil && v.Number != plan.AgentVersion, "without the writes that are left out, the rules"
	switch {
	case err != nil:
		return err
	case v == nil && plan.AgentVersion > 0:
		return conflict("agent %s has been removed since this plan was made: push it, and make a new plan", plan.Agent)
	case pushed:
		setup.Agent, setup.Definitions = v.Agent, v.Catalog.Definitions
		because = fmt.Sprintf("agent %s is now at version %d, which", plan.Agent, v.Number)
	case len(setup.Except) == 0:
		return nil
	}
	// Turn by turn, since the gate bounds what one turn may hold.
	origin := gate.Origin{Run: &run.Run{ID: plan.ID, SafeMode: plan.SafeMode}, Setup: &setup}
	for turn := 1; turn <= plan.Turn; turn++ {
		batch := slices.DeleteFunc(slices.Clone(drafts), func(d gate.Draft) bool { return d.Turn != turn || d.Status.Ended() })
		for i := 0; pushed && i < len(batch); i++ {
			if batch[i].Written, err = s.Ledger.Load(ctx, batch[i].Arguments); err != nil {
				return err
			}
		}
		calls, err := s.gate().Admit(ctx, origin, batch)
		if err != nil {
			return err
		}
		for i, c := range calls {
			if c.Status.Ended() || c.Digest() != batch[i].Digest() || credentials(&setup, c) != credentials(&planned, c) {
				return conflict("%s would not send %s: make a new plan. %s", because, c.ID, cmp.Or(c.Reason, "It would now be another request."))
			}
		}
		origin.Before = append(origin.Before, calls...)
	}
	return nil
}

// credentials is what a call's entry adds as it is sent, and its digest does not cover.
func credentials(setup *run.Setup, c *run.Call) string {
	spec, _, _ := setup.Tool(c.Tool)
	hidden := []any{spec.Auth, spec.Secrets.Hosts}
	if url := spec.BaseURL + spec.URL; outbound.IsSecret(url) {
		hidden = append(hidden, url)
	}
	return string(run.JSON(hidden))
}
