// Loop measures the agent loop against LangGraph, programs against native Python
// and the model's own calls, and both at ten times the size. Run it with `make bench-loop`.
//
// It fails if a side does not do its work. A missed target is only printed.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime/pprof"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cordon/cordon/bench/internal/table"
)

var (
	rounds  = flag.Int("rounds", 9, "how many times each side is timed")
	only    = flag.String("only", "", "measure only the rows that match this regular expression, such as GET, reads, Transitions, approved, issues, pages or together")
	cordon  = flag.String("cordon", "bin/cordon", "the binary to time")
	python  = flag.String("python", ".cache/langgraph/bin/python", "a Python that has the peer")
	parent  = flag.String("dir", ".cache", "a folder on the disk for both sides' databases; not in memory, where a sync is free")
	profile = flag.String("cpuprofile", "", "write a profile to this file, with Cordon in this process: of the rows that -only picks, or else of the first")
)

const warmUps = 2

var (
	oneGET    = work{turns: 20, calls: 1, method: http.MethodGet}
	slowReads = work{turns: 1, calls: 16, method: http.MethodGet, delayMS: 200}
)

type bench struct {
	*mock
	dir  string
	peer *peer
}

type row struct {
	name    string
	measure func(ctx context.Context, name string) error
}

func main() {
	log.SetOutput(io.Discard) // a stack in this process logs every call
	flag.Parse()
	if err := measureAll(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func measureAll() error {
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return fmt.Errorf("-only: %w", err)
	}
	if *rounds < 1 {
		return errors.New("-rounds must be at least 1")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp(*parent, "bench-loop-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	b := &bench{mock: startMock()}
	defer b.stop()
	if b.dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	if *profile != "" && *only == "" {
		return b.profile(ctx)
	}

	rows := slices.DeleteFunc([]row{
		{"20 turns of one GET, with an instant model", b.againstPeer(oneGET, 0.33)},
		{"16 reads of 200 ms in one reply", b.againstPeer(slowReads, 1)},
		{"Transitions for a turn of 1 call", b.transitions(1, 4)},
		{"Transitions for a turn of 100 calls", b.transitions(100, 4)},
		{"1,000 approved writes in one run, against 100", b.growth(12)},
		{"300 paged issues and 120 writes in a program, against none", b.triage(2, 1, 0.03)},
		{"50 pages of 100 KB in JavaScript, against native Python", b.paging("javascript", 5)},
		{"50 pages of 100 KB in Python, against native Python", b.paging("python", 5)},
		{"1,000 reads started together in JavaScript, against 100", b.together("javascript", http.MethodGet, 12)},
		{"1,000 reads started together in Python, against 100", b.together("python", http.MethodGet, 12)},
		{"1,000 writes started together in JavaScript, against 100", b.together("javascript", http.MethodPost, 12)},
	}, func(r row) bool { return !wanted.MatchString(r.name) })
	if len(rows) == 0 {
		return nil // `make bench` gives the same -only to the sandbox's table
	}
	if b.peer, err = startPeer(ctx, b.mock, b.dir); err != nil {
		return err
	}
	defer b.peer.stop()
	fmt.Printf("\n%s, %s. The median of %d interleaved rounds.\n\n", table.Machine(), b.peer.name, *rounds)
	table.Header("Peer")
	if *profile != "" {
		stop, err := startProfile()
		if err != nil {
			return err
		}
		defer stop()
	}
	var failures []error
	for _, r := range rows {
		if err := r.measure(ctx, r.name); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", r.name, err))
		}
	}
	return errors.Join(failures...)
}

// start starts the binary, unless Cordon is to be profiled.
func (b *bench) start(ctx context.Context) (*server, error) {
	if *profile != "" {
		return startInProcess(ctx, b.mock, b.dir, nil)
	}
	return startBinary(ctx, b.mock, b.dir)
}

// againstPeer times the same work on both sides in turn. Each keeps its default
// number of calls at once, which for the peer is the machine's cores plus 4.
func (b *bench) againstPeer(w work, target float64) func(context.Context, string) error {
	return func(ctx context.Context, name string) error {
		s, err := b.start(ctx)
		if err != nil {
			return err
		}
		defer s.stop()
		var times, peerTimes []time.Duration
		for range warmUps + *rounds {
			took, err := b.measure(ctx, s, w)
			if err != nil {
				return err
			}
			peerTook, err := b.measure(ctx, b.peer, w)
			if err != nil {
				return fmt.Errorf("the peer: %w", err)
			}
			times, peerTimes = append(times, took), append(peerTimes, peerTook)
		}
		compareTimes(name, times[warmUps:], peerTimes[warmUps:], target)
		return nil
	}
}

func compareTimes(name string, times, against []time.Duration, target float64) {
	ours, theirs := table.Median(times), table.Median(against)
	table.Ratio(name, table.Milliseconds(ours), table.Milliseconds(theirs), float64(ours)/float64(theirs), target)
}

// transitions counts the states that one more turn adds to a run.
func (b *bench) transitions(calls int, target int64) func(context.Context, string) error {
	return func(ctx context.Context, name string) error {
		var states [2]atomic.Int64
		for i := range states {
			s, err := startInProcess(ctx, b.mock, b.dir, func(_, _ string) { states[i].Add(1) })
			if err != nil {
				return err
			}
			_, err = b.measure(ctx, s, work{turns: 2 + i, calls: calls, method: http.MethodGet})
			s.stop() // a run ends before its execution does
			if err != nil {
				return err
			}
		}
		added := states[1].Load() - states[0].Load()
		table.Row(name, fmt.Sprint(added), "", "", fmt.Sprint(target), added <= target)
		return nil
	}
}

// growth compares ten replies of 100 writes with one, which stands in the peer's column.
func (b *bench) growth(target float64) func(context.Context, string) error {
	return func(ctx context.Context, name string) error {
		var times [2][]time.Duration
		var sizes [2][]int64
		for range *rounds {
			for i, turns := range []int{10, 1} {
				took, size, err := b.writes(ctx, work{turns: turns, calls: 100, method: http.MethodPost})
				if err != nil {
					return err
				}
				times[i], sizes[i] = append(times[i], took), append(sizes[i], size)
			}
		}
		compareTimes(name+": time", times[0], times[1], target)
		large, small := table.Median(sizes[0]), table.Median(sizes[1])
		table.Ratio(name+": bytes stored", table.Megabytes(large), table.Megabytes(small), float64(large)/float64(small), target)
		return nil
	}
}

// writes returns the time of a run on a fresh data folder, and the bytes that it added.
func (b *bench) writes(ctx context.Context, w work) (took time.Duration, size int64, err error) {
	s, err := b.start(ctx)
	if err != nil {
		return 0, 0, err
	}
	defer os.RemoveAll(s.home)
	defer s.stop()
	// What a process does only once would weigh more on the small run, and flatter the ratio.
	if _, err := b.measure(ctx, s, work{turns: 1, calls: 1, method: w.method}); err != nil {
		return 0, 0, err
	}
	before, err := s.stored(ctx)
	if err != nil {
		return 0, 0, err
	}
	if took, err = b.measure(ctx, s, w); err != nil {
		return 0, 0, err
	}
	s.stop()
	after, err := s.stored(ctx)
	return took, after - before, err
}

func startProfile() (stop func(), err error) {
	file, err := os.Create(*profile)
	if err != nil {
		return nil, err
	}
	if err := pprof.StartCPUProfile(file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return func() {
		pprof.StopCPUProfile()
		_ = file.Close()
	}, nil
}

// profile repeats the first row for long enough to give a profile its samples.
func (b *bench) profile(ctx context.Context) error {
	s, err := startInProcess(ctx, b.mock, b.dir, nil)
	if err != nil {
		return err
	}
	defer s.stop()
	if _, err := b.measure(ctx, s, oneGET); err != nil {
		return err
	}
	stop, err := startProfile()
	if err != nil {
		return err
	}
	defer stop()
	var times []time.Duration
	for began := time.Now(); time.Since(began) < 10*time.Second; {
		took, err := b.measure(ctx, s, oneGET)
		if err != nil {
			return err
		}
		times = append(times, took)
	}
	fmt.Printf("%d runs, with a median of %s. To read the profile:\n  go tool pprof -top -cum -tagignore side=mock %s\n",
		len(times), table.Milliseconds(table.Median(times)), *profile)
	return nil
}
