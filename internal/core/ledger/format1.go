package ledger

import (
	"context"
	"slices"

	"github.com/cordon/cordon/internal/core/run"
)

// Format 1 kept each call as an item of its own, call/TT/PP, with its task tokens.
// Those are never rewritten: a run that goes on adds its changes on top of them.

// upgrade fills in what a head of format 1 lacks.
func upgrade(r *run.Run) {
	if r.FirstTurn > 0 {
		return
	}
	r.FirstTurn, r.Announced = r.Turn+1, len(r.Deliveries)
	if !slices.ContainsFunc(r.Deliveries, (*run.Delivery).Pending) {
		r.Settled = r.Announced
	}
}

// format1Calls returns those of a turn's calls, or of AllTurns', that format 1 stored.
func (l *Ledger) format1Calls(ctx context.Context, r *run.Run, turn int) (calls []*run.Call, whole bool, err error) {
	if r.FirstTurn == 1 || turn >= r.FirstTurn {
		return nil, true, nil
	}
	items, err := list[struct {
		run.Call
		Saves int
	}](ctx, l, "run/"+r.ID, turnPrefix("call", turn))
	if err != nil {
		return nil, false, err
	}
	saves := 0
	for _, item := range items {
		if calls = append(calls, &item.Call); item.Turn == r.Turn {
			saves += item.Saves
		}
	}
	// Calls past a turn's sixteenth were skipped, and kept with its reply.
	replies, err := list[struct{ Overflow []*run.Call }](ctx, l, "run/"+r.ID, turnPrefix("turn", turn))
	for _, reply := range replies {
		calls = append(calls, reply.Overflow...)
	}
	slices.SortFunc(calls, func(a, b *run.Call) int { return run.CompareCallIDs(a.ID, b.ID) })
	return calls, saves == r.CallSaves || turn != r.Turn && turn != AllTurns, err
}

// format1Tokens returns the task tokens that format 1 stored with the latest turn's calls.
func (l *Ledger) format1Tokens(ctx context.Context, r *run.Run) (tokens []string, err error) {
	if r.CallSaves == 0 {
		return nil, nil
	}
	type approval struct {
		Tokens []string `json:"task_tokens"`
	}
	calls, err := list[struct{ Approval approval }](ctx, l, "run/"+r.ID, turnSort("call", r.Turn))
	for _, c := range calls {
		tokens = append(tokens, c.Approval.Tokens...)
	}
	return tokens, err
}
