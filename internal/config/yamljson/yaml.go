package yamljson

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"regexp"
	"sort"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/cordon/cordon/internal/base/text"
)

// The parser reads YAML 1.2 but refuses a file that says so.
var versionDirective = regexp.MustCompile(`^((?:#.*\n|\s)*%YAML 1\.)2`)

// Inside { } or [ ], the parser also ends a bare value at a ?, as in
// {url: /charges?limit=3}. So it is given a noncharacter in its place.
const questionStandIn = "\uFDD0"

var (
	innerQuestion = regexp.MustCompile(`([^\s,\[{?])\?`)
	hasStandIn    = regexp.MustCompile(`(?i)\x{FDD0}|\\u0*FDD0`)
)

func parseYAML(data []byte, limit int) (*Node, error) {
	values := budget{limit: limit}
	if err := cmp.Or(values.spendOnYAML(data), checkTagDirectives(data)); err != nil {
		return nil, err
	}
	if m := versionDirective.FindSubmatch(data); m != nil {
		data[len(m[1])] = '1'
	}
	documents, err := readDocuments(data)
	swapped := err != nil && innerQuestion.Match(data) && !hasStandIn.Match(data)
	if swapped {
		data = innerQuestion.ReplaceAll(data, []byte("${1}"+questionStandIn))
		documents, err = readDocuments(data)
	}
	switch {
	case err != nil:
		return nil, explainYAML(data, values.spent, err)
	case len(documents) == 0:
		return nil, errorAt(0, "the file is empty")
	case len(documents) > 1:
		return nil, errorAt(documents[1].Line, "a second YAML document starts here: keep one, or remove the ---")
	}
	c := converter{anchored: map[*yaml.Node]*anchor{}, room: aliasAllowance + 3*len(data), values: values, swapped: swapped}
	if loneTag.Match(data) {
		c.source = cursor{bytes.TrimPrefix(data, []byte("\uFEFF")), 1, 1}
	}
	return c.convert(documents[0], 0)
}

// readDocuments leaves out empty documents, and stops at the second.
func readDocuments(data []byte) (documents []*yaml.Node, err error) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for len(documents) < 2 {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if root := document.Content[0]; root.Tag != "!!null" || root.Value != "" {
			documents = append(documents, root)
		}
	}
	return documents, nil
}

// converter measures what each alias would expand to, and never expands it.
type converter struct {
	anchored map[*yaml.Node]*anchor
	size     int // of the document so far, as if expanded
	count    int // of its values, likewise
	room     int // left for aliases
	values   budget
	deepest  int
	source   cursor // empty unless the file might have a lone !
	swapped  bool   // questionStandIn stands for ?
}

// YAML drops a lone ! before a value without a word, which would turn the
// condition "! has(x)" into its opposite.
var loneTag = regexp.MustCompile(`!(<!>)?[\s` + lineEnds + `]`)

// lineEnds are the characters at which the parser starts a new line. No \r is left by now.
const lineEnds = "\n\u0085\u2028\u2029"

// A value's place is that of its anchor, if the anchor comes before its tag.
var tagAhead = regexp.MustCompile(`^(&[\w-]+([\s` + lineEnds + `]|#[^` + lineEnds + `]*[` + lineEnds + `])+)?!`)

// cursor reads the file alongside its values, which come in order.
type cursor struct {
	rest         []byte
	line, column int
}

func (c *cursor) hasTag(y *yaml.Node) bool {
	for len(c.rest) > 0 && (c.line < y.Line || c.line == y.Line && c.column < y.Column) {
		r, size := utf8.DecodeRune(c.rest)
		if c.rest, c.column = c.rest[size:], c.column+1; strings.ContainsRune(lineEnds, r) {
			c.line, c.column = c.line+1, 1
		}
	}
	return c.line == y.Line && c.column == y.Column && tagAhead.Match(c.rest)
}

type anchor struct {
	node                *Node
	size, count, height int
}

func (c *converter) convert(y *yaml.Node, depth int) (*Node, error) {
	if y.Kind == yaml.AliasNode {
		a := c.anchored[y.Alias]
		if a == nil {
			return nil, errorAt(y.Line, "the alias *%s is inside the value that it names: write the value out", y.Value)
		}
		c.size, c.room, c.deepest = c.size+a.size, c.room-a.size, max(c.deepest, depth+a.height)
		if c.room < 0 {
			return nil, errorAt(y.Line, "aliases expand past the limit of 1 MB plus three times the file's size: use fewer")
		}
		if c.deepest > maxDepth {
			return nil, tooDeep(y.Line)
		}
		c.count += a.count
		return a.node, c.values.spend(a.count, y.Line)
	}

	sizeBefore, countBefore, deepestBefore := c.size, c.count, c.deepest
	c.size, c.deepest = c.size+storedSize(y.Value), depth
	n, err := c.content(y, depth)
	if err != nil {
		return nil, err
	}
	c.count += len(n.Items)
	if y.Anchor != "" {
		c.anchored[y] = &anchor{n, c.size - sizeBefore, c.count - countBefore, c.deepest - depth}
	}
	c.deepest = max(c.deepest, deepestBefore)
	return n, nil
}

