// Package session talks to an MCP server over Streamable HTTP.
//
// Each listing and each call has a session of its own. A call may wait days
// for approval and then run in another process, so none is worth keeping.
package session

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/outbound"
)

const (
	maxPages      = 100
	maxQuoteBytes = 1000

	// maxResumes is how often a broken stream is asked to go on. That is a GET
	// for the rest of an answer, never the call again.
	maxResumes = 2
)

type session struct {
	endpoint  string
	secrets   *secret.Vault
	transport *transport
	client    *sdk.ClientSession
	order     wireOrder
}

// newSession loads an entry's credentials. Every request ends when ctx does.
func newSession(ctx context.Context, spec agent.Tool, env tool.Env) (*session, error) {
	guarded, err := outbound.Open(ctx, spec, spec.URL, env)
	if err != nil {
		return nil, err
	}
	return &session{endpoint: guarded.Endpoint, secrets: env.Secrets, transport: &transport{guarded: guarded, ctx: ctx}}, nil
}

// start does the handshake of whichever generation the server speaks, and lists its tools.
func (s *session) start(ctx context.Context) ([]*sdk.Tool, error) {
	client := sdk.NewClient(&sdk.Implementation{Name: "cordon", Version: "1"}, &sdk.ClientOptions{
		Capabilities:   &sdk.ClientCapabilities{},                  // no roots, sampling or elicitation
		MultiRoundTrip: &sdk.MultiRoundTripOptions{Disabled: true}, // it would repeat a call
	})
	streamable := &sdk.StreamableClientTransport{
		Endpoint: s.endpoint,
		HTTPClient: &http.Client{
			Transport:     s.transport,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		MaxRetries:           maxResumes,
		MaxEventSize:         tool.MaxResultBytes,
		DisableStandaloneSSE: true,
	}
	var err error
	s.client, err = client.Connect(ctx, &sdk.LoggingTransport{Transport: streamable, Writer: &s.order}, nil)
	if err != nil {
		return nil, s.explain(err)
	}
	return s.list(ctx)
}

func (s *session) list(ctx context.Context) ([]*sdk.Tool, error) {
	var tools []*sdk.Tool
	cursor, seen := "", map[string]bool{}
	for range maxPages {
		page, err := s.client.ListTools(ctx, &sdk.ListToolsParams{Cursor: cursor})
		if err != nil {
			return nil, s.explain(err)
		}
		tools = append(tools, page.Tools...)
		if cursor = page.NextCursor; cursor == "" {
			return tools, nil
		}
		if seen[cursor] {
			return nil, errors.New("the server repeats a cursor, so its list of tools never ends")
		}
		seen[cursor] = true
	}
	return nil, fmt.Errorf("the server's list of tools has more than %d pages", maxPages)
}

func (s *session) close() {
	if s.client != nil {
		_ = s.client.Close() // a courtesy: the server would expire the session
	}
}

// explain prefers what the transport saw to the SDK's account of it, which
// loses an error's type and quotes the URL.
func (s *session) explain(err error) error {
	last := s.transport.last()
	if refusal, ok := errors.AsType[*egress.Refusal](last.err); ok {
		return refusal
	}
	if last.err != nil {
		err = last.err
	}
	message := s.quote(err.Error())
	switch status := fmt.Sprintf("the server answered %d %s", last.status, http.StatusText(last.status)); {
	case errors.Is(context.Cause(s.transport.ctx), context.DeadlineExceeded):
		message = outbound.TimedOut
	case last.status == http.StatusUnauthorized || last.status == http.StatusForbidden:
		message = status + ": check the tool's headers or auth"
	case last.status >= 400:
		message = status + " (" + message + ")"
	case last.status >= 300:
		message = status + ", and redirects are not followed: check the tool's url, and whether it needs a final slash"
	}
	return errors.New(message)
}

// quote makes the server's words fit for a message. It scrubs before it cuts,
// since half a secret would not be recognised.
func (s *session) quote(said string) string {
	said = s.secrets.ScrubString(strings.ReplaceAll(said, s.endpoint, "the tool's url"))
	return text.Line(text.Cut(said, maxQuoteBytes))
}
