package outbound

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/tool"
)

const key = "sk_test_4eC39Hq"

// fixture is an entry whose base_url is on one loopback server, with a second among its hosts.
type fixture struct {
	t          *testing.T
	spec       agent.Tool
	secrets    secret.Map
	env        tool.Env
	api, other *httptest.Server

	mu   sync.Mutex
	seen []string
}

// newFixture's servers redirect to the query's "to", and otherwise call handler.
func newFixture(t *testing.T, handler http.HandlerFunc) *fixture {
	f := &fixture{t: t, secrets: secret.Map{"KEY": key + "\n"}}
	serve := func(name string) *httptest.Server {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			query := r.URL.Query()
			to := query.Get("to")
			query.Del("to")
			f.mu.Lock()
			line := fmt.Sprintln(name, r.Method, r.URL.EscapedPath(), query.Encode(), r.Header.Get("Authorization"), r.Header.Get("X-Key"), r.Header.Get("Idempotency-Key"))
			f.seen = append(f.seen, strings.Join(strings.Fields(line), " "))
			f.mu.Unlock()
			if to != "" {
				http.Redirect(w, r, to, http.StatusTemporaryRedirect)
			} else if handler != nil {
				handler(w, r)
			}
		}))
		t.Cleanup(server.Close)
		return server
	}
	f.api, f.other = serve("api"), serve("other")
	f.spec = agent.Tool{
		BaseURL: f.api.URL + "/v1", Hosts: []string{f.other.Listener.Addr().String()},
		Headers: map[string]string{"x-key": "${secret:KEY}"},
	}
	f.except(f.api, f.other)
	return f
}

func (f *fixture) except(servers ...*httptest.Server) {
	var list []string
	for _, server := range servers {
		list = append(list, server.Listener.Addr().String())
	}
	exceptions, err := egress.ParseExceptions(strings.Join(list, ","))
	if err != nil {
		f.t.Fatal(err)
	}
	f.env.Network.UnsafeAllow = exceptions
}

func (f *fixture) prepare(method, url string) tool.Request {
	f.t.Helper()
	origin, err := SecretOrigin(f.t.Context(), secret.NewVault(f.secrets), f.spec.BaseURL)
	if err != nil {
		f.t.Fatal(err)
	}
	draft := Draft{Effect: tool.Write, Method: method, URL: url}
	if method == "GET" {
		draft.Effect = tool.Read
	}
	req, err := Prepare(tool.Input{Spec: f.spec, Key: "call-1", SecretOrigin: origin, Network: f.env.Network}, draft)
	if err != nil {
		f.t.Fatal(err)
	}
	if shown := string(EncodeJSON(req)); strings.Contains(shown, key) {
		f.t.Errorf("the prepared request holds the secret: %s", shown)
	}
	return req
}

func (f *fixture) send(req tool.Request) tool.Outcome {
	f.env.Secrets = secret.NewVault(f.secrets)
	return Send(f.t.Context(), f.spec, tool.Definition{}, req, f.env)
}

// expect checks an outcome's status, and what the servers saw since the last check.
func (f *fixture) expect(outcome tool.Outcome, status tool.Status, seen ...string) tool.Outcome {
	f.t.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	if outcome.Status != status || !slices.Equal(f.seen, seen) {
		f.t.Errorf("got %s (%s) after %q\nwant %s after %q", outcome.Status, outcome.Reason, f.seen, status, seen)
	}
	f.seen = nil
	return outcome
}

func (f *fixture) get(url string) tool.Outcome { return f.send(f.prepare("GET", url)) }

