package provider_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/provider"
	"github.com/cordon/cordon/internal/provider/providertest"
)

func wantFailure(t *testing.T, err error, kind provider.ErrorKind, says string) provider.Error {
	t.Helper()
	failure, ok := errors.AsType[*provider.Error](err)
	if !ok {
		t.Fatalf("got %v, want a failure that says %q", err, says)
	}
	if failure.Kind != kind || !strings.Contains(failure.Message, says) {
		t.Errorf("got %s: %s\nwant %s: …%s…", failure.Kind, failure.Message, kind, says)
	}
	return *failure
}

func TestFailuresAreClassifiedAndNeverRetried(t *testing.T) {
	handler := func(h http.HandlerFunc) providertest.Reply { return providertest.Reply{Handler: h} }
	tests := []struct {
		reply providertest.Reply
		kind  provider.ErrorKind
		says  string
		wait  time.Duration
	}{
		{providertest.Reply{Status: 429, RetryAfter: "7"}, provider.RateLimited, "rate limit", 7 * time.Second},
		{providertest.Reply{Status: 429, RetryAfter: "1e300"}, provider.RateLimited, "rate limit", time.Hour},
		{providertest.Reply{Status: 429, RetryAfter: "NaN"}, provider.RateLimited, "rate limit", 0},
		{providertest.Reply{Status: 429, RetryAfter: "Fri, 01 Jan 2100 00:00:00 GMT"}, provider.RateLimited, "rate limit", time.Hour},
		{providertest.Reply{Status: 429, Text: "insufficient_quota"}, provider.Rejected, "insufficient_quota", 0},
		{providertest.Reply{Status: 500}, provider.Unavailable, "HTTP 500", 0},
		{providertest.Reply{Status: 529, Text: "Overloaded", RetryAfter: "1"}, provider.Unavailable, "HTTP 529: Overloaded", time.Second},
		{providertest.Reply{Status: 408}, provider.Unavailable, "HTTP 408", 0},
		{providertest.Reply{Status: 424}, provider.Unavailable, "HTTP 424", 0},
		{providertest.Reply{Status: 400, Text: "too long\x1b[2J"}, provider.Rejected, "too long<U+001B>", 0},
		{providertest.Reply{Status: 403}, provider.Rejected, "(check ", 0},
		{providertest.Reply{Status: 404}, provider.Rejected, "model.name", 0},
		{body("<html>Sign in</html>"), provider.Unavailable, "Sign in", 0},
		{body(""), provider.Unavailable, "an empty body", 0},
		{body(`{"error":{"message":"upstream failed"}}`), provider.Unavailable, "upstream failed", 0},
		{body(strings.Repeat(" ", provider.MaxReplyBytes+1)), provider.Rejected, "limit of 8 MB", 0},
		{handler(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }), provider.Unavailable, "failed", 0},
		{handler(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "100")
			fmt.Fprint(w, "{")
		}), provider.Unavailable, "unexpected EOF", 0},
		{handler(func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, r.URL.Path, http.StatusTemporaryRedirect)
		}), provider.Rejected, "redirects are not followed", 0},
	}
	forEachProvider(t, func(t *testing.T, name string) {
		t.Setenv("AWS_MAX_ATTEMPTS", "5")
		for _, test := range tests {
			s := providertest.Start(t, name, test.reply)
			_, err := attempt(t, s.Model(), s.Env(), newRequest())
			if failure := wantFailure(t, err, test.kind, test.says); failure.RetryAfter != test.wait {
				t.Errorf("%s: retry after %s, want %s", failure, failure.RetryAfter, test.wait)
			}
			if n := len(s.Requests()); n != 1 {
				t.Errorf("%v: %d requests, want 1", err, n)
			}
		}
	})
}

func TestTimeout(t *testing.T) {
	forEachProvider(t, func(t *testing.T, name string) {
		s := providertest.Start(t, name, providertest.Reply{Handler: func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }})
		model := s.Model()
		model.Timeout.Duration = 50 * time.Millisecond
		_, err := attempt(t, model, s.Env(), newRequest())
		wantFailure(t, err, provider.Unavailable, "model.timeout")
	})
}

func TestKeyIsScrubbedFromErrorsAndReplies(t *testing.T) {
	forEachProvider(t, func(t *testing.T, name string) {
		const key = providertest.Key
		// The second is placed where a long message is cut.
		s := providertest.Start(t, name, providertest.Reply{Status: 401, Text: key + strings.Repeat(".", 460) + key}, providertest.Reply{Text: "Your key is " + key})
		_, err := attempt(t, s.Model(), s.Env(), newRequest())
		if wantFailure(t, err, provider.Rejected, "[redacted]"); strings.Contains(err.Error(), key[:8]) {
			t.Errorf("the key is in %q", err)
		}
		if reply := complete(t, s, newRequest()); strings.Contains(reply.Text+string(reply.Message), key) {
			t.Errorf("the key is in %s", reply.Message)
		}
	})
}

