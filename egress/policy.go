// Package egress makes outbound connections only to addresses that it checked.
//
// Every connection takes the same four steps: check the host against a list,
// resolve it once, check every answer, and dial only those addresses. The name
// is never looked up again, so it cannot change between the check and the dial.
package egress

import (
	"context"
	"crypto/x509"
	"fmt"
	"net"
	"net/netip"
	"net/url"
)

// Policy says where connections may go. The zero Policy refuses everything.
type Policy struct {
	// Hosts lists what may be reached: host, host:port or *.domain. An entry
	// with no port admits 443 and 80. One that [ValidateHost] rejects admits
	// nothing.
	Hosts []string

	// UnsafeAllow lets chosen private addresses through.
	UnsafeAllow Exceptions

	// RequireTLS refuses plain HTTP, except to an address in UnsafeAllow. Set
	// it for requests that carry a secret. DialContext cannot tell what a
	// connection will carry, and ignores it.
	RequireTLS bool

	// RootCAs, if set, replaces the system's certificate authorities.
	RootCAs *x509.CertPool

	// OnDial, if set, is told of each connection made, before its first byte,
	// and of each that is taken from Pool. It may be called from several goroutines.
	OnDial func(netip.AddrPort)

	// Resolver and Dialer default to the system's.
	Resolver Resolver
	Dialer   Dialer

	// Pool, if set, keeps connections for PooledClient. Nothing else uses it.
	Pool *Pool
}

// Resolver looks up a host. *net.Resolver is one.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// Dialer connects to an IP address and port. *net.Dialer is one.
type Dialer interface {
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
}

// Refusal is the guard's no, as opposed to a network failure. Its Message never
// holds a URL's path, query or user info, any of which may be a secret.
type Refusal struct {
	// Rule is "scheme", "user-info", "host", "port", "tls", "network" or
	// "redirects", or the Rule of an address's [Verdict].
	Rule    string
	Message string
}

func (r *Refusal) Error() string { return r.Message }

func refuse(rule, format string, args ...any) error {
	return &Refusal{Rule: rule, Message: fmt.Sprintf(format, args...)}
}

// CheckURL returns a *Refusal for a URL that could never be fetched. It looks
// nothing up, so a URL that passes may still be refused for where it resolves.
func (p Policy) CheckURL(u *url.URL) error {
	if u.Scheme != "https" && u.Scheme != "http" {
		return refuse("scheme", "refused the scheme %.32q: use https or http", u.Scheme)
	}
	if u.Opaque != "" {
		return refuse("host", "refused a URL with no host: write it as https://host/path")
	}
	if u.User != nil {
		return refuse("user-info", "refused a URL with user info before the host %.255q: remove the part up to @", u.Hostname())
	}
	host, port, err := p.admit(u.Hostname(), portOf(u))
	if err != nil {
		return err
	}
	plain := p.RequireTLS && u.Scheme == "http"
	if addrs := p.fixedAddrs(host, port); addrs != nil {
		return p.checkAll(host, addrs, port, plain)
	}
	if plain && !p.UnsafeAllow.hasPort(port) {
		return refuse("tls", "refused to send a secret to %s over plain HTTP: use https, or add its IP:PORT to %s", host, p.UnsafeAllow.setting())
	}
	return nil
}