func (c *converter) content(y *yaml.Node, depth int) (*Node, error) {
	if y.Style&yaml.TaggedStyle != 0 {
		switch y.Tag {
		case "!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!seq", "!!map", "!!merge":
		default:
			return nil, errorAt(y.Line, "the YAML tag %s is not supported: put a value that starts with ! in quotes", text.Line(text.Cut(y.Tag, 40)))
		}
	} else if y.Kind == yaml.ScalarNode && c.source.hasTag(y) {
		return nil, errorAt(y.Line, "YAML would drop this !: put a value that starts with ! in quotes")
	}
	if y.Kind == yaml.ScalarNode {
		if c.swapped {
			y.Value = strings.ReplaceAll(y.Value, questionStandIn, "?")
		}
		return scalar(y)
	}
	if c.deepest = depth + 1; c.deepest > maxDepth {
		return nil, tooDeep(y.Line)
	}
	children := make([]*Node, len(y.Content))
	for i, child := range y.Content {
		if y.Kind == yaml.MappingNode && i%2 == 0 && y.Content[i+1].Value == "" {
			y.Content[i+1].LineComment = cmp.Or(y.Content[i+1].LineComment, child.LineComment) // a blank's is on its key
		}
		y.Content[i] = nil // so that the two trees are never both held whole
		var err error
		if children[i], err = c.convert(child, depth+1); err != nil {
			return nil, err
		}
	}
	if y.Kind == yaml.SequenceNode {
		return &Node{Kind: List, Line: y.Line, Items: children}, nil
	}
	return c.mapping(y.Line, children)
}

func (c *converter) mapping(line int, pairs []*Node) (*Node, error) {
	size := len(pairs) / 2
	n := &Node{Kind: Map, Line: line, Keys: make([]*Node, 0, size), Items: make([]*Node, 0, size)}
	lines := make(map[string]int, size)
	var merged []*Node
	for i := 0; i < len(pairs); i += 2 {
		key, value := pairs[i], pairs[i+1]
		if key.Kind == List || key.Kind == Map {
			return nil, errorAt(key.Line, "a key must be text: put a value that starts with { or [ in quotes")
		}
		if first, ok := lines[key.Text]; ok {
			return nil, duplicate(key.Text, key.Line, first)
		}
		switch {
		case key.Text != "<<" || !key.Bare:
			lines[key.Text] = key.Line
			n.Keys, n.Items = append(n.Keys, key), append(n.Items, value)
		case value.Kind == List:
			merged = append(merged, value.Items...)
		default:
			merged = append(merged, value)
		}
	}
	for _, from := range merged {
		if from.Kind != Map {
			return nil, errorAt(from.Line, "<< merges only maps: give it an alias of one, such as *defaults")
		}
		if err := c.values.spend(len(from.Keys), line); err != nil {
			return nil, err
		}
		for i, key := range from.Keys {
			if _, ok := lines[key.Text]; !ok {
				lines[key.Text] = key.Line
				n.Keys, n.Items = append(n.Keys, key), append(n.Items, from.Items[i])
			}
		}
	}
	return n, nil
}

// A number with a leading zero stays text: YAML's versions disagree on whether
// 010 is eight or ten, and it is usually a code.
var (
	decimalNumber = regexp.MustCompile(`^([-+]?)(?:(0|[1-9]\d*)(\.\d*)?|(\.\d+))([eE][-+]?\d+)?$`)
	basedNumber   = regexp.MustCompile(`^0(x[0-9a-fA-F]{1,16}|o[0-7]{1,21})$`)
	notFinite     = regexp.MustCompile(`^[-+]?\.(inf|Inf|INF|nan|NaN|NAN)$`)
)

// falseSpace is a no-break or wide space where YAML needs a real one, as in text
// pasted from a web page. YAML would make it part of a key or a value.
var falseSpace = regexp.MustCompile(`(^ *-?|\w:)[\x{A0}\x{3000}]`)

