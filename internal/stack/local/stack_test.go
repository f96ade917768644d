package local

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
	"github.com/cordon/cordon/internal/loop/engine"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	os.Exit(m.Run())
}

// refunds reads a charge, and then asks to refund it.
const refunds = `
name: refunds
model:
  provider: script
  script:
    - calls: [{tool: payments, arguments: {method: GET, url: charges/1}}]
    - calls: [{tool: payments, arguments: {method: POST, url: refunds, body: {charge: 1}}}]
    - answer: Refunded.
tools:
  - type: api_call
    name: payments
    description: The payments API.
    base_url: http://127.0.0.1:9
    headers: {Authorization: "Bearer ${secret:PAY_KEY}"}
`

const (
	payKey     = "CORDON_SECRET_PAY_KEY=key-for-tests"
	readCharge = "GET /charges/1"
	refund     = `POST /refunds {"charge":1}`
)

// payments is an egress.Dialer that opens no socket, so it works on synctest's clock.
type payments struct {
	delay  time.Duration
	status func() int // 200 if nil

	mu       sync.Mutex
	requests []string
}

func (p *payments) DialContext(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	go func() {
		defer server.Close()
		r, err := http.ReadRequest(bufio.NewReader(server))
		if err != nil {
			return
		}
		body, _ := io.ReadAll(r.Body)
		p.mu.Lock()
		p.requests = append(p.requests, strings.TrimSpace(r.Method+" "+r.URL.Path+" "+string(body)))
		p.mu.Unlock()
		time.Sleep(p.delay)
		reply := httptest.NewRecorder()
		if p.status != nil {
			reply.WriteHeader(p.status())
		}
		_, _ = reply.WriteString(strings.Repeat("large enough for a blob ", 1000))
		_ = reply.Result().Write(server)
	}()
	return client, nil
}

func (p *payments) expect(t *testing.T, want ...string) {
	t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	if fmt.Sprint(p.requests) != fmt.Sprint(want) {
		t.Errorf("the API got %q, want %q", p.requests, want)
	}
}

// command is one process's use of a home.
type command struct {
	testing.TB
	*Stack
}

func open(t testing.TB, dir string, api *payments, environ ...string) command {
	t.Helper()
	s, err := Open(Config{Home: dir, Environ: append(environ, "CORDON_UNSAFE_ALLOW=127.0.0.1:9")})
	must(t, err)
	s.tasks.Network.Dialer = api
	t.Cleanup(func() { must(t, s.Close(t.Context())) })
	return command{t, s}
}

