package loop

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/statemachine"
)

// An execution keeps its definition while the functions are redeployed under it.
// The definition of format 1 has a Map with a task or two for each call, and these
// are those tasks.

// format1Calls keeps such an execution within Step Functions' history.
const format1Calls = 16

func (t *Tasks) format1(ctx context.Context, task statemachine.Task) (any, error) {
	switch task.Name {
	case "think":
		return t.format1Think(ctx, task)
	case "time_left":
		c, err := t.Ledger.Call(ctx, task.Run, task.Call)
		if err != nil || c.Approval == nil {
			return statemachine.TimeLeft{Seconds: 1}, err
		}
		return statemachine.TimeLeft{Seconds: secondsUntil(c.Approval.ExpiresAt, t.Ledger.Now())}, nil
	case "await":
		return nil, t.wait(ctx, task)
	case "request", "record_code":
		return nil, t.format1Call(ctx, task)
	}
	return nil, fmt.Errorf("there is no task named %q", task.Name)
}

func (t *Tasks) format1Think(ctx context.Context, task statemachine.Task) (statemachine.Thought, error) {
	thought := statemachine.Thought{Calls: []statemachine.Call{}}
	if err := t.think(ctx, task, format1Calls); err != nil {
		return thought, err
	}
	s, err := t.newSender(ctx, task.Run, task.Turn)
	if err != nil || s.head.Turn != task.Turn || s.head.Stopping() {
		return thought, err
	}
	thought.More = true
	err = s.handle.Look(ctx, func(state *run.State) {
		for _, c := range state.Rest() {
			route := statemachine.RouteRequest
			if c.Effect == tool.None {
				route = statemachine.RouteCode
			} else if c.Approval != nil {
				route = statemachine.RouteApproval
			}
			if !c.Status.Ended() {
				thought.Calls = append(thought.Calls, statemachine.Call{ID: c.ID, Route: route})
			}
		}
	})
	return thought, cmp.Or(err, s.stageNext(ctx))
}

func (t *Tasks) format1Call(ctx context.Context, task statemachine.Task) error {
	turn, _, _ := run.ParseCallID(task.Call)
	s, err := t.newSender(ctx, task.Run, turn)
	if err != nil {
		return err
	}
	if task.Name == "record_code" {
		err = s.recordCode(ctx, task.Call)
	} else {
		s.ends = time.Time{} // the Map moves on whether or not the call has ended
		err = s.sendCall(ctx, task.Call)
	}
	if err != nil {
		return err
	}
	return s.stageNext(ctx)
}

// stageNext leaves the job of the next call, if that is code: the Map has no task of its own for that.
func (s *sender) stageNext(ctx context.Context) error {
	for {
		var next *run.Call
		err := s.handle.Look(ctx, func(state *run.State) {
			if c := state.Next(); c != nil && c.Effect == tool.None {
				next = new(*c)
			}
		})
		if next == nil {
			return err
		}
		if staged, err := s.stageCode(ctx, next); staged || err != nil {
			return err
		}
	}
}
