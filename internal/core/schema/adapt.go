package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/base/text"
)

// maxToolSchemaBytes is some 30,000 tokens, paid for in every turn.
const maxToolSchemaBytes = 128 << 10

// argumentName is Anthropic's rule, which is the strictest.
var argumentName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)

type object = map[string]any

// ForModel adapts the schema of a tool's arguments to what every provider
// accepts: draft 2020-12, with a plain object at the top. The result compiles.
// It may accept more than raw does: a oneOf at the top becomes the union of
// its branches, and a pattern that Go cannot run is dropped.
func ForModel(raw json.RawMessage) (json.RawMessage, error) {
	if len(raw) == 0 || string(raw) == "null" || string(raw) == "true" {
		raw = json.RawMessage(`{}`)
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, raw); err != nil {
		return nil, fmt.Errorf("the schema is not valid JSON: %w", err)
	}
	if compact.Len() > maxToolSchemaBytes {
		return nil, fmt.Errorf("the schema has %d bytes, and the limit is %d", compact.Len(), maxToolSchemaBytes)
	}
	original, err := decode(raw)
	if err != nil {
		return nil, fmt.Errorf("the schema: %w", err)
	}
	root, ok := modernize(original).(object)
	if !ok {
		return nil, errors.New("the schema is not a JSON object")
	}
	if err := flatten(root); err != nil {
		return nil, err
	}
	adapted := compact.Bytes() // keeps the author's order of properties
	if !reflect.DeepEqual(root, original) {
		if adapted, err = json.Marshal(root); err != nil {
			return nil, err
		}
	}
	if _, err := Compile(adapted); err != nil {
		return nil, err
	}
	return adapted, nil
}

// modernize returns a copy of a schema in the keywords of draft 2020-12.
func modernize(schema any) any {
	original, ok := schema.(object)
	if !ok {
		return schema
	}
	s := make(object, len(original))
	for keyword, value := range original {
		switch keyword {
		case "$schema", "$id", "id":
		case "properties", "patternProperties", "dependentSchemas", "$defs", "definitions":
			s[keyword] = modernizeMembers(value)
		case "items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "additionalProperties",
			"unevaluatedProperties", "propertyNames", "allOf", "anyOf", "oneOf", "not", "if", "then", "else":
			s[keyword] = modernizeEach(value)
		default:
			s[keyword] = value
		}
	}
	modernizeKeywords(s)
	return s
}

func modernizeMembers(value any) any {
	members, ok := value.(object)
	if !ok {
		return value
	}
	members = maps.Clone(members)
	for name, member := range members {
		members[name] = modernize(member)
	}
	return members
}

func modernizeEach(value any) any {
	list, ok := value.([]any)
	if !ok {
		return modernize(value)
	}
	list = slices.Clone(list)
	for i, item := range list {
		list[i] = modernize(item)
	}
	return list
}

func modernizeKeywords(s object) {
	for flag, bound := range map[string]string{"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"} {
		if exclusive, ok := s[flag].(bool); ok {
			delete(s, flag)
			if exclusive {
				rename(s, bound, flag)
			}
		}
	}
	if _, tuple := s["items"].([]any); tuple {
		rename(s, "items", "prefixItems")
		rename(s, "additionalItems", "items")
	}
	if name, ok := s["type"].(string); ok && s["nullable"] == true && name != "null" {
		s["type"] = []any{name, "null"}
	}
	delete(s, "nullable")
	if allows(s, "array") && s["items"] == nil {
		s["items"] = object{} // OpenAI refuses an array without it
	}
	if _, ok := s["required"].([]any); !ok {
		delete(s, "required")
	}
	if _, ok := s["examples"].([]any); !ok {
		delete(s, "examples")
	}
	if s["properties"] == nil {
		delete(s, "properties")
	}
	if pattern, ok := s["pattern"].(string); ok {
		if CheckPattern(pattern) != nil {
			delete(s, "pattern")
		}
	}
}

