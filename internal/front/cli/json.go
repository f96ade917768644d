package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf16"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/run"
)

// maxIndent bounds the nesting that is laid out, since its size grows as the square.
const maxIndent = 32

// indent lays out JSON. Anything else, and JSON that is nested too deep, stays as it is.
func indent(data []byte) []byte {
	depth, quoted := 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == '[' || c == '{':
			if depth++; depth > maxIndent {
				return data
			}
		case c == ']' || c == '}':
			depth--
		}
	}
	var indented bytes.Buffer
	if json.Indent(&indented, data, "", "  ") != nil {
		return data
	}
	return indented.Bytes()
}

// safeJSON indents a value and escapes its hidden characters, which changes
// nothing for a program that parses it.
func safeJSON(value any) string {
	var b strings.Builder
	for _, r := range string(indent(run.JSON(value))) {
		if !text.Hidden(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String() + "\n"
}

func (a *app) printJSON(value any) {
	a.printedJSON = true
	a.out.put(safeJSON(value), false)
}

// result prints value under --json, and otherwise calls forPeople.
func (a *app) result(value any, forPeople func()) error {
	if a.json {
		a.printJSON(value)
	} else {
		forPeople()
	}
	return nil
}
