package connector

import (
	"regexp"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/tool"
)

// These stand in for parts of a path, which cannot itself hold a control character.
const (
	oneSegment   = "\x00" // a value
	manySegments = "\x01" // a value that may hold slashes
	softSlash    = "\x02" // %2F, which only some servers take for a slash
)

// Placeholder matches a {name} in a path's template or a server's URL.
var Placeholder = regexp.MustCompile(`\{([^{}]+)\}`)

// shape is a route's template as the most forgiving server reads it, by segment.
type shape []string

func (r Route) shape(base string) shape {
	return segments(Placeholder.ReplaceAllStringFunc(base+r.Path, func(name string) string {
		if slices.Contains(r.Slashes, strings.Trim(name, "{}")) {
			return manySegments
		}
		return oneSegment
	}))
}

// unnamed is equal for templates that differ only in their parameters' names.
func unnamed(template string) string { return Placeholder.ReplaceAllString(template, "{}") }

// segments splits a path, without its case, its escapes and its empty segments.
func segments(path string) []string {
	if end := strings.IndexAny(path, "?#"); end >= 0 {
		path = path[:end]
	}
	list := strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
	for i, segment := range list {
		list[i] = strings.ReplaceAll(tool.FoldCase(tool.Unescape(segment)), "/", softSlash)
	}
	return list
}

var wildcards = strings.NewReplacer(oneSegment, `[^/]+`, manySegments, `.+`)

// matches reports whether some server would route a path to s. Servers ignore
// spaces around a segment, a ;parameter after it, and a .format after the last.
func (s shape) matches(path string) bool {
	const (
		space = `\s\v\x{85}\p{Z}` // unicode.IsSpace, by which rules trim a segment
		slash = `[/` + softSlash + `]`
		blank = `[/` + softSlash + space + `]*`
	)
	pattern := `^`
	for _, segment := range s {
		pattern += slash + blank + wildcards.Replace(regexp.QuoteMeta(segment)) + `[` + space + `]*(;[^/]*)?`
	}
	return regexp.MustCompile(pattern + `(\.[^/]*)?` + blank + `$`).MatchString("/" + strings.Join(segments(path), "/"))
}

// blank returns the path of s with no values. Only what matches all of the paths of s matches it.
func (s shape) blank() string { return "/" + strings.Join(s, "/") }

// mayOverlap is false only if no path of s matches other. It is quick, and errs towards true.
func (s shape) mayOverlap(other shape) bool {
	stem := func(segment string) string {
		return strings.TrimSpace(segment[:strings.IndexAny(segment+".", ".;")])
	}
	for i := range min(len(s), len(other)) {
		both := s[i] + other[i]
		if strings.ContainsAny(both, manySegments+softSlash) {
			return true
		}
		if !strings.Contains(both, oneSegment) && stem(s[i]) != stem(other[i]) {
			return false
		}
	}
	return len(s) == len(other)
}
