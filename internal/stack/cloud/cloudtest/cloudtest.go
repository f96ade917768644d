// Package cloudtest gives an SDK client canned answers, for the failures that
// moto cannot produce.
package cloudtest

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// Reply is one answer.
type Reply struct {
	Status int
	Body   string
	Header http.Header
}

// OK is a success with that JSON.
func OK(body string) Reply { return Reply{Status: http.StatusOK, Body: body} }

// Refusal is an error with that code.
func Refusal(code string) Reply {
	return Reply{Status: http.StatusBadRequest, Body: `{"__type": "` + code + `"}`}
}

// Service answers requests from a list, and fails the test if the list runs out.
type Service struct {
	Config aws.Config

	mu         sync.Mutex
	operations []string
	bodies     []string
}

// Serve starts a Service on loopback.
func Serve(t *testing.T, replies ...Reply) *Service {
	s := &Service{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a short body fails the test's own checks
		_, operation, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
		s.mu.Lock()
		defer s.mu.Unlock()
		s.operations, s.bodies = append(s.operations, operation), append(s.bodies, string(body))
		reply := Refusal("UnexpectedRequest")
		if n := len(s.operations); n <= len(replies) {
			reply = replies[n-1]
		} else {
			t.Errorf("request %d (%s %s) was not expected", n, operation, r.URL.Path)
		}
		for name, values := range reply.Header {
			w.Header()[name] = values
		}
		w.WriteHeader(reply.Status)
		_, _ = io.WriteString(w, reply.Body)
	}))
	t.Cleanup(server.Close)
	s.Config = aws.Config{
		Region:       "us-east-1",
		BaseEndpoint: &server.URL,
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "none", SecretAccessKey: "none"}, nil
		}),
	}
	return s
}

// Operations returns the name of each request so far, joined by spaces.
func (s *Service) Operations() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.operations, " ")
}

// Body returns the body of request i, from 0.
func (s *Service) Body(i int) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.bodies[i]
}
