package outbound

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/tool"
)

func compress[W io.WriteCloser](t *testing.T, newWriter func(io.Writer) W, data string) string {
	var out bytes.Buffer
	w := newWriter(&out)
	if _, err := io.WriteString(w, data); err != nil || w.Close() != nil {
		t.Fatal("compressing failed")
	}
	return out.String()
}

func respond(contentType, encoding, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Content-Type"] = []string{contentType}
		w.Header().Set("Content-Encoding", encoding)
		_, _ = io.WriteString(w, body)
	}
}

func TestBodiesBecomeTheRightText(t *testing.T) {
	for _, c := range []struct{ name, contentType, encoding, body, mediaType, want string }{
		{"gzip", "application/json", "gzip", compress(t, gzip.NewWriter, `{"a":"é"}`), JSON, `{"a":"é"}`},
		{"x-gzip and Latin-1", "text/csv; charset=ISO-8859-1", "x-gzip", compress(t, gzip.NewWriter, "caf\xe9\r\n"), "text/csv", "café\r\n"},
		{"deflate", "text/plain", "deflate", compress(t, zlib.NewWriter, "é"), "text/plain", "é"},
		{"undeclared Latin-1", "application/json", "", "[\"caf\xe9 \x80\"]", JSON, `["café €"]`},
		{"Shift JIS", "text/plain; charset=Shift_JIS", "", "\x93\xfa\x96\x7b", "text/plain", "日本"},
		{"declared inside", "application/xml", "", "<?xml encoding='koi8-r'?>\xc4\xc1", "application/xml", "<?xml encoding='koi8-r'?>да"},
		{"BOM over a wrong label", "application/problem+json; charset=latin1", "", "\uFEFF[\"é\"]", "application/problem+json", `["é"]`},
		{"UTF-16", "application/json", "", "\xff\xfe[\x001\x00]\x00", JSON, "[1]"},
		{"BOM under a binary label", "application/octet-stream", "", "\uFEFFid\r\n1", "application/octet-stream", "id\r\n1"},
		{"UTF-16 under a binary label", "application/vnd.ms-excel", "", "\xff\xfe\xe9\x00\t\x001\x00", "application/vnd.ms-excel", "é\t1"},
		{"bytes that start like a BOM", "audio/mpeg", "", "\xff\xfe\x90\x44\x00\x00", "audio/mpeg", "\xff\xfe\x90\x44\x00\x00"},
		{"broken UTF-8", "text/plain; charset=utf-8", "", "é\xff", "text/plain", "é\uFFFD"},
		{"JSON labelled as text", "text/plain", "", `{"ok":true}`, JSON, `{"ok":true}`},
		{"text labelled as JSON", "application/json", "", "Bad Gateway", "text/plain", "Bad Gateway"},
		{"UTF-8 after a long start", "text/csv", "", strings.Repeat("a", 2000) + "é", "text/csv", strings.Repeat("a", 2000) + "é"},
		{"markup inside JSON", "application/json", "", `["<meta charset=novel>é"]`, JSON, `["<meta charset=novel>é"]`},
		{"BOM over an unknown label", "text/csv; charset=utf-8-sig", "", "\uFEFFé", "text/csv", "é"},
		{"ASCII JSON under an unknown label", "application/json; charset=utf8mb4", "", `{"ok":true}`, JSON, `{"ok":true}`},
		{"no label", "", "", "hello", "text/plain", "hello"},
		{"empty", "application/json", "", "", "text/plain", ""},
		{"bytes", "application/octet-stream", "", "\xff\xfe\x00", "application/octet-stream", "\xff\xfe\x00"},
	} {
		outcome := newFixture(t, respond(c.contentType, c.encoding, c.body)).get("a")
		if outcome.Status != tool.Succeeded || outcome.Artifact.MediaType != c.mediaType || string(outcome.Artifact.Data) != c.want {
			t.Errorf("%s: %s %s %+v", c.name, outcome.Status, outcome.Reason, outcome.Artifact)
		}
	}
}

