package asl

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/cordon/cordon/internal/store"
	"github.com/cordon/cordon/statemachine"
)

// Drive runs the named execution until it ends, waits for a token, or waits to
// retry. If it returns an error, ctx's included, the execution is as it was last
// saved, and the next Drive runs the interrupted task again.
//
// Two Drives of one execution keep its journal right, but run its tasks twice.
func (e *Engine) Drive(ctx context.Context, name string) error {
	x, err := e.load(ctx, name)
	for err == nil && e.isDue(x) {
		if err := e.step(ctx, x); err != nil {
			return err
		}
		// Work that is done is saved even on the way out. A conflict is a Wake,
		// which is among what is then loaded.
		if err = e.save(context.WithoutCancel(ctx), x); errors.Is(err, store.ErrConflict) {
			x, err = e.load(ctx, name)
		}
	}
	return err
}

// Settle drives executions, one at a time, until none is due. It returns when
// one next will be, or the zero time if all have ended.
func (e *Engine) Settle(ctx context.Context) (time.Time, error) {
	for {
		names, err := e.Due(ctx)
		if err != nil {
			return time.Time{}, err
		}
		if len(names) == 0 {
			return e.nextDue(ctx)
		}
		for _, name := range names {
			if err := e.Drive(ctx, name); err != nil {
				return time.Time{}, err
			}
		}
	}
}

func (e *Engine) isDue(x *execution) bool { return !x.Ended && !x.due().After(e.config.Now()) }

func (e *Engine) step(ctx context.Context, x *execution) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	switch now := e.config.Now(); {
	case x.Task.Woken:
		x.complete(map[string]any{}, nil, now)
		return nil
	case x.Task.Token != "" && !now.Before(x.Task.Deadline):
		x.complete(nil, &failure{Error: errTimeout}, now)
		return nil
	}

	var result any
	payload, f := x.payload()
	if f == nil {
		var err error
		// Neither an interruption nor a full disk is the task's fault, so they use up no attempt.
		switch result, err = e.invoke(ctx, payload); {
		case err != nil && ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, store.ErrFull):
			return err
		case err != nil:
			f = functionFailure(err)
		}
	}
	if f == nil && x.Task.Token != "" {
		x.Task.Waiting = true
		return nil
	}
	x.complete(map[string]any{"Payload": result}, f, e.config.Now())
	return nil
}

// invoke passes the payload and the result through JSON, as Lambda does.
func (e *Engine) invoke(ctx context.Context, payload any) (result any, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("the task panicked: %v", p)
		}
	}()
	var task statemachine.Task
	data, err := encode(payload)
	if err == nil {
		err = json.Unmarshal(data, &task)
	}
	if err != nil {
		return nil, err
	}
	returned, err := e.config.Handler(ctx, task)
	if err == nil {
		data, err = encode(returned)
	}
	if err == nil {
		err = decode(data, &result)
	}
	return result, err
}
