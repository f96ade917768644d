package secret

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
	"unicode/utf16"
)

func vaultOf(values ...string) *Vault {
	v := NewVault(Map{})
	for _, value := range values {
		v.Remember(value)
	}
	return v
}

func jsonEscape(s string) string {
	quoted, _ := json.Marshal(s)
	return string(quoted[1 : len(quoted)-1])
}

func eachRune(format string) func(string) string {
	return func(s string) (out string) {
		for _, r := range s {
			out += fmt.Sprintf(format, r)
		}
		return out
	}
}

var escapings = map[string]func(string) string{
	"raw":      func(s string) string { return s },
	"JSON":     jsonEscape,
	"PHP JSON": func(s string) string { return strings.ReplaceAll(jsonEscape(s), "/", `\/`) },
	"all \\u": func(s string) (out string) {
		for _, unit := range utf16.Encode([]rune(s)) {
			out += fmt.Sprintf(`\u%04X`, unit)
		}
		return out
	},
	"query":    url.QueryEscape,
	"path":     url.PathEscape,
	"all %":    func(s string) string { return "%" + strings.ReplaceAll(fmt.Sprintf("% x", s), " ", "%") },
	"HTML":     html.EscapeString,
	"all &#":   eachRune("&#%d;"),
	"all &#x":  eachRune("&#x%X;"),
	"entities": strings.NewReplacer(`"`, "&quot;", "/", "&sol;", "é", "&eacute;", "&", "&amp;").Replace,
}

var encodings = map[string]func(string) string{
	"raw":       func(s string) string { return s },
	"hex":       func(s string) string { return hex.EncodeToString([]byte(s)) },
	"HEX":       func(s string) string { return fmt.Sprintf("%X", s) },
	"base64":    func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) },
	"base64url": func(s string) string { return base64.RawURLEncoding.EncodeToString([]byte(s)) },
}

func TestEchoesAreScrubbed(t *testing.T) {
	for _, value := range []string{"sk_live_4eC39Hq", `p@ss w/rd+"<é>&😀?=`, `back\nslash%41&amp;"x`, "-----KEY-----\nMIIEvQ+/\n-----END-----"} {
		v := vaultOf(value)
		for encoding, encode := range encodings {
			for inner, escapeInner := range escapings {
				for outer, escapeOuter := range escapings {
					echo := escapeOuter(escapeInner(encode(value)))
					if got := v.ScrubString(`a\n%20[` + echo + `]&lt;z`); got != `a\n%20[[redacted]]&lt;z` {
						t.Errorf("%q as %s in %s in %s: %s", value, encoding, inner, outer, got)
					}
				}
			}
		}
	}
}

func TestBase64AtAnyOffset(t *testing.T) {
	const value = "sk_live_4eC39HqLyjWDarjtT1zdp7dc??>>"
	for before := range 70 {
		encoded := base64.StdEncoding.EncodeToString([]byte(strings.Repeat("u", before) + value + strings.Repeat("v", 40)))
		got := vaultOf(value).ScrubString(encoded[:76] + "\r\n" + encoded[76:])
		left := len(strings.ReplaceAll(got, "\r\n", "")) - len(Redacted)
		// A character at each end may be shared with a neighbour.
		if removed := len(encoded) - left; !strings.Contains(got, Redacted) || removed < len(value)*8/6-1 {
			t.Errorf("after %d bytes: %s", before, got)
		}
	}
}

func TestPartsOfASecret(t *testing.T) {
	const hook = "https://hooks.example.com/services/T0001AB/xoxSecretPart?sig=abc%2Fdef123&v=1"
	for _, c := range []struct{ value, echo, want string }{
		{hook, "at " + hook, "at [redacted]"},
		{hook, "Cannot POST /services/T0001AB/xoxSecretPart/a", "Cannot POST [redacted]/a"},
		{hook, "bad token xoxSecretPart, bad sig abc/def123", "bad token [redacted], bad sig [redacted]"},
		{hook, "hooks.example.com has services v=1", "hooks.example.com has services v=1"},
		{"Bearer abc123def", "token abc123def", "token [redacted]"},
		{"abc123def\n", "<abc123def>", "<[redacted]>"},
		{"pässword", "pÃ¤ssword", "[redacted]"},
		{"Abc123DEF", "abc123def.test", "[redacted].test"},
		{"42", "a42", "a[redacted]"},
		{"x", "xax", "[redacted]a[redacted]"},
		{" \n", "a \n", "a \n"},
	} {
		if got := vaultOf(c.value).ScrubString(c.echo); got != c.want {
			t.Errorf("%q in %q: got %q", c.value, c.echo, got)
		}
	}
	if got := vaultOf("abcdef", "abcdefgh", "ghijkl").ScrubString("<abcdefghijkl>"); got != "<[redacted]>" {
		t.Errorf("overlapping secrets: %s", got)
	}
}

