package loop

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/base/budget"
	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/gate"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/provider"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/statemachine"
)

// think takes one turn, unless it is stored already, and returns its calls.
func (s *Tasks) think(ctx context.Context, task statemachine.Task) (statemachine.Thought, error) {
	thought := statemachine.Thought{Calls: []statemachine.Call{}}
	state, err := s.Ledger.State(ctx, task.Run)
	if err != nil {
		return thought, err
	}
	setup, err := s.Ledger.Setup(ctx, task.Run)
	if err != nil {
		return thought, err
	}
	if isDue(state, task.Turn) {
		take := s.modelTurn
		if state.Run.Plan != "" {
			take = s.planTurn
		}
		change, err := take(ctx, state, setup)
		if err != nil {
			return thought, err
		}
		err = s.insist(ctx, func() (err error) {
			state, err = s.Ledger.Update(ctx, task.Run, func(latest *run.State) error {
				// A reply that arrives after a cancel is still paid for, and recorded.
				if latest.Run.Turn == task.Turn-1 && latest.Run.Ending == nil {
					change(latest)
				}
				return nil
			})
			return err
		})
		if err != nil {
			return thought, err
		}
	}
	if state.Run.Turn != task.Turn || state.Run.Stopping() {
		return thought, nil
	}

	thought.More = true
	for _, c := range state.Calls {
		if c.Route != "" {
			thought.Calls = append(thought.Calls, statemachine.Call{ID: c.ID, Route: c.Route})
		}
	}
	s.startDeliveries(ctx, state.Run)
	return thought, s.stageCode(ctx, state, setup, "")
}

func isDue(s *run.State, turn int) bool {
	return s.Run.Turn == turn-1 && s.Next() == nil && !s.Run.Stopping()
}

func endWith(ending *run.Ending) func(*run.State) {
	return func(s *run.State) { s.Run.Ending = ending }
}

// modelTurn asks the model, gates its calls, and returns the change that stores all that.
func (s *Tasks) modelTurn(ctx context.Context, state *run.State, setup *run.Setup) (func(*run.State), error) {
	r := state.Run
	if ending := overBudget(setup.Agent.Budget, r.Usage); ending != nil {
		return endWith(ending), nil
	}
	request, told, err := s.conversation(ctx, state, setup)
	if err != nil {
		return nil, err
	}
	// The conversation is not counted: it would be held for as long as the model takes.
	ctx, end := budget.Begin(ctx)
	defer end()
	turn := run.Turn{Number: r.Turn + 1, StartedAt: s.Ledger.Now()}
	began := time.Now()
	reply, ending, err := s.ask(ctx, r.ID, setup.Agent.Model, request)
	if err != nil || ending != nil {
		return endWith(ending), err
	}
	turn.DurationMS = float64(time.Since(began).Microseconds()) / 1000
	turn.Text, turn.Usage = text.Cut(strings.TrimSpace(reply.Text), 4<<10), usageOf(reply.Usage, setup.Agent.Model.Price)

	exchange := run.Exchange{Told: told, Message: reply.Message}
	if len(reply.Calls) == 0 || reply.Stop == provider.Refused {
		if ending, exchange.Feedback, err = s.conclude(ctx, r, setup, reply); err != nil {
			return nil, err
		}
	}
	calls, err := s.gateCalls(ctx, r, setup, reply)
	if err != nil {
		return nil, err
	}
	if len(calls) > run.MaxCalls {
		calls, turn.Overflow = calls[:run.MaxCalls], calls[run.MaxCalls:]
	}
	return func(s *run.State) {
		s.AddReply(turn, exchange, calls)
		s.Run.Ending = ending
	}, nil
}

func overBudget(limit agent.Budget, used run.Usage) *run.Ending {
	var message string
	switch tokens := used.InputTokens + used.OutputTokens; {
	case limit.Tokens > 0 && tokens >= limit.Tokens:
		message = fmt.Sprintf("The run has used %d tokens, and budget.tokens is %d.", tokens, limit.Tokens)
	case limit.USD > 0 && used.USD >= limit.USD:
		message = fmt.Sprintf("The run has cost $%.4f, and budget.usd is %g.", used.USD, limit.USD)
	default:
		return nil
	}
	return &run.Ending{Status: run.BudgetExceeded, Error: &run.Error{Code: string(run.BudgetExceeded), Message: message + " Raise the budget, or ask for less."}}
}

// usageOf prices cached input as any other, so it is a little high where a cache is used.
func usageOf(u provider.Usage, price *agent.Price) run.Usage {
	usage := run.Usage{InputTokens: max(u.Input, 0), OutputTokens: max(u.Output, 0), CacheReadTokens: max(u.CacheRead, 0)}
	if price != nil {
		usage.USD = (float64(usage.InputTokens)*price.Input + float64(usage.OutputTokens)*price.Output) / 1e6
	}
	return usage
}

func (s *Tasks) gateCalls(ctx context.Context, r *run.Run, setup *run.Setup, reply provider.Reply) ([]*run.Call, error) {
	if len(reply.Calls) == 0 {
		return nil, nil
	}
	turn := r.Turn + 1
	g := gate.Gate{Ledger: s.Ledger, Preparers: s.Preparers, Network: s.Network}
	pass, err := g.Begin(ctx, r, setup, turn)
	if err != nil {
		return nil, err
	}
	calls := make([]*run.Call, len(reply.Calls))
	for i, asked := range reply.Calls {
		c := &run.Call{ID: run.CallID(turn, i+1), Turn: turn, ProviderID: asked.ID, Tool: text.Cut(asked.Name, 128), Effect: tool.None}
		calls[i] = c
		// Calls a little past the limit are prepared only to record their effect.
		if i < 4*run.MaxCalls {
			if err := pass.Prepare(ctx, c, []byte(asked.Arguments)); err != nil {
				return nil, err
			}
		}
		if status, reason := heldBack(r, reply.Stop, i); status != "" {
			c.Status, c.Reason, c.Verdict = status, reason, nil
		} else if !c.Status.Ended() {
			route(r, c)
		}
		pass.Passed(c)
	}
	return calls, nil
}

// heldBack returns how a call ends if it is not to be run, whatever it asks for.
func heldBack(r *run.Run, stop provider.Stop, position int) (run.CallStatus, string) {
	switch {
	case stop == provider.Truncated:
		return run.CallInvalid, "Not run: the reply was cut off at its token limit. Make the call again, with less in one reply."
	case stop != provider.Complete:
		return run.CallInvalid, "Not run: the reply was " + string(stop) + ". Make the call again."
	case r.Turn+1 >= r.MaxTurns:
		return run.CallSkipped, "Not run: this was the last allowed turn."
	case position >= run.MaxCalls:
		return run.CallSkipped, fmt.Sprintf("Not run: a turn may have %d calls. Make it again in the next.", run.MaxCalls)
	}
	return "", ""
}

// route sends a call that the gate did not deny down its branch of the Map.
func route(r *run.Run, c *run.Call) {
	switch {
	case c.Effect == tool.None:
		c.Route = statemachine.RouteCode
	case r.DryRun && (c.Effect != tool.Read || !r.AllowReads || !c.Verdict.Allows()):
		c.Status, c.Reason = run.CallPreviewed, run.PreviewReason
	case c.Verdict.Allows():
		c.Route = statemachine.RouteRequest
	default:
		c.Route = statemachine.RouteApproval
	}
}