func (c command) call(method, path, body string) []byte {
	c.Helper()
	req, err := http.NewRequestWithContext(c.Context(), method, URL+path, strings.NewReader(body))
	must(c, err)
	resp, err := c.Client().Do(req)
	must(c, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode >= 300 {
		c.Fatalf("%s %s: %s %s %v", method, path, resp.Status, data, err)
	}
	return data
}

func (c command) record(method, path, body string) (r run.Record) {
	c.Helper()
	must(c, json.Unmarshal(c.call(method, path, body), &r))
	return r
}

func (c command) runs() []run.Record {
	var page service.Page[run.Record]
	must(c, json.Unmarshal(c.call("GET", "/v1/runs", ""), &page))
	return page.Items
}

func (c command) start(agent string) string {
	c.call("PUT", "/v1/agents/refunds", agent)
	return c.record("POST", "/v1/agents/refunds/runs", `{"prompt": "Refund charge 1."}`).ID
}

func (c command) follow(id string, want run.Status) run.Record {
	c.Helper()
	must(c, c.Follow(c.Context(), id))
	r := c.record("GET", "/v1/runs/"+id, "")
	if r.Status != want {
		c.Fatalf("want a run that is %s, got %s", want, run.JSON(r))
	}
	return r
}

func (c command) approve(r run.Record) {
	c.call("POST", "/v1/approvals/"+r.Calls[1].Approval.ID, `{"decision": "approve"}`)
}

func (c command) interrupt() {
	ctx, cancel := context.WithCancel(c.Context())
	cancel()
	must(c, c.Close(ctx))
}

func TestACommandWithoutTheSecretLeavesTheRunForAnother(t *testing.T) {
	dir, api := t.TempDir(), new(payments)
	first := open(t, dir, api, payKey)
	paused := first.follow(first.start(refunds), run.Paused)
	must(t, first.Close(t.Context()))

	lacking := open(t, dir, api)
	_, err := lacking.service.Decide(t.Context(), service.Admin(), paused.Calls[1].Approval.ID, service.Answer{Decision: run.Approve})
	if err == nil || !strings.Contains(err.Error(), "CORDON_SECRET_PAY_KEY") {
		t.Errorf("approving: got %v", err)
	}

	crashing := open(t, dir, api, payKey)
	crashing.service.Engine = deaf{crashing.service.Engine}
	crashing.approve(crashing.follow(paused.ID, run.Paused))
	err = lacking.Follow(t.Context(), paused.ID)
	if _, ok := errors.AsType[*service.Error](err); !ok || !strings.Contains(err.Error(), "CORDON_SECRET_PAY_KEY") || !strings.Contains(err.Error(), "cordon wait "+paused.ID) {
		t.Errorf("following: got %v", err)
	}
	api.expect(t, readCharge)

	if r := open(t, dir, api, payKey).follow(paused.ID, run.Succeeded); r.Calls[1].Attempts != 1 {
		t.Errorf("the write was claimed %d times", r.Calls[1].Attempts)
	}
	api.expect(t, readCharge, refund)
}

func TestCancellingNeedsNoSecret(t *testing.T) {
	dir, api := t.TempDir(), new(payments)
	first := open(t, dir, api, payKey)
	id := first.follow(first.start(refunds), run.Paused).ID
	other := open(t, dir, api)
	other.call("POST", "/v1/runs/"+id+"/cancel", "")
	other.follow(id, run.Cancelled)
	api.expect(t, readCharge)
}

func TestInterruptsLeaveTheRunResumable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, api := t.TempDir(), &payments{delay: 10 * time.Second}
		reading := open(t, dir, api, payKey)
		id := reading.start(refunds)
		synctest.Wait()
		began := time.Now()
		if reading.interrupt(); time.Since(began) > 0 {
			t.Errorf("interrupting a read took %v", time.Since(began))
		}

		writing := open(t, dir, api, payKey)
		writing.approve(writing.follow(id, run.Paused))
		synctest.Wait()
		writing.interrupt()

		if r := open(t, dir, api, payKey).follow(id, run.Succeeded); r.Writes[run.CallSucceeded] != 1 {
			t.Errorf("the writes are %v", r.Writes)
		}
		api.expect(t, readCharge, readCharge, refund)
	})
}

// deaf loses every callback.
type deaf struct{ engine.Engine }

func (deaf) Wake(context.Context, string) error { return errors.New("lost") }

func TestAnApprovalExpiresWhileNothingRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, api := t.TempDir(), new(payments)
		first := open(t, dir, api, payKey)
		id := first.follow(first.start(refunds), run.Paused).ID
		time.Sleep(25 * time.Hour)
		if r := open(t, dir, api, payKey).follow(id, run.Succeeded); r.Writes[run.CallExpired] != 1 {
			t.Errorf("the writes are %v", r.Writes)
		}
		api.expect(t, readCharge)
	})
}

func TestBadExceptionsNameTheirVariable(t *testing.T) {
	for _, variable := range []string{"CORDON_UNSAFE_ALLOW", "CORDON_MODEL_ALLOW"} {
		if _, err := Open(Config{Home: t.TempDir(), Environ: []string{variable + "=everything"}}); err == nil || !strings.HasPrefix(err.Error(), variable) {
			t.Errorf("got %v", err)
		}
	}
}

func TestAMissingSeedIsNotReplacedOnceItHasSigned(t *testing.T) {
	dir := t.TempDir()
	c := open(t, dir, new(payments), payKey)
	paused := c.follow(c.start(refunds), run.Paused)
	must(t, os.Remove(c.home.path(seedFile)))
	c = open(t, dir, new(payments), payKey)
	c.approve(paused)
	c.follow(paused.ID, run.Succeeded)

	must(t, os.Remove(c.home.path(seedFile)))
	for range 2 {
		if _, err := Open(Config{Home: dir, Environ: []string{}}); err == nil || !strings.Contains(err.Error(), "signing-seed is missing") {
			t.Fatalf("got %v", err)
		}
	}
}
