// Package budget bounds the memory that a process spends on large values.
//
// Each piece of work, such as one call or one HTTP request, has a lease. Before
// it reads or parses something it takes the memory for that, and waits if there
// is none. It gives everything back when it ends.
//
// Work that holds some memory can wait for more, which could leave all of it
// waiting for ever. So the oldest lease never waits, and the process can pass
// its limit by one piece of work.
//
// A lease travels in the context. Without one, nothing is counted.
package budget

import (
	"container/list"
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/base/text"
)

const (
	// Copies is about how many times a value is in memory on its way through:
	// as it came, scrubbed or encoded, and in the store's own buffers.
	Copies = 4

	// PerValue is about what one JSON value takes once it is parsed.
	PerValue = 256
)

// Budget is the memory that all leases share.
type Budget struct {
	limit    int
	spoolDir string

	mu     sync.Mutex
	used   int
	leases list.List     // of *lease, by when each first asked
	freed  chan struct{} // closed when a lease ends
}

// New returns a budget of limit bytes, whose spools are kept in dir.
func New(limit int, dir string) *Budget {
	return &Budget{limit: limit, spoolDir: dir, freed: make(chan struct{})}
}

// ForMachine is a limit that keeps every processor busy with the largest values.
func ForMachine() int { return min(max(runtime.GOMAXPROCS(0), 2)*128<<20, 1<<30) }

type lease struct {
	budget *Budget
	place  *list.Element
	held   int

	waiters int
	since   time.Time // when waiters was last 0
	waited  time.Duration
}

type (
	budgetKey struct{}
	leaseKey  struct{}
)

// In returns a context in which Begin draws on b.
func (b *Budget) In(ctx context.Context) context.Context {
	return context.WithValue(ctx, budgetKey{}, b)
}

func leaseOf(ctx context.Context) *lease {
	l, _ := ctx.Value(leaseKey{}).(*lease)
	return l
}

// Begin starts a piece of work. Inside another it shares that one's lease, which
// would otherwise be waiting for its own child.
func Begin(ctx context.Context) (_ context.Context, end func()) {
	b, _ := ctx.Value(budgetKey{}).(*Budget)
	if b == nil || leaseOf(ctx) != nil {
		return ctx, func() {}
	}
	l := &lease{budget: b}
	return context.WithValue(ctx, leaseKey{}, l), func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if l.place != nil {
			b.leases.Remove(l.place)
			b.used -= l.held
			close(b.freed)
			b.freed = make(chan struct{})
		}
		l.place, l.held = nil, ended
	}
}

// Without returns a context in which nothing is counted. It is for work under a
// lock, since those who wait for the lock may hold the memory that it would wait for.
func Without(ctx context.Context) context.Context {
	return context.WithValue(ctx, leaseKey{}, (*lease)(nil))
}

// ended is what a lease holds once it may take no more.
const ended = -1

// Take waits until the work may have n more bytes, or ctx ends.
func Take(ctx context.Context, n int) error {
	l := leaseOf(ctx)
	if l == nil {
		return nil
	}
	b := l.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	for l.held != ended {
		if l.place == nil {
			l.place = b.leases.PushBack(l)
		}
		// Large work leaves an eighth free, so that small work never queues behind it.
		oldest, spare := b.leases.Front(), min(l.held+n, b.limit/8)
		if l.place == oldest || b.used-oldest.Value.(*lease).held+n+spare <= b.limit {
			l.held, b.used = l.held+n, b.used+n
			return nil
		}
		if err := l.wait(ctx); err != nil {
			return err
		}
	}
	return context.Canceled
}

// TakeParsed is Take for the values that parsing some JSON will make.
func TakeParsed(ctx context.Context, data []byte) error {
	values, _ := text.MeasureJSON(data)
	return Take(ctx, values*PerValue)
}

// wait lets go of the budget's lock until some lease ends.
func (l *lease) wait(ctx context.Context) error {
	freed := l.budget.freed
	if l.waiters++; l.waiters == 1 {
		l.since = time.Now()
	}
	l.budget.mu.Unlock()
	select {
	case <-freed:
	case <-ctx.Done():
	}
	l.budget.mu.Lock()
	if l.waiters--; l.waiters == 0 {
		l.waited += time.Since(l.since)
	}
	return context.Cause(ctx)
}

// now is the time on a clock that stands still while the lease waits.
func (l *lease) now() time.Time {
	l.budget.mu.Lock()
	defer l.budget.mu.Unlock()
	if l.waiters > 0 {
		return l.since.Add(-l.waited)
	}
	return time.Now().Add(-l.waited)
}