func TestCredentialsGoOnlyBelowBaseURL(t *testing.T) {
	f := newFixture(t, nil)
	f.spec.Auth = &agent.Auth{Type: "query", Name: "token", Value: "${secret:KEY}"}
	credentials := " token=" + key + " " + key

	outcome := f.expect(f.get("a"), tool.Succeeded, "api GET /v1/a"+credentials)
	if !slices.Equal(outcome.Addresses, []string{f.api.Listener.Addr().String()}) {
		t.Errorf("pinned to %v", outcome.Addresses)
	}
	f.expect(f.get(f.other.URL+"/v1/a"), tool.Succeeded, "other GET /v1/a")
	f.expect(f.get("a?to=/v1/b?token=old"), tool.Succeeded, "api GET /v1/a"+credentials, "api GET /v1/b"+credentials)
	f.expect(f.get("a?to="+f.other.URL+"/b"), tool.Succeeded, "api GET /v1/a"+credentials, "other GET /b")
	f.expect(f.get(f.other.URL+"/a?to="+f.api.URL+"/v1/b"), tool.Succeeded, "other GET /a", "api GET /v1/b")
	f.expect(f.get("a?to=/admin"), tool.Denied, "api GET /v1/a"+credentials)
	f.expect(f.get("a?to=/v1/%252e%252e/admin"), tool.Denied, "api GET /v1/a"+credentials)

	f.spec.Hosts = []string{f.api.Listener.Addr().String()}
	f.expect(f.get("a?to=/admin"), tool.Succeeded, "api GET /v1/a"+credentials, "api GET /admin")
	f.expect(f.get("a?to="+f.other.URL), tool.Denied, "api GET /v1/a"+credentials)
}

func TestSecretsAreFilledInOnlyFromTheEntry(t *testing.T) {
	f := newFixture(t, nil)
	req := f.prepare("GET", "a?q=${secret:KEY}")
	req.Headers["Authorization"] = "${secret:KEY}"
	f.expect(f.send(req), tool.Succeeded, "api GET /v1/a q=%24%7Bsecret%3AKEY%7D ${secret:KEY} "+key)
}

func TestSendChecksTheRecordAgain(t *testing.T) {
	f := newFixture(t, nil)
	req := f.prepare("POST", "a")
	req.URL = f.api.URL + "/admin"
	f.expect(f.send(req), tool.Denied)

	req = f.prepare("POST", "a")
	f.except()
	f.expect(f.send(req), tool.Denied)
}

func TestIdempotencyKey(t *testing.T) {
	f := newFixture(t, nil)
	f.spec.Headers, f.spec.IdempotencyHeader = nil, "idempotency-key"
	for _, c := range []struct{ method, url, seen string }{
		{"POST", "a", "api POST /v1/a call-1"}, {"GET", "a", "api GET /v1/a"}, {"POST", f.other.URL, "other POST /"},
	} {
		req := f.prepare(c.method, c.url)
		f.expect(f.send(req), tool.Succeeded, c.seen)
		if req.Idempotent != strings.HasSuffix(c.seen, "call-1") {
			t.Errorf("%s: Idempotent is %v", c.seen, req.Idempotent)
		}
	}
}

func TestIdempotencyKeyCannotBeOverwritten(t *testing.T) {
	spec := agent.Tool{BaseURL: "https://a.test", IdempotencyHeader: "Idempotency-Key", Headers: map[string]string{"idempotency-key": "same"}}
	if req, err := Prepare(tool.Input{Spec: spec, Key: "call-1"}, Draft{Effect: tool.Write, Method: "POST"}); err == nil {
		t.Errorf("prepared %+v", req)
	}
}

// publicNetwork resolves every name to a public address, and opens no socket.
type publicNetwork struct{}

func (publicNetwork) LookupNetIP(context.Context, string, string) ([]netip.Addr, error) {
	return []netip.Addr{netip.MustParseAddr("8.8.8.8")}, nil
}

func (publicNetwork) DialContext(context.Context, string, string) (net.Conn, error) {
	return nil, errors.New("dialled")
}

