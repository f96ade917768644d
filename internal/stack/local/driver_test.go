package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cordon/cordon/internal/loop/engine"
	"github.com/cordon/cordon/internal/stack/local/asl"
	"github.com/cordon/cordon/internal/store"
	"github.com/cordon/cordon/internal/store/memory"
	"github.com/cordon/cordon/statemachine"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newHome(t testing.TB) home {
	h, err := openHome(t.TempDir())
	must(t, err)
	return h
}

// machine is a home and a store that several drivers share. File locks belong
// to a descriptor, so each driver stands for a process. Every run asks for one
// approval, each task takes a second, and the clock is synctest's.
type machine struct {
	*testing.T
	home  home
	store *memory.Store

	mu       sync.Mutex
	tasks    map[string]int
	running  map[string]bool
	tokens   map[string]string
	delivery func(context.Context) error
}

func onMachine(t *testing.T, test func(*machine)) {
	synctest.Test(t, func(t *testing.T) {
		test(&machine{T: t, home: newHome(t), store: memory.New(), tasks: map[string]int{}, running: map[string]bool{}, tokens: map[string]string{}})
	})
}

func (m *machine) handle(ctx context.Context, task statemachine.Task) (any, error) {
	m.mu.Lock()
	if m.running[task.Run] {
		m.Errorf("two tasks of run %s are running", task.Run)
	}
	m.running[task.Run] = true
	m.tasks[task.Name]++
	waited := m.tokens[task.Run] != ""
	if task.Token != "" {
		m.tokens[task.Run] = task.Token
	}
	m.mu.Unlock()
	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.running[task.Run] = false
	}()

	switch {
	case task.Name == "deliver":
		return nil, m.delivery(ctx)
	case !sleep(ctx, time.Second):
		return nil, ctx.Err()
	case task.Name == "send" && task.Turn == 2:
		return statemachine.Sent{Next: statemachine.NextFinish}, nil
	case task.Name == "send" && !waited:
		return statemachine.Sent{Next: statemachine.NextWait, Seconds: 60}, nil
	}
	return statemachine.Sent{Next: statemachine.NextThink}, nil
}

// process returns a driver that refuses to drive if problem is set.
func (m *machine) process(problem error) *driver {
	d := newDriver(m.home, asl.Config{Store: m.store, Handler: m.handle}, func(context.Context, asl.Status) error { return problem })
	m.Cleanup(func() { kill(d) })
	return d
}

func (m *machine) server() *driver {
	d, lock := m.process(nil), m.home.lock(serverLock)
	must(m, lock.RLock())
	m.Cleanup(func() { must(m, lock.Close()) })
	go d.poll(m.Context())
	return d
}

func kill(d *driver) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	d.close(ctx)
}

func (m *machine) start(d *driver, run string) {
	must(m, d.engine.StartRun(m.Context(), statemachine.RunInput{Run: run, MaxTurns: 8}))
}

func (m *machine) wake(d *driver) {
	m.mu.Lock()
	token := m.tokens["r"]
	m.mu.Unlock()
	must(m, d.engine.Wake(m.Context(), token))
}

func (m *machine) expect(tasks string) {
	m.Helper()
	m.mu.Lock()
	defer m.mu.Unlock()
	if got := fmt.Sprint(m.tasks); got != "map["+tasks+"]" {
		m.Errorf("the tasks were %s, want %s", got, tasks)
	}
}

const (
	parked   = "send:1 turn:1 wait:1"
	finished = "finish:1 send:3 turn:2 wait:1"
)

var theRun = asl.RunName("r")

func TestOneProcessDrivesARun(t *testing.T) {
	onMachine(t, func(m *machine) {
		m.server()
		m.server()
		processes := []*driver{m.process(nil), m.process(nil), m.process(nil)}
		all := func(do func(*driver)) {
			var wg sync.WaitGroup
			for _, d := range processes {
				wg.Go(func() {
					do(d)
					if err := d.follow(m.Context(), theRun); err != nil {
						m.Error(err)
					}
				})
			}
			wg.Wait()
		}
		all(func(d *driver) { m.start(d, "r") })
		m.expect(parked)
		all(m.wake)
		m.expect(finished)
	})
}

func TestAWakeIsNotLostToTheLockHolder(t *testing.T) {
	onMachine(t, func(m *machine) {
		first, second := m.process(nil), m.process(nil)
		m.start(first, "r")
		time.Sleep(2500 * time.Millisecond) // into the await task
		m.wake(second)
		first.close(m.Context())
		m.expect(finished)
	})
}

func TestAWatcherTakesOver(t *testing.T) {
	onMachine(t, func(m *machine) {
		first := m.process(nil)
		m.start(first, "r")
		time.AfterFunc(1500*time.Millisecond, func() { kill(first) })
		synctest.Wait()
		must(m, m.process(nil).follow(m.Context(), theRun))
		m.expect("send:2 turn:1 wait:1")
	})
}

