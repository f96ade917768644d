//go:build load && linux

package load

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/run"
)

// restart forgets the peak of memory so far.
func (s *server) restart() {
	s.Kill()
	s.Server = s.home.Serve()
}

func (s *server) expectPeak(what, how string, ceilingMB int) {
	peak := s.memoryMB("VmHWM")
	if report(what, "%s; peak memory %d MB", how, peak); peak >= ceilingMB {
		s.t.Errorf("want under %d MB", ceilingMB)
	}
}

// served takes a small run to its end, and says how long that took.
func (s *server) served() string {
	began := time.Now()
	_, err := s.run(fmt.Sprint("GET small-", began.UnixNano()), run.Succeeded)
	must(s.t, err)
	return fmt.Sprintf("a small run beside them took %v", time.Since(began).Round(10*time.Millisecond))
}

func TestLargeResponsesWaitTheirTurn(t *testing.T) {
	const runs = 150
	s := newServer(t, newWorld(t, func() {}))
	var beside string
	took := each(t, runs+1, runs+1, func(i int) error {
		if i == runs {
			time.Sleep(20 * time.Second)
			beside = s.served()
			return nil
		}
		_, err := s.run(fmt.Sprint("GET large-", i), run.Succeeded)
		return err
	})
	s.world.expectOnce(t, "GET", runs+1)
	s.expectPeak("150 runs at once, each reading 30 MB", fmt.Sprintf("all ended in %v, and %s", took, beside), 1000)
}

func TestClientsThatStall(t *testing.T) {
	s := newServer(t, newWorld(t, func() {}))
	large, err := s.run("GET large", run.Succeeded)
	must(t, err)
	for _, c := range []struct {
		what, method, path string
		clients            int
		withKey            bool
		sent               int
	}{
		{"500 clients with no key each POST 3 MB to an unknown path, and stall", "POST", "/nowhere", 500, false, 3 << 20},
		{"500 with a key do so to a route", "POST", "/v1/runs", 500, true, 3 << 20},
		{"40 with a key ask for a 30 MB result, and do not read", "GET", "/v1/runs/" + large.ID + "/calls/t1c1/result", 40, true, 0},
	} {
		s.restart()
		each(t, c.clients, 100, func(int) error { return s.Stall(c.method, c.path, c.withKey, c.sent+min(c.sent, 1), c.sent) })
		time.Sleep(3 * time.Second)
		s.expectPeak(c.what, s.served(), 300)
	}
}

// Half are too dense to be parsed at all. The others are parsed, and then refused.
func TestLargeAgentsAreReadInTurn(t *testing.T) {
	s := newServer(t, newWorld(t, func() {}))
	items := []string{strings.Repeat("0,", 500_000), strings.Repeat("{a: "+strings.Repeat("b", 30)+"},", 28_000)}
	took := each(t, 20, 20, func(i int) error {
		err := s.Call("PUT", "/v1/agents/load", fmt.Sprintf(agentFile, s.world.URL)+"output_schema: {examples: ["+items[i%2]+"]}", nil)
		if err == nil || !strings.Contains(err.Error(), "limit") {
			return fmt.Errorf("want a refusal that names a limit, got %w", err)
		}
		return nil
	})
	s.expectPeak("20 dense agents of 1 MB, pushed at once", fmt.Sprintf("all answered in %v", took), 500)
}
