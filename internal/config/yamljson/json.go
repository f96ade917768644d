package yamljson

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"
)

// jsonReader walks valid JSON for what encoding/json does not report: lines,
// duplicate keys and depth.
type jsonReader struct {
	data []byte
	at   int
	line int
	keep bool // build the nodes

	values budget
}

// next moves to the next value or closing bracket, and returns its first byte.
func (r *jsonReader) next() byte {
	for ; ; r.at++ {
		switch c := r.data[r.at]; c {
		case '\n':
			r.line++
		case ' ', '\t', ',', ':':
		default:
			return c
		}
	}
}

func (r *jsonReader) value(depth int) (*Node, error) {
	first := r.next()
	if err := r.values.spend(1, r.line); err != nil {
		return nil, err
	}
	if first == '{' || first == '[' {
		return r.collection(first, depth+1)
	}
	token := r.scalar()
	if !r.keep {
		return nil, nil
	}
	n := &Node{Kind: Number, Line: r.line, Text: string(token)}
	switch first {
	case '"':
		n.Kind, n.Text = String, unquote(token)
	case 't', 'f':
		n.Kind = Bool
	case 'n':
		n.Kind = Null
	}
	return n, nil
}

func (r *jsonReader) collection(bracket byte, depth int) (*Node, error) {
	if depth > maxDepth {
		return nil, tooDeep(r.line)
	}
	n := &Node{Kind: List, Line: r.line}
	if bracket == '{' {
		n.Kind = Map
	}
	lines := map[string]int{}
	for r.at++; r.next() != '}' && r.next() != ']'; {
		if n.Kind == Map {
			key := unquote(r.scalar())
			if first, ok := lines[key]; ok {
				return nil, duplicate(key, r.line, first)
			}
			lines[key] = r.line
			if r.keep {
				n.Keys = append(n.Keys, &Node{Kind: String, Line: r.line, Text: key})
			}
		}
		item, err := r.value(depth)
		if err != nil {
			return nil, err
		}
		if r.keep {
			n.Items = append(n.Items, item)
		}
	}
	r.at++
	return n, nil
}

func (r *jsonReader) scalar() []byte {
	start := r.at
	if r.data[start] == '"' {
		for r.at++; r.data[r.at] != '"'; r.at++ {
			if r.data[r.at] == '\\' {
				r.at++
			}
		}
		r.at++
	} else {
		for r.at < len(r.data) && strings.IndexByte(",]} \t\n", r.data[r.at]) < 0 {
			r.at++
		}
	}
	return r.data[start:r.at]
}

func unquote(token []byte) string {
	if bytes.IndexByte(token, '\\') < 0 {
		return string(token[1 : len(token)-1])
	}
	var s string
	_ = json.Unmarshal(token, &s) // the whole document is valid
	return s
}

// meantAsJSON matches a document that opens with a quoted key or a comment of
// JavaScript's. YAML in flow style, such as {a: 1} or ["a", b], does not match.
var meantAsJSON = regexp.MustCompile(`^\s*(//|/\*|[\[\s]*\{\s*(["“]|//|/\*)|\[\s*(//|/\*))`)

func explainJSON(data []byte) error {
	syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage)))
	if !ok {
		return errorAt(0, "not valid JSON")
	}
	at := max(int(syntax.Offset)-1, 0)
	line := lineAt(data, at)
	found, _ := utf8.DecodeRune(data[at:])
	problem := syntax.Error()
	switch {
	case strings.Contains(problem, "max depth"):
		return tooDeep(line)
	case strings.Contains(problem, "unexpected end"):
		problem = "the file ends too early: close each quote and bracket, or copy the whole file again"
	case strings.Contains(problem, "string literal"):
		problem = `a string holds a line break or a control character: close its quote, or write \n or \t`
	case strings.Contains(problem, "escape"):
		problem = `a backslash starts no valid escape: write \\`
	case found == '/' || found == '#':
		problem = "JSON has no comments: remove this one, or write the file as YAML"
	case strings.Contains(problem, "after top-level value"):
		problem = "more follows the first value: keep one value, or put them in a list"
	case (found == '}' || found == ']') && bytes.HasSuffix(bytes.TrimSpace(data[:at]), []byte(",")):
		problem = "a trailing comma comes before " + string(found) + ": remove it"
	case found == 'N' || found == 'I':
		problem = "JSON has no NaN, Infinity or None: write a number, a string or null"
	case found >= utf8.RuneSelf || found == '\'':
		problem = unexpected(found)
	case strings.Contains(problem, "after object key:value pair"), strings.Contains(problem, "after array element"):
		problem += ": check for a missing comma or bracket"
	}
	return errorAt(line, "not valid JSON: %s", problem)
}

func unexpected(r rune) string {
	if strings.ContainsRune("'‘’“”", r) {
		return "the quote " + string(r) + ` is not a plain double quote: write "`
	}
	quoted, _ := json.Marshal(string(r))
	if r == '\u00a0' {
		quoted = []byte("a no-break space")
	}
	return string(quoted) + " stands outside a string: remove it, or put it in quotes"
}
