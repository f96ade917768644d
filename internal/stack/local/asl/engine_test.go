package asl

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/loop/engine"
	"github.com/cordon/cordon/internal/store"
	"github.com/cordon/cordon/internal/store/memory"
	"github.com/cordon/cordon/statemachine"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// format1 is the first release's definition. It uses more of the language than
// today's, and executions that began with it must go on.
func format1(t testing.TB) string {
	definition, err := os.ReadFile("../../../../statemachine/testdata/format-1.asl.json")
	if err != nil {
		t.Fatal(err)
	}
	return string(definition)
}

// world plays the functions of that definition, and of Deliver. Every operation gets a new
// Engine, so nothing survives but what was saved.
type world struct {
	*testing.T
	store   store.Store
	now     time.Time
	turns   [][]statemachine.Route // the calls of each turn before the answer
	before  func(statemachine.Task) error
	tasks   []statemachine.Task
	visited []string
	token   string
}

func newWorld(t *testing.T, turns ...[]statemachine.Route) *world {
	return &world{T: t, store: memory.New(), now: epoch, turns: turns, before: func(statemachine.Task) error { return nil }}
}

func (w *world) engine() *Engine {
	return NewEngine(Config{
		Store:   w.store,
		Agent:   format1(w),
		Handler: w.handle,
		Now:     func() time.Time { return w.now },
		Visit:   func(_, state string) { w.visited = append(w.visited, state) },
	})
}

func (w *world) handle(_ context.Context, task statemachine.Task) (any, error) {
	w.tasks = append(w.tasks, task)
	if task.Token != "" {
		w.token = task.Token
	}
	if err := w.before(task); err != nil {
		return nil, err
	}
	if task.Name == "time_left" {
		return statemachine.TimeLeft{Seconds: 60}, nil
	}
	thought := statemachine.Thought{More: task.Name == "think" && task.Turn <= len(w.turns)}
	if thought.More {
		thought.Calls = []statemachine.Call{}
		for i, route := range w.turns[task.Turn-1] {
			thought.Calls = append(thought.Calls, statemachine.Call{ID: fmt.Sprintf("t%dc%d", task.Turn, i+1), Route: route})
		}
	}
	return thought, nil
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) start(maxTurns int) {
	w.must(w.engine().StartRun(w.Context(), statemachine.RunInput{Run: "r", MaxTurns: maxTurns}))
}

func (w *world) settle() time.Time {
	next, err := w.engine().Settle(w.Context())
	w.must(err)
	return next
}

// finish moves the clock until everything has ended, and returns each wait.
func (w *world) finish() string {
	var waits []time.Duration
	for next := w.settle(); !next.IsZero(); next = w.settle() {
		waits, w.now = append(waits, next.Sub(w.now)), next
	}
	return fmt.Sprint(waits)
}

func (w *world) status() Status {
	status, err := w.engine().Status(w.Context(), RunName("r"))
	w.must(err)
	return status
}

func (w *world) expectStates(want string) {
	w.Helper()
	if got := strings.Join(w.visited, " "); got != want {
		w.Errorf("visited %q\n   want %q", got, want)
	}
	w.visited = nil
}

func (w *world) count(name string) (n int) {
	for _, task := range w.tasks {
		if task.Name == name {
			n++
		}
	}
	return n
}

var (
	gated   = []statemachine.Route{statemachine.RouteApproval}
	ungated = []statemachine.Route{statemachine.RouteRequest}
)

const (
	untilApproval = "Begin Think Route Calls Dispatch TimeLeft AwaitApproval"
	afterApproval = "Request NextTurn Think Route Finish"
)

