package chromium

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cordon/cordon/egress"
)

// troubleHeader marks an answer that the proxy made itself, as "kind message".
const troubleHeader = "Cordon-Trouble"

// The kinds of trouble.
const (
	refused     = "refused"     // a guard said no
	unreachable = "unreachable" // nothing left
	lost        = "lost"        // it left, and no answer came
)

var quiet = log.New(io.Discard, "", 0)

// proxy is Chromium's only way out, for one visit.
type proxy struct {
	tally
	readOnly    bool
	upstream    http.RoundTripper
	listener    net.Listener
	certificate *tls.Config
	keyHash     string
	ctx         context.Context // ends with the visit
	stop        context.CancelFunc
}

func startProxy(ctx context.Context, network egress.Policy, readOnly bool) (*proxy, error) {
	p := &proxy{readOnly: readOnly}
	network.OnDial = p.dialled
	p.upstream = network.Client().Transport // Chromium follows each redirect, through here again
	var err error
	if p.certificate, p.keyHash, err = newCertificate(); err != nil {
		return nil, err
	}
	if p.listener, err = new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"); err != nil {
		return nil, err
	}
	p.ctx, p.stop = context.WithCancel(ctx)
	server := p.newServer(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodConnect {
			p.openTunnel(w, r)
		} else {
			p.forward(w, r)
		}
	})
	p.closeAtEnd(server)
	go func() { _ = server.Serve(p.listener) }()
	return p, nil
}

func (p *proxy) address() string { return p.listener.Addr().String() }

func (p *proxy) closeAtEnd(c io.Closer) { context.AfterFunc(p.ctx, func() { _ = c.Close() }) }

func (p *proxy) newServer(handler http.HandlerFunc) *http.Server {
	return &http.Server{
		Handler: handler, ErrorLog: quiet, ReadHeaderTimeout: time.Minute,
		BaseContext: func(net.Listener) context.Context { return p.ctx },
	}
}

// forward judges one request, and sends it at most once.
func (p *proxy) forward(w http.ResponseWriter, r *http.Request) {
	if chromiumsOwn(r) {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	r.URL.Host = strings.TrimSuffix(r.URL.Host, map[string]string{"http": ":80", "https": ":443"}[r.URL.Scheme])
	if p.readOnly && !onlyReads(r) {
		p.refuse(w, r, "a call with no steps sends only GET requests, and opens no WebSocket")
		return
	}
	entry, err := p.begin(r)
	if err != nil {
		p.refuse(w, r, err.Error())
		return
	}
	defer p.end(entry)

	// A write is seen to its end even if the page moves on without it.
	ctx := r.Context()
	if entry.write {
		ctx = p.ctx
	}
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	relay := httputil.ReverseProxy{
		Transport: p.upstream, ErrorLog: quiet, FlushInterval: -1,
		Rewrite: func(pr *httputil.ProxyRequest) { pr.Out.Host, pr.Out.URL.RawQuery = "", pr.In.URL.RawQuery },
		ModifyResponse: func(res *http.Response) error {
			p.answered(entry, res)
			res.Header.Del(troubleHeader)
			for _, name := range resendHeaders {
				res.Header.Del(name)
			}
			if slices.Contains(resendStatuses, res.StatusCode) {
				res.StatusCode = http.StatusBadRequest
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			var refusal *egress.Refusal
			switch {
			case connected.Load():
				p.lost(entry)
				explain(w, http.StatusBadGateway, lost, r.URL.Host+" took the request and gave no answer")
			case errors.As(err, &refusal):
				p.neverLeft(entry, refusal.Message)
				explain(w, http.StatusForbidden, refused, refusal.Message)
			default:
				p.neverLeft(entry, err.Error())
				explain(w, http.StatusBadGateway, unreachable, "could not reach "+r.URL.Host+": "+err.Error())
			}
		},
	}
	relay.ServeHTTP(promptWriter{w}, r.WithContext(ctx))
}

// resendStatuses make Chromium send the request again, whatever its method.
var resendStatuses = []int{http.StatusRequestTimeout, http.StatusMisdirectedRequest, http.StatusTooEarly}

// resendHeaders make Chromium start a page's request over.
var resendHeaders = []string{"Critical-CH", "Critical-Origin-Trial"}

// promptWriter sends the head of an answer at once. Chromium sends a request
// again if its connection closes before that.
type promptWriter struct{ http.ResponseWriter }

func (w promptWriter) WriteHeader(status int) {
	w.ResponseWriter.WriteHeader(status)
	if status >= http.StatusOK {
		_ = http.NewResponseController(w.ResponseWriter).Flush()
	}
}

func (w promptWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// onlyReads is false for a GET that opens a WebSocket or asks to be taken for
// another method.
func onlyReads(r *http.Request) bool {
	return r.Method == http.MethodGet && !r.URL.Query().Has("_method") && !slices.ContainsFunc(
		[]string{"Upgrade", "X-Http-Method-Override", "X-Http-Method", "X-Method-Override"},
		func(name string) bool { return r.Header.Get(name) != "" })
}

// chromiumsOwn recognises a request that no page made, such as a check for
// updates. A page cannot set these headers.
func chromiumsOwn(r *http.Request) bool {
	return r.Header.Get("Sec-Fetch-Site") == "none" && r.Header.Get("Sec-Fetch-Mode") != "navigate"
}

func (p *proxy) refuse(w http.ResponseWriter, r *http.Request, reason string) {
	p.blocked(r, reason)
	explain(w, http.StatusForbidden, refused, reason)
}

func explain(w http.ResponseWriter, status int, kind, message string) {
	w.Header().Set(troubleHeader, kind+" "+url.QueryEscape(message))
	http.Error(w, message, status)
}
