package loop

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing/synctest"
	"time"

	"github.com/cordon/cordon/internal/core/run"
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

type unwritable struct{ store.Store }

func (unwritable) Commit(context.Context, ...store.Write) error { return errInjected }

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

// process is one task or request. It may have several goroutines, as for reads
// side by side, but only one of all processes' runs at a time, and the seed says which.
type process struct {
	dead      bool
	hesitates bool      // it will stall before its first operation
	ends      time.Time // when it is stopped, if ever

	mu      sync.Mutex
	done    bool
	ready   []strand      // its goroutines that wait for their turn
	stalled chan struct{} // the one that has stalled, and so holds up the rest
}

// strand is a goroutine that waits for its turn.
type strand struct {
	name   string
	resume chan struct{}
}

type processKey struct{}

// chaos deals out the faults. It works only in a synctest bubble, which tells it
// when every goroutine has come to rest.
type chaos struct {
	random    *rand.Rand
	clock     func() time.Time
	choose    func(point int) fault
	meanwhile func() // is called where a process lets others go first

	points, dealt int
	abreast       int // the most goroutines that one process has had to choose from
	asleep        []*process
}

// spawn runs work as a process, until it finishes or stalls. If life is not 0, it is stopped after that long.
func (c *chaos) spawn(ctx context.Context, life time.Duration, work func(context.Context) (any, error)) (any, error) {
	p := new(process)
	if ctx = context.WithValue(ctx, processKey{}, p); life > 0 {
		p.ends = c.clock().Add(life)
		ctx = mortal{ctx, time.Now().Add(life)}
	}
	var result any
	var err error
	go func() {
		result, err = work(ctx)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.done = true
	}()
	if c.drive(p); !p.done || p.dead {
		return nil, errInjected
	}
	return result, err
}

// mortal has a deadline and is never cancelled, like a function that is simply stopped.
type mortal struct {
	context.Context
	deadline time.Time
}

func (m mortal) Deadline() (time.Time, bool) { return m.deadline, true }

func (c *chaos) drive(p *process) {
	for {
		time.Sleep(time.Second) // past any pause of the ledger's, which holds its lock
		synctest.Wait()
		switch {
		case p.done:
			return
		case p.stalled != nil:
			c.asleep = append(c.asleep, p)
			return
		case len(p.ready) == 0:
			continue
		}
		c.meanwhile()
		c.abreast = max(c.abreast, len(p.ready))
		slices.SortStableFunc(p.ready, func(a, b strand) int { return strings.Compare(a.name, b.name) })
		i := c.random.IntN(len(p.ready))
		next := p.ready[i]
		p.ready = slices.Delete(p.ready, i, i+1)
		close(next.resume)
	}
}

// yield waits for the goroutine's turn. Its caller must hold no lock, and goroutines
// that can get here at the same time must give different names.
func yield(ctx context.Context, name string) {
	if p, ok := ctx.Value(processKey{}).(*process); ok {
		resume := make(chan struct{})
		p.mu.Lock()
		p.ready = append(p.ready, strand{name, resume})
		p.mu.Unlock()
		<-resume
	}
}

// revive lets one of the processes that stalled carry on.
func (c *chaos) revive(i int) {
	p := c.asleep[i]
	resume := p.stalled
	c.asleep, p.stalled = slices.Delete(c.asleep, i, i+1), nil
	close(resume)
	c.drive(p)
}

func (p *process) stall() {
	resume := make(chan struct{})
	p.stalled = resume
	<-resume
}

// at performs an operation of a process, with that point's fault.
func (c *chaos) at(ctx context.Context, operation func() error) error {
	p, _ := ctx.Value(processKey{}).(*process)
	if p == nil {
		return operation()
	}
	if p.dead = p.dead || !p.ends.IsZero() && c.clock().After(p.ends); p.dead {
		return errInjected
	}
	if p.hesitates {
		p.hesitates = false
		p.stall()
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
		p.stall()
	case stallsAfter:
		defer p.stall()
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

func (s faultyStore) DeleteBlob(ctx context.Context, name string) error {
	return s.at(ctx, func() error { return s.Blobs.DeleteBlob(ctx, name) })
}

// Reads that run side by side begin in any order. To take turns they must say who
// they are before they claim, so each has this padding, which puts its request in a blob.
var padding = run.JSON(strings.Repeat("~", run.MaxInline))

func (s faultyStore) OpenBlob(ctx context.Context, name string) (io.ReadCloser, int, error) {
	if data, _ := store.ReadBlob(ctx, s.Blobs, name); bytes.HasSuffix(data, []byte(`~~~"}`)) {
		yield(ctx, string(data[:200]))
	}
	return s.Blobs.OpenBlob(ctx, name)
}

// pipes is an egress.Dialer to the test's own servers. A bubble cannot wait for a socket.
type pipes []*server

func (servers pipes) DialContext(_ context.Context, _, address string) (net.Conn, error) {
	to := servers[slices.IndexFunc(servers, func(s *server) bool { return s.Listener.Addr().String() == address })]
	client, conn := net.Pipe()
	go func() {
		defer conn.Close()
		if r, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
			reply := httptest.NewRecorder()
			to.Config.Handler.ServeHTTP(reply, r)
			_ = reply.Result().Write(conn)
		}
	}()
	return client, nil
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