func rename(s object, from, to string) {
	if value, ok := s[from]; ok {
		delete(s, from)
		s[to] = value
	}
}

func allows(s object, typeName string) bool {
	types, _ := s["type"].([]any)
	return s["type"] == typeName || slices.Contains(types, any(typeName))
}

// flatten leaves no choice or reference at the top of root.
func flatten(root object) error {
	merger := merger{root: root, left: 1000}
	properties, required := merger.shape(root)
	if merger.left < 0 {
		return errors.New("the schema refers to itself at the top level, or has too many branches there")
	}
	if root["type"] != nil && !allows(root, "object") {
		return fmt.Errorf("the arguments must be an object, but the schema's type is %s", text.Cut(fmt.Sprint(root["type"]), 64))
	}
	if ref, ok := root["$ref"].(string); ok && resolve(root, ref) == nil {
		return fmt.Errorf("the schema refers to %q, which is not a part of it", text.Cut(ref, maxProblemLength))
	}
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		if !argumentName.MatchString(name) {
			return fmt.Errorf("the argument name %q is not 1 to 64 letters, digits, dots, dashes or underscores, as some providers require", text.Cut(name, 80))
		}
	}
	for _, keyword := range []string{"$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const"} {
		delete(root, keyword)
	}
	root["type"], root["properties"] = "object", properties
	if len(required) > 0 {
		root["required"] = required
	}
	return nil
}

type merger struct {
	root object
	left int // schemas that it may still visit
}

// shape returns the properties that a schema or any of its branches declares,
// and the names that it requires whichever branch is taken.
func (m *merger) shape(schema any) (properties object, required []any) {
	properties = object{}
	s, _ := schema.(object)
	if m.left--; m.left < 0 {
		return properties, nil
	}
	add := func(more object, names []any, keyword string) {
		combine(properties, more, keyword)
		for _, name := range names {
			if _, ok := name.(string); ok && !slices.Contains(required, name) {
				required = append(required, name)
			}
		}
	}
	own, _ := s["properties"].(object)
	names, _ := s["required"].([]any)
	add(own, names, "allOf")

	parts, _ := s["allOf"].([]any)
	if ref, ok := s["$ref"].(string); ok {
		parts = append(slices.Clone(parts), resolve(m.root, ref))
	}
	for _, part := range parts {
		more, names := m.shape(part)
		add(more, names, "allOf")
	}
	for _, keyword := range []string{"anyOf", "oneOf"} {
		branches, _ := s[keyword].([]any)
		union, common := m.choice(branches)
		for name := range properties {
			delete(union, name) // a branch that does not mention it allows all that is declared here
		}
		add(union, common, "allOf")
	}
	return properties, required
}

func (m *merger) choice(branches []any) (union object, common []any) {
	union = object{}
	for i, branch := range branches {
		properties, required := m.shape(branch)
		combine(union, properties, "anyOf")
		if i == 0 {
			common = required
		}
		common = slices.DeleteFunc(common, func(name any) bool { return !slices.Contains(required, name) })
	}
	return union, common
}

// combine adds more to properties, joining two schemas of one name by keyword.
func combine(properties, more object, keyword string) {
	for name, schema := range more {
		earlier, ok := properties[name]
		if ok && !reflect.DeepEqual(earlier, schema) {
			joined, _ := earlier.(object)
			list, ok := joined[keyword].([]any)
			if !ok || len(joined) > 1 {
				list = []any{earlier}
			}
			schema = object{keyword: append(slices.Clone(list), schema)}
		}
		properties[name] = schema
	}
}

// resolve follows a reference of the form #/a/b, or returns nil.
func resolve(root object, ref string) any {
	steps := strings.Split(ref, "/")
	if steps[0] != "#" {
		return nil
	}
	var at any = root
	for _, step := range steps[1:] {
		parent, _ := at.(object)
		at = parent[strings.NewReplacer("~1", "/", "~0", "~").Replace(step)]
	}
	return at
}
