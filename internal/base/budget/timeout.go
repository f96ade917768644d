package budget

import (
	"context"
	"time"
)

// WithTimeout is context.WithTimeout, but time spent waiting for memory does not
// count: a call must not fail because others were ahead of it.
func WithTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	l := leaseOf(ctx)
	if l == nil {
		return context.WithTimeout(ctx, d)
	}
	inner, cancel := context.WithCancelCause(ctx)
	t := timeout{inner, l, l.now().Add(d)}
	go func() {
		for left := d; left > 0; left = t.left() {
			select {
			case <-inner.Done():
				return
			case <-time.After(max(left, 10*time.Millisecond)):
			}
		}
		cancel(context.DeadlineExceeded)
	}()
	return t, func() { cancel(context.Canceled) }
}

type timeout struct {
	context.Context
	lease *lease
	ends  time.Time // on the lease's clock
}

func (t timeout) left() time.Duration { return t.ends.Sub(t.lease.now()) }

func (t timeout) Err() error { return context.Cause(t.Context) }

// Deadline moves on while the lease waits.
func (t timeout) Deadline() (time.Time, bool) {
	own := time.Now().Add(t.left())
	if outer, ok := t.Context.Deadline(); ok && outer.Before(own) {
		return outer, true
	}
	return own, true
}
