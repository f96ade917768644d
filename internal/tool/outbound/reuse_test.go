package outbound

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/tool"
)

func TestOnlyAHarmlessReadReusesAConnection(t *testing.T) {
	var peers sync.Map
	f := newFixture(t, func(w http.ResponseWriter, r *http.Request) {
		_, reused := peers.LoadOrStore(r.RemoteAddr, true)
		if r.URL.Path == "/v1/drop" || reused && r.URL.Path == "/v1/stale" {
			panic(http.ErrAbortHandler)
		}
		fmt.Fprint(w, reused)
	})
	f.spec.Headers, f.env.Network.Pool = nil, new(egress.Pool)
	defer f.env.Network.Pool.Close()
	f.expect(f.get("a"), tool.Succeeded, "api GET /v1/a")

	for _, c := range []struct {
		method   string
		effect   tool.Effect
		approved bool
	}{{"POST", tool.Write, false}, {"GET", tool.Write, false}, {"GET", "", false}, {"GET", tool.Read, true}} {
		f.env.Approved = c.approved
		for path, status := range map[string]tool.Status{"stale": tool.Succeeded, "drop": tool.Unknown} {
			req := f.prepare(c.method, path)
			req.Effect = c.effect
			f.expect(f.send(req), status, "api "+c.method+" /v1/"+path)
		}
	}

	f.env.Approved = false
	again := f.expect(f.get("a"), tool.Succeeded, "api GET /v1/a")
	if string(again.Artifact.Data) != "true" || !slices.Equal(again.Addresses, []string{f.api.Listener.Addr().String()}) {
		t.Errorf("reused: %s, pinned to %q", again.Artifact.Data, again.Addresses)
	}
	f.expect(f.get("stale"), tool.Succeeded, "api GET /v1/stale", "api GET /v1/stale")
}

func TestCallHasOnlyItsCallersDeadline(t *testing.T) {
	Watch(t.Context(), agent.Tool{}, tool.Definition{}, tool.Request{}, tool.Env{}, func(ctx context.Context, _ agent.Tool, _ tool.Definition, _ tool.Request, _ tool.Env) tool.Outcome {
		if _, bounded := ctx.Deadline(); bounded {
			t.Error("Watch set a deadline")
		}
		return tool.Outcome{}
	})

	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	f := newFixture(t, func(_ http.ResponseWriter, r *http.Request) {
		cancel(context.DeadlineExceeded) // as budget.WithTimeout does
		<-r.Context().Done()
	})
	f.spec.Headers, f.env.Secrets, f.env.Network.Pool = nil, secret.NewVault(nil), new(egress.Pool)
	outcome := f.expect(Send(ctx, f.spec, tool.Definition{}, f.prepare("GET", "a"), f.env), tool.Unknown, "api GET /v1/a")
	if !strings.Contains(outcome.Reason, "raise the tool's timeout") {
		t.Error(outcome.Reason)
	}
}

// waiter says when a call has begun to wait, which is when it first asks for Done.
type waiter struct {
	context.Context
	waiting func()
}

func (w waiter) Done() <-chan struct{} {
	w.waiting()
	return w.Context.Done()
}

func TestCallsShareOneTokenRequest(t *testing.T) {
	for name, c := range map[string]struct {
		answer   string
		abandon  bool
		requests int32
	}{
		"lasting":     {`{"access_token":"access-1","expires_in":3600}`, false, 1},
		"short-lived": {`{"access_token":"access-1","expires_in":5}`, false, 1},
		"refused":     {`{"error":"invalid_client"}`, false, 2}, // the library tries both ways to give the secret
		"abandoned":   {`{"access_token":"access-1","expires_in":3600}`, true, 2},
	} {
		t.Run(name, func(t *testing.T) {
			var requests atomic.Int32
			asked, proceed := make(chan struct{}), make(chan struct{})
			f := newFixture(t, func(w http.ResponseWriter, _ *http.Request) {
				if requests.Add(1) == 1 {
					close(asked)
				}
				<-proceed
				w.Header().Set("Content-Type", "application/json")
				fmt.Fprint(w, c.answer)
			})
			auth := agent.Auth{TokenURL: f.other.URL, ClientID: rand.Text()}
			ask := func(ctx context.Context) bool {
				env := tool.Env{Network: f.env.Network, Secrets: secret.NewVault(nil)}
				token, _, err := accessToken(ctx, auth, env)
				return err == nil && env.Secrets.ScrubString(token) == secret.Redacted
			}
			first, cancel := context.WithCancel(t.Context())
			defer cancel()
			var leader, others, waiting sync.WaitGroup
			leader.Go(func() { ask(first) })
			<-asked
			for range 7 {
				waiting.Add(1)
				others.Go(func() {
					if got := ask(waiter{t.Context(), sync.OnceFunc(waiting.Done)}); got == (name == "refused") {
						t.Errorf("got a token: %v", got)
					}
				})
			}
			if waiting.Wait(); c.abandon {
				cancel()
				leader.Wait()
			}
			close(proceed)
			leader.Wait()
			if others.Wait(); requests.Load() != c.requests {
				t.Errorf("%d token requests", requests.Load())
			}
		})
	}
}

func TestLateRejectionKeepsTheNextToken(t *testing.T) {
	var issued atomic.Int32
	f := newFixture(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":"access-%d"}`, issued.Add(1))
	})
	f.env.Secrets = secret.NewVault(nil)
	auth := agent.Auth{TokenURL: f.other.URL, ClientID: rand.Text()}
	_, forget, err := accessToken(t.Context(), auth, f.env)
	if err != nil {
		t.Fatal(err)
	}
	for range 2 {
		forget()
		if token, _, err := accessToken(t.Context(), auth, f.env); token != "access-2" {
			t.Error(token, err)
		}
	}
}