func TestSecretNeverGoesOverPlainHTTP(t *testing.T) {
	key := map[string]string{"X-Key": "${secret:KEY}"}
	oauth := &agent.Auth{Type: "oauth2", TokenURL: "http://id.test", ClientSecret: "${secret:KEY}"}
	for _, c := range []struct {
		spec agent.Tool
		want tool.Status
	}{
		{agent.Tool{BaseURL: "http://a.test"}, tool.Failed},
		{agent.Tool{BaseURL: "http://a.test", Headers: key}, tool.Denied},
		{agent.Tool{BaseURL: "https://a.test", Auth: oauth}, tool.Denied},
	} {
		env := tool.Env{Network: egress.Policy{Resolver: publicNetwork{}, Dialer: publicNetwork{}}, Secrets: secret.NewVault(secret.Map{"KEY": "k"})}
		req := tool.Request{Effect: tool.Read, Method: "GET", URL: c.spec.BaseURL}
		if outcome := Send(t.Context(), c.spec, tool.Definition{}, req, env); outcome.Status != c.want {
			t.Errorf("%+v: %s, %s", c.spec, outcome.Status, outcome.Reason)
		}
	}
}

func TestSecretURL(t *testing.T) {
	f := newFixture(t, nil)
	f.spec.BaseURL, f.spec.Headers = "${secret:HOOK}", nil
	f.secrets["HOOK"] = f.api.URL + "/hooks/" + key + "?sig=abcdef"
	req := f.prepare("POST", "")
	f.expect(f.send(req), tool.Succeeded, "api POST /hooks/"+key+" sig=abcdef")
	f.expect(f.get("a?b=c"), tool.Succeeded, "api GET /hooks/"+key+"/a b=c&sig=abcdef")
	f.expect(f.get("?sig=abcdef"), tool.Denied)
	f.expect(f.get(f.other.URL+"/a"), tool.Succeeded, "other GET /a")

	f.secrets["HOOK"] = f.other.URL + "/moved"
	if outcome := f.expect(f.send(req), tool.Denied); !strings.Contains(outcome.Reason, "now points to") {
		t.Error(outcome.Reason)
	}
	f.secrets["HOOK"] = f.api.URL + "/hooks/" + key
	f.api.Close()
	if outcome := f.expect(f.send(req), tool.Failed); strings.Contains(outcome.Reason, "/hooks") {
		t.Error(outcome.Reason)
	}
}

func TestLostOutcomeIsUnknown(t *testing.T) {
	f := newFixture(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/half" {
			w.Header().Set("Content-Length", "100")
			_ = http.NewResponseController(w).Flush()
		}
		panic(http.ErrAbortHandler)
	})
	f.spec.Headers, f.spec.IdempotencyHeader = nil, "Idempotency-Key"
	f.expect(f.send(f.prepare("POST", "drop")), tool.Unknown, "api POST /v1/drop call-1")
	if outcome := f.expect(f.send(f.prepare("POST", "half")), tool.Unknown, "api POST /v1/half call-1"); outcome.Result != nil {
		t.Errorf("success could be judged on %s", outcome.Result)
	}
	f.expect(f.get("half"), tool.Failed, "api GET /v1/half")
}

