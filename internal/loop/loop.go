// Package loop holds the handlers of the state machines' trusted tasks.
//
// Any task may run twice, late, or at the same time as itself. Each therefore
// starts from what is stored, and changes it only through run.State.
package loop

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"log/slog"
	"time"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/loop/engine"
	"github.com/cordon/cordon/internal/provider"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/statemachine"
)

// Tasks is what the tasks work with. A Lambda function sets only the fields
// that its own tasks use.
type Tasks struct {
	Ledger *ledger.Ledger
	Engine engine.Engine // all but request, record_code and the deliveries

	Secrets secret.Source // think, request, deliver
	Network egress.Policy // think, request, deliver

	// For think. Getenv finds a provider's usual key, and is nil on AWS.
	Providers    map[string]provider.Open
	ModelNetwork egress.Policy
	Getenv       func(string) string
	Preparers    map[string]tool.PrepareFunc

	// For request. Alone says that tasks of one run never overlap, as under the
	// local stack's file lock: a claim found unfinished is then a dead process's.
	Senders map[string]tool.SendFunc
	Alone   bool

	// For finish and sweep.
	SigningKey ed25519.PrivateKey

	// Sleep defaults to waiting on the real clock.
	Sleep func(ctx context.Context, d time.Duration) error
}

// Handle is the engine.Handler of every task but code.
func (s *Tasks) Handle(ctx context.Context, task statemachine.Task) (any, error) {
	switch task.Name {
	case "think":
		return s.think(ctx, task)
	case "time_left":
		return s.timeLeft(ctx, task)
	case "await":
		return nil, s.await(ctx, task)
	case "request":
		return nil, s.request(ctx, task)
	case "record_code":
		return nil, s.recordCode(ctx, task)
	case "finish":
		return nil, s.finish(ctx, task)
	case "deliver":
		return nil, s.deliver(ctx, task)
	case "give_up":
		return nil, s.giveUp(ctx, task.Run, task.Delivery)
	case "sweep":
		if task.Run != "" {
			return nil, s.Reconcile(ctx, task.Run)
		}
		return nil, s.Sweep(ctx)
	}
	return nil, fmt.Errorf("there is no task named %q", task.Name)
}

func (s *Tasks) sleep(ctx context.Context, d time.Duration) error {
	if s.Sleep != nil {
		return s.Sleep(ctx, d)
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// insist repeats a store operation whose failure would lose what only this
// process knows, such as the outcome of a send.
func (s *Tasks) insist(ctx context.Context, operation func() error) (err error) {
	for _, wait := range []time.Duration{50 * time.Millisecond, 500 * time.Millisecond, 2 * time.Second} {
		if err = operation(); err == nil || s.sleep(ctx, wait) != nil {
			return err
		}
	}
	return operation()
}

// startDeliveries never fails the run: the sweep starts whatever is lost here.
func (s *Tasks) startDeliveries(ctx context.Context, r *run.Run) {
	if err := engine.StartDeliveries(ctx, s.Engine, r); err != nil {
		slog.WarnContext(ctx, "delivery not started", "run", r.ID, "error", err)
	}
}
