package text

import (
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestDecode(t *testing.T) {
	for _, saved := range []string{"é\n", "é\r\n", "é\r", "\ufeffé\r\n", "\xff\xfe\xe9\x00\r\x00\n\x00", "\xfe\xff\x00\xe9\x00\n"} {
		if got, err := Decode([]byte(saved)); err != nil || string(got) != "é\n" {
			t.Errorf("Decode(%q) = %q, %v", saved, got, err)
		}
	}
	for saved, cause := range map[string]string{"a\n\xe9\n": "line 2", "\ufeffa\n\xe9\n": "line 2", "a\x00b\x00": "UTF-16"} {
		if got, err := Decode([]byte(saved)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("Decode(%q) = %q, %v", saved, got, err)
		}
	}
}

func TestVisible(t *testing.T) {
	for raw, want := range map[string]string{
		"naïve 退款\n\tok":     "naïve 退款\n\tok",
		"\x1b[2J\r\u009b":    "<U+001B>[2J<U+000D><U+009B>",
		"a\u202eb\u2066":     "a<U+202E>b<U+2066>",
		"\u200b\u3164\ufe0f": "<U+200B><U+3164><U+FE0F>",
		"\U000E0041\xff":     "<U+E0041>\ufffd",
	} {
		if got := Visible(raw); got != want {
			t.Errorf("Visible(%q) = %q, want %q", raw, got, want)
		}
	}
	if got := Line("a\nb\tc"); got != `a\nb\tc` {
		t.Errorf("Line gave %q", got)
	}
}

func TestCutKeepsCharactersWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, limit := rapid.String().Draw(t, "s"), rapid.IntRange(0, 20).Draw(t, "limit")
		if cut := Cut(s, limit); !utf8.ValidString(cut) || len(cut) > limit+len("…") || !strings.HasPrefix(s, strings.TrimSuffix(cut, "…")) {
			t.Fatalf("Cut(%q, %d) = %q", s, limit, cut)
		}
	})
}
