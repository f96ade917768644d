package outbound

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/tool"
)

// Transports carry an entry's requests through the guard. They reach what is at
// or below Endpoint, with the entry's credentials, and its other hosts without.
type Transports struct {
	Endpoint string

	// Once gives each request a new connection. Pooled may send one twice.
	Once, Pooled http.RoundTripper
}

// Open returns the transports for an entry's rawURL, with its secrets filled in.
// If the entry uses OAuth, it may fetch a token. It sends nothing else.
func Open(ctx context.Context, spec agent.Tool, rawURL string, env tool.Env) (Transports, error) {
	base, err := realBase(ctx, env.Secrets, rawURL)
	if err != nil {
		return Transports{}, err
	}
	once := newScope(spec, rawURL, base, env)
	if once.credentials, err = loadCredentials(ctx, spec, env); err != nil {
		return Transports{}, err
	}
	pooled := *once
	pooled.connect = egress.Policy.PooledClient
	return Transports{Endpoint: base.String(), Once: once, Pooled: &pooled}, nil
}

// Harmless reports whether a call may be sent twice, and so may reuse a connection.
// A read that a person was asked about may be one that changes something.
func Harmless(req tool.Request, env tool.Env) bool { return req.Effect == tool.Read && !env.Approved }

// scope is a transport that keeps an entry's requests where they may go, and
// its credentials below its own URL. It sees each hop of a redirect afresh.
type scope struct {
	base        location
	credentials credentials
	own, others egress.Policy
	connect     func(egress.Policy) *http.Client
	vault       *secret.Vault
}

func newScope(spec agent.Tool, rawURL string, base location, env tool.Env) *scope {
	s := &scope{base: base, own: env.Network, others: env.Network, connect: egress.Policy.Client, vault: env.Secrets}
	s.own.Hosts, s.own.RequireTLS = []string{base.host()}, hasCredentials(spec, rawURL)
	s.others.Hosts = spec.Hosts
	return s
}

func (s *scope) client() *http.Client {
	client := s.own.Client()
	client.Transport = s
	return client
}

func (s *scope) RoundTrip(req *http.Request) (*http.Response, error) {
	if !s.base.holds(req.URL) {
		if req.Response != nil {
			// A redirect often keeps the query, and with it the key.
			req = s.credentials.detach(req)
			if target := req.URL.RequestURI() + " " + req.URL.Host; s.vault.ScrubString(target) != target {
				return nil, refuse("secret", "refused a redirect that would carry a secret beyond the tool's URL")
			}
		}
		resp, err := s.connect(s.others).Transport.RoundTrip(req)
		if refusal, ok := errors.AsType[*egress.Refusal](err); ok && refusal.Rule == "host" && originOf(req.URL) == s.base.origin {
			err = refuse("path", "refused a path outside the tool's URL: widen that URL, or add %s to hosts", s.base.host())
		}
		return resp, err
	}
	transport := s.connect(s.own).Transport
	for hop := req.Response; hop != nil; hop = hop.Request.Response {
		if !s.base.holds(hop.Request.URL) {
			return transport.RoundTrip(req) // another server chose this path
		}
	}
	resp, err := transport.RoundTrip(s.credentials.attach(req))
	if err != nil {
		return nil, err
	}
	if resp.StatusCode == http.StatusUnauthorized && s.credentials.rejected != nil {
		s.credentials.rejected()
	}
	resp.Request = req
	return resp, nil
}

// withoutURL drops the URL that net/http puts in an error, which may be a secret.
func withoutURL(err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		return wrapper.Err
	}
	return err
}
