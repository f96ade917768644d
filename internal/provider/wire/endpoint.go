// Package wire is what the model providers share: one bounded attempt at a
// request, the meaning of its failures, and the repair of malformed replies.
package wire

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/base/budget"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/provider"
)

const (
	defaultTimeout   = 5 * time.Minute
	defaultMaxTokens = 4096

	// minSecretKey tells a key from a placeholder such as "ollama", which a
	// reply may well hold as an ordinary word.
	minSecretKey = 16
)

// Doer is an HTTP client, as the AWS SDK takes one.
type Doer interface {
	Do(*http.Request) (*http.Response, error)
}

// Endpoint is where a model answers.
type Endpoint struct {
	Model   agent.Model
	Key     string
	Client  Doer
	BaseURL *url.URL // nil where the AWS SDK chooses it
}

// Guarded returns the Endpoint at baseURL, reached through the guard.
func Guarded(model agent.Model, env provider.Env, baseURL string) (Endpoint, error) {
	key := strings.TrimSpace(env.Key)
	if variable := provider.UsualKeyVariable(model); key == "" && variable != "" {
		return Endpoint{}, fmt.Errorf("the %s model has no key: set %s, or set model.api_key to ${secret:NAME} in the agent file", model.Provider, variable)
	}
	if strings.ContainsFunc(key, unicode.IsControl) {
		return Endpoint{}, errors.New("the model's key holds a line break or another control character: set it again, on one line")
	}
	u, err := url.Parse(baseURL)
	if err != nil || u.Host == "" || u.RawQuery != "" || u.Fragment != "" {
		return Endpoint{}, errors.New("model.base_url must be a URL with no query, such as https://llm.example.com/v1")
	}
	policy := env.Network
	policy.Hosts = []string{egress.HostOf(u)}
	policy.UnsafeAllow.Setting = "CORDON_MODEL_ALLOW"
	policy.RequireTLS = key != "" || model.Provider == agent.Bedrock
	if err := policy.CheckURL(u); err != nil {
		return Endpoint{}, fmt.Errorf("model.base_url: %w", err)
	}
	return Endpoint{Model: model, Key: key, Client: policy.PooledClient(), BaseURL: u}, nil
}

// MaxTokens is the bound on one reply.
func (e Endpoint) MaxTokens() int { return cmp.Or(e.Model.MaxTokens, defaultMaxTokens) }

// Attempt has send make one request with the client that it is given, and
// returns the body of a successful response or a *provider.Error.
//
// The body is read here because the AWS SDK's types drop what they do not
// know, and a reply has to go back to the model as it came.
func (e Endpoint) Attempt(ctx context.Context, send func(context.Context, Doer) error) ([]byte, error) {
	timeout := cmp.Or(e.Model.Timeout.Duration, defaultTimeout)
	attempt, cancel := budget.WithTimeout(ctx, timeout)
	defer cancel()

	r := &recorder{client: e.Client, vault: secret.NewVault(nil)}
	if len(e.Key) >= minSecretKey {
		r.vault.Remember(e.Key)
	}
	err := send(attempt, r)
	if r.response != nil && r.response.StatusCode == http.StatusOK {
		return r.vault.ScrubJSON(bytes.ToValidUTF8(r.body, []byte("\uFFFD"))), nil
	}

	r.vault.Remember(e.Key)
	var failure *provider.Error
	switch {
	case r.response != nil:
		failure = e.statusError(r.response, r.vault.Scrub(r.body))
	case attempt.Err() != nil && ctx.Err() == nil:
		failure = unavailable("the model did not answer within %s: raise model.timeout if it needs longer", timeout)
	case r.err != nil:
		failure = transportError(r.err)
	case ctx.Err() != nil:
		failure = transportError(ctx.Err())
	default:
		failure = e.unsentError(err)
	}
	failure.Message = r.vault.ScrubString(failure.Message)
	return nil, failure
}

// recorder keeps the whole response to one request.
type recorder struct {
	client Doer
	vault  *secret.Vault

	response *http.Response
	body     []byte
	err      error
}

func (r *recorder) Do(req *http.Request) (*http.Response, error) {
	// AWS quotes the session token when it refuses a signature.
	r.vault.Remember(req.Header.Get("X-Amz-Security-Token"))
	r.response, r.err = r.read(req)
	return r.response, r.err
}

func (r *recorder) read(req *http.Request) (*http.Response, error) {
	// The AWS SDK's body can be read only once, which would rule out the pool.
	if req.GetBody == nil && req.Body != nil {
		body, err := io.ReadAll(req.Body)
		if err = errors.Join(err, req.Body.Close()); err != nil {
			return nil, err
		}
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		req.Body, _ = req.GetBody()
	}
	response, err := r.client.Do(req)
	if err != nil {
		return nil, err
	}
	stream := response.Body
	defer stream.Close()
	const most = provider.MaxReplyBytes + 1 // enough for CheckSize to refuse
	if r.body, err = budget.ReadAll(req.Context(), io.LimitReader(stream, most), most); err != nil {
		return nil, err
	}
	if err := provider.CheckSize(r.body); err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(r.body))
	return response, budget.TakeParsed(req.Context(), r.body)
}
