//go:build load && linux

package load

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/run"
)

// The model answers no run until it has heard from all of them.
func TestRunsAtOnce(t *testing.T) {
	const runs = 1000
	var arrived atomic.Int32
	everyone := make(chan struct{})
	w := newWorld(t, func() {
		if arrived.Add(1) == runs {
			close(everyone)
		}
		select {
		case <-everyone:
		case <-time.After(2 * time.Minute):
			t.Errorf("only %d runs were in progress at once", arrived.Load())
		case <-t.Context().Done():
		}
	})
	s := newServer(t, w)
	took := each(t, runs, runs, func(i int) error {
		name := fmt.Sprintf("order-%04d", i)
		r, err := s.run("GET "+name, run.Succeeded)
		if err == nil && !strings.Contains(r.Output, name) {
			err = fmt.Errorf("the run for %s answered %q", name, r.Output)
		}
		return err
	})
	w.expectOnce(t, "GET", runs)
	report("1,000 runs at once", "all ended in %v; peak memory %d MB", took, s.memoryMB("VmHWM"))
}

// stored is a server whose every tenth run waits for approval. It has been
// killed and started again since they were stored.
type stored struct {
	*server
	runs []run.Record
}

func newStored(t *testing.T, runs int) stored {
	s := stored{newServer(t, newWorld(t, func() {})), make([]run.Record, runs)}
	took := each(t, runs, 16, func(i int) (err error) {
		if i%10 == 0 {
			s.runs[i], err = s.run(fmt.Sprint("POST refund-", i), run.Paused)
		} else {
			s.runs[i], err = s.run(fmt.Sprint("GET order-", i), run.Succeeded)
		}
		return err
	})
	database, err := os.Stat(filepath.Join(s.home.Dir, "cordon.db"))
	must(t, err)
	s.Kill()
	busy := s.Cmd.ProcessState.UserTime() + s.Cmd.ProcessState.SystemTime()
	s.Server = s.home.Serve()
	report(fmt.Sprintf("Storing %d,000 runs, 16 at a time", runs/1000), "%.0f runs a second; each takes %.1f ms of processor and %d KB of database",
		float64(runs)/took.Seconds(), busy.Seconds()*1000/float64(runs), database.Size()/int64(runs)>>10)
	return s
}

func TestStoredRuns(t *testing.T) {
	const runs, pending = 10000, 1000
	small, large := newStored(t, runs/10), newStored(t, runs)
	time.Sleep(3 * time.Second) // past the sweep that follows a start
	report("Idle with 1,000 approvals pending", "%d MB and %d descriptors; at a tenth, %d MB and %d",
		large.memoryMB("VmRSS"), large.descriptors(), small.memoryMB("VmRSS"), small.descriptors())

	for _, path := range []string{"/v1/runs/ID", "/v1/runs?limit=50", "/v1/runs?agent=load&status=approval_required&limit=50", "/v1/approvals?limit=50"} {
		// The two take turns, so that noise falls on both.
		var times [2][]time.Duration
		for range 201 {
			for i, s := range []stored{small, large} {
				began := time.Now()
				must(t, s.Call("GET", strings.Replace(path, "ID", s.runs[rand.N(len(s.runs))].ID, 1), "", nil))
				times[i] = append(times[i], time.Since(began))
			}
		}
		tenth, whole := median(times[0]), median(times[1])
		report("`GET "+path+"`", "%.2f ms; %.2f times its time at a tenth", whole.Seconds()*1000, float64(whole)/float64(tenth))
		if whole > 2*tenth {
			t.Errorf("GET %s takes more than twice its time at a tenth of the size", path)
		}
	}

	if all, waiting := len(large.IDs("/v1/runs?")), len(large.IDs("/v1/approvals?")); all != runs || waiting != pending {
		t.Errorf("after kill -9 there are %d runs and %d approvals", all, waiting)
	}
	large.world.expectOnce(t, "POST", 0)
	took := each(t, pending, 16, func(i int) error {
		r := large.runs[10*i]
		err := large.Call("POST", "/v1/approvals/"+r.Calls[0].Approval.ID, `{"decision": "approve"}`, nil)
		if err == nil {
			_, err = large.expect(r.ID, run.Succeeded)
		}
		return err
	})
	large.world.expectOnce(t, "POST", pending)
	if done := len(large.IDs("/v1/runs?status=succeeded&")); done != runs {
		t.Errorf("%d runs succeeded, want %d", done, runs)
	}
	report("Approving all 1,000, 16 at a time", "all ended in %v, each write sent once", took)
}

func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[len(times)/2]
}

func TestFloodOfGuests(t *testing.T) {
	// The sandbox admits four for each processor, within 2,048 MB of limits.
	const guests, guestMB, serverMB = 300, 64, 512
	admitted := min(4*runtime.GOMAXPROCS(0), 2048/guestMB)
	ceilingMB := admitted*guestMB + serverMB
	s := newServer(t, newWorld(t, func() {}))
	_, err := s.run("CODE first", run.Succeeded) // so that compiling is not timed
	must(t, err)

	var began, ended [guests]int64
	took := each(t, guests, guests, func(i int) error {
		r, err := s.run("CODE flood", run.Succeeded)
		if err == nil {
			_, times, _ := strings.Cut(r.Output, "held ")
			_, err = fmt.Sscanf(times, "%d %d", &began[i], &ended[i])
		}
		return err
	})
	most := 0
	for _, at := range began {
		running := 0
		for i := range guests {
			if began[i] <= at && at < ended[i] {
				running++
			}
		}
		most = max(most, running)
	}
	peak := s.memoryMB("VmHWM")
	report("300 guests at once, each filling 56 of its 64 MB", "all ended in %v, at most %d at a time; peak memory %d MB", took, most, peak)
	if most > admitted || peak > ceilingMB {
		t.Errorf("want at most %d at once and %d MB", admitted, ceilingMB)
	}
}
