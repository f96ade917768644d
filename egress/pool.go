package egress

import (
	"context"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"time"
)

const (
	// maxIdle is for all hosts together, since a wildcard admits any number.
	maxIdle = 64

	// maxIdleTime is under the minute after which load balancers often hang up.
	maxIdleTime = 45 * time.Second

	// maxAge is how long a change in DNS can go unnoticed.
	maxAge = 5 * time.Minute
)

// Pool keeps idle connections for [Policy.PooledClient]. The zero Pool is ready
// to use, and any number of policies and goroutines may share one.
//
// A connection carries one request at a time, and is dialled by the request
// that first uses it. So no request waits on another, or fails with it.
type Pool struct {
	mu     sync.Mutex
	idle   []*idleConn // the longest idle first
	closed bool
}

// terms are all that a connection was checked against, but for the host list,
// which each request passes anew. It is reused only on equal terms.
type terms struct {
	scheme, host string
	exceptions   string
	requireTLS   bool
	roots        *x509.CertPool
	resolver     Resolver
	dialer       Dialer
}

type pooledConn struct {
	*http.ClientConn
	terms   terms
	socket  net.Conn
	address netip.AddrPort
	made    time.Time
}

type idleConn struct {
	*pooledConn
	expires time.Time
	timer   *time.Timer
}

// PooledClient is [Policy.Client] for requests that are harmless to repeat. It
// reuses the connections in p.Pool, and also speaks HTTP/2. If a reused
// connection brings no answer, it sends the request once more on a new one.
//
// A connection is reused for the same scheme, host and port, under the same
// UnsafeAllow, RequireTLS, RootCAs, Resolver and Dialer. With no Pool, or with
// a Resolver or Dialer that == cannot compare, PooledClient is Client.
func (p Policy) PooledClient() *http.Client {
	client := p.Client()
	if p.Pool != nil {
		client.Transport = pooledTransport{client.Transport.(transport)}
	}
	return client
}

type pooledTransport struct{ once transport }

func (t pooledTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	p := t.once.policy
	if err := p.checkRequest(req); err != nil {
		return nil, err
	}
	wanted := terms{req.URL.Scheme, HostOf(req.URL), p.UnsafeAllow.String(), p.RequireTLS, p.RootCAs, p.Resolver, p.Dialer}
	repeatable := req.Body == nil || req.Body == http.NoBody || req.GetBody != nil
	if !repeatable || req.Header.Get("Upgrade") != "" || req.Context().Err() != nil || !reflect.ValueOf(wanted).Comparable() {
		return t.once.RoundTrip(req)
	}

	if conn := p.Pool.take(wanted); conn != nil {
		if p.OnDial != nil {
			p.OnDial(conn.address)
		}
		resp, err := p.Pool.send(conn, req, true)
		switch {
		case err == nil && resp.StatusCode == http.StatusRequestTimeout: // how some servers hang up on an idle connection
			_, _ = conn.Close(), resp.Body.Close()
		case err == nil || req.Context().Err() != nil:
			return resp, err
		}
		if req.GetBody != nil {
			req = req.Clone(req.Context())
			if req.Body, err = req.GetBody(); err != nil {
				return nil, err
			}
		}
	}
	conn, err := p.open(req, wanted)
	if err != nil {
		closeBody(req)
		return nil, err
	}
	return p.Pool.send(conn, req, false)
}

// open makes a checked connection for req.
func (p Policy) open(req *http.Request, wanted terms) (_ *pooledConn, err error) {
	conn := &pooledConn{terms: wanted, made: wallClock()}
	tell := p.OnDial
	p.OnDial = func(address netip.AddrPort) {
		if conn.address = address; tell != nil {
			tell(address)
		}
	}
	maker := p.transportFor(req)
	dial := maker.DialContext
	maker.DialContext = func(ctx context.Context, network, address string) (_ net.Conn, err error) {
		conn.socket, err = dial(ctx, network, address)
		return conn.socket, err
	}
	maker.ForceAttemptHTTP2 = true
	conn.ClientConn, err = maker.NewClientConn(req.Context(), wanted.scheme, wanted.host)
	return conn, err
}

// send makes one attempt, and puts the connection back when the response ends.
func (p *Pool) send(conn *pooledConn, req *http.Request, reused bool) (*http.Response, error) {
	// Callers learn from this that the request may have left. A ClientConn does not say.
	if trace := httptrace.ContextClientTrace(req.Context()); trace != nil && trace.GotConn != nil {
		trace.GotConn(httptrace.GotConnInfo{Conn: conn.socket, Reused: reused, WasIdle: reused})
	}
	resp, err := conn.RoundTrip(req)
	if err == nil && resp.StatusCode == http.StatusSwitchingProtocols {
		_, err = resp.Body.Close(), errUnaskedSwitch
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	if resp.Body == http.NoBody {
		p.put(conn)
		return resp, nil
	}
	// A response that outlasts its request may be on a dead connection.
	stop := context.AfterFunc(req.Context(), func() { _ = conn.Close() })
	resp.Body = pooledBody{resp.Body, func() {
		if stop() { // at most once
			p.put(conn)
		}
	}}
	return resp, nil
}

type pooledBody struct {
	io.ReadCloser
	ended func()
}

func (b pooledBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.ended()
	}
	return n, err
}

func (b pooledBody) Close() error {
	defer b.ended()
	return b.ReadCloser.Close()
}

// take returns a live connection that was made on these terms, or nil.
func (p *Pool) take(wanted terms) *pooledConn {
	for {
		conn := p.remove(func(c *idleConn) bool { return c.terms == wanted })
		if conn == nil {
			return nil
		}
		if wallClock().Before(conn.expires) && conn.Reserve() == nil {
			return conn.pooledConn
		}
		_ = conn.Close()
	}
}

func (p *Pool) put(conn *pooledConn) {
	life := min(maxIdleTime, maxAge-wallClock().Sub(conn.made))
	idle := &idleConn{pooledConn: conn, expires: wallClock().Add(life)}
	p.mu.Lock()
	if p.closed || life <= 0 || conn.Err() != nil {
		p.mu.Unlock()
		_ = conn.Close()
		return
	}
	idle.timer = time.AfterFunc(life, func() { p.discard(func(c *idleConn) bool { return c == idle }) })
	p.idle = append(p.idle, idle)
	p.mu.Unlock()
	p.discard(func(c *idleConn) bool { return len(p.idle) > maxIdle && c == p.idle[0] })
}

// Close closes the idle connections, and each other one when its response ends.
// Later requests still work, on new connections. A nil Pool may be closed.
func (p *Pool) Close() {
	if p == nil {
		return
	}
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.discard(func(*idleConn) bool { return true })
}

// discard closes outside the lock, since closing TLS writes to the peer.
func (p *Pool) discard(match func(*idleConn) bool) {
	for conn := p.remove(match); conn != nil; conn = p.remove(match) {
		_ = conn.Close()
	}
}

// remove takes out the match that was last used, which is likeliest to be alive.
func (p *Pool) remove(match func(*idleConn) bool) *idleConn {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, conn := range slices.Backward(p.idle) {
		if match(conn) {
			conn.timer.Stop()
			p.idle = slices.Delete(p.idle, i, i+1)
			return conn
		}
	}
	return nil
}

// wallClock goes on while a machine sleeps or a function is frozen. Timers may not.
func wallClock() time.Time { return time.Now().Round(0) }
