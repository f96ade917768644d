package loop

import (
	"context"
	"errors"

	"github.com/cordon/cordon/internal/loop/engine"
	"github.com/cordon/cordon/internal/store"
	"github.com/cordon/cordon/statemachine"
)

// watched shows a test each item after its commit.
type watched struct {
	store.Store
	saw func(data string)
}

func (s watched) Commit(ctx context.Context, writes ...store.Write) error {
	err := s.Store.Commit(ctx, writes...)
	for _, w := range writes {
		s.saw(string(w.Data))
	}
	return err
}

// fault is what befalls one store write, callback, send or task.
type fault int

const (
	none        fault = iota
	fails             // it does not happen, and its caller is told
	unanswered        // it happens, and its caller is told that it failed
	diesBefore        // the process does nothing more
	diesAfter         //
	repeats           // it happens twice, as when an SDK retries
	stallsFirst       // the process is given up for lost, and carries on later
	stallsAfter       //
	faultKinds
)

var errInjected = errors.New("injected fault")

// process is one task or request. Only one runs at a time, so a seed always
// gives the same schedule.
type process struct {
	dead   bool
	paused chan struct{} // it has stalled or finished
	resume chan struct{}
}

type processKey struct{}

// chaos deals out the faults.
type chaos struct {
	choose  func(point int) fault
	points  int
	dealt   int
	stalled []*process
}

// spawn runs work as a process, until it finishes or stalls.
func (c *chaos) spawn(ctx context.Context, work func(context.Context) (any, error)) (any, error) {
	p := &process{paused: make(chan struct{}), resume: make(chan struct{})}
	var result any
	err := errInjected
	go func() {
		result, err = work(context.WithValue(ctx, processKey{}, p))
		p.paused <- struct{}{}
	}()
	if <-p.paused; p.dead {
		return nil, errInjected
	}
	return result, err
}

// revive lets the process that stalled first carry on.
func (c *chaos) revive() {
	if len(c.stalled) > 0 {
		p := c.stalled[0]
		c.stalled = c.stalled[1:]
		p.resume <- struct{}{}
		<-p.paused
	}
}

func (c *chaos) stall(p *process) {
	c.stalled = append(c.stalled, p)
	p.paused <- struct{}{}
	<-p.resume
}

// at performs an operation of a process, with that point's fault.
func (c *chaos) at(ctx context.Context, operation func() error) error {
	p, _ := ctx.Value(processKey{}).(*process)
	if p == nil {
		return operation()
	}
	if p.dead {
		return errInjected
	}
	c.points++
	f := c.choose(c.points)
	if f != none {
		c.dealt++
	}
	switch f {
	case fails, diesBefore:
		p.dead = f == diesBefore
		return errInjected
	case unanswered, diesAfter:
		_ = operation()
		p.dead = p.dead || f == diesAfter
		return errInjected
	case repeats:
		_ = operation()
	case stallsFirst:
		c.stall(p)
	case stallsAfter:
		defer c.stall(p)
	}
	return operation()
}

type faultyStore struct {
	store.Store
	store.Blobs
	*chaos
}

func (s faultyStore) Commit(ctx context.Context, writes ...store.Write) error {
	return s.at(ctx, func() error { return s.Store.Commit(ctx, writes...) })
}

func (s faultyStore) PutBlob(ctx context.Context, name string, data []byte) error {
	return s.at(ctx, func() error { return s.Blobs.PutBlob(ctx, name, data) })
}

type faultyEngine struct {
	engine.Engine
	*chaos
}

func (e faultyEngine) StartRun(ctx context.Context, in statemachine.RunInput) error {
	return e.at(ctx, func() error { return e.Engine.StartRun(ctx, in) })
}

func (e faultyEngine) StartDelivery(ctx context.Context, in statemachine.DeliveryInput) error {
	return e.at(ctx, func() error { return e.Engine.StartDelivery(ctx, in) })
}

func (e faultyEngine) Wake(ctx context.Context, token string) error {
	return e.at(ctx, func() error { return e.Engine.Wake(ctx, token) })
}
