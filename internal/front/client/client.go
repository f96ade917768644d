// Package client calls the HTTP API, on a server or in this process.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/api"
	"github.com/cordon/cordon/internal/front/service"
)

const (
	// maxReply has room for a result of 32 MB in which every byte is escaped.
	maxReply = 200 << 20

	// timeout is well past the longest that a server holds a reply.
	timeout = 2 * time.Minute

	// With a wait that grows to 2 s, these last a minute: time for a server to
	// finish a write in flight, stop and start again.
	attempts = 33
)

// Client is safe for concurrent use. A refusal by the API is a *service.Error.
type Client struct {
	base, key string
	http      *http.Client
	backoff   time.Duration

	// answered tells a server that has gone away for a moment from a wrong address.
	answered atomic.Bool
}

// New returns a client of the API at base. A nil transport is the default one.
func New(base, key string, transport http.RoundTripper) (*Client, error) {
	base, key = strings.TrimRight(strings.TrimSpace(base), "/"), strings.TrimSpace(key)
	u, err := url.Parse(base)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || strings.ContainsAny(base, "?#") {
		return nil, errors.New("CORDON_URL cannot be used: write it as https://cordon.example.com, with no user name or query")
	}
	if strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }) {
		return nil, errors.New("CORDON_API_KEY holds a line break or another character that no key has: copy the key again")
	}
	// A redirect could carry the key, or a secret in a body, to another server.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{base: base, key: key, backoff: 250 * time.Millisecond, http: &http.Client{Transport: transport, CheckRedirect: stay, Timeout: timeout}}, nil
}

// URL returns the API's address, with no final slash.
func (c *Client) URL() string { return c.base }

type request struct {
	method, path string
	body         any
	raw          []byte // in place of body
	header       map[string]string

	// repeatable is set where sending twice does what sending once does. A GET always is.
	repeatable bool
}

type reply struct {
	status int
	header http.Header
	body   []byte
}

func get(path string) request { return request{method: http.MethodGet, path: path} }

// route joins names that a user gave into a path, each as one segment.
func route(segments ...string) string {
	path := "/v1"
	for _, segment := range segments {
		path += "/" + strings.ReplaceAll(url.PathEscape(segment), ".", "%2E")
	}
	return path
}

func call[T any](ctx context.Context, c *Client, r request) (*T, error) {
	body, err := c.fetch(ctx, r)
	if err != nil {
		return nil, err
	}
	value := new(T)
	if err := json.Unmarshal(body, value); err != nil {
		return nil, fmt.Errorf("the reply from %s is not Cordon's (%w): check CORDON_URL", c.base, err)
	}
	return value, nil
}

// fetch returns a reply's body. A stack on AWS leaves a large one at another
// address, which is sent neither the key nor the request.
func (c *Client) fetch(ctx context.Context, r request) ([]byte, error) {
	got, err := c.send(ctx, r)
	link := got.header.Get("Location")
	if got.status != http.StatusSeeOther || !c.mayFollow(link) {
		return got.body, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, link, nil)
	if err != nil {
		return nil, fmt.Errorf("%s sent a large reply to an address that cannot be read", c.base)
	}
	if got, err = c.do(req); err == nil && got.status != http.StatusOK {
		err = fmt.Errorf("HTTP %d", got.status)
	}
	if err != nil {
		return nil, fmt.Errorf("download a large reply from %s: %w: check that this machine can reach it", req.URL.Host, err)
	}
	return got.body, nil
}

func (c *Client) send(ctx context.Context, r request) (reply, error) {
	for attempt := 1; ; attempt++ {
		got, err := c.once(ctx, r)
		if ctx.Err() != nil && err != nil {
			return reply{}, ctx.Err()
		}
		passing := err != nil && c.answered.Load() || got.status >= http.StatusBadGateway && got.status <= http.StatusGatewayTimeout
		again := got.status == http.StatusTooManyRequests || passing && (r.repeatable || r.method == http.MethodGet)
		if !again || attempt == attempts {
			if err == nil && got.status >= http.StatusMultipleChoices {
				err = c.refusal(got)
			}
			return got, err
		}
		seconds, _ := strconv.Atoi(got.header.Get("Retry-After"))
		select {
		case <-ctx.Done():
			return reply{}, ctx.Err()
		case <-time.After(max(c.backoff<<min(attempt-1, 3), time.Duration(min(seconds, 10))*time.Second)):
		}
	}
}

func (c *Client) once(ctx context.Context, r request) (reply, error) {
	var body io.Reader
	if r.body != nil {
		body = bytes.NewReader(run.JSON(r.body))
	} else if r.raw != nil {
		body = bytes.NewReader(r.raw)
	}
	req, err := http.NewRequestWithContext(ctx, r.method, c.base+r.path, body)
	if err != nil {
		return reply{}, err
	}
	if r.body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if c.key != "" {
		req.Header.Set("Authorization", "Bearer "+c.key)
	}
	for name, value := range r.header {
		req.Header.Set(name, value)
	}
	got, err := c.do(req)
	if err != nil {
		return got, fmt.Errorf("no reply from %s: %w: check CORDON_URL and that the server is up, or unset it to work on this machine", c.base, err)
	}
	return got, nil
}

func (c *Client) do(req *http.Request) (reply, error) {
	response, err := c.http.Do(req)
	if err != nil {
		return reply{}, errors.Unwrap(err) // without the URL, which may be a signed one
	}
	defer response.Body.Close()
	c.answered.Store(true)
	data, err := io.ReadAll(io.LimitReader(response.Body, maxReply+1))
	if err != nil {
		return reply{}, err
	}
	if len(data) > maxReply {
		return reply{}, fmt.Errorf("what it sends is over the limit of %d MB", maxReply>>20)
	}
	return reply{response.StatusCode, response.Header, data}, nil
}

func (c *Client) refusal(got reply) error {
	var problem api.Problem
	if json.Unmarshal(got.body, &problem) == nil && problem.Status == got.status && problem.Detail != "" {
		return &service.Error{Status: got.status, Code: cmp.Or(problem.Code, "failed"), Message: problem.Detail}
	}
	switch location := got.header.Get("Location"); {
	case location != "":
		return fmt.Errorf("%s redirects to %.200q, and a key is never sent on: set CORDON_URL to the API's own address", c.base, location)
	case got.status == http.StatusTooManyRequests || got.status >= http.StatusInternalServerError:
		return fmt.Errorf("%s answered HTTP %d: try again later, and see the server's log if it goes on", c.base, got.status)
	default:
		return fmt.Errorf("%s answered HTTP %d, and not as Cordon does: check that CORDON_URL is the API's address, without /v1", c.base, got.status)
	}
}
