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

	// maxTokenBytes is what common servers take in a header. Scrubbing slows with a token's length.
	maxTokenBytes = 8 << 10

	// maxCachedTokens bounds the memory of a server whose secrets rotate.
	maxCachedTokens = 1024
)

// tokens holds access tokens in memory only, by a hash of all that was traded for them.
var tokens = struct {
	sync.Mutex
	slots map[[sha256.Size]byte]*tokenSlot
}{slots: map[[sha256.Size]byte]*tokenSlot{}}

type tokenSlot struct {
	turn    chan struct{} // held while reading or fetching, so that many runs make one request
	token   string
	expires time.Time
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

	tokens.Lock()
	slot := tokens.slots[key]
	if slot == nil {
		if len(tokens.slots) >= maxCachedTokens {
			clear(tokens.slots)
		}
		slot = &tokenSlot{turn: make(chan struct{}, 1)}
		tokens.slots[key] = slot
	}
	tokens.Unlock()

	select {
	case slot.turn <- struct{}{}:
		defer func() { <-slot.turn }()
	case <-ctx.Done():
		return "", nil, ctx.Err()
	}
	// A token must outlast the request that it is about to be sent with.
	if time.Until(slot.expires) < tool.SendTimeout {
		env.Network.Hosts = []string{endpoint.host()}
		if slot.token, slot.expires, err = fetchToken(ctx, auth, env); err != nil {
			return "", nil, err
		}
	}
	env.Secrets.Remember(slot.token)
	return slot.token, func() {
		tokens.Lock()
		defer tokens.Unlock()
		delete(tokens.slots, key)
	}, nil
}

func fetchToken(ctx context.Context, auth agent.Auth, env tool.Env) (token string, expires time.Time, err error) {
	config := clientcredentials.Config{
		TokenURL: auth.TokenURL, ClientID: auth.ClientID, ClientSecret: auth.ClientSecret, Scopes: auth.Scopes,
	}
	if auth.Audience != "" {
		config.EndpointParams = url.Values{"audience": {auth.Audience}}
	}
	env.Network.RequireTLS = true
	answer, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, env.Network.Client()))
	if rejection, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// The rest of the answer may echo the client's secret.
		return "", time.Time{}, fmt.Errorf("the token endpoint answered %d %.64q: check auth's client_id, client_secret and scopes",
			rejection.Response.StatusCode, env.Secrets.ScrubString(rejection.ErrorCode))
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
