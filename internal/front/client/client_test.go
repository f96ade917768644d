package client

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
)

// server answers with each of its handlers in turn, and then with the last.
type server struct {
	*httptest.Server
	mu       sync.Mutex
	requests []*http.Request
}

func start(t *testing.T, handlers ...http.HandlerFunc) (*server, *Client) {
	s := new(server)
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests = append(s.requests, r.Clone(t.Context()))
		handler := handlers[min(len(s.requests), len(handlers))-1]
		s.mu.Unlock()
		handler(w, r)
	}))
	t.Cleanup(s.Close)
	c, err := New(s.URL+"/stage/", "the-key\n", s.Client().Transport)
	if err != nil {
		t.Fatal(err)
	}
	c.backoff = time.Millisecond
	return s, c
}

func (s *server) seen() []*http.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func redirect(status int, to string) http.HandlerFunc {
	return http.RedirectHandler(to, status).ServeHTTP
}

func drop(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func TestAStartIsRepeatedUnderOneIdempotencyKey(t *testing.T) {
	s, c := start(t, answer(503, ""), drop, answer(429, ""), answer(202, `{"id": "run_1"}`))
	r, err := c.StartRun(t.Context(), service.NewRun{Name: "refunds"})
	if err != nil || r.ID != "run_1" || len(s.seen()) != 4 {
		t.Fatalf("got %v, %v after %d requests", r, err, len(s.seen()))
	}
	first := s.seen()[0].Header.Get("Idempotency-Key")
	for _, r := range s.seen() {
		if key := r.Header.Get("Idempotency-Key"); key == "" || key != first || r.Header.Get("Authorization") != "Bearer the-key" {
			t.Errorf("a request had the headers %v", r.Header)
		}
	}
}

func TestWhatMayHaveHappenedIsNotRepeated(t *testing.T) {
	s, c := start(t, answer(504, ""))
	if _, err := c.CreateKey(t.Context(), service.NewKey{}); err == nil || len(s.seen()) != 1 {
		t.Errorf("got %v after %d requests", err, len(s.seen()))
	}
}

func TestAKeyNeverFollowsARedirect(t *testing.T) {
	for _, status := range []int{301, 302, 307, 308} {
		elsewhere, _ := start(t, answer(200, "{}"))
		_, c := start(t, redirect(status, elsewhere.URL))
		_, err := c.PutSecret(t.Context(), "PAY_KEY", service.NewSecret{Value: "value"})
		if err == nil || !strings.Contains(err.Error(), "CORDON_URL") || len(elsewhere.seen()) > 0 {
			t.Errorf("%d: got %v, and %d requests went elsewhere", status, err, len(elsewhere.seen()))
		}
	}
}

func TestALargeReplyIsFetchedWithoutTheKey(t *testing.T) {
	bucket, _ := start(t, answer(200, "the evidence"), answer(403, "expired"))
	_, c := start(t, redirect(303, bucket.URL+"/download?signature=s3cr3t"))
	if body, err := c.Audit(t.Context(), "run_1"); err != nil || string(body) != "the evidence" {
		t.Fatalf("got %q, %v", body, err)
	}
	if header := bucket.seen()[0].Header; header.Get("Authorization") != "" {
		t.Errorf("the download had the headers %v", header)
	}
	if body, err := c.Audit(t.Context(), "run_1"); err == nil || strings.Contains(err.Error(), "s3cr3t") {
		t.Errorf("a refused download gave %q, %v", body, err)
	}
}

func TestANameStaysOneSegment(t *testing.T) {
	s, c := start(t, answer(204, ""))
	if err := c.Delete(t.Context(), "secrets", "../keys/admin?x#y"); err != nil {
		t.Fatal(err)
	}
	if got, want := s.seen()[0].RequestURI, "/stage/v1/secrets/%2E%2E%2Fkeys%2Fadmin%3Fx%23y"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAListGoesOnPastAnEmptyPage(t *testing.T) {
	page := func(n int, next string) http.HandlerFunc {
		return answer(200, string(run.JSON(service.Page[run.Record]{Items: make([]run.Record, n), NextCursor: next})))
	}
	s, c := start(t, page(100, "a"), page(0, "b"), page(30, "c"))
	got, err := c.Runs(t.Context(), service.Filter{Limit: 130, Status: run.Failed})
	if err != nil || len(got.Items) != 130 || got.NextCursor != "c" {
		t.Fatalf("got %v, %v", got, err)
	}
	if query := s.seen()[2].URL.RawQuery; query != "cursor=b&limit=30&status=failed" {
		t.Errorf("the last query was %s", query)
	}
}

func TestErrorsNameTheirCause(t *testing.T) {
	for i, test := range []struct {
		handler http.HandlerFunc
		want    string
		refusal bool
	}{
		{answer(409, `{"status": 409, "code": "conflict", "detail": "it expired"}`), "it expired", true},
		{answer(403, `{"message": "Forbidden"}`), "not as Cordon does", false},
		{answer(200, "<html>"), "not Cordon's", false},
		{answer(502, ""), "try again later", false},
		{drop, "check CORDON_URL", false},
	} {
		t.Run(strconv.Itoa(i), func(t *testing.T) {
			_, c := start(t, test.handler)
			_, err := c.Whoami(t.Context())
			if _, refusal := errors.AsType[*service.Error](err); err == nil || refusal != test.refusal || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want %q", err, test.want)
			}
		})
	}
}

func TestAServerHasTimeToStartAgain(t *testing.T) {
	_, c := start(t, slices.Concat([]http.HandlerFunc{answer(200, "{}")}, slices.Repeat([]http.HandlerFunc{drop}, 25), []http.HandlerFunc{answer(200, "{}")})...)
	if err := cmp.Or(c.Health(t.Context()), c.Health(t.Context())); err != nil {
		t.Error(err)
	}
}

func TestExceptIsNotSentToAServerThatWouldIgnoreIt(t *testing.T) {
	s, c := start(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") })
	if _, err := c.Apply(t.Context(), "run_1", "t1c1"); err == nil || len(s.requests) != 1 || s.requests[0].Method != http.MethodGet {
		t.Errorf("got %v after %d requests", err, len(s.requests))
	}
}