func TestCallsRunInOrder(t *testing.T) {
	w := newWorld(t, []statemachine.Route{statemachine.RouteCode, statemachine.RouteRequest}, nil)
	if got := w.status().State; got != engine.Missing {
		t.Errorf("before the start: %s", got)
	}
	for range 2 {
		w.start(8)
		w.start(8)
		w.settle()
	}
	w.expectStates("Begin Think Route Calls Dispatch Code RecordCode Dispatch Request NextTurn Think Route Calls NextTurn Think Route Finish")
	if got := w.status(); got.State != engine.Ended || got.Failure != nil {
		t.Errorf("at the end: %+v", got)
	}
	if want := (statemachine.Task{Name: "request", Run: "r", Call: "t1c2"}); w.tasks[3] != want {
		t.Errorf("got %+v, want %+v", w.tasks[3], want)
	}
}

func TestTheMachineCapsTurns(t *testing.T) {
	for maxTurns, want := range map[int]int{1: 1, 8: 8, 32: 32, 1000: 32} {
		w := newWorld(t)
		for range 50 {
			w.turns = append(w.turns, ungated)
		}
		w.start(maxTurns)
		w.settle()
		if w.count("think") != want || w.count("request") != want-1 {
			t.Errorf("max_turns %d: %d turns and %d requests", maxTurns, w.count("think"), w.count("request"))
		}
	}
}

func TestOnlyItsTokenWakesATask(t *testing.T) {
	w := newWorld(t, gated, gated)
	w.start(8)
	w.settle()
	first := w.token
	for _, token := range []string{"", "run/r", "run/r x", "run/other x", first + "x"} {
		w.must(w.engine().Wake(t.Context(), token))
	}
	if next := w.settle(); !next.Equal(epoch.Add(time.Minute)) || !w.status().AwaitsToken {
		t.Errorf("next due at %v, with %+v", next, w.status())
	}
	w.expectStates(untilApproval)
	for range 2 {
		w.must(w.engine().Wake(t.Context(), first))
		w.settle()
	}
	w.expectStates("Request NextTurn Think Route Calls Dispatch TimeLeft AwaitApproval")
}

func TestWakeFromInsideTheTask(t *testing.T) {
	w := newWorld(t, gated)
	w.before = func(task statemachine.Task) error { return w.engine().Wake(t.Context(), task.Token) }
	w.start(8)
	if waits := w.finish(); waits != "[]" || w.count("await") != 1 {
		t.Errorf("waited %s, with %d awaits", waits, w.count("await"))
	}
	w.expectStates(untilApproval + " " + afterApproval)
}

func TestTimeout(t *testing.T) {
	w := newWorld(t, gated)
	w.start(8)
	w.now = w.settle().Add(-time.Nanosecond)
	w.settle()
	w.expectStates(untilApproval)
	if waits := w.finish(); waits != "[1ns]" {
		t.Errorf("waited %s", waits)
	}
	w.expectStates(afterApproval)
}

func TestARetryHasANewToken(t *testing.T) {
	w := newWorld(t, gated)
	w.before = func(task statemachine.Task) error {
		if task.Name == "await" && w.count("await") == 1 {
			return errors.New("once")
		}
		return nil
	}
	w.start(8)
	w.now = w.settle()
	w.must(w.engine().Wake(t.Context(), w.token))
	if waits := w.finish(); waits != "[1m0s]" {
		t.Errorf("waited %s", waits)
	}
}

func TestAFailingTaskIsRetriedThenCaught(t *testing.T) {
	for name, fault := range map[string]func() error{
		"boom":                    func() error { return errors.New("boom") },
		"the task panicked: boom": func() error { panic("boom") },
	} {
		w := newWorld(t, ungated)
		w.before = func(task statemachine.Task) error {
			if task.Name == "request" {
				return fault()
			}
			return nil
		}
		w.start(8)
		if waits := w.finish(); waits != "[1s 2s 4s 8s 16s]" {
			t.Errorf("waited %s", waits)
		}
		w.expectStates("Begin Think Route Calls Dispatch Request Abandon Failed")
		want := failure{Error: "errorString", Cause: `{"errorMessage":"` + name + `","errorType":"errorString"}`}
		if got := w.tasks[len(w.tasks)-1].Failure; *got != want || w.status().Failure.Error != "RunAbandoned" {
			t.Errorf("Abandon got %+v; the execution has %+v", got, w.status().Failure)
		}
	}
}