func TestUnknownCharsetIsKeptAsBytes(t *testing.T) {
	for _, c := range []struct{ contentType, body, label string }{
		{"text/csv; charset=cp850", "caf\x82", "cp850"},
		{"text/csv; header; Charset=\"cp850\"", "caf\x82", "cp850"},
		{"text/plain; charset=novel", "é", "novel"},
		{"text/plain; charset=iso-2022-kr", "\x1b$)C\x0e0!\x0f", "iso-2022-kr"},
		{"text/plain; charset=utf-32", "\xff\xfe\x00\x00a\x00\x00\x00", "utf-32"},
		{"application/json; charset=utf-7", `["caf+AOk-"]`, "utf-7"},
		{"application/xml", "<?xml version='1.0' encoding='UTF-7'?><a>+AOk-</a>", "UTF-7"},
		{"text/html", "<!doctype html><meta charset=cp850>caf\x82", "cp850"},
	} {
		outcome := newFixture(t, respond(c.contentType, "", c.body)).get("a")
		if a := outcome.Artifact; outcome.Status != tool.Succeeded || !a.Binary || string(a.Data) != c.body ||
			!strings.HasSuffix(a.MediaType, "; charset="+c.label) || !strings.Contains(outcome.Reason, c.label) {
			t.Errorf("%s: %s %s %+v", c.contentType, outcome.Status, outcome.Reason, a)
		}
	}
}

func TestCharsetCannotDisguiseASecret(t *testing.T) {
	outcome := newFixture(t, respond("text/plain; charset=utf-16", "", "a"+key)).get("a")
	if bytes.Contains(outcome.Artifact.Data, []byte("\u5f6b\u6574")) { // "k_te", two bytes to a character
		t.Errorf("got %s", outcome.Artifact.Data)
	}
}

func TestOversizedBodiesAreRefused(t *testing.T) {
	// Members of a gzip stream add up, to 4 GB here.
	bomb := strings.Repeat(compress(t, gzip.NewWriter, strings.Repeat("a", 1<<20)), 4<<10)
	for name, handler := range map[string]http.HandlerFunc{
		"bomb": respond("text/plain", "gzip", bomb),
		"declared": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", strconv.Itoa(tool.MaxResultBytes+1))
		},
	} {
		outcome := newFixture(t, handler).get("a")
		if outcome.Status != tool.Failed || !strings.Contains(outcome.Reason, "limit of 32 MB") || outcome.Artifact != nil {
			t.Errorf("%s: %s %s", name, outcome.Status, outcome.Reason)
		}
	}
}

func TestUnreadableEncodingIsNotPassedOn(t *testing.T) {
	if outcome := newFixture(t, respond("text/plain", "br", "unscrubbable")).get("a"); outcome.Status != tool.Failed || outcome.Artifact != nil {
		t.Errorf("got %+v", outcome)
	}
}

func TestResultHasOnlyPagingAndRateLimitHeaders(t *testing.T) {
	outcome := newFixture(t, func(w http.ResponseWriter, _ *http.Request) {
		for _, name := range []string{"Link", "Retry-After", "X-RateLimit-Remaining", "X-Next-Page", "Set-Cookie", "X-Page-Cookie", "X-Auth-Token", "Server"} {
			w.Header().Set(name, "1")
		}
		w.Header().Set("X-Cursor", strings.Repeat("a", maxShownHeaders))
		w.WriteHeader(http.StatusTooManyRequests)
	}).get("a")
	const want = `{"headers":{"link":"1","retry-after":"1","x-next-page":"1","x-ratelimit-remaining":"1"},"status":429}`
	if outcome.Status != tool.Failed || outcome.Reason != "the server answered 429 Too Many Requests" || string(outcome.Result) != want {
		t.Errorf("got %s, %s, %s", outcome.Status, outcome.Reason, outcome.Result)
	}
}
