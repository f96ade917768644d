//go:build load && linux

// Package load puts the real `cordon serve` under a bounded load, on loopback.
// `make load` runs it.
package load

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/test/binary"
)

const agentFile = `
name: load
model: {provider: openai, name: mock, base_url: "%[1]s/v1", api_key: "${secret:KEY}"}
tools:
  - type: code_execution
  - {type: api_call, name: shop, description: A shop., base_url: "%[1]s/shop", headers: {X-Key: "${secret:KEY}"}}
`

var must = binary.Must

// server is one `cordon serve`, with its own home.
type server struct {
	*binary.Server
	t     *testing.T
	home  *binary.Home
	world *world
}

func newServer(t *testing.T, w *world) *server {
	home := binary.NewHome(t, t.TempDir(), w.Listener.Addr())
	s := &server{home.Serve(), t, home, w}
	must(t, s.Call("PUT", "/v1/agents/load", fmt.Sprintf(agentFile, w.URL), nil))
	return s
}

// run starts a run and returns it once it has the wanted status.
func (s *server) run(prompt string, want run.Status) (run.Record, error) {
	var r run.Record
	if err := s.Call("POST", "/v1/agents/load/runs", fmt.Sprintf(`{"prompt": %q}`, prompt), &r); err != nil {
		return r, err
	}
	return s.expect(r.ID, want)
}

func (s *server) expect(id string, want run.Status) (run.Record, error) {
	r, err := s.Await(id)
	if err == nil && (r.Status != want || len(r.Calls) != 1 || string(r.Calls[0].Status) != string(want)) {
		err = fmt.Errorf("want a run and a call that are %s, got %s", want, run.JSON(r))
	}
	return r, err
}

// memoryMB reads VmRSS, or its peak VmHWM.
func (s *server) memoryMB(field string) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.Cmd.Process.Pid))
	must(s.t, err)
	kb, err := strconv.Atoi(string(regexp.MustCompile(field + `:\s*(\d+) kB`).FindSubmatch(status)[1]))
	must(s.t, err)
	return kb >> 10
}

func (s *server) descriptors() int {
	entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", s.Cmd.Process.Pid))
	must(s.t, err)
	return len(entries)
}

// each calls do for 0 to n-1, so many at once, and returns how long that took.
func each(t *testing.T, n, atOnce int, do func(i int) error) time.Duration {
	t.Helper()
	began := time.Now()
	group, ctx := errgroup.WithContext(context.Background())
	group.SetLimit(atOnce)
	for i := 0; i < n && ctx.Err() == nil; i++ {
		group.Go(func() error { return do(i) })
	}
	must(t, group.Wait())
	return time.Since(began).Round(100 * time.Millisecond)
}

// report prints a row of the table in docs/load.md.
func report(what, format string, args ...any) {
	fmt.Printf("| %s | %s |\n", what, fmt.Sprintf(format, args...))
}
