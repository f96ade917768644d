package local

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cordon/cordon/internal/loop/engine"
	"github.com/cordon/cordon/internal/stack/local/asl"
)

const (
	// These bound this process's goroutines and lock descriptors. An execution
	// past one stays due, and a later poll finds it. Deliveries have their own,
	// so that a receiver that never answers cannot delay a run.
	maxRuns       = 2048
	maxDeliveries = 256

	// maxAgentDeliveries keeps one agent's receiver from delaying the others'.
	maxAgentDeliveries = 64

	// deliveryGrace is how long a command that is done waits for its webhooks.
	deliveryGrace = 3 * time.Second
)

// driver runs executions in this process. It drives one only while it holds
// that execution's file lock, and holds nothing for one that is parked.
type driver struct {
	home   home
	engine *asl.Engine

	// ready is called with the lock held. It returns an error if this
	// process must not drive the execution.
	ready func(context.Context, asl.Status) error

	// agentOf, if set, reads from the store whose delivery it is.
	agentOf func(ctx context.Context, delivery string) string
	polling atomic.Bool

	ctx       context.Context
	interrupt context.CancelFunc

	mu               sync.Mutex
	jobs             map[string]*job
	runs, deliveries int            // among jobs
	shares           map[string]int // jobs, by shareOf
}

// job is one goroutine's attempt to drive an execution to its next parking point.
type job struct {
	again bool // it was woken meanwhile; guarded by driver.mu
	done  chan struct{}
	err   error // set before done is closed
}

var (
	errElsewhere = errors.New("another process is driving it")
	errClosed    = errors.New("the local stack is closed")
)

func newDriver(h home, config asl.Config, ready func(context.Context, asl.Status) error) *driver {
	d := &driver{home: h, ready: ready, jobs: map[string]*job{}, shares: map[string]int{}}
	d.ctx, d.interrupt = context.WithCancel(context.Background())
	config.Ready = func(name string) { d.kick(name, true) }
	d.engine = asl.NewEngine(config)
	return d
}

// kick returns the job that drives an execution, starting one if need be, or
// nil if there is no room. If the execution has changed, a job that is about to
// finish looks at it again.
func (d *driver) kick(name string, changed bool) *job {
	return d.kickIn(d.shareOf(name), name, changed)
}

// shareOf returns the agent whose share an execution counts against, or "". A
// command has no shares, since no poll would come back for what it passed over.
func (d *driver) shareOf(name string) string {
	delivery, ok := strings.CutPrefix(name, asl.DeliveryName(""))
	if !ok || d.agentOf == nil || !d.polling.Load() {
		return ""
	}
	return d.agentOf(d.ctx, delivery)
}

// kickIn is kick for a caller that knows the share.
func (d *driver) kickIn(share, name string, changed bool) *job {
	d.mu.Lock()
	defer d.mu.Unlock()
	if j := d.jobs[name]; j != nil {
		j.again = j.again || changed
		return j
	}
	busy, limit := &d.runs, maxRuns
	if strings.HasPrefix(name, asl.DeliveryName("")) {
		busy, limit = &d.deliveries, maxDeliveries
	}
	if d.ctx.Err() != nil || *busy >= limit || share != "" && d.shares[share] >= maxAgentDeliveries {
		return nil
	}
	*busy++
	d.shares[share]++
	j := &job{done: make(chan struct{})}
	d.jobs[name] = j
	go func() {
		defer close(j.done)
		for again := true; again; {
			j.err = d.drive(name)
			d.mu.Lock()
			if again, j.again = j.again, false; !again {
				delete(d.jobs, name)
				*busy--
				if d.shares[share]--; d.shares[share] == 0 {
					delete(d.shares, share)
				}
			}
			d.mu.Unlock()
		}
	}()
	return j
}

// drive looks at the execution again each time that it lets go of the lock:
// a process that woke it meanwhile found the lock taken, and left it to this one.
func (d *driver) drive(name string) error {
	lock := d.home.lock(fmt.Sprintf("%x", sha256.Sum256([]byte(name))))
	for {
		status, err := d.engine.Status(d.ctx, name)
		if status.State == engine.Ended {
			// Whoever still locks the old file finds nothing to do.
			_ = os.Remove(lock.Path())
		}
		if err != nil || !status.Due {
			return err
		}
		if held, err := lock.TryLock(); err != nil {
			return fmt.Errorf("lock %s: %w", name, err)
		} else if !held {
			return errElsewhere
		}
		if err = d.ready(d.ctx, status); err == nil {
			err = d.engine.Drive(d.ctx, name)
		}
		if err := errors.Join(err, lock.Unlock()); err != nil {
			return err
		}
	}
}

// close lets runs park and deliveries make an attempt, or interrupts them once
// ctx is done. When it returns, no task is running.
func (d *driver) close(ctx context.Context) {
	d.await(ctx, asl.RunName(""))
	ctx, cancel := context.WithTimeout(ctx, deliveryGrace)
	defer cancel()
	d.await(ctx, "")
	d.interrupt()
	d.await(context.WithoutCancel(ctx), "")
}

// await waits until no job's name has the prefix.
func (d *driver) await(ctx context.Context, prefix string) {
	for j := d.find(prefix); j != nil; j = d.find(prefix) {
		select {
		case <-j.done:
		case <-ctx.Done():
			return
		}
	}
}

func (d *driver) find(prefix string) *job {
	d.mu.Lock()
	defer d.mu.Unlock()
	for name, j := range d.jobs {
		if strings.HasPrefix(name, prefix) {
			return j
		}
	}
	return nil
}
