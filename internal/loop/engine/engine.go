// Package engine names what Cordon needs from whatever runs its state
// machines: Step Functions, or the local runner.
package engine

import (
	"context"

	"github.com/cordon/cordon/statemachine"
)

// Engine starts, wakes and inspects executions. Every method is safe to repeat.
type Engine interface {
	// StartRun starts the Agent machine, named in.Run. If an execution of that
	// name exists, running or not, it does nothing.
	StartRun(ctx context.Context, in statemachine.RunInput) error

	// StartDelivery does the same for the Deliver machine, named in.Delivery.
	StartDelivery(ctx context.Context, in statemachine.DeliveryInput) error

	// Wake completes the task that waits on token. It may be called from
	// inside that task. A token that is closed or unknown is not an error.
	Wake(ctx context.Context, token string) error

	// RunState and DeliveryState say where an execution stands.
	RunState(ctx context.Context, run string) (State, error)
	DeliveryState(ctx context.Context, delivery string) (State, error)
}

// State is where an execution stands.
type State string

// The states of an execution. Ended covers success, failure, abort and timeout.
const (
	Missing State = "missing"
	Running State = "running"
	Ended   State = "ended"
)

// Handler runs one task. Its result is encoded as JSON for the state machine.
type Handler func(ctx context.Context, task statemachine.Task) (any, error)
