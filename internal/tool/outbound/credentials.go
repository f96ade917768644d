package outbound

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/tool"
)

// The types of agent.Auth.
const (
	basicAuth  = "basic"
	queryAuth  = "query"
	oauth2Auth = "oauth2"
)

func hasCredentials(spec agent.Tool, rawURL string) bool {
	return spec.Auth != nil || IsSecret(rawURL) || len(tool.Secrets(spec)) > 0
}

// ShownHeaders returns the headers that an entry adds, with no secret filled in.
func ShownHeaders(spec agent.Tool) map[string]string {
	headers := map[string]string{}
	for name, template := range spec.Headers {
		headers[http.CanonicalHeaderKey(name)] = template
	}
	if spec.Auth != nil && spec.Auth.Type == basicAuth {
		headers["Authorization"] = "Basic " + secret.Redacted
	}
	if spec.Auth != nil && spec.Auth.Type == oauth2Auth {
		headers["Authorization"] = "Bearer " + secret.Redacted
	}
	return headers
}

// credentials are an entry's headers and auth, with their secrets filled in.
type credentials struct {
	header http.Header
	query  []Field

	// rejected, if set, is called when the server answers 401.
	rejected func()
}

func loadCredentials(ctx context.Context, spec agent.Tool, env tool.Env) (credentials, error) {
	c := credentials{header: http.Header{}}
	for name, template := range spec.Headers {
		value, err := env.Secrets.Expand(ctx, template)
		if err != nil {
			return credentials{}, err
		}
		value = strings.TrimSpace(value) // a secret read from a file ends in a newline
		if !httpguts.ValidHeaderFieldValue(value) {
			return credentials{}, fmt.Errorf("the header %s has a line break or a control character: check %s", name, template)
		}
		c.header.Set(name, value)
	}
	if spec.Auth == nil {
		return c, nil
	}
	auth := *spec.Auth
	for _, field := range []*string{&auth.Username, &auth.Password, &auth.Value, &auth.ClientID, &auth.ClientSecret, &auth.Audience} {
		value, err := env.Secrets.Expand(ctx, *field)
		if err != nil {
			return credentials{}, err
		}
		*field = strings.TrimRight(value, "\r\n")
	}
	switch auth.Type {
	case basicAuth:
		encoded := base64.StdEncoding.EncodeToString([]byte(auth.Username + ":" + auth.Password))
		env.Secrets.Remember(encoded)
		c.header.Set("Authorization", "Basic "+encoded)
	case queryAuth:
		c.query = []Field{{auth.Name, auth.Value}}
	case oauth2Auth:
		token, forget, err := accessToken(ctx, auth, env)
		if err != nil {
			return credentials{}, fmt.Errorf("getting an OAuth token: %w", err)
		}
		c.header.Set("Authorization", "Bearer "+token)
		c.rejected = forget
	default:
		return credentials{}, errors.New("auth.type must be basic, query or oauth2")
	}
	return c, nil
}

// detach returns a copy of req without the credentials in its query.
func (c credentials) detach(req *http.Request) *http.Request {
	req = req.Clone(req.Context())
	for _, field := range c.query {
		req.URL.RawQuery = strings.Join(slices.DeleteFunc(strings.Split(req.URL.RawQuery, "&"), func(pair string) bool {
			return pair == "" || strings.HasPrefix(pair, Escape(field.Name)+"=")
		}), "&")
	}
	return req
}

// attach returns a copy of req that carries the credentials.
func (c credentials) attach(req *http.Request) *http.Request {
	req = c.detach(req)
	for name, values := range c.header {
		// Rules read the body by the Content-Type that it was prepared with.
		if name != "Content-Type" || req.Header.Get(name) == "" {
			req.Header[name] = values
		}
	}
	if len(c.query) > 0 {
		req.URL.RawQuery = strings.TrimPrefix(req.URL.RawQuery+"&"+encodeQuery(c.query), "&")
	}
	return req
}
