package egress_test

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cordon/cordon/egress"
)

// farm is a loopback server for every host, which numbers its connections.
type farm struct {
	fakeNetwork
	egress.Policy
	t      *testing.T
	scheme string

	seenMu sync.Mutex
	seen   []string // connection, path and body
}

type connNumber struct{}

// eachProtocol's server treats a path such as /drop as its name says, unless
// it is the first request of its connection. It always drops /broken.
func eachProtocol(t *testing.T, test func(*testing.T, *farm)) {
	for _, protocol := range []string{"plain", "HTTP/1.1", "HTTP/2.0"} {
		t.Run(protocol, func(t *testing.T) {
			f := &farm{fakeNetwork: fakeNetwork{answers: []string{"8.8.8.8"}}, t: t, scheme: "https"}
			var used sync.Map
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				number := r.Context().Value(connNumber{})
				body, _ := io.ReadAll(r.Body)
				f.seenMu.Lock()
				f.seen = append(f.seen, fmt.Sprintf("%v%s%s", number, r.URL.Path, body))
				f.seenMu.Unlock()
				switch _, reused := used.LoadOrStore(number, true); {
				case r.URL.Path == "/broken", reused && r.URL.Path == "/drop":
					panic(http.ErrAbortHandler)
				case reused && r.URL.Path == "/expire":
					w.WriteHeader(http.StatusRequestTimeout)
				case r.URL.Path == "/stall":
					_ = http.NewResponseController(w).Flush()
					<-r.Context().Done()
				case r.URL.Path != "/empty":
					fmt.Fprint(w, r.Proto)
				}
			}))
			var count atomic.Int32
			server.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
				return context.WithValue(ctx, connNumber{}, count.Add(1))
			}
			server.Config.ErrorLog = log.New(io.Discard, "", 0)
			f.Policy = f.policy("example.com", "*.example.com") // the names on its certificate
			f.Pool, f.RootCAs = new(egress.Pool), x509.NewCertPool()
			if server.EnableHTTP2 = protocol == "HTTP/2.0"; protocol == "plain" {
				server.Start()
				f.scheme = "http"
			} else {
				server.StartTLS()
				f.RootCAs.AddCert(server.Certificate())
			}
			defer server.Close()
			defer f.Pool.Close()
			f.server = server.Listener.Addr().String()
			test(t, f)
		})
	}
}

func (f *farm) url(path string) string { return f.scheme + "://example.com" + path }

func (f *farm) get(p egress.Policy, path string) error {
	_, err := do(f.t, p.PooledClient(), "GET", f.url(path), "")
	return err
}

func (f *farm) expect(seen ...string) {
	f.t.Helper()
	f.seenMu.Lock()
	defer f.seenMu.Unlock()
	if !slices.Equal(f.seen, seen) {
		f.t.Errorf("the server saw %q, want %q", f.seen, seen)
	}
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestReusedConnectionIsReported(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *farm) {
		f.answers = []string{"8.8.8.8", "10.0.0.1"}
		must(t, f.get(f.Policy, "/empty"), f.get(f.Policy, "/a"))
		var told []string
		f.OnDial = func(addr netip.AddrPort) { told = append(told, addr.Addr().String()) }
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
			GotConn: func(info httptrace.GotConnInfo) { told = append(told, fmt.Sprint(info.Reused)) },
		})
		req, _ := http.NewRequestWithContext(ctx, "GET", f.url("/b"), nil)
		resp, err := f.PooledClient().Do(req)
		must(t, err)
		defer resp.Body.Close()
		f.expect("1/empty", "1/a", "1/b")
		if !slices.Equal(told, []string{"8.8.8.8", "true"}) || (resp.ProtoMajor == 2) != strings.HasSuffix(t.Name(), "2.0") {
			t.Errorf("told %q, over %s", told, resp.Proto)
		}
	})
}

func TestHostListIsCheckedOnAReusedConnection(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *farm) {
		must(t, f.get(f.Policy, "/a"))
		f.Hosts = []string{"other.example.com"}
		if err := f.get(f.Policy, "/b"); ruleOf(err) != "host" {
			t.Error(err)
		}
		f.expect("1/a")
	})
}

// funcDialer is a Dialer that == cannot compare.
type funcDialer func(ctx context.Context, network, address string) (net.Conn, error)

func (d funcDialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	return d(ctx, network, address)
}