func TestOverdueRunsAreSettled(t *testing.T) {
	for name, settle := range map[string]func(*machine){
		"by a command": func(m *machine) { must(m, m.process(nil).follow(m.Context(), theRun)) },
		"by a server":  func(m *machine) { m.server(); time.Sleep(4 * time.Second) },
	} {
		t.Run(name, func(t *testing.T) {
			onMachine(t, func(m *machine) {
				d := m.process(nil)
				m.start(d, "r")
				d.close(m.Context())
				time.Sleep(time.Hour)
				m.expect(parked)
				settle(m)
				m.expect(finished)
			})
		})
	}
}

func TestAProcessWithoutTheSecretsDoesNotDrive(t *testing.T) {
	onMachine(t, func(m *machine) {
		missing := errors.New("secret KEY is not set")
		d := m.process(missing)
		m.start(d, "r")
		if err := d.follow(m.Context(), theRun); !errors.Is(err, missing) {
			m.Errorf("got %v", err)
		}
		m.expect("")

		m.server()
		must(m, d.follow(m.Context(), theRun))
		m.expect(parked)
	})
}

func TestAServerWithoutTheSecretsIsNotWaitedForLong(t *testing.T) {
	onMachine(t, func(m *machine) {
		missing, lock := errors.New("secret KEY is not set"), m.home.lock(serverLock)
		must(m, lock.RLock())
		defer lock.Close()
		d := m.process(missing)
		m.start(d, "r")
		if err := d.follow(m.Context(), theRun); !errors.Is(err, missing) {
			m.Errorf("got %v", err)
		}
	})
}

func TestACommandTriesADeliveryOnceAndAServerRetries(t *testing.T) {
	for name, receiver := range map[string]func(context.Context) error{
		"dead":    func(context.Context) error { return errors.New("refused") },
		"hanging": func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
	} {
		t.Run(name, func(t *testing.T) {
			onMachine(t, func(m *machine) {
				m.delivery = receiver
				d, began := m.process(nil), time.Now()
				must(m, d.engine.StartDelivery(m.Context(), statemachine.DeliveryInput{Run: "r", Delivery: "d"}))
				if d.close(m.Context()); time.Since(began) > deliveryGrace {
					m.Errorf("closing took %v", time.Since(began))
				}
				m.expect("deliver:1")

				m.delivery = func(context.Context) error { return nil }
				server := m.server()
				time.Sleep(4 * time.Second)
				m.expect("deliver:2")
				if state, err := server.engine.DeliveryState(m.Context(), "d"); state != engine.Ended {
					m.Errorf("got %s, %v", state, err)
				}
			})
		})
	}
}

func TestDeliveriesThatHangDelayNoRun(t *testing.T) {
	onMachine(t, func(m *machine) {
		m.delivery = func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
		d := m.process(nil)
		for i := range maxRuns + 1 {
			must(m, d.engine.StartDelivery(m.Context(), statemachine.DeliveryInput{Run: fmt.Sprint(i), Delivery: fmt.Sprint(i)}))
		}
		m.start(d, "r")
		time.Sleep(10 * time.Second)
		m.expect(fmt.Sprintf("deliver:%d %s", maxDeliveries, parked))
	})
}

func TestAServerBacksOffFromAFullDiskAndThenCarriesOn(t *testing.T) {
	onMachine(t, func(m *machine) {
		var tries atomic.Int32
		freed := time.Now().Add(5 * time.Minute)
		m.delivery = func(context.Context) error {
			if tries.Add(1); time.Now().Before(freed) {
				return fmt.Errorf("saving: %w", store.ErrFull)
			}
			return nil
		}
		d := m.server()
		must(m, d.engine.StartDelivery(m.Context(), statemachine.DeliveryInput{Run: "r", Delivery: "d"}))
		time.Sleep(6 * time.Minute)
		if state, err := d.engine.DeliveryState(m.Context(), "d"); state != engine.Ended || tries.Load() > 10 {
			m.Errorf("after %d tries: got %s, %v", tries.Load(), state, err)
		}
	})
}

func TestParkedRunsHoldNothing(t *testing.T) {
	descriptors := func() int {
		entries, _ := os.ReadDir("/dev/fd")
		return len(entries)
	}
	onMachine(t, func(m *machine) {
		const runs = 100
		var drives atomic.Int32
		d := m.server()
		synctest.Wait()
		d.ready = func(context.Context, asl.Status) error { drives.Add(1); return nil }
		goroutines, open := runtime.NumGoroutine(), descriptors()
		for i := range runs {
			m.start(d, fmt.Sprint(i))
		}
		time.Sleep(10 * time.Second)
		synctest.Wait()
		m.expect("send:100 turn:100 wait:100")
		if runtime.NumGoroutine() > goroutines || descriptors() > open || drives.Load() != runs {
			m.Errorf("%d goroutines and %d descriptors more, after %d drives", runtime.NumGoroutine()-goroutines, descriptors()-open, drives.Load())
		}

		time.Sleep(time.Minute)
		if locks, _ := os.ReadDir(m.home.path(locksDir)); len(locks) != 1 {
			m.Errorf("%d lock files are left, want only the server's", len(locks))
		}
	})
}
