// Package loop holds the handlers of the state machines' trusted tasks.
//
// Any task may run twice, late, or at the same time as itself. Each therefore
// starts from what is stored, and changes it only through run.State.
package loop

import (
	"context"
	"crypto/ed25519"
	"time"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/core/gate"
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
	Engine engine.Engine // think, wait, finish and sweep

	Secrets secret.Source // think, send, deliver
	Network egress.Policy // think, send, deliver

	Kinds tool.Kinds // think, send

	// For think. Getenv finds a provider's usual key, and is nil on AWS.
	Providers    map[string]provider.Open
	ModelNetwork egress.Policy
	Getenv       func(string) string

	// For send. Alone says that tasks of one run never overlap, as under the
	// local stack's file lock: a claim found unfinished is then a dead process's.
	Alone bool

	// For finish and sweep.
	SigningKey ed25519.PrivateKey

	// Sleep defaults to waiting on the real clock.
	Sleep func(ctx context.Context, d time.Duration) error
}

// Handle is the engine.Handler of every task but code.
func (t *Tasks) Handle(ctx context.Context, task statemachine.Task) (any, error) {
	switch task.Name {
	case "turn":
		return nil, t.think(ctx, task, run.CallsPerReply)
	case "send":
		return t.send(ctx, task)
	case "wait":
		return nil, t.wait(ctx, task)
	case "finish":
		return nil, t.finish(ctx, task)
	case "deliver", "give_up":
		return nil, t.deliver(ctx, task)
	case "sweep":
		if task.Run != "" {
			return nil, t.Reconcile(ctx, task.Run)
		}
		return nil, t.Sweep(ctx)
	}
	return t.format1(ctx, task)
}

func (t *Tasks) gate() *gate.Gate {
	return &gate.Gate{Ledger: t.Ledger, Kinds: t.Kinds, Network: t.Network}
}

func (t *Tasks) sleep(ctx context.Context, d time.Duration) error {
	if t.Sleep != nil {
		return t.Sleep(ctx, d)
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
func (t *Tasks) insist(ctx context.Context, operation func() error) (err error) {
	for _, wait := range []time.Duration{50 * time.Millisecond, 500 * time.Millisecond, 2 * time.Second} {
		if err = operation(); err == nil || t.sleep(ctx, wait) != nil {
			return err
		}
	}
	return operation()
}
