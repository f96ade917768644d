package schema

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/cordon/cordon/internal/base/text"
)

const (
	// maxDepth is below the limit of the parsers that will read the value next.
	maxDepth = 64

	// Numbers are compared exactly, at a cost that grows with both of these.
	maxNumberLength = 4096
	maxExponent     = 400
)

// CheckJSON refuses data unless it is one JSON value that every parser reads
// alike: valid Unicode, no duplicate keys, and bounded nesting and numbers.
func CheckJSON(data []byte) error {
	if !utf8.Valid(data) {
		return errors.New("not valid JSON: it is not UTF-8")
	}
	if !json.Valid(data) {
		return fmt.Errorf("not valid JSON: %w", json.Unmarshal(data, new(json.RawMessage)))
	}
	return checkValid(data)
}

// checkValid relies on the syntax being right, and so reads only what matters.
func checkValid(data []byte) error {
	var (
		keys  = make([][]byte, 0, 64) // of each object that is open
		first [maxDepth]int           // where each level's keys begin
		depth int
		last  []byte // the latest string, with its quotes
	)
	for i := 0; i < len(data); {
		length := 1
		var err error
		switch c := data[i]; {
		case c == '{' || c == '[':
			if depth == maxDepth {
				return fmt.Errorf("the JSON is nested more than %d levels deep", maxDepth)
			}
			first[depth] = len(keys)
			depth++
		case c == '}' || c == ']':
			depth--
			err = checkKeys(keys[first[depth]:])
			keys = keys[:first[depth]]
		case c == '"':
			length, err = checkString(data[i:])
			last = data[i : i+length]
		case c == ':':
			keys = append(keys, unquote(last))
		case c == '-' || '0' <= c && c <= '9':
			length, err = checkNumber(data[i:])
		}
		if err != nil {
			return err
		}
		i += length
	}
	return nil
}

func checkKeys(keys [][]byte) error {
	slices.SortFunc(keys, bytes.Compare)
	for i := 1; i < len(keys); i++ {
		if bytes.Equal(keys[i-1], keys[i]) {
			return fmt.Errorf("duplicate key %q: give each key once", text.Cut(string(keys[i]), 64))
		}
	}
	return nil
}

func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	var s string
	_ = json.Unmarshal(quoted, &s) // it is known to be valid
	return []byte(s)
}

// checkString checks the string that data starts with.
func checkString(data []byte) (length int, err error) {
	i := 1
	for ; data[i] != '"'; i++ {
		if data[i] != '\\' {
			continue
		}
		if r := escapedRune(data[i:]); utf16.IsSurrogate(r) {
			if utf16.DecodeRune(r, escapedRune(data[i+6:])) == utf8.RuneError {
				return 0, fmt.Errorf("not valid JSON: %s is half of a surrogate pair", data[i:i+6])
			}
			i += 6
		}
		i++
	}
	return i + 1, nil
}

// escapedRune reads \uXXXX. Anything else is 0.
func escapedRune(data []byte) rune {
	var unit [2]byte
	if data[0] == '\\' && data[1] == 'u' {
		_, _ = hex.Decode(unit[:], data[2:6]) // it is known to be valid
	}
	return rune(unit[0])<<8 | rune(unit[1])
}

// checkNumber checks the number that data starts with.
func checkNumber(data []byte) (length int, err error) {
	for length < len(data) && strings.IndexByte("0123456789.-+eE", data[length]) >= 0 {
		length++
	}
	number := data[:length]
	if length > maxNumberLength {
		return 0, fmt.Errorf("a number has %d digits, and the limit is %d: give it as a string", length, maxNumberLength)
	}
	if i := bytes.IndexAny(number, "eE"); i >= 0 {
		if exponent, err := strconv.Atoi(string(number[i+1:])); err != nil || exponent > maxExponent || exponent < -maxExponent {
			return 0, fmt.Errorf("the exponent of %s is beyond ±%d: give it as a string", text.Cut(string(number), 32), maxExponent)
		}
	}
	return length, nil
}
