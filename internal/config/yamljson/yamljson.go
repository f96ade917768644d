// Package yamljson reads YAML and JSON as people save them, with every digit
// of every number and the line of every value.
package yamljson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/base/text"
)

// Kind is the JSON type of a value.
type Kind uint8

// The kinds.
const (
	Null Kind = iota
	Bool
	Number
	String
	List
	Map
)

// Node is a value. A YAML alias shares its anchor's node.
type Node struct {
	Kind Kind

	// Bare marks a YAML scalar with no quotes or tag, whose Kind is a guess.
	Bare bool

	// CutShort marks bare text, or a blank, before a comment that may have been
	// meant as part of it: post to #finance.
	CutShort bool

	Line int

	// Text is a string's content, or any other scalar as it was written.
	Text string

	Keys  []*Node // a map's keys, in order
	Items []*Node // a list's items, or the value of each key
}

// Error is a fault in a document. Line is 0 if it has no one place.
type Error struct {
	Line    int
	Message string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.Message
	}
	return fmt.Sprintf("line %d: %s", e.Line, e.Message)
}

func errorAt(line int, format string, args ...any) error {
	return &Error{line, fmt.Sprintf(format, args...)}
}

func duplicate(key string, line, first int) error {
	return errorAt(line, "duplicate key %q, first given on line %d: keep one", text.Cut(key, 80), first)
}

// Parse reads one YAML or JSON document. Its errors are of type *[Error].
func Parse(file []byte) (*Node, error) { return ParseUpTo(file, MaxValues) }

// ParseUpTo is Parse with a lower limit of values.
func ParseUpTo(file []byte, limit int) (*Node, error) {
	data, isJSON, err := decode(file)
	switch {
	case err != nil:
		return nil, err
	case isJSON:
		return (&jsonReader{data: data, line: 1, keep: true, values: budget{limit: limit}}).value(0)
	}
	return parseYAML(data, limit)
}

// ToJSON returns a YAML or JSON document as compact JSON, with its keys in
// order. As in YAML 1.2, a bare yes or no is text, unless its key is among
// booleanKeys.
func ToJSON(file []byte, booleanKeys ...string) ([]byte, error) {
	data, isJSON, err := decode(file)
	if err != nil {
		return nil, err
	}
	if !isJSON {
		root, err := parseYAML(data, MaxValues)
		if err != nil {
			return nil, err
		}
		root.readBooleans(booleanKeys)
		return root.JSON(), nil
	}
	if _, err := (&jsonReader{data: data, line: 1, values: budget{limit: MaxValues}}).value(0); err != nil {
		return nil, err
	}
	var compact bytes.Buffer
	err = json.Compact(&compact, data)
	return compact.Bytes(), err
}

func decode(file []byte) (data []byte, isJSON bool, err error) {
	if data, err = text.Decode(file); err != nil {
		return nil, false, &Error{Message: err.Error()}
	}
	if json.Valid(data) {
		return data, true, nil
	}
	// Broken JSON is often valid YAML with another meaning: there, a comment
	// after a number becomes part of a string.
	if meantAsJSON.Match(data) {
		return nil, false, explainJSON(data)
	}
	return data, false, nil
}

// Get returns the value of a map's key, or nil. n may be nil.
func (n *Node) Get(key string) *Node {
	if n != nil {
		for i, k := range n.Keys {
			if k.Text == key {
				return n.Items[i]
			}
		}
	}
	return nil
}

// oldBooleans are true or false in YAML 1.1, and text in YAML 1.2.
var oldBooleans = map[string]string{"yes": "true", "on": "true", "no": "false", "off": "false"}

// OldBoolean returns "true" or "false" for a word such as yes or Off, or else "".
func OldBoolean(word string) string { return oldBooleans[strings.ToLower(word)] }

func (n *Node) readBooleans(keys []string) {
	for i, item := range n.Items {
		if n.Kind == Map && item.Bare && slices.Contains(keys, n.Keys[i].Text) && OldBoolean(item.Text) != "" {
			n.Items[i] = &Node{Kind: Bool, Line: item.Line, Text: OldBoolean(item.Text)}
		}
		item.readBooleans(keys)
	}
}

// JSON returns the value as compact JSON.
func (n *Node) JSON() []byte { return n.appendJSON(nil) }

func (n *Node) appendJSON(b []byte) []byte {
	switch n.Kind {
	case Null:
		return append(b, "null"...)
	case Bool:
		return append(b, strings.ToLower(n.Text)...)
	case Number:
		return append(b, jsonNumber(n.Text)...)
	case String:
		return appendString(b, n.Text)
	}
	brackets := "[]"
	if n.Kind == Map {
		brackets = "{}"
	}
	b = append(b, brackets[0])
	for i, item := range n.Items {
		if i > 0 {
			b = append(b, ',')
		}
		if n.Kind == Map {
			b = append(appendString(b, n.Keys[i].Text), ':')
		}
		b = item.appendJSON(b)
	}
	return append(b, brackets[1])
}

// appendString escapes only what JSON must, unlike json.Marshal.
func appendString(b []byte, s string) []byte {
	b = append(b, '"')
	for _, c := range []byte(s) {
		switch {
		case c == '"' || c == '\\':
			b = append(b, '\\', c)
		case c == '\n':
			b = append(b, `\n`...)
		case c < ' ':
			b = fmt.Appendf(b, `\u%04x`, c)
		default:
			b = append(b, c)
		}
	}
	return append(b, '"')
}
