//go:build crash && linux

// Package crash kills the real program and fills its disk, in the middle of
// runs with approvals. `make test-kill` and `make test-disk` run it.
package crash

import (
	"database/sql"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	_ "modernc.org/sqlite"

	"github.com/cordon/cordon/internal/core/evidence"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
	"github.com/cordon/cordon/test/binary"
)

var (
	seed = flag.Uint64("seed", 1, "chooses the decisions, and the moments of the kills")
	must = binary.Must
)

const agentFile = `
name: shop
model: {provider: openai, name: mock, base_url: "%[1]s/v1", api_key: "${secret:KEY}"}
tools: [{type: api_call, name: shop, description: A shop., base_url: "%[1]s/shop"}]
webhooks: [{url: "%[1]s/hook", secret: "${secret:KEY}", events: [run.finished]}]
`

// An order is one run: a read and two writes, another write, and an answer.
// Its name is the prompt, and begins the path of each of its requests.
type order struct {
	name string
	id   string // once a start has been acknowledged

	// By call. A decision is offered before it is sent, and acknowledged once
	// Cordon has said that it is stored.
	decisions             map[string]run.Decision
	offered, acknowledged sync.Map
}

var writeCalls = []string{"t1c2", "t1c3", "t2c1"}

// world is the model, the shop and the webhook's receiver, and what they saw.
type world struct {
	*testing.T
	home *binary.Home

	mu       sync.Mutex
	orders   map[string]*order
	received map[string]int // writes by path, and webhooks by run
	observer func()         // is told of each request, before it is answered
}

func newWorld(t *testing.T, dir string) *world {
	w := &world{T: t, orders: map[string]*order{}, received: map[string]int{}, observer: func() {}}
	mux := http.NewServeMux()
	mux.Handle("POST /v1/chat/completions", binary.Model(model))
	mux.HandleFunc("GET /shop/{order}", func(rw http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(rw, strings.Repeat("large enough for a blob ", 1000))
	})
	mux.HandleFunc("POST /shop/{order}/{call}", w.write)
	mux.HandleFunc("POST /hook", func(_ http.ResponseWriter, r *http.Request) {
		var event struct{ Data run.Record }
		if json.NewDecoder(r.Body).Decode(&event) == nil {
			w.count(event.Data.ID, 1)
		}
	})
	mock := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		mux.ServeHTTP(rw, r)
		w.mu.Lock()
		observer := w.observer
		w.mu.Unlock()
		observer()
	}))
	t.Cleanup(mock.Close)

	w.home = binary.NewHome(t, dir, mock.Listener.Addr())
	file := filepath.Join(t.TempDir(), "agent.yaml")
	must(t, os.WriteFile(file, fmt.Appendf(nil, agentFile, mock.URL), 0o600))
	if output, err := w.home.Command("push", file).CombinedOutput(); err != nil {
		t.Fatalf("push: %v: %s", err, output)
	}
	return w
}

func model(name string, turn int) []binary.Call {
	write := func(i int) binary.Call { return binary.Request("POST", name+"/"+writeCalls[i]) }
	return map[int][]binary.Call{1: {binary.Request("GET", name), write(0), write(1)}, 2: {write(2)}}[turn]
}

func (w *world) write(_ http.ResponseWriter, r *http.Request) {
	w.mu.Lock()
	o, call := w.orders[r.PathValue("order")], r.PathValue("call")
	w.mu.Unlock()
	if decision, _ := o.offered.Load(call); decision != run.Approve {
		w.Errorf("%s was sent unapproved", r.URL.Path)
	}
	if w.count(o.name+"/"+call, 1) > 1 {
		w.Errorf("%s was sent twice", r.URL.Path)
	}
}

func (w *world) count(what string, add int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.received[what] += add
	return w.received[what]
}

func (w *world) observe(observer func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.observer = observer
}

// newOrder rejects one write in four.
func (w *world) newOrder() *order {
	w.mu.Lock()
	defer w.mu.Unlock()
	o := &order{name: fmt.Sprint("order-", len(w.orders)), decisions: map[string]run.Decision{}}
	random := rand.New(rand.NewPCG(*seed, uint64(len(w.orders))))
	for _, call := range writeCalls {
		o.decisions[call] = []run.Decision{run.Approve, run.Approve, run.Approve, run.Reject}[random.IntN(4)]
	}
	w.orders[o.name] = o
	return o
}

// offer returns the next approval of a paused run, and the decision for it.
func (w *world) offer(o *order, r run.Record) (run.CallRecord, run.Decision) {
	for _, c := range r.Calls {
		if c.Status == run.CallWaiting {
			if _, done := o.acknowledged.Load(c.ID); done {
				w.Errorf("the acknowledged decision on %s/%s was lost", o.name, c.ID)
			}
			o.offered.Store(c.ID, o.decisions[c.ID])
			return c, o.decisions[c.ID]
		}
	}
	panic("a paused run has no approval: " + string(run.JSON(r)))
}

// audit holds every run's record to what the world saw, with the help of a
// server that nothing disturbs. It returns how the writes ended.
func (w *world) audit(server *binary.Server) map[run.CallStatus]int {
	var published service.AuditKey
	must(w.T, server.Call("GET", "/v1/audit/key", "", &published))
	key, err := evidence.ParseKey([]byte(published.PublicKey))
	must(w.T, err)
	if stored := len(server.IDs("/v1/runs?")); stored != len(w.orders) {
		w.Errorf("%d runs are stored for %d orders", stored, len(w.orders))
	}

	endings := map[run.CallStatus]int{}
	for _, o := range w.orders {
		r, err := server.Await(o.id)
		if must(w.T, err); r.Status != run.Succeeded || len(r.Calls) != 1+len(writeCalls) {
			w.Fatalf("%s ended as %s", o.name, run.JSON(r))
		}
		for _, c := range r.Calls[1:] {
			sent, decision := w.count(o.name+"/"+c.ID, 0), o.decisions[c.ID]
			truthful := map[run.CallStatus]bool{
				run.CallSucceeded: decision == run.Approve && sent == 1,
				run.CallUnknown:   decision == run.Approve,
				run.CallRejected:  decision == run.Reject && sent == 0,
			}
			if !truthful[c.Status] || c.Approval.Decision != decision {
				w.Errorf("the decision on %s/%s was %s, and it was sent %d times, but its record is %s", o.name, c.ID, decision, sent, run.JSON(c))
			}
			endings[c.Status]++
		}
		var export []byte
		must(w.T, server.Call("GET", "/v1/runs/"+o.id+"/audit", "", &export))
		if _, err := evidence.Verify(export, key); err != nil {
			w.Errorf("the evidence of %s: %v", o.name, err)
		}
		for deadline := time.Now().Add(time.Minute); w.count(o.id, 0) == 0; time.Sleep(10 * time.Millisecond) {
			if time.Now().After(deadline) {
				w.Fatalf("the webhook of %s never came", o.name)
			}
		}
	}

	db, err := sql.Open("sqlite", filepath.Join(w.home.Dir, "cordon.db")+"?_pragma=busy_timeout(10000)")
	must(w.T, err)
	var verdict string
	if must(w.T, db.QueryRow("PRAGMA integrity_check").Scan(&verdict), db.Close()); verdict != "ok" {
		w.Errorf("SQLite's check of the database: %s", verdict)
	}
	return endings
}
