package secret

import (
	"bytes"
	"encoding/json"
	"maps"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestLossyEchoesAreScrubbed(t *testing.T) {
	const key = "Zq9+x7/Kp2=wLm4"
	inBase64 := encodings["base64"]
	for _, c := range [][2]string{
		{key, "Zq9 x7/Kp2=wLm4"},
		{key, "zq9 x7/kp2=wlm4"},
		{key, "ZQ9 X7/KP2=WLM4"},
		{key, "Zq9x7/Kp2=wLm4"},
		{key, "Zq9-x7_Kp2=wLm4"},
		{key, "Zq9_x7/Kp2=wLm4"},
		{key, inBase64("Zq9 x7/Kp2=wLm4")},
		{key, encodings["hex"]("Zq9 x7/Kp2=wLm4")},
		{"a+b c+d e", "a b+c+d e"},
		{"ab cd ef", inBase64("ab+cd+ef")},
		{"ab%2Fcd+ef", inBase64("ab/cd ef")},
		{"ab%2Fcd+ef", "AB/CD EF"},
		{"ab>cd>ef>", strings.ReplaceAll(inBase64("ab>cd>ef>"), "+", " ")},
		{"+abc++def+", "abc def"},
		{"abc\ndef\tghi", "abc def ghi"},
		{"c2VjcmV0cw==", "c2VjcmV0cw"},
		{"ab-cd_ef", "ab cd/ef"},
		{"pässword", "p?ssword"},
		{"pässword", "p\uFFFD\uFFFDssword"},
		{"pässword", "pssword"},
		{"PÄSSWORD", "PÃ„SSWORD"},
		{"pass\x00word", "pass&#0;word"},
	} {
		for name, escape := range escapings {
			if got := vaultOf(c[0]).ScrubString("<" + escape(c[1]) + ">"); got != "<[redacted]>" {
				t.Errorf("%q as %q in %s: %s", c[0], c[1], name, got)
			}
		}
	}
}

func TestLineBreaksAroundASecretStay(t *testing.T) {
	if got := vaultOf("secret!").ScrubString("a\r\nsec\nret%21\r\nb"); got != "a\r\n[redacted]\r\nb" {
		t.Errorf("got %q", got)
	}
}

func TestScrubbingTakesLittleMemory(t *testing.T) {
	v := vaultOf("Zq9+x7/Kp2=wLm4", "0123456789")
	for row, limit := range map[string]float64{
		`nothing here `:                       0.01,
		`0123456789 `:                         1.2,
		`0123456789 %25252541 `:               3.4,
		`0123456789 \\\\\\\\n\\\\n\\n\n%41\n`: 3.8,
	} {
		data := []byte(`"` + strings.Repeat(row, 1<<20/len(row)) + `"`)
		v.Scrub(nil)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		v.ScrubJSON(data)
		runtime.ReadMemStats(&after)
		if times := float64(after.TotalAlloc-before.TotalAlloc) / float64(len(data)); times > limit {
			t.Errorf("rows of %s took %.2f times their size", row, times)
		}
	}
}

func FuzzScrub(f *testing.F) {
	f.Add("Zq9+x7/Kp2=wLm4", "a%20b\n", uint8(0), uint8(1), uint8(2), uint64(1))
	f.Add(`p@ss w/rd+"<é>&😀?=`, `{"a":[1,"\u0041"]}`, uint8(3), uint8(9), uint8(5), uint64(6))
	f.Add(`back\nslash%41&amp;"x`, `\\\`, uint8(4), uint8(7), uint8(7), uint64(0))
	f.Add("123456", `[91234567,"123456"]`, uint8(4), uint8(10), uint8(10), uint64(0))
	f.Add("abababab", "abababababa", uint8(2), uint8(0), uint8(4), uint64(0))
	f.Add("https://u:password@a.test/hook/T0001AB?sig=abc%2Fdef", "&#x41;", uint8(1), uint8(3), uint8(6), uint64(0))
	pick := func(from map[string]func(string) string, n uint8) func(string) string {
		return from[slices.Sorted(maps.Keys(from))[int(n)%len(from)]]
	}
	f.Fuzz(func(t *testing.T, value, other string, encoding, inner, outer uint8, swaps uint64) {
		value = strings.TrimSpace(value)
		if value == "" || len(value) > 200 {
			return
		}
		v := vaultOf(value)

		// Any text: the search agrees with a plain one, and JSON stays valid.
		quoted, _ := json.Marshal([]string{other + value + other})
		for _, text := range []string{other, other + value + other, string(quoted)} {
			data := []byte(text)
			v.spell()
			found, spaced := newSearcher(v.needles).search(data), strings.ReplaceAll(text, "+", " ")
			want := marks{size: len(data)}
			for _, needle := range v.needles {
				needle = strings.ReplaceAll(needle, "+", " ")
				for i := range len(text) {
					if strings.HasPrefix(spaced[i:], needle) {
						want.add(i, i+len(needle))
					}
				}
			}
			if !slices.Equal(found.words, want.words) {
				t.Fatalf("%q in %q: found %v, want %v", value, text, slices.Collect(found.spans()), slices.Collect(want.spans()))
			}
			if got := v.ScrubJSON(data); json.Valid(data) && !json.Valid(got) || !bytes.Equal(data, []byte(text)) {
				t.Fatalf("%q in %q: got %q, and the input is now %q", value, text, got, data)
			}
		}

		// An echo: all of it is marked, whatever stands around it.
		if tooShort(value) || !utf8.ValidString(value) {
			return
		}
		echo := []byte(pick(encodings, encoding)(value))
		for i, c := range echo {
			if (c == '+' || c == ' ') && swaps>>(i%64)&1 != 0 {
				echo[i] = '+' + ' ' - c
			}
		}
		escaped := pick(escapings, outer)(pick(escapings, inner)(string(echo)))
		found := v.find([]byte(other + " <" + escaped + "> " + other))
		if start := len(other) + 2; found.next(start, false) < start+len(escaped) {
			t.Fatalf("%q as %q: got %q", value, escaped, v.ScrubString(escaped))
		}
	})
}
