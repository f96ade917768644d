package session

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync"

	"github.com/cordon/cordon/internal/base/budget"
	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/outbound"
)

// maxRequests stops a server that sends pings without end, each of which the SDK answers.
const maxRequests = 2 * maxPages

var errTooLarge = fmt.Errorf("the server sent more than the limit of %d MB or %d JSON values: ask for less", tool.MaxResultBytes>>20, tool.MaxValues)

// transport carries one session. It takes at most one tools/call, whatever the
// SDK would do, and bounds all that comes back.
type transport struct {
	guarded  outbound.Transports
	ctx      context.Context
	harmless bool // the call may be sent twice

	mu       sync.Mutex
	called   bool
	latest   exchange
	received int
	meter    text.JSONMeter
	requests int
}

// exchange is what became of the last request that asked the server something.
type exchange struct {
	connected bool // no byte leaves before this
	status    int
	err       error
}

func (t *transport) last() exchange {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.latest
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	method := question(req)
	record, err := t.begin(method)
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, err
	}
	ctx, cancel := context.WithCancel(req.Context())
	context.AfterFunc(t.ctx, cancel) // the SDK detaches some requests from its caller
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) {
		record(func(e *exchange) { e.connected = true })
	}})
	carrier := t.guarded.Once
	if method != "tools/call" || t.harmless {
		carrier = t.guarded.Pooled
	}
	resp, err := carrier.RoundTrip(req.WithContext(ctx))
	if err != nil {
		record(func(e *exchange) { e.err = err })
		return nil, err
	}
	record(func(e *exchange) { e.status = resp.StatusCode })
	resp.Body = &boundedBody{resp.Body, t}
	return resp, nil
}

// begin admits a request, and returns the way to record its progress.
func (t *transport) begin(method string) (record func(func(*exchange)), err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.requests++; t.requests > maxRequests {
		return nil, fmt.Errorf("the server drew more than the limit of %d requests", maxRequests)
	}
	if method == "" {
		return func(func(*exchange)) {}, nil
	}
	if t.called {
		return nil, errors.New("the server asked for the call to be sent again, which is never done")
	}
	if t.called = method == "tools/call"; t.called {
		t.received, t.meter = 0, text.JSONMeter{}
	}
	t.latest = exchange{}
	return func(change func(*exchange)) {
		t.mu.Lock()
		defer t.mu.Unlock()
		change(&t.latest)
	}, nil
}

// callLeft reports whether any of a tools/call may have reached the server.
func (t *transport) callLeft() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.called && t.latest.connected
}

// question returns the method of a JSON-RPC request that expects an answer.
func question(req *http.Request) string {
	if req.Method != http.MethodPost {
		return ""
	}
	var message struct {
		ID     json.RawMessage `json:"id"`
		Method string          `json:"method"`
	}
	if req.GetBody != nil {
		if body, err := req.GetBody(); err == nil && json.NewDecoder(body).Decode(&message) == nil {
			if message.ID == nil {
				return ""
			}
			return message.Method
		}
	}
	return "tools/call" // what cannot be read counts as the worst
}

type boundedBody struct {
	io.ReadCloser
	transport *transport
}

func (b *boundedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	values, tooLarge := b.transport.count(p[:n])
	if tooLarge != nil {
		return 0, tooLarge
	}
	// The SDK parses as it reads, and copies more than a plain response is.
	return n, cmp.Or(budget.Take(b.transport.ctx, 2*budget.Copies*n+values*budget.PerValue), err)
}

// count notes what has arrived, and returns how many JSON values it adds.
func (t *transport) count(data []byte) (values int, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	before := t.meter.Values
	t.meter.Add(data)
	if t.received += len(data); t.received > tool.MaxResultBytes || t.meter.Values > tool.MaxValues {
		t.latest.err = errTooLarge
		return 0, errTooLarge
	}
	return t.meter.Values - before, nil
}
