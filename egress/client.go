package egress

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"time"
)

const (
	maxRedirects = 5

	// maxHeaderBytes replaces Go's default of 10 MB, which no honest server needs.
	maxHeaderBytes = 256 << 10

	handshakeTimeout = 10 * time.Second
)

// harmlessHeaders may follow a redirect to another origin. Any other header
// might be a credential.
var harmlessHeaders = []string{"Accept", "Accept-Encoding", "Accept-Language", "Range", "User-Agent"}

var errUnaskedSwitch = errors.New("the server answered 101 to switch protocols, which was not asked for")

// Client returns an HTTP client whose every request, redirects included, passes
// the guard. Use errors.As to find a *Refusal in its errors.
//
// It ignores proxy settings, and never sends a request twice. It follows up to
// five redirects, of GET and HEAD only; for any other method the redirect is the
// response. It sets no overall timeout and no limit on a body's size.
func (p Policy) Client() *http.Client {
	p.Hosts = slices.Clone(p.Hosts)
	return &http.Client{Transport: transport{p}, CheckRedirect: checkRedirect}
}

type transport struct{ policy Policy }

// RoundTrip gives each request a new HTTP/1.1 connection. Go sends a request
// again, unasked, when a reused connection drops or an HTTP/2 stream is reset,
// though the server may have acted on it. On a new connection it never does.
func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := t.policy.checkRequest(req); err != nil {
		return nil, err
	}
	once := t.policy.transportFor(req)
	once.DisableKeepAlives = true
	resp, err := once.RoundTrip(req)
	if err == nil && resp.StatusCode == http.StatusSwitchingProtocols {
		// Go hands the connection over as the body, and the context no longer ends it.
		conn := resp.Body
		if req.Header.Get("Upgrade") == "" {
			return nil, errors.Join(errUnaskedSwitch, conn.Close())
		}
		context.AfterFunc(req.Context(), func() { _ = conn.Close() })
	}
	return resp, err
}

// checkRequest is CheckURL for a transport, which must close the body that it refuses.
func (p Policy) checkRequest(req *http.Request) error {
	err := p.CheckURL(req.URL)
	if err != nil {
		closeBody(req)
	}
	return err
}

func closeBody(req *http.Request) {
	if req.Body != nil {
		_ = req.Body.Close()
	}
}

// transportFor returns a transport that dials through the guard, for req alone.
func (p Policy) transportFor(req *http.Request) *http.Transport {
	ctx, exceptedOnly := req.Context(), p.RequireTLS && req.URL.Scheme == "http"
	return &http.Transport{
		// Go's own context for the dial would outlive a cancelled request.
		DialContext: func(_ context.Context, network, address string) (net.Conn, error) {
			return p.dial(ctx, network, address, exceptedOnly)
		},
		TLSClientConfig:        &tls.Config{RootCAs: p.RootCAs, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout:    handshakeTimeout,
		MaxResponseHeaderBytes: maxHeaderBytes,
	}
}

func checkRedirect(next *http.Request, via []*http.Request) error {
	first := via[0]
	hasBody := first.Body != nil && first.Body != http.NoBody
	if hasBody || !slices.Contains([]string{"", http.MethodGet, http.MethodHead}, first.Method) {
		return http.ErrUseLastResponse
	}
	if len(via) > maxRedirects {
		return refuse("redirects", "refused to follow more than %d redirects: request the final URL", maxRedirects)
	}
	next.Header.Del("Referer")
	// Once another origin has had a say in the path, even the first gets no credentials.
	if slices.ContainsFunc(via, func(hop *http.Request) bool { return !sameOrigin(hop.URL, next.URL) }) {
		for name := range next.Header {
			if !slices.Contains(harmlessHeaders, name) {
				delete(next.Header, name)
			}
		}
	}
	return nil
}

func sameOrigin(a, b *url.URL) bool { return a.Scheme == b.Scheme && HostOf(a) == HostOf(b) }
