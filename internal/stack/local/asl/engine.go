package asl

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/loop/engine"
	"github.com/cordon/cordon/internal/store"
	"github.com/cordon/cordon/statemachine"
)

// Config configures an Engine. Store and Handler are required.
type Config struct {
	// Store is the journal. The engine's partitions begin with "asl#".
	Store store.Store

	// Handler runs every task.
	Handler engine.Handler

	// Agent is the definition with which runs start. The default is statemachine.Agent.
	Agent string

	// Now is the clock. The default is time.Now.
	Now func() time.Time

	// Ready is told of an execution that was started or woken, and so should be driven.
	Ready func(execution string)

	// Visit is told of each state that was entered, once that is saved.
	Visit func(execution, state string)
}

// Engine is an engine.Engine that keeps its executions in a store. It starts no
// goroutine and never sleeps: nothing runs until Drive or Settle is called.
type Engine struct {
	config         Config
	agent, deliver func() (*machine, error)
	stored         sync.Map // digest → *machine, for the definitions known to be in the store
}

// NewEngine returns an Engine that carries on with whatever the store holds.
func NewEngine(config Config) *Engine {
	if config.Now == nil {
		config.Now = time.Now
	}
	if config.Ready == nil {
		config.Ready = func(string) {}
	}
	if config.Visit == nil {
		config.Visit = func(string, string) {}
	}
	return &Engine{
		config:  config,
		agent:   sync.OnceValues(func() (*machine, error) { return parse(cmp.Or(config.Agent, statemachine.Agent)) }),
		deliver: sync.OnceValues(func() (*machine, error) { return parse(statemachine.Deliver) }),
	}
}

// RunName is the name of a run's execution.
func RunName(run string) string { return "run/" + run }

// DeliveryName is the name of a delivery's execution.
func DeliveryName(delivery string) string { return "delivery/" + delivery }

// StartRun implements engine.Engine.
func (e *Engine) StartRun(ctx context.Context, in statemachine.RunInput) error {
	return e.startReady(ctx, e.agent, RunName(in.Run), in)
}

// StartDelivery implements engine.Engine.
func (e *Engine) StartDelivery(ctx context.Context, in statemachine.DeliveryInput) error {
	return e.startReady(ctx, e.deliver, DeliveryName(in.Delivery), in)
}

func (e *Engine) startReady(ctx context.Context, definition func() (*machine, error), name string, input any) error {
	m, err := definition()
	if err == nil {
		err = e.start(ctx, m, name, input)
	}
	if err != nil {
		return fmt.Errorf("start %s: %w", name, err)
	}
	e.config.Ready(name)
	return nil
}

// A token is its execution's name, this, and random text.
const tokenSeparator = " "

// Wake implements engine.Engine.
func (e *Engine) Wake(ctx context.Context, token string) error {
	name, _, _ := strings.Cut(token, tokenSeparator)
	for name != "" {
		x, err := e.load(ctx, name)
		if errors.Is(err, store.ErrNotFound) || err == nil && x.Task.Token != token {
			break
		}
		if err == nil && !x.Task.Woken {
			x.Task.Woken = true
			err = e.save(ctx, x)
		}
		if err == nil {
			e.config.Ready(name)
			break
		}
		if !errors.Is(err, store.ErrConflict) {
			return fmt.Errorf("wake %s: %w", name, err)
		}
	}
	return nil
}

// Status is where an execution stands.
type Status struct {
	State engine.State
	Input json.RawMessage

	// Due says that Drive has something to do now. Otherwise, a running
	// execution waits for a token if AwaitsToken is set, or else to retry.
	Due, AwaitsToken bool

	// Failure is why an execution failed.
	Failure *statemachine.Failure
}

// Status describes the named execution.
func (e *Engine) Status(ctx context.Context, name string) (Status, error) {
	x, err := e.load(ctx, name)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return Status{State: engine.Missing}, nil
	case err != nil:
		return Status{}, err
	case x.Ended:
		return Status{State: engine.Ended, Input: x.Input, Failure: x.Failure}, nil
	}
	due := e.isDue(x)
	return Status{State: engine.Running, Input: x.Input, Due: due, AwaitsToken: !due && x.Task.Waiting}, nil
}

// RunState implements engine.Engine.
func (e *Engine) RunState(ctx context.Context, run string) (engine.State, error) {
	status, err := e.Status(ctx, RunName(run))
	return status.State, err
}

// DeliveryState implements engine.Engine.
func (e *Engine) DeliveryState(ctx context.Context, delivery string) (engine.State, error) {
	status, err := e.Status(ctx, DeliveryName(delivery))
	return status.State, err
}
