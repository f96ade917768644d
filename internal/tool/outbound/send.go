package outbound

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/tool"
)

// TimedOut is the reason of a call that ran out of time.
const TimedOut = "it timed out: if it needs longer, the operator must raise the tool's timeout"

// Send is the tool.SendFunc of api_call and connector.
func Send(ctx context.Context, spec agent.Tool, def tool.Definition, req tool.Request, env tool.Env) tool.Outcome {
	return Watch(ctx, spec, def, req, env, send)
}

// Watch runs send, and adds to its outcome the addresses that its connections were pinned to.
func Watch(ctx context.Context, spec agent.Tool, def tool.Definition, req tool.Request, env tool.Env, send tool.SendFunc) tool.Outcome {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	var mu sync.Mutex
	var addresses []string
	env.Network.OnDial = func(addr netip.AddrPort) {
		mu.Lock()
		defer mu.Unlock()
		if !slices.Contains(addresses, addr.String()) {
			addresses = append(addresses, addr.String())
		}
	}
	outcome := send(ctx, spec, def, req, env)
	mu.Lock()
	defer mu.Unlock()
	outcome.Addresses = slices.Clone(addresses)
	return outcome
}

func send(ctx context.Context, spec agent.Tool, def tool.Definition, req tool.Request, env tool.Env) tool.Outcome {
	reach, target, err := route(ctx, spec, def, req, env)
	if err != nil {
		return notSent(ctx, err)
	}
	if Harmless(req, env) {
		reach.connect = egress.Policy.PooledClient
	}
	client := reach.client()
	// No byte of a request leaves before it has a connection, TLS included.
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})
	var hops []*url.URL
	guard := client.CheckRedirect
	client.CheckRedirect = func(next *http.Request, via []*http.Request) error {
		if !mayFollow(spec, req, env, reach.base.holds(next.URL)) {
			return http.ErrUseLastResponse
		}
		err := guard(next, via)
		if !errors.Is(err, http.ErrUseLastResponse) {
			connected.Store(false)
			hops = append(hops, next.URL)
		}
		return err
	}
	request, err := http.NewRequestWithContext(ctx, req.Method, target, bytes.NewReader(req.Body))
	if err != nil {
		return notSent(ctx, err)
	}
	request.Header.Set("User-Agent", "cordon")
	request.Header.Set("Accept", "application/json, */*;q=0.8")
	for name, value := range req.Headers {
		// The entry's own headers are here only to be shown. The scope attaches them.
		if shown, ok := ShownHeaders(spec)[name]; !ok || shown != value || name == "Content-Type" {
			request.Header.Set(name, value)
		}
	}

	show := func(hop *url.URL) string { return showHop(ctx, spec, env.Secrets, hop) }
	var outcome tool.Outcome
	resp, err := client.Do(request)
	switch {
	case err == nil:
		defer func() { _ = resp.Body.Close() }()
		outcome = answered(ctx, req, resp, env, show)
	case connected.Load():
		outcome = tool.Outcome{Status: tool.Unknown, Reason: "no answer came: " + describe(ctx, err)}
	case len(hops) > 0:
		hops = hops[:len(hops)-1]
		outcome = tool.Outcome{Status: statusOf(err), Reason: "the server's redirect was not followed: " + describe(ctx, err)}
	default:
		outcome = notSent(ctx, err)
	}
	for _, hop := range hops {
		outcome.Redirects = append(outcome.Redirects, show(hop))
	}
	return outcome
}

// route returns the scope of a prepared request, and its real URL.
func route(ctx context.Context, spec agent.Tool, def tool.Definition, req tool.Request, env tool.Env) (*scope, string, error) {
	rawBase, err := baseURL(spec, def)
	if err != nil {
		return nil, "", err
	}
	var d detail
	if len(req.Detail) > 0 {
		if err := json.Unmarshal(req.Detail, &d); err != nil {
			return nil, "", err
		}
	}
	// A request to another host has no use for a secret base_url.
	var base location
	if rawBase != "" && IsSecret(rawBase) == d.BelowSecretURL {
		if base, err = realBase(ctx, env.Secrets, rawBase); err != nil {
			return nil, "", err
		}
	}
	target := req.URL
	if d.BelowSecretURL {
		if target, err = belowSecret(base, req.URL); err != nil {
			return nil, "", err
		}
	}
	u, err := url.Parse(target)
	if err != nil {
		return nil, "", withoutURL(err)
	}
	s := newScope(spec, rawBase, base, env)
	if base.holds(u) {
		if s.credentials, err = loadCredentials(ctx, spec, env); err != nil {
			return nil, "", err
		}
	}
	return s, target, nil
}

// belowSecret puts a secret URL's path and query back into a prepared URL.
func belowSecret(base location, prepared string) (string, error) {
	if err := CheckOrigin(prepared, base.origin); err != nil {
		return "", err
	}
	path, rawQuery, _ := strings.Cut(strings.TrimPrefix(prepared, base.origin), "?")
	query, err := parseQuery(rawQuery)
	if err != nil {
		return "", err
	}
	for _, field := range query {
		// Even the same value is refused, or the model could test its guesses.
		if slices.ContainsFunc(base.query, func(own Field) bool { return tool.SameField(field.Name, own.Name) }) {
			return "", refuse("query", "refused the query parameter %.64q, which the operator sets: leave it out", field.Name)
		}
	}
	return location{base.origin, base.join(path), slices.Concat(base.query, query)}.String(), nil
}

func notSent(ctx context.Context, err error) tool.Outcome {
	return tool.Outcome{Status: statusOf(err), Reason: "the request was not sent: " + describe(ctx, err)}
}

func statusOf(err error) tool.Status {
	if _, ok := errors.AsType[*egress.Refusal](err); ok {
		return tool.Denied
	}
	return tool.Failed
}

// describe goes by ctx, since a longer timeout would not help a dial or a token request.
func describe(ctx context.Context, err error) string {
	if errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
		return TimedOut
	}
	return withoutURL(err).Error()
}
