package yamljson

import (
	"bytes"
	"regexp"
)

const (
	// MaxValues bounds a document. A value may be two bytes of a file and takes
	// hundreds in memory, so a limit of bytes is not enough. GitHub's OpenAPI
	// document has about a quarter of this.
	MaxValues = 1_000_000

	// maxDepth is several times what the deepest real OpenAPI documents need.
	maxDepth = 200

	// aliasAllowance is how many bytes aliases may add to a document, beyond
	// three times its own size.
	aliasAllowance = 1 << 20

	// The parser copies a %TAG line's prefix into every value that uses it.
	maxTagBytes = 100
)

func tooDeep(line int) error {
	return errorAt(line, "values are nested deeper than the limit of %d levels: flatten them", maxDepth)
}

// budget counts a document's values.
type budget struct{ spent, limit int }

func (b *budget) spend(values, line int) error {
	if b.spent += values; b.spent > b.limit {
		return errorAt(line, "the file passes the limit of %d values here: make it smaller", b.limit)
	}
	return nil
}

// spendOnYAML bounds the tree that the parser would build, since the parser
// cannot be stopped at a count. Each mark opens at most a key and a value, or a
// comment, which costs as much. Marks in text count too: only the parser can
// tell for certain where text ends.
func (b *budget) spendOnYAML(data []byte) error {
	line := 1
	for i, c := range data {
		switch c {
		case '\n':
			line++
		case ',', ':', '?', '[', '{', '#':
			b.spent++
		case '-':
			// 0xC2 and 0xE2 begin Unicode's line breaks.
			if i+1 < len(data) && (data[i+1] <= ' ' || data[i+1] == 0xC2 || data[i+1] == 0xE2) {
				b.spent++
			}
		}
		if b.spent > b.limit {
			return errorAt(line, "the file passes the limit of %d values here, counting each , : ? [ { # and dash: make it smaller, or write it as JSON, where those in text do not count", b.limit)
		}
	}
	return nil
}

// storedSize is about what a scalar takes as JSON, where < becomes \u003c.
func storedSize(s string) int {
	size := len(s) + len(`"",`)
	for _, c := range []byte(s) {
		if c < ' ' && c != '\n' && c != '\t' || c == '<' || c == '>' || c == '&' {
			size += len("u003c")
		}
	}
	return size
}

var tagDirective = regexp.MustCompile(`(?m)(?:^|[\x{85}\x{2028}\x{2029}\x{FEFF}])(%TAG[ \t].*)`)

func checkTagDirectives(data []byte) error {
	if !bytes.Contains(data, []byte("%TAG")) {
		return nil
	}
	size := 0
	for _, m := range tagDirective.FindAllSubmatchIndex(data, maxTagBytes) {
		if size += m[3] - m[2]; size > maxTagBytes {
			return errorAt(lineAt(data, m[2]), "%%TAG lines pass the limit of %d bytes: remove them, since custom tags are not supported", maxTagBytes)
		}
	}
	return nil
}

func lineAt(data []byte, offset int) int { return 1 + bytes.Count(data[:offset], []byte("\n")) }
