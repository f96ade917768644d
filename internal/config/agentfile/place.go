package agentfile

import (
	"errors"
	"fmt"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/config/yamljson"
)

const (
	// maxFindings is about a screenful.
	maxFindings = 12

	// maxPath bounds the path that is built for every value, however deep.
	maxPath = 200
)

// file gathers what is found in one file.
type file struct {
	name string
	dir  string // where the files that it names are; "" forbids reading them

	errors, warnings findings
	templates        map[string]bool // the paths where secrets are filled in
}

type finding struct {
	line    int
	message string
}

// findings counts all that is found, and keeps those that will be shown.
type findings struct {
	count int
	first []finding // by line
}

func (f *findings) add(at place, format string, args ...any) {
	f.count++
	i := sort.Search(len(f.first), func(i int) bool { return f.first[i].line > at.line })
	if i == maxFindings {
		return
	}
	message := fmt.Sprintf(format, args...)
	if at.path != "" {
		message = at.path + ": " + message
	}
	f.first = slices.Insert(f.first, i, finding{at.line, message})[:min(f.count, maxFindings)]
}

func (f *file) root(data []byte, values int) (place, error) {
	if len(data) > MaxBytes {
		return place{}, tooLarge(f.name, MaxBytes)
	}
	node, err := yamljson.ParseUpTo(data, values)
	if err != nil {
		return place{}, inFile(f.name, err)
	}
	return place{file: f, node: node, line: node.Line}, nil
}

// inFile gives an error the form FILE:LINE: MESSAGE, which editors can follow.
func inFile(name string, err error) error {
	if e, ok := errors.AsType[*yamljson.Error](err); ok && e.Line > 0 {
		return errors.New(text.Line(fmt.Sprintf("%s:%d: %s", name, e.Line, e.Message)))
	}
	return errors.New(text.Line(fmt.Sprintf("%s: %v", name, err)))
}

func (f *file) err() error {
	if f.errors.count == 0 {
		return nil
	}
	return errors.New(strings.Join(f.format(f.errors), "\n"))
}

func (f *file) format(all findings) []string {
	var lines []string
	for _, found := range all.first {
		lines = append(lines, text.Line(fmt.Sprintf("%s:%d: %s", f.name, found.line, strings.Join(strings.Fields(found.message), " "))))
	}
	if more := all.count - len(all.first); more > 0 {
		lines = append(lines, text.Line(fmt.Sprintf("%s: and %d more", f.name, more)))
	}
	return lines
}

// A place is where a value is, or would be. One that the file leaves out has
// no node, and the line of its parent.
type place struct {
	file *file
	node *yamljson.Node
	path string // such as tools[1].base_url
	line int
}

func (p place) key(name string) place {
	if p.node != nil {
		for i, key := range p.node.Keys {
			if key.Text == name {
				return p.entry(i)
			}
		}
	}
	return place{p.file, nil, p.pathTo(name), p.line}
}

func (p place) pathTo(key string) string {
	return strings.TrimPrefix(p.below("."+text.Cut(key, 60)), ".")
}

func (p place) below(step string) string {
	if len(p.path) > maxPath {
		return p.path
	}
	return text.Cut(p.path+step, maxPath)
}

// entry is the place of a list's item or a map's value, by position.
func (p place) entry(i int) place {
	switch {
	case p.node == nil || i >= len(p.node.Items):
		return p // one value may stand for a list of one
	case p.node.Kind == yamljson.Map:
		return place{p.file, p.node.Items[i], p.pathTo(p.node.Keys[i].Text), p.node.Keys[i].Line}
	}
	return place{p.file, p.node.Items[i], p.below("[" + strconv.Itoa(i) + "]"), p.node.Items[i].Line}
}

// given reports whether the file has a value here.
func (p place) given() bool { return p.node != nil && p.node.Kind != yamljson.Null }

func (p place) errorf(format string, args ...any) { p.file.errors.add(p, format, args...) }

func (p place) warnf(format string, args ...any) { p.file.warnings.add(p, format, args...) }

// report records err, if there is one.
func (p place) report(err error) {
	if err != nil {
		p.errorf("%v", err)
	}
}

// walk visits each scalar at or below p.
func (p place) walk(visit func(place)) {
	if p.node == nil {
		return
	}
	if p.node.Kind != yamljson.List && p.node.Kind != yamljson.Map {
		visit(p)
	}
	for i := range p.node.Items {
		p.entry(i).walk(visit)
	}
}

func quote(s string) string { return strconv.Quote(text.Cut(s, 80)) }

func describe(n *yamljson.Node) string {
	switch n.Kind {
	case yamljson.List:
		return "a list"
	case yamljson.Map:
		return "a map"
	case yamljson.Null:
		return "an empty value"
	}
	return quote(n.Text)
}

// join lists words as a sentence does: a, b or c.
func join(words []string, conjunction string) string {
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " " + conjunction + " " + words[len(words)-1]
}

// nearest returns the known word that is fewest edits from word, and whether
// that is few enough to be a slip.
func nearest(word string, known []string) (best string, isSlip bool) {
	word = strings.ToLower(text.Cut(word, 64))
	least := -1
	for _, candidate := range known {
		d := distance(word, strings.ToLower(candidate))
		if len(word) > 2 && (strings.Contains(candidate, word) || strings.Contains(word, candidate)) {
			d = min(d, 2)
		}
		if least < 0 || d < least {
			best, least = candidate, d
		}
	}
	return best, least >= 0 && least <= max(2, len(word)/3)
}

// distance is Levenshtein's.
func distance(a, b string) int {
	row := make([]int, 0, 32) // a constant size stays off the heap
	for j := range len(b) + 1 {
		row = append(row, j)
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
