package local

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/statemachine"
)

// BenchmarkTurn runs 32 turns against an instant model and API on loopback, and
// reports medians. A turn's time is from the model's last reply being stored
// to this one's: one GET of 1 KB, one model request, and every write to the disk.
func BenchmarkTurn(b *testing.B) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /shop/order", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"text": %q}`, strings.Repeat("word ", 200))
	})
	mux.HandleFunc("POST /v1/chat/completions", func(w http.ResponseWriter, r *http.Request) {
		request, _ := io.ReadAll(r.Body)
		message := `"content": "Done."`
		if turn := 1 + bytes.Count(request, []byte(`"tool_call_id"`)); turn < statemachine.MaxTurns {
			message = fmt.Sprintf(`"tool_calls": [{"id": "c%d", "type": "function", "function": {"name": "shop", "arguments": %q}}]`, turn, `{"method": "GET", "url": "order"}`)
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"choices": [{"finish_reason": "stop", "message": {"role": "assistant", %s}}]}`, message)
	})
	mock := httptest.NewServer(mux)
	defer mock.Close()

	var replied []time.Time
	address := mock.Listener.Addr().String()
	s, err := Open(Config{
		Home:    b.TempDir(),
		Environ: []string{"CORDON_UNSAFE_ALLOW=" + address, "CORDON_MODEL_ALLOW=" + address, "CORDON_SECRET_KEY=key-for-the-mock"},
		Visit: func(_, state string) {
			if state == "Route" {
				replied = append(replied, time.Now())
			}
		},
	})
	must(b, err)
	defer func() { must(b, s.Close(b.Context())) }()
	c := command{b, s}
	c.call("PUT", "/v1/agents/bench", fmt.Sprintf(`
name: bench
max_turns: 32
model: {provider: openai, name: mock, base_url: "%[1]s/v1", api_key: "${secret:KEY}"}
tools: [{type: api_call, name: shop, description: A shop., base_url: "%[1]s/shop", headers: {Authorization: "Bearer ${secret:KEY}"}}]`, mock.URL))

	var second, last, all []time.Duration
	for b.Loop() {
		replied = nil
		r := c.follow(c.record("POST", "/v1/agents/bench/runs", `{"prompt": "Read the order."}`).ID, run.Succeeded)
		if r.Turns != statemachine.MaxTurns || slices.ContainsFunc(r.Calls, func(c run.CallRecord) bool { return c.Status != run.CallSucceeded }) {
			b.Fatalf("got %s", run.JSON(r))
		}
		for i := range replied[1:] {
			all = append(all, replied[i+1].Sub(replied[i]))
		}
		second, last = append(second, replied[1].Sub(replied[0])), append(last, all[len(all)-1])
	}
	b.ReportMetric(medianMS(all), "ms/turn")
	b.ReportMetric(medianMS(second), "ms/turn-2")
	b.ReportMetric(medianMS(last), "ms/turn-32")
	b.ReportMetric(medianMS(last)/medianMS(second), "turn-32/turn-2")
	b.ReportMetric(medianMS(syncTimes(b)), "ms/disk-sync")
}

// syncTimes measures what a turn waits for three times: the model's reply, the
// claim and the outcome are each synced.
func syncTimes(b *testing.B) (times []time.Duration) {
	f, err := os.Create(filepath.Join(b.TempDir(), "probe"))
	must(b, err)
	defer f.Close()
	for range 101 {
		began := time.Now()
		_, err := f.WriteAt(make([]byte, 16<<10), 0)
		must(b, errors.Join(err, f.Sync()))
		times = append(times, time.Since(began))
	}
	return times
}

func medianMS(times []time.Duration) float64 {
	slices.Sort(times)
	return times[len(times)/2].Seconds() * 1000
}
