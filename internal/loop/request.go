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
	"github.com/cordon/cordon/internal/core/gate"
	"github.com/cordon/cordon/internal/core/rules"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/statemachine"
)

const (
	// reportMargin is the part of a claim that is kept for storing the outcome.
	reportMargin = 10 * time.Second

	claimPoll   = 250 * time.Millisecond
	resendDelay = time.Second
)

// request sends one call if it can claim it, and returns once the call has ended.
func (s *Tasks) request(ctx context.Context, task statemachine.Task) error {
	setup, err := s.Ledger.Setup(ctx, task.Run)
	if err != nil {
		return err
	}
	state, err := s.Ledger.State(ctx, task.Run, task.Call)
	for err == nil && !state.Call(task.Call).Status.Ended() {
		state, err = s.attempt(ctx, state, setup, state.Call(task.Call))
	}
	if err != nil {
		return err
	}
	return s.stageCode(ctx, state, setup, task.Call)
}

// attempt bids for the call once, and sends it if the bid is granted.
func (s *Tasks) attempt(ctx context.Context, state *run.State, setup *run.Setup, c *run.Call) (*run.State, error) {
	ctx, end := budget.Begin(ctx)
	defer end()
	// Whatever can fail for a passing reason comes before the claim.
	runID := state.Run.ID
	spec, def, _ := setup.Tool(c.Tool)
	req, err := s.Ledger.Request(ctx, &c.Prepared)
	if err != nil {
		return nil, err
	}
	env, err := s.toolEnv(ctx, state.Run, setup, spec)
	if err != nil {
		return nil, err
	}
	timeout := tool.SendTimeout
	if spec.Type == agent.Browser {
		timeout *= 2
	}

	bid := run.Bid{Attempt: rand.Text(), Digest: c.Digest(), Window: timeout + reportMargin, Alone: s.Alone}
	var grant run.Grant
	err = s.insist(ctx, func() (err error) {
		state, err = s.Ledger.Update(ctx, runID, func(state *run.State) error {
			grant = state.Claim(state.Call(c.ID), bid)
			return nil
		}, c.ID)
		return err
	})
	if err != nil || grant == run.Over {
		return state, err
	}
	if grant == run.Later {
		return state, s.sleep(ctx, claimPoll)
	}

	// An interrupt does not cut a write short, which would make it unknown.
	detached := context.WithoutCancel(ctx)
	sending := detached
	harmless := state.Call(c.ID).Harmless()
	if env.Approved = state.Call(c.ID).Approval != nil; harmless {
		sending = ctx
	}
	left := state.Call(c.ID).Claim.Deadline.Sub(s.Ledger.Now()) - reportMargin
	sent := s.send(sending, left, spec, def, req, env)
	if sending.Err() != nil {
		return nil, sending.Err()
	}
	// Scrubbing comes first, since an expression's error quotes part of a value.
	sent = holdToSuccess(detached, scrub(sent, env.Secrets), spec.Success, req)
	head := state.Run
	err = s.insist(detached, func() error {
		outcome, err := s.keep(detached, head, harmless, sent)
		if err == nil {
			state, err = s.Ledger.Update(detached, runID, func(state *run.State) error {
				state.Report(state.Call(c.ID), bid.Attempt, spec.Name, outcome)
				return nil
			}, c.ID)
		}
		return err
	})
	if err == nil && !state.Call(c.ID).Status.Ended() {
		err = s.sleep(ctx, resendDelay)
	}
	return state, err
}

// toolEnv reads every tool's secrets into the vault, since one server can echo
// what another was sent. One that is missing fails the send that needs it.
func (s *Tasks) toolEnv(ctx context.Context, r *run.Run, setup *run.Setup, spec agent.Tool) (env tool.Env, err error) {
	env = tool.Env{Network: s.Network, Secrets: secret.NewVault(s.Secrets)}
	for _, t := range setup.Agent.Tools {
		for _, name := range gate.Secrets(t) {
			_, err := env.Secrets.Get(ctx, name)
			if _, missing := errors.AsType[*secret.MissingError](err); err != nil && !missing {
				return env, err
			}
		}
	}
	env.Session, err = s.Ledger.Load(ctx, r.Sessions[spec.Name])
	return env, err
}

func (s *Tasks) send(ctx context.Context, left time.Duration, spec agent.Tool, def tool.Definition, req tool.Request, env tool.Env) (outcome tool.Outcome) {
	sender, ok := s.Senders[spec.Type]
	switch {
	case !ok:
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
	return sender(ctx, spec, def, req, env)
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
