package local

import (
	"cmp"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/cordon/cordon/internal/front/api"
)

const (
	// URL is a base for the requests of [Stack.Client], which ignores the host.
	URL = "http://cordon.local"

	// DefaultAddress is where a server listens unless it is told otherwise.
	DefaultAddress = "127.0.0.1:8080"
)

// Client returns a client that calls the API in this process, with no socket.
// A request with no Authorization header is the admin's.
func (s *Stack) Client() *http.Client {
	baseURL := func(*http.Request) string { return s.baseURL() }
	return &http.Client{Transport: inProcess{api.New(api.Config{Service: s.service, BaseURL: baseURL, Embedded: true})}}
}

// baseURL is where the home's latest server said that it could be reached.
func (s *Stack) baseURL() string {
	recorded, _ := s.home.read(baseURLFile) // a link is not worth failing a command for
	return cmp.Or(strings.TrimSpace(string(recorded)), "http://"+DefaultAddress)
}

type inProcess struct{ handler http.Handler }

func (t inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	served := r.Clone(r.Context())
	if served.Body == nil {
		served.Body = http.NoBody
	}
	defer served.Body.Close()
	recorder := httptest.NewRecorder()
	t.handler.ServeHTTP(recorder, served)
	if err := r.Context().Err(); err != nil && (recorder.Code >= http.StatusBadRequest || recorder.Body.Len() == 0) {
		return nil, err // what was done in spite of it is still reported
	}
	response := recorder.Result()
	response.Request = r
	return response, nil
}