func TestScrubJSON(t *testing.T) {
	for _, c := range []struct{ value, data, want string }{
		{"secret", `{"secret": ["a \u0073ecret\n", 1.50]}`, `{"[redacted]": ["a [redacted]\n", 1.50]}`},
		{"123456", `{"pin":91234567,"n":1}`, `{"pin":"[redacted]","n":1}`},
		{"123456", `123456`, `"[redacted]"`},
		{"n12345", `"a\n12345"`, `"a[redacted]"`},
		{`ab\`, `["ab\"c"]`, `["[redacted]c"]`},
		{`{"k":"v","n":7}`, `{"echo":{"k":"v","n":7}}`, `{"echo":{"[redacted]":"[redacted]","[redacted]":"[redacted]"}}`},
		{"secret", `not JSON: secret`, `not JSON: [redacted]`},
	} {
		if got := vaultOf(c.value).ScrubJSON([]byte(c.data)); string(got) != c.want {
			t.Errorf("%q in %s: got %s, want %s", c.value, c.data, got, c.want)
		}
	}
}

func TestScrubbedJSONStaysValid(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{`"`, `\`, "/", "n", "u", "0", "41", "%", "&", "amp;", "é", "😀", "\n", ",", ":", " ", "true", "Z"}
	text := func(n int) (s string) {
		for range 1 + random.IntN(n) {
			s += pieces[random.IntN(len(pieces))]
		}
		return s
	}
	for range 5000 {
		value := "Q" + text(6) + "Q"
		data, _ := json.Marshal([]any{text(4) + value + text(4), map[string]any{value: 410}, true, text(8)})
		original := bytes.Clone(data)
		got := vaultOf(value, text(2)).ScrubJSON(data)
		if !json.Valid(got) || bytes.Contains(got, []byte("Q")) || !bytes.Equal(data, original) {
			t.Fatalf("%q in %s: %s", value, original, got)
		}
	}
}

func TestExpand(t *testing.T) {
	v := NewVault(Map{"A": "${secret:B}", "B": "other-value"})
	if got, err := v.Expand(t.Context(), "Bearer ${secret:A}"); err != nil || got != "Bearer ${secret:B}" {
		t.Errorf("got %q, %v", got, err)
	}
	if got := v.ScrubString("${secret:B} other-value"); got != "[redacted] other-value" {
		t.Errorf("scrubbed to %q", got)
	}
	if got, err := v.Expand(t.Context(), "${secret:B}${secret:C}"); got != "" || !errors.As(err, new(*MissingError)) {
		t.Errorf("got %q, %v", got, err)
	}
}

// BenchmarkScrub32MB gives json.Valid on the same data as a yardstick.
func BenchmarkScrub32MB(b *testing.B) {
	v := vaultOf("sk_live_4eC39HqLyjWDarjtT1zdp7dc", "https://hooks.example.com/services/T0001AB/xoxSecretPart")
	for name, row := range map[string]string{
		"plain":   `{"id":"ch_3MmlLrLkdIwHu7ix0snN0B15","amount":1099,"status":"succeeded"},`,
		"escaped": `{"html":"\u003ca href=\"https:\/\/a.test\/?q=%2520\u0026amp;b\"\u003e\n"},`,
		"echoes":  `{"id":"ch_3MmlLrLkdIwHu7ix0snN0B15","key":"sk_live_4eC39HqLyjWDarjtT1zdp7dc"},`,
	} {
		data := []byte("[" + strings.Repeat(row, 32<<20/len(row)) + "0]")
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				v.ScrubJSON(data)
			}
		})
		b.Run(name+"/json.Valid", func(b *testing.B) {
			for b.Loop() {
				json.Valid(data)
			}
		})
	}
}
