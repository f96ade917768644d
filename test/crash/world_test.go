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
	"slices"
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

// An order is one run: three reads and three writes, another write, and an answer.
// Its name is the prompt, and begins the path of each of its requests.
type order struct {
	name string
	id   string // once a start has been acknowledged

	singly bool // its first write is decided alone, before the rest of its batch

	// By call. A decision is offered before it is sent, and acknowledged once
	// Cordon has said that it is stored.
	decisions             map[string]run.Decision
	offered, acknowledged sync.Map
}

const reads = 3

var writeCalls = []string{"t1c4", "t1c5", "t1c6", "t2c1"}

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
	read := binary.Request("GET", name)
	return map[int][]binary.Call{1: {read, read, read, write(0), write(1), write(2)}, 2: {write(3)}}[turn]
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
	// A killed process's request can still be on its way, so the audit judges this.
	for _, later := range writeCalls[slices.Index(writeCalls, call)+1:] {
		w.count(o.name+"/"+call+" overtaken", w.count(o.name+"/"+later, 0))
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
	o.singly = random.IntN(3) == 0
	for _, call := range writeCalls {
		o.decisions[call] = []run.Decision{run.Approve, run.Approve, run.Approve, run.Reject}[random.IntN(4)]
	}
	w.orders[o.name] = o
	return o
}

// offer is one decision, on one call or on all of a batch that still waits.
type offer struct {
	service.Answer
	id    string
	calls []string
}

// offer returns the next decision for a paused run.
func (w *world) offer(o *order, r run.Record) offer {
	next := offer{service.Answer{Decision: run.Approve, Digest: r.Batch.Digest}, r.Batch.ID, r.Batch.Calls}
	if first := next.calls[0]; o.singly && first == writeCalls[0] {
		next = offer{service.Answer{Decision: run.Approve}, run.ApprovalID(r.ID, first), []string{first}}
	}
	for _, call := range next.calls {
		if _, done := o.acknowledged.Load(call); done {
			w.Errorf("the acknowledged decision on %s/%s was lost", o.name, call)
		}
		if o.offered.Store(call, o.decisions[call]); o.decisions[call] == run.Reject {
			next.Except = append(next.Except, call)
		}
	}
	if len(next.Except) == len(next.calls) {
		next.Decision, next.Except = run.Reject, nil
	}
	return next
}

func (o *order) acknowledge(calls ...string) {
	for _, call := range calls {
		o.acknowledged.Store(call, true)
	}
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
		if must(w.T, err); r.Status != run.Succeeded || len(r.Calls) != reads+len(writeCalls) {
			w.Fatalf("%s ended as %s", o.name, run.JSON(r))
		}
		for _, c := range r.Calls[reads:] {
			sent, decision := w.count(o.name+"/"+c.ID, 0), o.decisions[c.ID]
			truthful := map[run.CallStatus]bool{
				run.CallSucceeded: decision == run.Approve && sent == 1 && w.count(o.name+"/"+c.ID+" overtaken", 0) == 0,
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
