//go:build crash && linux

package crash

import (
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/run"
)

// kills is for each of the two tests.
const kills = 50

// aim kills a process shortly after one of the world's next requests. That
// spreads the kills over the work, however fast the machine is.
func (w *world) aim(random *rand.Rand, process *os.Process, requests int, spread time.Duration) {
	var left atomic.Int32
	left.Store(1 + random.Int32N(int32(requests)))
	delay, beforeAnswer := time.Duration(random.Int64N(int64(spread))), random.IntN(4) == 0
	w.observe(func() {
		switch {
		case left.Add(-1) != 0:
		case beforeAnswer:
			_ = process.Kill()
		default:
			time.AfterFunc(delay, func() { _ = process.Kill() })
		}
	})
}

func TestKillCommands(t *testing.T) {
	w, random := newWorld(t, t.TempDir()), rand.New(rand.NewPCG(*seed, 0))
	killed, usual := 0, time.Second
	do := func(args ...string) *result {
		began := time.Now()
		r := w.command(func(process *os.Process) {
			switch chance := random.IntN(5); {
			case killed == kills, chance == 0:
			case chance <= 2:
				w.aim(random, process, 2, usual/10)
			default:
				// The first half of a command's life is mostly the program's start.
				time.AfterFunc(time.Duration(float64(usual)*(0.5+random.Float64()/2)), func() { _ = process.Kill() })
			}
		}, args...)
		w.observe(func() {})
		switch {
		case r.code == -1:
			killed++
		case r.ok():
			usual = time.Since(began)
		default:
			t.Fatalf("cordon %v: exit code %d: %s", args, r.code, &r.stderr)
		}
		return r
	}
	for killed < kills {
		w.byCommands(w.newOrder(), do)
	}
	w.report("`run`, `approve`, `reject` and `wait`", killed, w.audit(w.home.Serve()))
}

func TestKillServer(t *testing.T) {
	w, random := newWorld(t, t.TempDir()), rand.New(rand.NewPCG(*seed, 0))
	users := []*order{w.newOrder(), w.newOrder(), w.newOrder(), w.newOrder()}
	for range kills {
		server := w.home.Serve()
		w.aim(random, server.Cmd.Process, 40, 5*time.Millisecond)
		var wg sync.WaitGroup
		for i := range users {
			wg.Go(func() {
				err := w.byRequests(users[i], server)
				for ; err == nil; err = w.byRequests(users[i], server) {
					users[i] = w.newOrder()
				}
				if refused(err) {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		w.observe(func() {})
		if server.Kill(); server.Cmd.ProcessState.ExitCode() != -1 {
			t.Fatalf("the server ended by itself:\n%s", server.Log())
		}
	}
	server := w.home.Serve()
	for _, o := range users {
		must(t, w.byRequests(o, server))
	}
	w.report("`serve`, with four clients", kills, w.audit(server))
}

// report prints a row of the table in docs/load.md.
func (w *world) report(what string, killed int, writes map[run.CallStatus]int) {
	if writes[run.CallUnknown] == 0 {
		w.Error("no kill fell between a claim and its outcome, so this shows little")
	}
	fmt.Printf("| %s | %d | %d | %d | %d | %d |\n", what, killed, len(w.orders), writes[run.CallSucceeded], writes[run.CallRejected], writes[run.CallUnknown])
}
