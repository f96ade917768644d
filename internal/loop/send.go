package loop

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/statemachine"
)

// sender is one task's work on a turn's calls.
type sender struct {
	*Tasks
	handle *ledger.Handle
	setup  *run.Setup
	vault  *secret.Vault
	head   run.Run // as the task found it

	ends time.Time    // when its function will be stopped, if ever
	kept atomic.Int64 // bytes of results that it has stored
}

func (t *Tasks) newSender(ctx context.Context, id string, turn int) (s *sender, err error) {
	s = &sender{Tasks: t, handle: t.Ledger.Open(id, turn), vault: secret.NewVault(t.Secrets)}
	if deadline, ok := ctx.Deadline(); ok {
		s.ends = t.Ledger.Now().Add(time.Until(deadline))
	}
	if s.setup, err = t.Ledger.Setup(ctx, id); err != nil {
		return nil, err
	}
	return s, s.handle.Look(ctx, func(state *run.State) { s.head = *state.Run })
}

// send sends all of a turn's calls that are ready, until it meets one that is
// undecided, or code, or the end of its time. It says what comes next.
func (t *Tasks) send(ctx context.Context, task statemachine.Task) (statemachine.Sent, error) {
	s, err := t.newSender(ctx, task.Run, task.Turn)
	if err == nil && task.Call != "" {
		err = s.recordCode(ctx, task.Call)
	}
	for err == nil {
		var ready []run.Call
		after := statemachine.NextThink
		err = s.handle.Look(ctx, func(state *run.State) {
			if state.Run.Stopping() || state.Run.Turn != task.Turn {
				after = statemachine.NextFinish
			}
			for c := range state.Ready() {
				if c.Turn == task.Turn {
					ready = append(ready, *c)
				}
			}
		})
		switch now := t.Ledger.Now(); {
		case err != nil:
		case len(ready) == 0:
			return statemachine.Sent{Next: after}, nil
		case ready[0].Undecided(now):
			return statemachine.Sent{Next: statemachine.NextWait, Seconds: secondsUntil(ready[0].Approval.ExpiresAt, now)}, nil
		case ready[0].Effect == tool.None:
			var staged bool
			if staged, err = s.stageCode(ctx, &ready[0]); staged {
				return statemachine.Sent{Next: statemachine.NextCode, Call: jobKey(&ready[0])}, err
			}
		case !s.hasTimeFor(&ready[0]):
			return statemachine.Sent{Next: statemachine.NextSend}, nil
		case len(ready) == 1:
			err = s.sendCall(ctx, ready[0].ID)
		default:
			err = s.sendSideBySide(ctx, ready)
		}
	}
	return statemachine.Sent{}, err
}

func secondsUntil(t, now time.Time) int { return max(1, int(math.Ceil(t.Sub(now).Seconds()))) }

// hasTimeFor keeps a task from claiming a call that it could be stopped in the middle of.
func (s *sender) hasTimeFor(c *run.Call) bool {
	spec, _, _ := s.setup.Tool(c.Tool)
	return s.ends.IsZero() || s.Ledger.Now().Add(s.Kinds.Timeout(spec)+reportMargin).Before(s.ends)
}

// sendSideBySide starts each tool's reads in order, as many at once as it allows.
func (s *sender) sendSideBySide(ctx context.Context, reads []run.Call) error {
	queues := map[string][]string{}
	for _, c := range reads {
		spec, _, _ := s.setup.Tool(c.Tool)
		queues[spec.Name] = append(queues[spec.Name], c.ID)
	}
	// A failure starts no more, and lets those on their way end.
	group, failed := errgroup.WithContext(ctx)
	for name, queue := range queues {
		spec, _ := s.setup.Agent.Tool(name)
		var taken atomic.Int64
		for range min(s.Kinds.Concurrency(spec), len(queue)) {
			group.Go(func() (err error) {
				defer func() {
					if fault := recover(); fault != nil {
						err = fmt.Errorf("the task panicked: %v", fault)
					}
				}()
				for err == nil && failed.Err() == nil {
					i := int(taken.Add(1)) - 1
					if i >= len(queue) {
						break
					}
					err = s.sendCall(ctx, queue[i])
				}
				return cmp.Or(err, ctx.Err())
			})
		}
	}
	return group.Wait()
}

// sendCall returns once the call has ended, or there is no time left for it.
func (s *sender) sendCall(ctx context.Context, id string) error {
	for {
		c, err := s.call(ctx, id)
		if err != nil || c.Status.Ended() || !s.hasTimeFor(&c) {
			return err
		}
		if err := s.attempt(ctx, &c); err != nil {
			return err
		}
	}
}

// call returns a copy of a call, as it was last read or changed.
func (s *sender) call(ctx context.Context, id string) (c run.Call, err error) {
	err = s.handle.Look(ctx, func(state *run.State) {
		if found := state.Call(id); found != nil {
			c = *found
		}
	})
	if err == nil && c.ID == "" {
		err = fmt.Errorf("run %s has no call %.80q in this turn", s.head.ID, id)
	}
	return c, err
}
