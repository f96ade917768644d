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

// think takes one turn, unless it is stored already. Up to perReply of its calls may run.
func (t *Tasks) think(ctx context.Context, task statemachine.Task, perReply int) error {
	handle := t.Ledger.Open(task.Run, 0)
	var state *run.State // nothing changes it until the Update below
	if err := handle.Look(ctx, func(s *run.State) { state = s }); err != nil {
		return err
	}
	r := state.Run
	if r.Turn == task.Turn-1 && state.Next() == nil && !r.Stopping() {
		setup, err := t.Ledger.Setup(ctx, task.Run)
		if err != nil {
			return err
		}
		var change func(*run.State)
		if r.Plan != "" {
			change, err = t.planTurn(ctx, r, setup)
		} else {
			change, err = t.modelTurn(ctx, state, setup, perReply)
		}
		if err != nil {
			return err
		}
		err = t.insist(ctx, func() error {
			return handle.Update(ctx, func(latest *run.State) error {
				// A reply that arrives after a cancel is still paid for, and recorded.
				if r = latest.Run; r.Turn == task.Turn-1 && r.Ending == nil {
					change(latest)
				}
				return nil
			})
		})
		if err != nil {
			return err
		}
	}
	t.startDeliveries(ctx, r)
	return nil
}

func endWith(ending *run.Ending) func(*run.State) {
	return func(s *run.State) { s.Run.Ending = ending }
}

func (t *Tasks) admit(ctx context.Context, r *run.Run, setup *run.Setup, drafts []gate.Draft) ([]*run.Call, error) {
	if len(drafts) == 0 {
		return nil, nil
	}
	return t.gate().Admit(ctx, gate.Origin{Run: r, Setup: setup, Turn: r.Turn + 1}, drafts)
}

// modelTurn asks the model, admits its calls, and returns the change that stores all that.
func (t *Tasks) modelTurn(ctx context.Context, state *run.State, setup *run.Setup, perReply int) (func(*run.State), error) {
	r := state.Run
	if ending := overBudget(setup.Agent.Budget, r.Usage); ending != nil {
		return endWith(ending), nil
	}
	request, told, err := t.conversation(ctx, state, setup)
	if err != nil {
		return nil, err
	}
	// The conversation is not counted: it would be held for as long as the model takes.
	ctx, end := budget.Begin(ctx)
	defer end()
	turn := run.Turn{Number: r.Turn + 1, StartedAt: t.Ledger.Now()}
	began := time.Now()
	reply, ending, err := t.ask(ctx, r.ID, setup.Agent.Model, request)
	if err != nil || ending != nil {
		return endWith(ending), err
	}
	turn.DurationMS = float64(time.Since(began).Microseconds()) / 1000
	turn.Text, turn.Usage = text.Cut(strings.TrimSpace(reply.Text), 4<<10), usageOf(reply.Usage, setup.Agent.Model.Price)

	exchange := run.Exchange{Told: told, Message: reply.Message}
	if len(reply.Calls) == 0 || reply.Stop == provider.Refused {
		if ending, exchange.Feedback, err = t.conclude(ctx, r, setup, reply); err != nil {
			return nil, err
		}
	}
	drafts := make([]gate.Draft, len(reply.Calls))
	for i, use := range reply.Calls {
		c := run.Call{ID: run.CallID(turn.Number, i+1), Turn: turn.Number, ProviderID: use.ID, Tool: text.Cut(use.Name, 128), Effect: tool.None}
		c.Status, c.Reason = heldBack(r, setup, reply.Stop, i, perReply)
		drafts[i] = gate.Draft{Call: c, Written: append([]byte{}, use.Arguments...)}
	}
	calls, err := t.admit(ctx, r, setup, drafts)
	return func(s *run.State) {
		s.AddReply(turn, exchange, calls)
		s.Run.Ending = ending
	}, err
}

// heldBack returns how a call ends if it is not to be run, whatever it asks for.
func heldBack(r *run.Run, setup *run.Setup, stop provider.Stop, position, perReply int) (run.CallStatus, string) {
	switch {
	case stop == provider.Truncated:
		return run.CallInvalid, "Not run: the reply was cut off at its token limit. Make the call again, with less in one reply."
	case stop != provider.Complete:
		return run.CallInvalid, "Not run: the reply was " + string(stop) + ". Make the call again."
	case r.Turn+1 >= r.MaxTurns:
		return run.CallSkipped, "Not run: this was the last allowed turn."
	case r.CallsMade+position >= setup.Agent.CallLimit():
		return run.CallSkipped, fmt.Sprintf("Not run: this run has made all of its %d calls (max_calls). Answer now, and say what is left undone.", setup.Agent.CallLimit())
	case position >= perReply:
		return run.CallSkipped, fmt.Sprintf("Not run: a reply may have %d calls. Make it again in the next.", perReply)
	}
	return run.CallPending, ""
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