func TestConnectionIsNotReusedOnOtherTerms(t *testing.T) {
	for name, change := range map[string]func(*farm){
		"exceptions": func(f *farm) { f.UnsafeAllow = exceptions(f.t, "10.9.9.9:80") },
		"RequireTLS": func(f *farm) { f.RequireTLS = true },
		"roots":      func(f *farm) { f.RootCAs = x509.NewCertPool() },
		"resolver":   func(f *farm) { f.Resolver = &fakeNetwork{answers: f.answers} },
		"dialer":     func(f *farm) { f.Dialer = &fakeNetwork{server: f.server} },
		"no pool":    func(f *farm) { f.Pool = nil },
	} {
		t.Run(name, func(t *testing.T) {
			eachProtocol(t, func(t *testing.T, f *farm) {
				// Port 80 has an exception throughout, so that only the dial can refuse.
				f.answers, f.UnsafeAllow = []string{"10.0.0.1 8.8.8.8"}, exceptions(t, "10.0.0.1:80,10.0.0.1:443")
				must(t, f.get(f.Policy, "/a"))
				change(f)
				refused := name == "exceptions" || name == "RequireTLS" && f.scheme == "http" || name == "roots" && f.scheme == "https"
				if err := f.get(f.Policy, "/b"); (err != nil) != refused {
					t.Error(err)
				} else if refused {
					f.expect("1/a")
				} else {
					f.expect("1/a", "2/b")
				}
			})
		})
	}
}

func TestDialerThatCannotBeComparedIsNotPooled(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *farm) {
		f.Dialer = funcDialer(f.Dialer.DialContext)
		must(t, f.get(f.Policy, "/a"), f.get(f.Policy, "/b"))
		f.expect("1/a", "2/b")
	})
}

func TestHostsAreNeverCoalesced(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *farm) {
		must(t, f.get(f.Policy, "/a"))
		_, err := do(t, f.PooledClient(), "GET", f.scheme+"://www.example.com/b", "")
		must(t, err)
		f.expect("1/a", "2/b")
	})
}

func TestPlainConnectionIsNotTakenForTLS(t *testing.T) {
	s := newSite(t)
	p := s.policy("api.test")
	p.Pool = new(egress.Pool)
	defer p.Pool.Close()
	_, err := do(t, p.PooledClient(), "GET", "http://api.test:443/a", "")
	must(t, err)
	if _, err := do(t, p.PooledClient(), "GET", "https://api.test/b", ""); err == nil {
		t.Errorf("the server saw %q", s.requests())
	}
}

func TestClientIgnoresThePool(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *farm) {
		must(t, f.get(f.Policy, "/a"))
		if _, err := do(t, f.Client(), "POST", f.url("/broken"), "!"); err == nil {
			t.Error("no error")
		}
		f.expect("1/a", "2/broken!")
	})
}

func TestStaleConnectionCostsOneMoreAttempt(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *farm) {
		must(t, f.get(f.Policy, "/a"))
		for _, path := range []string{"/drop", "/expire"} {
			if status, err := do(t, f.PooledClient(), "POST", f.url(path), "!"); status != 200 {
				t.Error(status, err)
			}
		}
		if f.get(f.Policy, "/broken") == nil {
			t.Error("no error")
		}
		f.expect("1/a", "1/drop!", "2/drop!", "2/expire!", "3/expire!", "3/broken", "4/broken")
	})
}

func TestBodyThatCannotBeRepeatedGetsANewConnection(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *farm) {
		must(t, f.get(f.Policy, "/a"))
		resp, err := f.PooledClient().Post(f.url("/drop"), "text/plain", io.MultiReader(strings.NewReader("!")))
		must(t, err)
		must(t, resp.Body.Close())
		f.expect("1/a", "2/drop!")
	})
}

func TestCancellingOneRequestSparesAnother(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *farm) {
		dialling, proceed := make(chan struct{}), make(chan struct{})
		inner := f.Dialer
		slow := funcDialer(func(ctx context.Context, network, address string) (net.Conn, error) {
			dialling <- struct{}{}
			select {
			case <-ctx.Done():
				return nil, ctx.Err()
			case <-proceed:
				return inner.DialContext(ctx, network, address)
			}
		})
		f.Dialer = &slow
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		first, second := make(chan error), make(chan error)
		go func() {
			req, _ := http.NewRequestWithContext(ctx, "GET", f.url("/a"), nil)
			_, err := f.PooledClient().Do(req) //nolint:bodyclose // it is never answered
			first <- err
		}()
		<-dialling
		go func() { second <- f.get(f.Policy, "/b") }()
		<-dialling
		cancel()
		if err := <-first; !errors.Is(err, context.Canceled) {
			t.Error(err)
		}
		close(proceed)
		must(t, <-second)
		f.expect("1/b")
	})
}

