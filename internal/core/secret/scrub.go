package secret

import (
	"bytes"
	"strings"
	"unicode/utf8"
)

// maxLayers is how many escapings, one inside another, are undone: enough for a
// URL in a page in a JSON string in a JSON string.
const maxLayers = 4

// find marks where data holds a needle under up to that many layers of
// escapes. Each layer is written over the last, in one copy of the data.
func find(data []byte, needles *searcher, layers int, scratch []byte) marks {
	found := needles.search(data)
	if layers > 0 {
		if plain, removed := unescape(scratch, data); len(plain) < len(data) {
			removed.carryBack(find(plain, needles, layers-1, plain), &found)
		}
	}
	return found
}

func redact(data []byte, found marks) []byte {
	if found.empty() {
		return data
	}
	out := make([]byte, 0, redactedSize(found))
	done := 0
	for s := range found.spans() {
		out = append(append(out, data[done:s.start]...), Redacted...)
		done = s.end
	}
	return append(out, data[done:]...)
}

func redactedSize(found marks) int {
	size := found.size
	for s := range found.spans() {
		size += len(Redacted) - (s.end - s.start)
	}
	return size
}

// redactJSON is redact for valid JSON. It keeps the punctuation, and removes
// only whole characters, escapes and numbers.
func redactJSON(data []byte, found marks) []byte {
	const punctuation = "{}[],: \t\r\n"
	out := make([]byte, 0, redactedSize(found))
	done, next := 0, found.next(0, true)
	inString := false
	buffer := make([]byte, 0, utf8.UTFMax)
	for i := 0; next < len(data); {
		end, mark := i+1, Redacted
		switch c := data[i]; {
		case c == '"':
			inString, mark = !inString, ""
		case inString && c == '\\':
			_, length := readBackslash(buffer, data[i:])
			end = i + length
		case inString:
			_, length := utf8.DecodeRune(data[i:])
			end = i + length
		case strings.IndexByte(punctuation, c) >= 0:
			mark = ""
		default:
			end, mark = len(data), `"`+Redacted+`"`
			if length := bytes.IndexAny(data[i:], punctuation); length >= 0 {
				end = i + length
			}
		}
		if mark != "" && next < end {
			if done < i || i == 0 { // otherwise the last mark runs on
				out = append(append(out, data[done:i]...), mark...)
			}
			done = end
		}
		if i = end; next < i {
			next = found.next(i, true)
		}
	}
	return append(out, data[done:]...)
}