func TestDeadlineAfterSendingIsUnknown(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	f := newFixture(t, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	f.env.Secrets = secret.NewVault(f.secrets)
	req := f.prepare("POST", "a")
	f.expect(Send(ctx, f.spec, tool.Definition{}, req, f.env), tool.Unknown, "api POST /v1/a "+key)
	f.expect(Send(ctx, f.spec, tool.Definition{}, req, f.env), tool.Failed)
}

func TestSurelyUnsentIsFailed(t *testing.T) {
	f := newFixture(t, nil)
	req := f.prepare("POST", "a")
	for value, want := range map[string]string{"": "cordon secret set KEY", "a\r\nHost: b": "line break"} {
		if f.secrets["KEY"] = value; value == "" {
			delete(f.secrets, "KEY")
		}
		if outcome := f.expect(f.send(req), tool.Failed); !strings.Contains(outcome.Reason, want) {
			t.Error(outcome.Reason)
		}
	}

	f.secrets["KEY"] = key
	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	f.except(untrusted)
	f.spec.BaseURL = untrusted.URL
	if outcome := f.expect(f.send(f.prepare("POST", "a")), tool.Failed); !strings.Contains(outcome.Reason, "certificate") {
		t.Error(outcome.Reason)
	}
}

func TestWriteIsNeverRedirected(t *testing.T) {
	f := newFixture(t, nil)
	for _, method := range []string{"POST", "GET"} {
		req := f.prepare(method, "a?to=/v1/b")
		req.Effect = tool.Write
		outcome := f.expect(f.send(req), tool.Failed, "api "+method+" /v1/a "+key)
		if !strings.Contains(string(outcome.Result), `"location":"/v1/b"`) {
			t.Errorf("got %s", outcome.Result)
		}
	}
}

func TestJudgedCallFollowsNoRedirect(t *testing.T) {
	for name, judge := range map[string]func(*fixture){
		"rules":    func(f *fixture) { f.spec.Rules = []agent.Rule{{When: "request.path == '/admin'", Then: "deny"}} },
		"a person": func(f *fixture) { f.env.Approved = true },
	} {
		f := newFixture(t, nil)
		f.spec.Headers = nil
		judge(f)
		for _, c := range []struct{ url, seen, location string }{
			{f.other.URL + "/go?to=/admin", "other GET /go", f.other.URL + "/admin"},
			{"go?to=" + f.other.URL + "/admin", "api GET /v1/go", f.other.URL + "/admin"},
			{"go?to=/v1/admin", "api GET /v1/go", f.api.URL + "/v1/admin"},
		} {
			outcome := f.expect(f.get(c.url), tool.Failed, c.seen)
			if !strings.HasSuffix(outcome.Reason, "call "+c.location) || outcome.Redirects != nil {
				t.Errorf("%s, %s: %s, %q", name, c.url, outcome.Reason, outcome.Redirects)
			}
		}
	}
}

func TestConnectorFollowsNoRedirectToAnOperation(t *testing.T) {
	f := newFixture(t, nil)
	f.spec.Type, f.spec.Headers = agent.Connector, nil
	f.expect(f.get("a?to=/v1/b"), tool.Failed, "api GET /v1/a")
	f.expect(f.get("a?to="+f.other.URL+"/file"), tool.Succeeded, "api GET /v1/a", "other GET /file")
}

func TestEachHopIsNamedWithoutItsSecrets(t *testing.T) {
	var f *fixture
	f = newFixture(t, func(w http.ResponseWriter, r *http.Request) {
		switch path.Base(r.URL.Path) {
		case "drop":
			panic(http.ErrAbortHandler)
		case "hook":
			http.Redirect(w, r, f.api.URL+"/hooks/"+key+"/b?sig=abc&page=2", http.StatusFound)
		case "loop":
			http.Redirect(w, r, "/loop", http.StatusFound)
		}
	})
	check := func(url string, status tool.Status, want ...string) {
		t.Helper()
		if outcome := f.get(url); outcome.Status != status || !slices.Equal(outcome.Redirects, want) {
			t.Errorf("%.80s: %s (%s) by %q, want %q", url, outcome.Status, outcome.Reason, outcome.Redirects, want)
		}
	}
	api, other := f.api.URL, f.other.URL
	f.spec.Auth = &agent.Auth{Type: "query", Name: "token", Value: "${secret:KEY}"}
	check("a", tool.Succeeded)
	check("a?to="+Escape("/v1/b?token=old&to="+other+"/c"), tool.Succeeded, api+"/v1/b?to="+other+"/c", other+"/c")
	check("a?to=/v1/b?to=/outside", tool.Denied, api+"/v1/b?to=/outside")
	check("a?to="+other+"/drop", tool.Unknown, other+"/drop")
	check(other+"/loop", tool.Denied, slices.Repeat([]string{other + "/loop"}, 5)...)
	if got := f.get("a?to=/v1/" + strings.Repeat("a", 2*maxShownURL)).Redirects; len(got) != 1 || len(got[0]) > maxShownURL+len("…") {
		t.Errorf("got %q", got)
	}

	f.spec.BaseURL, f.spec.Headers, f.spec.Auth = "${secret:HOOK}", nil, nil
	f.spec.Hosts = append(f.spec.Hosts, f.api.Listener.Addr().String())
	f.secrets["HOOK"] = api + "/hooks/" + key + "?sig=abc"
	check("hook", tool.Succeeded, api+"/b?page=2")
	check(other+"/hook", tool.Succeeded, api+"/b?page=2")
}

func TestReadIsSentOnce(t *testing.T) {
	f := newFixture(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/drop" {
			panic(http.ErrAbortHandler)
		}
	})
	f.spec.Headers = nil
	f.expect(f.get("warm"), tool.Succeeded, "api GET /v1/warm") // Go resends only on a connection that it has used
	f.expect(f.get("drop"), tool.Unknown, "api GET /v1/drop")
}

