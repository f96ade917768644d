package schema

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
)

// A guard runs first at each visit to a subschema, and pays for the visit.
// It also checks the keywords that the validator would check before anything
// could be paid, or in quadratic time.
type guard struct {
	*budget
	schema *jsonschema.Schema

	types    []string
	constant *any
	enum     *jsonschema.Enum
	unique   bool
	format   *jsonschema.Format

	constantForm string
	enumForms    map[string]bool
}

// addGuard takes the place of format, the validator's only early hook.
func addGuard(s *jsonschema.Schema, b *budget) {
	g := &guard{budget: b, schema: s, constant: s.Const, enum: s.Enum, unique: s.UniqueItems, format: s.Format}
	if s.Types != nil {
		g.types = s.Types.ToStrings()
	}
	if s.Const != nil {
		g.constantForm = g.canonical(*s.Const)
	}
	if s.Enum != nil {
		g.enumForms = map[string]bool{}
		for _, value := range s.Enum.Values {
			g.enumForms[g.canonical(value)] = true
		}
	}
	s.Types, s.Const, s.Enum, s.UniqueItems = nil, nil, nil, false
	s.Format = &jsonschema.Format{Validate: func(v any) error {
		b.spend(b.visit + costOf(s, v))
		if problem := g.check(v); problem != nil {
			return guardError{problem}
		}
		return nil
	}}
}

// guardError carries a keyword's own problem through the format hook.
type guardError struct{ jsonschema.ErrorKind }

func (e guardError) Error() string { return describe(e.ErrorKind) }

func (g *guard) check(v any) jsonschema.ErrorKind {
	if got := typeOf(v); len(g.types) > 0 && !slices.Contains(g.types, got) && (!isInteger(v) || !slices.Contains(g.types, "integer")) {
		return &kind.Type{Got: got, Want: g.types}
	}
	if g.constant != nil && g.canonical(v) != g.constantForm {
		return &kind.Const{Got: v, Want: *g.constant}
	}
	if g.enum != nil && !g.enumForms[g.canonical(v)] {
		return &kind.Enum{Got: v, Want: g.enum.Values}
	}
	if problem := tooLarge(g.schema, v); problem != nil {
		return problem
	}
	if g.format != nil {
		if err := g.format.Validate(v); err != nil {
			return &kind.Format{Got: v, Want: g.format.Name, Err: err}
		}
	}
	if list, ok := v.([]any); ok && g.unique {
		seen := map[string]int{}
		for i, item := range list {
			form := g.canonical(item)
			if first, ok := seen[form]; ok {
				return &kind.UniqueItems{Duplicates: [2]int{first, i}}
			}
			seen[form] = i
		}
	}
	return nil
}

// tooLarge refuses a value before its contents are read.
func tooLarge(s *jsonschema.Schema, v any) jsonschema.ErrorKind {
	switch v := v.(type) {
	case []any:
		if s.MaxItems != nil && len(v) > *s.MaxItems {
			return &kind.MaxItems{Got: len(v), Want: *s.MaxItems}
		}
	case map[string]any:
		if s.MaxProperties != nil && len(v) > *s.MaxProperties {
			return &kind.MaxProperties{Got: len(v), Want: *s.MaxProperties}
		}
	case string:
		if s.MaxLength != nil && utf8.RuneCountInString(v) > *s.MaxLength {
			return &kind.MaxLength{Got: utf8.RuneCountInString(v), Want: *s.MaxLength}
		}
	}
	return nil
}

func typeOf(v any) string {
	switch v.(type) {
	case map[string]any:
		return "object"
	case []any:
		return "array"
	case string:
		return "string"
	case json.Number:
		return "number"
	case bool:
		return "boolean"
	}
	return "null"
}

func isInteger(v any) bool {
	number, _ := v.(json.Number)
	d, ok := ParseDecimal(string(number))
	return ok && d.Exponent >= 0
}

// canonical is the same for two values only if JSON Schema calls them equal.
func (g *guard) canonical(v any) string { return string(g.appendCanonical(nil, v)) }

func (g *guard) appendCanonical(out []byte, value any) []byte {
	g.spend(perMember)
	switch v := value.(type) {
	case map[string]any:
		g.spend(perVisit * len(v))
		out = append(out, '{')
		for _, key := range slices.Sorted(maps.Keys(v)) {
			out = g.appendCanonical(g.appendCanonical(out, key), v[key])
		}
		return append(out, '}')
	case []any:
		out = append(out, '[')
		for _, item := range v {
			out = g.appendCanonical(out, item)
		}
		return append(out, ']')
	case string:
		g.spend(len(v) / 4)
		return append(append(strconv.AppendInt(append(out, '"'), int64(len(v)), 10), ':'), v...)
	case json.Number:
		g.spend(len(v))
		d, _ := ParseDecimal(string(v))
		return strconv.AppendInt(append(append(append(out, '#'), d.Digits...), 'e'), int64(d.Exponent), 10)
	case bool:
		return strconv.AppendBool(out, v)
	}
	return append(out, "null"...)
}
