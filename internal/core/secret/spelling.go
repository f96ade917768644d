package secret

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"html"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// minDerived is the shortest part or encoding of a secret that is searched for.
// A shorter one would match ordinary text by chance.
const minDerived = 6

var (
	schemeAndToken = regexp.MustCompile(`^(?i:bearer|basic|token|bot|key|apikey) +(\S+)$`)
	plainWord      = regexp.MustCompile(`^[a-z]{1,15}$`)
	notASCII       = regexp.MustCompile(`[^[:ascii:]]`)

	toURLAlphabet   = strings.NewReplacer("+", "-", "/", "_")
	fromURLAlphabet = strings.NewReplacer("-", "+", "_", "/")
	asPHPName       = strings.NewReplacer("+", "_", " ", "_", ".", "_")
)

// secretParts returns a secret, and those parts of it that a server sees apart
// and may echo apart.
func secretParts(value string) []string {
	value = strings.TrimSpace(value)
	if value == "" {
		return nil
	}
	var parts []string
	if m := schemeAndToken.FindStringSubmatch(value); m != nil {
		parts = append(parts, m[1])
	}
	if u, err := url.Parse(value); err == nil && u.Scheme != "" && u.Host != "" {
		parts = append(parts, urlParts(u)...)
	}
	return append(slices.DeleteFunc(parts, tooShort), value)
}

// urlParts leaves out the host, which is shown, and words such as "services"
// on the way to the last segment.
func urlParts(u *url.URL) []string {
	password, _ := u.User.Password()
	path := strings.TrimSuffix(u.Path, "/")
	parts := []string{u.User.Username(), password, path, u.RawQuery, u.Fragment}
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		if i == len(segments)-1 || !plainWord.MatchString(segment) {
			parts = append(parts, segment)
		}
	}
	for _, values := range u.Query() {
		parts = append(parts, values...)
	}
	return parts
}

// spellings returns what to search for, once escapes are undone.
func spellings(secret string) []string {
	derived := misreadings(secret)
	// Under an encoding, the search cannot see that + and a space are alike.
	fromForm := strings.ReplaceAll(secret, "+", " ")
	decoded, _ := url.QueryUnescape(secret)
	for _, s := range []string{secret, fromForm, decoded, strings.ReplaceAll(secret, " ", "+")} {
		derived = append(derived, encoded(s)...)
	}
	var needles []string
	for _, s := range append(slices.DeleteFunc(derived, tooShort), secret) {
		// A secret may itself hold what looks like an escape, and the search undoes that too.
		layer := []byte(s)
		for i := 0; i <= maxLayers && len(layer) > 0 && (s == secret || len(layer) >= minDerived); i++ {
			needles = append(needles, string(layer))
			layer, _ = unescape(layer, layer)
		}
	}
	return slices.Compact(needles)
}

// misreadings returns what is left of a secret by decodings that lose something.
func misreadings(secret string) []string {
	words := strings.Fields(strings.ReplaceAll(secret, "+", " "))
	readings := []string{
		strings.ToLower(secret),  // as a host, a media type or a header's name
		strings.ToUpper(secret),  // as a CGI variable
		strings.Join(words, " "), // trimmed, or with its spaces run together
		strings.Join(words, ""),
		strings.TrimRight(secret, "="),
		strings.TrimRight(toURLAlphabet.Replace(secret), "="),
		strings.TrimRight(fromURLAlphabet.Replace(secret), "="),
		asPHPName.Replace(secret),
		readAsLatin1(secret),
		asInBrowser(readAsLatin1(secret)),
		asInBrowser(secret),
	}
	for _, mark := range []string{"", "?", "\uFFFD"} {
		// What is not ASCII is dropped or replaced, by the character or by the byte.
		readings = append(readings, notASCII.ReplaceAllString(secret, mark), notASCII.ReplaceAllString(readAsLatin1(secret), mark))
	}
	return readings
}

// encoded returns s in hex and in base64.
func encoded(s string) []string {
	hexadecimal := hex.EncodeToString([]byte(s))
	forms := []string{hexadecimal, strings.ToUpper(hexadecimal)}
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
		whole := encoding.EncodeToString([]byte(s))
		forms = append(forms, whole, strings.TrimRight(whole, "="))
		// Inside longer data a secret starts at one of three offsets in a group.
		// Take the characters, of 6 bits each, that its neighbours do not affect.
		for offset := 0; offset < 3 && s != ""; offset++ {
			shifted := encoding.EncodeToString(append(make([]byte, offset), s...))
			forms = append(forms, shifted[(offset*8+5)/6:(offset+len(s))*8/6])
		}
	}
	return forms
}

// readAsLatin1 is what many servers make of UTF-8 in a header.
func readAsLatin1(s string) string {
	runes := make([]rune, len(s))
	for i := range len(s) {
		runes[i] = rune(s[i])
	}
	return string(runes)
}

// asInBrowser reads control characters as HTML does: most of them as Windows-1252.
func asInBrowser(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			r, _ = utf8.DecodeRuneInString(html.UnescapeString(fmt.Sprintf("&#x%02x;", r)))
		}
		return r
	}, s)
}

func tooShort(s string) bool { return len(s) < minDerived }