func TestBasicAuth(t *testing.T) {
	f := newFixture(t, nil)
	f.spec.Headers, f.spec.Auth = nil, &agent.Auth{Type: "basic", Username: "${secret:KEY}"}
	const encoded = "c2tfdGVzdF80ZUMzOUhxOg=="
	f.expect(f.get("a"), tool.Succeeded, "api GET /v1/a Basic "+encoded)
	if got := f.env.Secrets.ScrubString(encoded); got != secret.Redacted {
		t.Errorf("an echo is scrubbed to %s", got)
	}
}

func TestOAuth(t *testing.T) {
	issued, lifetime := 0, 3600
	f := newFixture(t, func(w http.ResponseWriter, r *http.Request) {
		id, password, _ := r.BasicAuth()
		switch {
		case r.URL.Path == "/v1/revoked":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path != "/token":
		case id != "id" || password != key || r.PostFormValue("scope") != "a b" || r.PostFormValue("audience") != "pay":
			http.Error(w, "bad secret "+password+r.PostFormValue("client_secret"), http.StatusUnauthorized)
		default:
			issued++
			w.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprintf(w, `{"access_token":"access-%d","token_type":"bearer","expires_in":%d}`, issued, lifetime)
		}
	})
	f.spec.Headers, f.spec.Hosts = nil, nil
	f.spec.Auth = &agent.Auth{
		Type: "oauth2", TokenURL: f.other.URL + "/token", ClientID: "id", ClientSecret: "${secret:KEY}", Scopes: []string{"a", "b"}, Audience: "pay",
	}
	const fetch = "other POST /token Basic aWQ6c2tfdGVzdF80ZUMzOUhx"

	f.except(f.api)
	f.expect(f.get("a"), tool.Denied)
	f.except(f.api, f.other)

	f.expect(f.get("a"), tool.Succeeded, fetch, "api GET /v1/a Bearer access-1")
	f.expect(f.get("a"), tool.Succeeded, "api GET /v1/a Bearer access-1")
	if got := f.env.Secrets.ScrubString("access-1"); got != secret.Redacted {
		t.Errorf("a cached token is scrubbed to %s", got)
	}
	f.expect(f.send(f.prepare("POST", "revoked")), tool.Failed, "api POST /v1/revoked Bearer access-1")
	lifetime = 5
	f.expect(f.get("a"), tool.Succeeded, fetch, "api GET /v1/a Bearer access-2")
	lifetime = 3600
	f.expect(f.get("a"), tool.Succeeded, fetch, "api GET /v1/a Bearer access-3")

	// Another secret must not be given the first one's token.
	f.secrets["KEY"] = "wrong-secret"
	outcome := f.expect(f.send(f.prepare("POST", "a")), tool.Failed, "other POST /token Basic aWQ6d3Jvbmctc2VjcmV0", "other POST /token")
	if !strings.Contains(outcome.Reason, "answered 401") || strings.Contains(outcome.Reason, "wrong-secret") {
		t.Error(outcome.Reason)
	}
}