const replaceSpaces = "a no-break or wide space stands where YAML needs an ordinary one: replace it, or put the value in quotes"

func scalar(y *yaml.Node) (*Node, error) {
	n := &Node{Kind: String, Line: y.Line, Text: y.Value, Bare: y.Style == 0}
	if !n.Bare && y.Tag == "!!str" {
		return n, nil
	}
	if strings.ContainsAny(y.Value, "\u00a0\u3000") && falseSpace.MatchString(y.Value) {
		return nil, errorAt(y.Line, replaceSpaces)
	}
	switch y.Value {
	case "", "~", "null", "Null", "NULL":
		n.Kind = Null
	case "true", "True", "TRUE", "false", "False", "FALSE":
		n.Kind = Bool
	default:
		if decimalNumber.MatchString(y.Value) || basedNumber.MatchString(y.Value) {
			n.Kind = Number
		} else if notFinite.MatchString(y.Value) {
			return nil, errorAt(y.Line, "JSON has no %s: write a number, or put it in quotes", y.Value)
		}
	}
	n.CutShort = n.Bare && (n.Kind == String || y.Value == "") && hashWord.MatchString(y.LineComment)
	return n, nil
}

var hashWord = regexp.MustCompile(`^#[\pL\pN]`)

// jsonNumber respells a number of YAML's, such as +.5 or 0x1F, as JSON has it.
func jsonNumber(s string) string {
	m := decimalNumber.FindStringSubmatch(s)
	if m == nil {
		n, _ := strconv.ParseUint(s, 0, 64)
		return strconv.FormatUint(n, 10)
	}
	return strings.TrimPrefix(m[1], "+") + cmp.Or(m[2], "0") + strings.TrimSuffix(m[3], ".") + m[4] + m[5]
}

var errorPrefix = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

func explainYAML(data []byte, values int, err error) error {
	m := errorPrefix.FindStringSubmatch(err.Error())
	if m == nil {
		return errorAt(0, "not valid YAML: %v", err)
	}
	line, _ := strconv.Atoi(m[1])
	problem := strings.TrimPrefix(err.Error(), m[0])
	if strings.Contains(problem, "max depth") {
		return tooDeep(max(line, 1))
	}

	// The parser names the line where the enclosing block began. The fault is
	// on the first line that makes it fail in the same way. Each try parses the
	// file again, so a large one is not searched.
	const maxSearchedBytes, maxSearchedValues = 256 << 10, 10_000
	if len(data) > maxSearchedBytes || values > maxSearchedValues {
		return errorAt(max(line, 1), "not valid YAML, here or below (%s): %s", text.Cut(problem, 120), fixFor(problem, ""))
	}
	lines := bytes.SplitAfter(data, []byte("\n"))
	at := sort.Search(len(lines)-1, func(i int) bool {
		_, cut := readDocuments(bytes.Join(lines[:i+1], nil))
		return cut != nil && cut.Error() == err.Error()
	})
	if falseSpace.Match(lines[at]) {
		return errorAt(at+1, replaceSpaces)
	} else if at > 0 && falseSpace.Match(lines[at-1]) {
		return errorAt(at, replaceSpaces)
	}
	return errorAt(at+1, "not valid YAML (%s): %s", text.Cut(problem, 120), fixFor(problem, string(lines[at])))
}

func fixFor(problem, line string) string {
	indent := line[:len(line)-len(strings.TrimLeft(line, " \t"))]
	switch {
	case strings.Contains(indent, "\t"):
		return "indent with spaces, not tabs"
	case strings.HasPrefix(line, "```"):
		return "remove the ``` lines"
	case strings.Contains(problem, "escape") || strings.Contains(problem, "hexdecimal"):
		return `write \\ for a backslash, or use single quotes`
	case strings.Contains(problem, "control characters"):
		return "remove the control character"
	case strings.Contains(problem, "end of stream"):
		return "close the quote"
	case strings.Contains(problem, "','") && strings.Contains(line, "${"):
		return `inside { } or [ ], put "${secret:NAME}" in quotes`
	case strings.Contains(problem, "','"):
		return "close the bracket, and put quotes around a value that holds , : ? [ or {"
	case strings.Contains(problem, "mapping values"):
		return `check the indentation, and put quotes around a value that holds ": "`
	case strings.Contains(problem, "anchor"), strings.Contains(problem, "alphabetic"), strings.Contains(problem, "cannot start"):
		return "put quotes around a value that starts with * & ! @ or %"
	}
	return "check the indentation, the space after each colon, and that quotes go around a whole value"
}
