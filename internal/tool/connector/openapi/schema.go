package openapi

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/tool/outbound"
)

const (
	// maxCopied, in bytes, stops the copying of a schema that could never fit,
	// such as one that doubles at each level of references.
	maxCopied = 2 * maxSchemaBytes

	// maxEnum is the most values that are worth the model's tokens.
	maxEnum = 1000

	maxPropertyDescription = 400
)

var (
	types = []any{"object", "array", "string", "integer", "number", "boolean", "null"}

	numberKeywords = []string{
		"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf",
		"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties",
	}
)

// converter copies a document's schemas into one that stands alone. References
// are written out in place, but for those that recur, which go under $defs.
type converter struct {
	document *document
	maxDepth int // below this, anything is accepted

	// keepContent keeps the keywords by which OpenAPI 3.1 marks a file.
	keepContent bool

	defs   object
	open   []string // the references being written out
	copied int
	cuts   int
	err    error
}

func (c *converter) convert(value any, depth int) any {
	if allowed, ok := value.(bool); ok {
		return allowed
	}
	original := asObject(value)
	if c.copied++; depth > c.maxDepth || c.copied > maxCopied || len(c.open) > 2*maxRefChain {
		c.cuts++
		return object{}
	}
	s := plainKeywords(original)
	for _, keyword := range []string{"contentMediaType", "contentEncoding"} {
		if value := asString(original[keyword]); value != "" && c.keepContent {
			s[keyword] = value
		}
	}
	c.copied += len(outbound.EncodeJSON(s))
	c.convertProperties(s, original, depth)
	for _, keyword := range []string{"items", "additionalProperties", "propertyNames", "then", "else"} {
		if part, ok := original[keyword]; ok {
			s[keyword] = c.convert(part, depth+1)
		}
	}
	for _, keyword := range []string{"not", "if"} {
		// These refuse more when they are cut short, so they go whole or not at all.
		if part, ok := original[keyword]; ok {
			cuts := c.cuts
			if converted := c.convert(part, depth+1); c.cuts == cuts {
				s[keyword] = converted
			}
		}
	}
	for _, keyword := range []string{"allOf", "anyOf", "oneOf", "prefixItems"} {
		var parts []any
		for _, part := range asList(original[keyword]) {
			parts = append(parts, c.convert(part, depth))
		}
		switch {
		case parts == nil:
		case keyword == "oneOf" && s["anyOf"] == nil:
			s["anyOf"] = parts // the branches of real documents overlap, and servers accept that
		case keyword == "oneOf":
			s["allOf"] = append(asList(s["allOf"]), object{"anyOf": parts})
		default:
			s[keyword] = parts
		}
	}
	if ref, ok := original["$ref"].(string); ok {
		s = c.withReference(s, ref, depth)
	}
	if isTrue(original["nullable"]) {
		return orNull(s)
	}
	return s
}

// plainKeywords copies the well-formed keywords that hold no schema.
func plainKeywords(original object) object {
	s := object{}
	named := asList(original["type"])
	if named == nil {
		named = []any{original["type"]}
	}
	known := slices.DeleteFunc(slices.Clone(types), func(name any) bool { return !slices.Contains(named, name) })
	if len(known) == 1 {
		s["type"] = known[0]
	} else if len(known) > 1 {
		s["type"] = known
	}
	if description := asString(original["description"]); description != "" {
		s["description"] = shorten(description, maxPropertyDescription)
	}
	for _, keyword := range []string{"format", "pattern"} {
		if value, ok := original[keyword].(string); ok {
			s[keyword] = value
		}
	}
	for _, keyword := range numberKeywords {
		value := original[keyword]
		if quoted, ok := value.(string); ok && isNumber(quoted) {
			value = json.Number(quoted)
		}
		if _, ok := value.(json.Number); ok || value == true && strings.HasPrefix(keyword, "exclusive") {
			s[keyword] = value
		}
	}
	for _, keyword := range []string{"const", "default"} {
		if value, ok := original[keyword]; ok {
			s[keyword] = value
		}
	}
	if values := asList(original["enum"]); len(values) > 0 && len(values) <= maxEnum {
		s["enum"] = asDeclared(values, s["type"])
	}
	if isTrue(original["uniqueItems"]) {
		s["uniqueItems"] = true
	}
	return s
}