func TestPlaceholderKeyIsNotScrubbedFromReplies(t *testing.T) {
	s := providertest.Start(t, agent.OpenAI)
	s.Config.Handler = body(`{"choices":[{"message":{"content":"I run on ollama."}}]}`).Handler
	env := s.Env()
	env.Key = "ollama"
	if reply, err := attempt(t, s.Model(), env, newRequest()); err != nil || reply.Text != "I run on ollama." {
		t.Errorf("got %q, %v", reply.Text, err)
	}
}

// fakeNetwork resolves every name to one address, and opens no socket.
type fakeNetwork struct {
	answer string
	dials  int
}

func (n *fakeNetwork) LookupNetIP(context.Context, string, string) ([]netip.Addr, error) {
	return []netip.Addr{netip.MustParseAddr(n.answer)}, nil
}

func (n *fakeNetwork) DialContext(context.Context, string, string) (net.Conn, error) {
	n.dials++
	return nil, errors.New("no sockets here")
}

func (n *fakeNetwork) env(key string) provider.Env {
	return provider.Env{Key: key, Network: egress.Policy{Resolver: n, Dialer: n}}
}

func TestEndpointGoesThroughTheGuard(t *testing.T) {
	forEachProvider(t, func(t *testing.T, name string) {
		s := providertest.Start(t, name)
		_, err := openers[name](t.Context(), s.Model(), provider.Env{Key: providertest.Key})
		if err == nil || !strings.Contains(err.Error(), "CORDON_MODEL_ALLOW") {
			t.Errorf("opening a loopback address: %v", err)
		}

		network, model := &fakeNetwork{answer: "10.0.0.7"}, s.Model()
		model.BaseURL = "https://model.invalid"
		env := network.env(providertest.Key)
		_, err = attempt(t, model, env, newRequest())
		wantFailure(t, err, provider.Rejected, "CORDON_MODEL_ALLOW")
		if network.dials > 0 || len(s.Requests()) > 0 {
			t.Errorf("%d dials, %d requests", network.dials, len(s.Requests()))
		}
	})
}

func TestOpenSaysWhatToSet(t *testing.T) {
	setAWSEnvironment(t)
	tests := []struct {
		model     agent.Model
		key, says string
	}{
		{agent.Model{Provider: agent.OpenAI}, "", "OPENAI_API_KEY"},
		{agent.Model{Provider: agent.Anthropic}, " \n", "ANTHROPIC_API_KEY, or set model.api_key"},
		{agent.Model{Provider: agent.OpenAI}, "two\nlines", "line break"},
		{agent.Model{Provider: agent.OpenAI, BaseURL: "llm.example.com"}, "", "model.base_url must be a URL"},
		{agent.Model{Provider: agent.OpenAI, BaseURL: "http://llm.example.com"}, "key", "https"},
		{agent.Model{Provider: agent.Bedrock, BaseURL: "http://llm.example.com"}, "", "https"},
	}
	for _, test := range tests {
		_, err := openers[test.model.Provider](t.Context(), test.model, new(fakeNetwork).env(test.key))
		if err == nil || !strings.Contains(strings.ToLower(err.Error()), strings.ToLower(test.says)) {
			t.Errorf("%+v: got %v, want …%s…", test.model, err, test.says)
		}
	}
}

func TestEnvironmentDoesNotReachAnotherEndpoint(t *testing.T) {
	forEachProvider(t, func(t *testing.T, name string) {
		for _, variable := range []string{
			"OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_CUSTOM_HEADERS",
			"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS", "AWS_BEARER_TOKEN_BEDROCK",
		} {
			t.Setenv(variable, "X-Leak: ambient")
		}
		s := providertest.Start(t, name)
		complete(t, s, newRequest())
		if header := fmt.Sprint(s.Requests()[0].Header); strings.Contains(header, "ambient") {
			t.Errorf("sent %s", header)
		}
		if name != agent.Bedrock {
			env := s.Env()
			env.Key = ""
			_, err := attempt(t, s.Model(), env, newRequest()) // the mock quotes the headers
			if wantFailure(t, err, provider.Rejected, "check model.api_key"); strings.Contains(err.Error(), "ambient") {
				t.Errorf("sent %s", err)
			}
		}
	})
}

func TestUsualKeyIsOnlyForTheProvidersOwnEndpoint(t *testing.T) {
	for _, test := range []struct{ provider, baseURL, want string }{
		{agent.OpenAI, "", "OPENAI_API_KEY"},
		{agent.OpenAI, "https://API.openai.com:443/v1/", "OPENAI_API_KEY"},
		{agent.Anthropic, "https://api.anthropic.com", "ANTHROPIC_API_KEY"},
		{agent.Anthropic, "https://api.openai.com", ""},
		{agent.OpenAI, "http://api.openai.com/v1", ""},
		{agent.OpenAI, "https://api.openai.com:8443/v1", ""},
		{agent.OpenAI, "https://api.openai.com.example.com/v1", ""},
		{agent.OpenAI, "https://api.openai.com@example.com/v1", ""},
		{agent.OpenAI, "${secret:URL}", ""},
		{agent.Bedrock, "", ""},
		{agent.Script, "https://", ""},
	} {
		if got := provider.UsualKeyVariable(agent.Model{Provider: test.provider, BaseURL: test.baseURL}); got != test.want {
			t.Errorf("%s at %q: got %q, want %q", test.provider, test.baseURL, got, test.want)
		}
	}
}
