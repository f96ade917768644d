package loop

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/cordon/cordon/internal/base/budget"
	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/rules"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/tool"
)

const (
	// reportMargin is the part of a claim that is kept for storing the outcome.
	reportMargin = 10 * time.Second

	claimPoll   = 250 * time.Millisecond
	resendDelay = time.Second
)

// attempt bids for the call once, and sends it if the bid is granted.
func (s *sender) attempt(ctx context.Context, c *run.Call) error {
	ctx, end := budget.Begin(ctx)
	defer end()
	// Whatever can fail for a passing reason comes before the claim.
	spec, def, _ := s.setup.Tool(c.Tool)
	// So does this wait: a cancel cannot stop a call that is claimed.
	if memory := s.Kinds[spec.Type].Memory; memory > 0 {
		if err := budget.Take(ctx, memory); err != nil {
			return err
		}
	}
	req, err := s.Ledger.Request(ctx, &c.Prepared)
	if err != nil {
		return err
	}
	env, err := s.toolEnv(ctx, spec)
	if err != nil {
		return err
	}

	bid := run.Bid{Attempt: rand.Text(), Digest: c.Digest(), Window: s.Kinds.Timeout(spec) + reportMargin, Alone: s.Alone}
	var grant run.Grant
	var deadline time.Time
	err = s.insist(ctx, func() error {
		return s.handle.Update(ctx, func(state *run.State) error {
			if grant = state.Claim(state.Call(c.ID), bid); grant == run.Granted {
				deadline = state.Call(c.ID).Claim.Deadline
			}
			return nil
		})
	})
	if err != nil || grant == run.Over {
		return err
	}
	if grant == run.Later {
		return s.sleep(ctx, claimPoll)
	}

	// An interrupt does not cut a write short, which would make it unknown.
	detached := context.WithoutCancel(ctx)
	sending := detached
	if env.Approved = c.Approval != nil; c.Harmless() {
		sending = ctx
	}
	outcome := s.dispatch(sending, deadline.Sub(s.Ledger.Now())-reportMargin, spec, def, req, env)
	if sending.Err() != nil {
		return sending.Err()
	}
	// Scrubbing comes first, since an expression's error quotes part of a value.
	outcome = s.withinQuota(c.Harmless(), holdToSuccess(detached, scrub(outcome, env.Secrets), spec.Success, req))
	var ended bool
	err = s.insist(detached, func() error {
		receipt, err := s.keep(detached, outcome)
		if err != nil {
			return err
		}
		return s.handle.Update(detached, func(state *run.State) error {
			state.Report(state.Call(c.ID), bid.Attempt, spec.Name, receipt)
			ended = state.Call(c.ID).Status.Ended()
			return nil
		})
	})
	if err == nil && !ended {
		err = s.sleep(ctx, resendDelay)
	}
	return err
}

// toolEnv reads every tool's secrets into the vault, since one server can echo
// what another was sent. One that is missing fails the send that needs it.
func (s *sender) toolEnv(ctx context.Context, spec agent.Tool) (env tool.Env, err error) {
	env = tool.Env{Network: s.Network, Secrets: s.vault}
	for _, entry := range s.setup.Agent.Tools {
		for _, name := range tool.Secrets(entry) {
			_, err := env.Secrets.Get(ctx, name)
			if _, missing := errors.AsType[*secret.MissingError](err); err != nil && !missing {
				return env, err
			}
		}
	}
	var head run.Run
	if err = s.handle.Look(ctx, func(state *run.State) { head = *state.Run }); err == nil {
		env.Session, err = s.Ledger.Session(ctx, &head, spec.Name)
	}
	return env, err
}

func (s *sender) dispatch(ctx context.Context, left time.Duration, spec agent.Tool, def tool.Definition, req tool.Request, env tool.Env) (outcome tool.Outcome) {
	send := s.Kinds[spec.Type].Send
	switch {
	case send == nil:
		return tool.Outcome{Status: tool.Failed, Reason: "Not sent: this stack cannot run tools of type " + spec.Type + "."}
	case left <= 0:
		return tool.Outcome{Status: tool.Failed, Reason: "Not sent: its claim ran out first."}
	}
	ctx, cancel := budget.WithTimeout(ctx, left)
	defer cancel()
	defer func() {
		if fault := recover(); fault != nil {
			outcome = tool.Outcome{Status: tool.Unknown, Reason: fmt.Sprintf("The tool broke down: %v.", fault)}
		}
	}()
	return send(ctx, spec, def, req, env)
}

// holdToSuccess lets the tool's success expression overrule the default, if the server answered.
func holdToSuccess(ctx context.Context, o tool.Outcome, expr string, req tool.Request) tool.Outcome {
	if expr == "" || o.Result == nil || o.Status != tool.Succeeded && o.Status != tool.Failed {
		return o
	}
	response := o.Result
	if o.Artifact != nil {
		response = run.WithMember(response, o.ArtifactField, run.Whole(o.Artifact.Data, formOf(o.Artifact, o.ArtifactField)))
	}
	values, _ := text.MeasureJSON(response)
	_ = budget.Take(ctx, min(values, tool.MaxValues)*budget.PerValue) // ctx never ends
	facts, err := rules.Inspect(req)
	var succeeded bool
	if err == nil {
		succeeded, err = rules.ToolSucceeded(expr, facts, response)
	}
	switch {
	case err != nil:
		o.Status, o.Reason = tool.Unknown, fmt.Sprintf("The server answered, but the tool's success condition (%s) could not be evaluated: %v.", expr, err)
	case succeeded && o.Status == tool.Failed:
		o.Status, o.Reason = tool.Succeeded, ""
	case !succeeded && o.Status == tool.Succeeded:
		o.Status, o.Reason = tool.Failed, fmt.Sprintf("The server answered, but the tool's success condition (%s) is false.", expr)
	}
	return o
}
