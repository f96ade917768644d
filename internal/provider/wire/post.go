package wire

import (
	"bytes"
	"context"
	"maps"
	"net/http"
)

// Post makes one [Endpoint.Attempt] to send a JSON body to a path under a
// guarded endpoint, with the key, if there is one, as a bearer token.
func (e Endpoint) Post(ctx context.Context, path string, header http.Header, body []byte) ([]byte, error) {
	return e.Attempt(ctx, func(ctx context.Context, doer Doer) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.BaseURL.JoinPath(path).String(), bytes.NewReader(body))
		if err != nil {
			return err
		}
		request.Header.Set("Content-Type", "application/json")
		request.Header.Set("Accept", "application/json")
		request.Header.Set("User-Agent", "cordon")
		if e.Key != "" {
			request.Header.Set("Authorization", "Bearer "+e.Key)
		}
		maps.Copy(request.Header, header)
		response, err := doer.Do(request)
		if err != nil {
			return err
		}
		return response.Body.Close()
	})
}
