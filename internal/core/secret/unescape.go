package secret

import (
	"bytes"
	"html"
	"iter"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// maxEntity is the longest HTML character reference that stands for ASCII,
// &DiacriticalGrave;.
const maxEntity = 18

var startsEscape = [256]bool{'\\': true, '%': true, '&': true, '\r': true, '\n': true}

// removals are the bytes that unescape took out of a text.
type removals struct {
	all    marks // what an escape has beyond the length of its meaning
	breaks marks // those of them that were line breaks
}

// unescape undoes one layer of JSON, URL and HTML escapes, in any mixture, and
// drops line breaks, which wrap base64. If there are any, it writes over
// scratch, which is nil or data itself: a meaning is shorter than its escape.
func unescape(scratch, data []byte) (plain []byte, removed removals) {
	removed = removals{marks{size: len(data)}, marks{size: len(data)}}
	plain, done := scratch[:0], 0
	for escape, meaning := range escapes(data) {
		if plain == nil {
			plain = make([]byte, 0, len(data))
		}
		plain = append(append(plain, data[done:escape.start]...), meaning...)
		done = escape.end
		removed.all.add(escape.start+len(meaning), escape.end)
		if len(meaning) == 0 {
			removed.breaks.add(escape.start, escape.end)
		}
	}
	if done == 0 {
		return data, removed
	}
	return append(plain, data[done:]...), removed
}

// carryBack marks in outer what became the marks of inner, the unescaped text.
func (r *removals) carryBack(inner marks, outer *marks) {
	at, kept := 0, 0 // one place, in the outer text and in the inner
	gap := r.all.next(0, true)
	locate := func(i int) int {
		for at+i-kept >= gap && gap < outer.size {
			kept += gap - at
			at = r.all.next(gap, false)
			gap = r.all.next(at, true)
		}
		return at + i - kept
	}
	for s := range inner.spans() {
		start, end := locate(s.start), locate(s.end-1)+1
		for r.all.has(end) && !r.breaks.has(end) {
			end++
		}
		outer.add(start, end)
	}
}

// escapes yields each escape in data with its meaning, which is valid until the next.
func escapes(data []byte) iter.Seq2[span, []byte] {
	return func(yield func(span, []byte) bool) {
		buffer := make([]byte, 0, 2*utf8.UTFMax)
		for i := 0; i < len(data); i++ {
			if !startsEscape[data[i]] {
				continue
			}
			if meaning, length := readEscape(buffer, data[i:]); length > 0 {
				if !yield(span{i, i + length}, meaning) {
					return
				}
				i += length - 1
			}
		}
	}
}

// readEscape appends the meaning of the escape that s starts with. The length
// is 0 if s starts with none.
func readEscape(out, s []byte) (meaning []byte, length int) {
	switch s[0] {
	case '\\':
		return readBackslash(out, s)
	case '%':
		if b, ok := hexAt(s, 1, 2); ok {
			return append(out, byte(b&0xff)), 3
		}
		return nil, 0
	case '&':
		end := bytes.IndexByte(s[:min(len(s), maxEntity)], ';') + 1
		if end == 0 || bytes.ContainsAny(s[1:end], "& =") {
			return nil, 0
		}
		text := html.UnescapeString(string(s[:end]))
		if utf8.RuneCountInString(text) != 1 {
			return nil, 0
		}
		return append(out, text...), end
	default:
		return nil, 1
	}
}

func readBackslash(out, s []byte) (meaning []byte, length int) {
	if len(s) < 2 {
		return nil, 0
	}
	if i := strings.IndexByte(`"\/'bfnrt`, s[1]); i >= 0 {
		return append(out, "\"\\/'\b\f\n\r\t"[i]), 2
	}
	if b, ok := hexAt(s, 2, 2); ok && s[1] == 'x' {
		return append(out, byte(b&0xff)), 4
	}
	r, ok := hexAt(s, 2, 4)
	if !ok || s[1] != 'u' {
		return nil, 0
	}
	if low, ok := hexAt(s, 8, 4); ok && utf16.IsSurrogate(r) && s[6] == '\\' && s[7] == 'u' {
		if pair := utf16.DecodeRune(r, low); pair != utf8.RuneError {
			return utf8.AppendRune(out, pair), 12
		}
	}
	return utf8.AppendRune(out, r), 6
}

func hexAt(s []byte, start, digits int) (r rune, ok bool) {
	if len(s) < start+digits {
		return 0, false
	}
	for _, c := range s[start : start+digits] {
		switch lower := c | 0x20; {
		case '0' <= c && c <= '9':
			r = r<<4 | rune(c-'0')
		case 'a' <= lower && lower <= 'f':
			r = r<<4 | rune(lower-'a'+10)
		default:
			return 0, false
		}
	}
	return r, true
}