func TestCancelledResponseEndsOnlyItsConnection(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *farm) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		req, _ := http.NewRequestWithContext(ctx, "GET", f.url("/stall"), nil)
		resp, err := f.PooledClient().Do(req)
		must(t, err)
		must(t, f.get(f.Policy, "/a"))
		cancel()
		_ = resp.Body.Close()
		must(t, f.get(f.Policy, "/b"))
		f.expect("1/stall", "2/a", "2/b")
	})
}

// pipes is a network in memory, so that it can run on a bubble's clock.
type pipes struct {
	fakeNetwork
	answer     string
	made, open atomic.Int32
}

func (p *pipes) DialContext(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	p.made.Add(1)
	p.open.Add(1)
	go func() {
		defer p.open.Add(-1)
		for request := make([]byte, 4096); ; {
			if _, err := far.Read(request); err != nil {
				return
			}
			_, _ = io.WriteString(far, p.answer)
		}
	}()
	return near, nil
}

func inBubble(t *testing.T, test func(t *testing.T, n *pipes, p egress.Policy)) {
	synctest.Test(t, func(t *testing.T) {
		n := &pipes{fakeNetwork: fakeNetwork{answers: []string{"8.8.8.8"}}, answer: "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"}
		p := egress.Policy{Hosts: []string{"*.test"}, Resolver: n, Dialer: n, Pool: new(egress.Pool)}
		defer p.Pool.Close()
		test(t, n, p)
	})
}

func (p *pipes) expect(t *testing.T, made, open int32) {
	t.Helper()
	if synctest.Wait(); p.made.Load() != made || p.open.Load() != open {
		t.Errorf("%d made and %d open, want %d and %d", p.made.Load(), p.open.Load(), made, open)
	}
}

func fetch(t *testing.T, p egress.Policy, host string) error {
	_, err := do(t, p.PooledClient(), "GET", "http://"+host, "")
	return err
}

func TestIdleConnectionsAreBounded(t *testing.T) {
	inBubble(t, func(t *testing.T, n *pipes, p egress.Policy) {
		for i := range 65 {
			must(t, fetch(t, p, fmt.Sprint("h", i, ".test")))
		}
		must(t, fetch(t, p, "h64.test"))
		time.Sleep(44 * time.Second)
		n.expect(t, 65, 64)
		time.Sleep(time.Second)
		n.expect(t, 65, 0)
	})
}

func TestBusyConnectionAgesOut(t *testing.T) {
	inBubble(t, func(t *testing.T, n *pipes, p egress.Policy) {
		n.answers = []string{"8.8.8.8", "10.0.0.1"}
		for range 10 {
			must(t, fetch(t, p, "api.test"))
			time.Sleep(30 * time.Second)
		}
		if err := fetch(t, p, "api.test"); ruleOf(err) != "private 10.0.0.0/8" {
			t.Error(err)
		}
		n.expect(t, 1, 0)
	})
}

func TestCloseLeavesNoConnection(t *testing.T) {
	inBubble(t, func(t *testing.T, n *pipes, p egress.Policy) {
		busy, err := p.PooledClient().Get("http://api.test")
		must(t, err)
		must(t, fetch(t, p, "api.test"))
		p.Pool.Close()
		n.expect(t, 2, 1)
		_, err = io.ReadAll(busy.Body)
		must(t, err, busy.Body.Close(), fetch(t, p, "api.test"))
		n.expect(t, 3, 0)
	})
	(*egress.Pool)(nil).Close()
}

func TestPooledClientRefusesAnUnaskedSwitch(t *testing.T) {
	inBubble(t, func(t *testing.T, n *pipes, p egress.Policy) {
		n.answer = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: x\r\n\r\n"
		if err := fetch(t, p, "api.test"); err == nil || !strings.Contains(err.Error(), "101") {
			t.Error(err)
		}
		n.expect(t, 1, 0)
	})
}
