package outbound

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/tool"
)

const (
	// assumedLifetime is for a token that does not say when it expires.
	assumedLifetime = 5 * time.Minute

	// tokenMargin is how long a cached token must still last, to reach its server in time.
	tokenMargin = 30 * time.Second

	// tokenTimeout bounds a token request, which other calls may be waiting for.
	tokenTimeout = 30 * time.Second

	// maxTokenBytes is what common servers take in a header. Scrubbing slows with a token's length.
	maxTokenBytes = 8 << 10

	// maxCachedTokens bounds the memory of a server whose secrets rotate.
	maxCachedTokens = 1024
)

// tokens holds access tokens in memory only, by a hash of all that was traded for them.
var tokens = struct {
	sync.Mutex
	grants map[[sha256.Size]byte]*grant
}{grants: map[[sha256.Size]byte]*grant{}}

// grant is one token request. Calls that arrive while it is out share its
// answer, even a failure. Its fields are set before done is closed.
type grant struct {
	done      chan struct{}
	token     string
	expires   time.Time
	err       error
	abandoned bool // by the call that made it, which says nothing of the endpoint
}

// accessToken returns a token from the client credentials grant, and a function
// that drops it from the cache.
func accessToken(ctx context.Context, auth agent.Auth, env tool.Env) (token string, forget func(), err error) {
	endpoint, err := realBase(ctx, env.Secrets, auth.TokenURL)
	if err != nil {
		return "", nil, err
	}
	auth.TokenURL = endpoint.String()
	key := sha256.Sum256(fmt.Appendf(nil, "%q", auth))
	env.Network.Hosts = []string{endpoint.host()}

	for ctx.Err() == nil {
		g, isNew := grantFor(key)
		if isNew {
			g.fetch(ctx, auth, env)
		}
		select {
		case <-ctx.Done():
		case <-g.done:
			if g.abandoned {
				continue
			}
			env.Secrets.Remember(g.token)
			return g.token, func() {
				tokens.Lock()
				defer tokens.Unlock()
				if tokens.grants[key] == g { // a late 401 must not cost the next token
					delete(tokens.grants, key)
				}
			}, g.err
		}
	}
	return "", nil, context.Cause(ctx)
}

// grantFor returns the grant to wait for, or a new one for the caller to fetch.
func grantFor(key [sha256.Size]byte) (g *grant, isNew bool) {
	tokens.Lock()
	defer tokens.Unlock()
	if g = tokens.grants[key]; g != nil && !g.spent() {
		return g, false
	}
	if len(tokens.grants) >= maxCachedTokens {
		clear(tokens.grants)
	}
	g = &grant{done: make(chan struct{}), abandoned: true}
	tokens.grants[key] = g
	return g, true
}

func (g *grant) spent() bool {
	select {
	case <-g.done:
		return time.Until(g.expires) < tokenMargin
	default:
		return false
	}
}

func (g *grant) fetch(ctx context.Context, auth agent.Auth, env tool.Env) {
	defer close(g.done)
	g.token, g.expires, g.err = fetchToken(ctx, auth, env)
	g.abandoned = g.err != nil && ctx.Err() != nil
}

func fetchToken(ctx context.Context, auth agent.Auth, env tool.Env) (token string, expires time.Time, err error) {
	config := clientcredentials.Config{
		TokenURL: auth.TokenURL, ClientID: auth.ClientID, ClientSecret: auth.ClientSecret, Scopes: auth.Scopes,
	}
	if auth.Audience != "" {
		config.EndpointParams = url.Values{"audience": {auth.Audience}}
	}
	ctx, cancel := context.WithTimeout(ctx, tokenTimeout)
	defer cancel()
	env.Network.RequireTLS = true
	answer, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, env.Network.Client()))
	if rejection, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// The rest of the answer may echo the client's secret.
		return "", time.Time{}, fmt.Errorf("the token endpoint answered %d %.64q: check auth's client_id, client_secret and scopes",
			rejection.Response.StatusCode, env.Secrets.ScrubString(rejection.ErrorCode))
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return "", time.Time{}, errors.New("the token endpoint did not answer in time")
	}
	if err != nil {
		return "", time.Time{}, withoutURL(err)
	}
	if size := len(answer.AccessToken); size > maxTokenBytes {
		return "", time.Time{}, fmt.Errorf("the token has %d bytes, over the limit of %d: ask for fewer scopes", size, maxTokenBytes)
	}
	if answer.Expiry.IsZero() {
		answer.Expiry = time.Now().Add(assumedLifetime)
	}
	return answer.AccessToken, answer.Expiry, nil
}