func TestDeliveryBacksOff(t *testing.T) {
	w := newWorld(t)
	w.before = func(task statemachine.Task) error {
		if task.Name == "deliver" {
			return errors.New("down")
		}
		return nil
	}
	w.must(w.engine().StartDelivery(t.Context(), statemachine.DeliveryInput{Run: "r", Delivery: "d"}))
	if waits := w.finish(); waits != "[3s 15s 1m15s 6m15s 31m15s 2h36m15s 13h1m15s]" {
		t.Errorf("waited %s", waits)
	}
	w.expectStates("Deliver GiveUp")
}

func TestAnInterruptionUsesNoAttempt(t *testing.T) {
	w := newWorld(t)
	w.start(8)
	for range 10 {
		ctx, cancel := context.WithCancel(t.Context())
		w.before = func(statemachine.Task) error { cancel(); return errors.New("cut off") }
		if err := w.engine().Drive(ctx, RunName("r")); !errors.Is(err, context.Canceled) || !w.status().Due {
			t.Fatalf("got %v and %+v", err, w.status())
		}
	}
}

func TestAFullDiskUsesNoAttempt(t *testing.T) {
	w := newWorld(t)
	w.start(8)
	w.before = func(statemachine.Task) error { return fmt.Errorf("saving: %w", store.ErrFull) }
	for range 10 {
		if err := w.engine().Drive(t.Context(), RunName("r")); !errors.Is(err, store.ErrFull) || !w.status().Due {
			t.Fatalf("got %v and %+v", err, w.status())
		}
	}
}

// faulty fails one commit, before or after it takes effect.
type faulty struct {
	store.Store
	left    int
	applied bool
}

var errInjected = errors.New("injected")

func (f *faulty) Commit(ctx context.Context, writes ...store.Write) error {
	if f.left--; f.left != 0 {
		return f.Store.Commit(ctx, writes...)
	}
	if f.applied {
		_ = f.Store.Commit(ctx, writes...)
	}
	return errInjected
}

func TestResumesAfterAnyFailedSave(t *testing.T) {
	for _, applied := range []bool{false, true} {
		for n := 1; n <= 8; n++ {
			w := newWorld(t, gated, ungated)
			w.start(8)
			fault := &faulty{w.store, n, applied}
			w.store = fault
			for w.status().State != engine.Ended {
				if next, err := w.engine().Settle(t.Context()); err == nil {
					w.now = next
				} else if !errors.Is(err, errInjected) {
					t.Fatal(err)
				}
			}
			if extra := len(w.tasks) - 8; fault.left > 0 || extra < 0 || extra > 1 || applied && extra != 0 {
				t.Errorf("save %d failed (applied: %v), and the tasks were %v", n, applied, w.tasks)
			}
		}
	}
}

func TestAnExecutionKeepsItsDefinition(t *testing.T) {
	w := newWorld(t)
	earlier, err := parse(strings.ReplaceAll(format1(t), `"Finish"`, `"Earlier"`))
	w.must(err)
	w.must(w.engine().start(t.Context(), earlier, RunName("r"), statemachine.RunInput{Run: "r", MaxTurns: 8}))
	w.start(8)
	w.settle()
	w.expectStates("Begin Think Route Earlier")
}

func TestANewerFormatIsRefused(t *testing.T) {
	w := newWorld(t)
	w.must(w.store.Commit(t.Context(), store.Write{Key: store.Key{Partition: executions, Sort: "run/r"}, Data: []byte(`{"new":1,"format":2}`)}))
	if err := w.engine().Drive(t.Context(), "run/r"); err == nil || !strings.Contains(err.Error(), "format 2 and this release reads up to 1: upgrade") {
		t.Errorf("got %v", err)
	}
}