// asDeclared gives an enum's values their schema's type, since no argument
// could fit {type: string, enum: [2024]} or {type: integer, enum: ["1"]}.
func asDeclared(values []any, declared any) []any {
	values = slices.Clone(values)
	for i, value := range values {
		switch value := value.(type) {
		case json.Number, bool:
			if declared == "string" {
				values[i] = outbound.Text(value)
			}
		case string:
			if (declared == "integer" || declared == "number") && isNumber(value) {
				values[i] = json.Number(value)
			}
		}
	}
	return values
}

func isNumber(s string) bool {
	var n json.Number
	return json.Unmarshal([]byte(s), &n) == nil && string(n) == s
}

// convertProperties leaves out those that only responses have.
func (c *converter) convertProperties(s, original object, depth int) {
	skip := map[string]bool{}
	for _, keyword := range []string{"properties", "patternProperties"} {
		declared, converted := asObject(original[keyword]), object{}
		for _, name := range slices.Sorted(maps.Keys(declared)) {
			if c.copied += len(name); c.copied > maxCopied {
				break
			}
			target, _ := c.document.follow(declared[name])
			if isTrue(target["readOnly"]) || isTrue(asObject(declared[name])["readOnly"]) {
				skip[name] = true
			} else {
				converted[name] = c.convert(declared[name], depth+1)
			}
		}
		if len(converted) > 0 {
			s[keyword] = converted
		}
	}
	for _, value := range asList(original["required"]) {
		if name, ok := value.(string); ok && !skip[name] {
			skip[name] = true
			s["required"] = append(asList(s["required"]), name)
		}
	}
}

// withReference joins what a reference points at with the keywords beside it.
func (c *converter) withReference(beside object, ref string, depth int) object {
	target, err := c.document.lookUp(ref)
	if err == nil {
		_, err = c.document.follow(target)
	}
	if err != nil {
		c.err = err
		return beside
	}
	kind, name := placeOf(ref)
	if kind != "schemas" {
		name = kind + "." + name
	}
	var s any
	if slices.Contains(c.open, ref) {
		s = object{"$ref": "#/$defs/" + name}
		c.cuts++ // its definition may yet be cut
		if c.defs[name] == nil {
			c.defs[name] = object{}
			c.defs[name] = c.convert(target, 0)
		}
	} else {
		c.open = append(c.open, ref)
		s = c.convert(target, depth)
		c.open = c.open[:len(c.open)-1]
	}
	joined, ok := s.(object)
	for keyword := range beside {
		ok = ok && (keyword == "description" || keyword == "default")
	}
	if !ok {
		beside["allOf"] = append(asList(beside["allOf"]), s)
		return beside
	}
	maps.Copy(joined, beside)
	return joined
}

// orNull spells out OpenAPI 3.0's nullable.
func orNull(s object) object {
	name, typed := s["type"].(string)
	if !typed || name == "null" || s["allOf"] != nil || s["anyOf"] != nil {
		return object{"anyOf": []any{s, object{"type": "null"}}}
	}
	s["type"] = []any{name, "null"}
	if values := asList(s["enum"]); values != nil && !slices.Contains(values, nil) {
		s["enum"] = append(slices.Clone(values), nil)
	}
	return s
}

// hide takes a top-level property out of a converted schema, and returns the
// property's own schema, or nil if there was none.
func hide(schema any, name string) (property any) {
	s := asObject(schema)
	properties := asObject(s["properties"])
	property = properties[name]
	delete(properties, name)
	if required := asList(s["required"]); slices.Contains(required, any(name)) {
		s["required"] = slices.DeleteFunc(required, func(other any) bool { return other == name })
		if property == nil {
			property = object{}
		}
	}
	for _, part := range slices.Concat(asList(s["allOf"]), asList(s["anyOf"])) {
		if found := hide(part, name); property == nil {
			property = found
		}
	}
	return property
}

// shorten saves the model's tokens, which are paid for in every turn.
func shorten(s string, limit int) string {
	return strings.Join(strings.Fields(text.Cut(s, limit)), " ")
}
