package outbound

import (
	"errors"
	"math/rand/v2"
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/tool"
)

var payments = agent.Tool{BaseURL: "https://Pay.example.com:443/v1/", Hosts: []string{"files.example.com"}}

// prepared returns the URL of a GET, or how it was refused.
func prepared(call tool.Input, rawURL string) string {
	req, err := Prepare(call, Draft{Effect: tool.Read, Method: "GET", URL: rawURL})
	if errors.As(err, new(*egress.Refusal)) {
		return "denied"
	} else if err != nil {
		return "invalid"
	}
	return req.URL
}

func TestOneSpelling(t *testing.T) {
	for want, spellings := range map[string][]string{
		"https://pay.example.com/v1/refunds": {
			"refunds", "/refunds", " /refunds?\n", "/%72efunds", "HTTPS://PAY.example.com.:0443/v1/refunds", "https://pay.example.com:/%761/refunds",
		},
		"https://pay.example.com/v1/":                    {"", "/"},
		"https://pay.example.com/v1/a%3Bb/%C3%A9%20@%2B": {"a;b/é @+", "a%3bb/%c3%a9%20%40%2b"},
		"https://pay.example.com/v1/group%2Fproject":     {"group%2fproject"},
		"https://pay.example.com/v1/a?b=%3B&a=1%202&b=":  {"a?b=;&a=1+2&b", "a?b=%3b&&%61=1%202&b="},
		"https://pay.example.com/v1/.well-known/a..b":    {".well-known/a..b"},
		"https://files.example.com/":                     {"https://files.example.com", "https://FILES.example.com:443/"},
	} {
		for _, spelling := range spellings {
			if got := prepared(tool.Input{Spec: payments}, spelling); got != want {
				t.Errorf("%q: got %s, want %s", spelling, got, want)
			}
		}
	}
}

var escapes = []string{
	"../admin", "..", "a/../../admin", "%2e%2e/admin", ".%2E/admin", "..%2fadmin", "%252e%252e/admin", "%25252e%25252e%25252fadmin", "%%32%65%%32%65/admin",
	"..;/admin", "..%20/admin", "..%3fa", `..\admin`, "%5c..%5cadmin", "．．/admin", "%c0%ae%c0%ae/admin", ".%09./admin", "..%00/admin", "./a", "a//b",
	"//other.example", "https://pay.example.com@other.example/v1/", "https://other.example@pay.example.com/v1/", `https://other.example\@pay.example.com/v1/`,
	"https://pay.example.com/admin", "https://pay.example.com/v10", "https://pay.example.com/v1%2f..%2fadmin", "https://pay.example.com/v1/../admin",
	"http://pay.example.com/v1/a", "https://pay.example.com:8443/v1/a", "https://pay.example.com.other.example/v1/", "https://other.example?@pay.example.com/v1/",
	"https://files.example.com:8443/", "file:///etc/passwd", "https://", "a#b", "a?q=100%", strings.Repeat("a", maxURLBytes),
}

func TestNothingLeavesBaseURL(t *testing.T) {
	for _, rawURL := range escapes {
		if got := prepared(tool.Input{Spec: payments}, rawURL); got != "denied" && got != "invalid" {
			t.Errorf("%q: got %s", rawURL, got)
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"/", "/", ".", "..", "%2e", "%2F", "%25", "2e", "%", `\`, ";", "?", "@", ":", " ", "a", "é", "=", "&", "https://pay.example.com", "/v1"}
	for range 20000 {
		var rawURL strings.Builder
		for range random.IntN(8) {
			rawURL.WriteString(pieces[random.IntN(len(pieces))])
		}
		checkJoin(t, rawURL.String())
	}
}

func FuzzJoin(f *testing.F) {
	for _, seed := range append(escapes[:len(escapes)-1:len(escapes)-1], "a/b?c=d", "https://pay.example.com/v1/a") {
		f.Add(seed)
	}
	f.Fuzz(checkJoin)
}

// checkJoin reads a prepared URL as net/url does, and then as servers that
// unescape and clean it might.
func checkJoin(t *testing.T, rawURL string) {
	call := tool.Input{Spec: agent.Tool{BaseURL: payments.BaseURL}}
	got := prepared(call, rawURL)
	if got == "denied" || got == "invalid" {
		return
	}
	u, err := url.Parse(got)
	if err != nil || u.Scheme != "https" || u.Host != "pay.example.com" || u.User != nil || u.String() != got || prepared(call, got) != got {
		t.Fatalf("%q: got %s, %v", rawURL, got, err)
	}
	for seen, i := u.EscapedPath(), 0; err == nil && i < 4; i++ {
		if !strings.HasPrefix(path.Clean(strings.ReplaceAll(seen, `\`, "/"))+"/", "/v1/") {
			t.Fatalf("%q: %s leaves /v1", rawURL, got)
		}
		seen, err = url.PathUnescape(seen)
	}
}

func TestOperatorsQueryStays(t *testing.T) {
	call := tool.Input{Spec: agent.Tool{BaseURL: "https://a.test/v1?tenant=7", Auth: &agent.Auth{Type: "query", Name: "key", Value: "${secret:KEY}"}}}
	for rawURL, want := range map[string]string{
		"a?page=2":                     "https://a.test/v1/a?tenant=7&page=2",
		"https://a.test/v1/a":          "https://a.test/v1/a?tenant=7",
		"a?tenant=7&key=[redacted]":    "https://a.test/v1/a?tenant=7",
		"a?tenant=8":                   "invalid",
		"https://a.test/v1?Tenant[]=8": "invalid",
	} {
		if got := prepared(call, rawURL); got != want {
			t.Errorf("%s: got %s, want %s", rawURL, got, want)
		}
	}
}

func TestSecretURLIsShownAsItsHost(t *testing.T) {
	for _, c := range []struct{ base, origin, url, want string }{
		{"${secret:HOOK}", "https://hooks.test", "", "https://hooks.test"},
		{"${secret:HOOK}", "https://hooks.test", "a?b=c", "https://hooks.test/a?b=c"},
		{"${secret:HOOK}", "https://hooks.test", "https://hooks.test/a", "https://hooks.test/a"},
		{"${secret:HOOK}", "https://hooks.test", "../a", "denied"},
		{"${secret:HOOK}", "http://hooks.test", "", "denied"},
		{"${secret:HOOK}", "", "a", "https://secret.invalid/a"},
		{"https://bot.test/bot${secret:KEY}", "", "send", "https://bot.test/send"},
		{"https://bot.test${secret:KEY}", "", "send", "https://secret.invalid/send"},
	} {
		if got := prepared(tool.Input{Spec: agent.Tool{BaseURL: c.base}, SecretOrigin: c.origin}, c.url); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestGuardRefusesBeforeAnyoneIsAsked(t *testing.T) {
	for _, spec := range []agent.Tool{
		{BaseURL: "http://10.0.0.1"},
		{BaseURL: "http://a.test", Headers: map[string]string{"X-Key": "${secret:KEY}"}},
	} {
		if got := prepared(tool.Input{Spec: spec}, ""); got != "denied" {
			t.Errorf("%+v: got %s", spec, got)
		}
	}
}
