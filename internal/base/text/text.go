// Package text turns files into text, and makes untrusted text safe to show.
package text

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	xunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns a file as UTF-8 with no byte-order mark and Unix line ends.
// Only the mark selects another encoding: none is guessed.
func Decode(file []byte) ([]byte, error) {
	decoded, err := byMark(file)
	if err != nil {
		return nil, err
	}
	if bytes.IndexByte(decoded, '\r') >= 0 {
		decoded = bytes.ReplaceAll(bytes.ReplaceAll(decoded, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	if bytes.IndexByte(decoded, 0) >= 0 {
		return nil, errors.New("the file holds NUL bytes, as UTF-16 without a byte-order mark does: save it as UTF-8")
	}
	number := 0
	for line := range bytes.Lines(decoded) {
		if number++; !utf8.Valid(line) {
			return nil, fmt.Errorf("line %d is not valid UTF-8: save the file as UTF-8", number)
		}
	}
	return decoded, nil
}

func byMark(file []byte) ([]byte, error) {
	decoded, _, err := transform.Bytes(xunicode.BOMOverride(encoding.Nop.NewDecoder()), file)
	return decoded, err
}

// Unmarked is Decode with the line ends left alone. What is not text is returned as it is.
func Unmarked(file []byte) (_ []byte, isText bool) {
	decoded, err := byMark(file)
	if err != nil || !utf8.Valid(decoded) || bytes.IndexByte(decoded, 0) >= 0 {
		return file, false
	}
	return decoded, true
}

// Visible spells out, as <U+202E>, each character that would hide text,
// reorder it or command a terminal. Newlines and tabs stay.
func Visible(s string) string {
	var b strings.Builder
	for _, r := range strings.ToValidUTF8(s, "\uFFFD") {
		if Hidden(r) {
			fmt.Fprintf(&b, "<U+%04X>", r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// Line is Visible for a place that holds one line, such as a table cell.
func Line(s string) string {
	return strings.NewReplacer("\n", `\n`, "\t", `\t`).Replace(Visible(s))
}

// Hidden reports whether a reader cannot see r, or r changes how its
// neighbours are shown.
func Hidden(r rune) bool {
	const brailleBlank = '\u2800'
	if r == '\n' || r == '\t' {
		return false
	}
	return !unicode.IsPrint(r) || r == brailleBlank ||
		unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}

// Cut shortens s to at most limit bytes plus an ellipsis, between characters.
func Cut(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	for limit > 0 && !utf8.RuneStart(s[limit]) {
		limit--
	}
	return s[:limit] + "…"
}
