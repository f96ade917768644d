package asl

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"strings"
)

// A path names a value by its fields: $.a.b in the state, or $$.a.b in the
// context object. The zero path is $.
type path struct {
	context bool
	fields  []string
}

var pathSyntax = regexp.MustCompile(`^\$\$?(\.[A-Za-z_][A-Za-z0-9_]*)*$`)

func parsePath(text string) (path, error) {
	if !pathSyntax.MatchString(text) {
		return path{}, fmt.Errorf("path %q is not supported: it must be like $.a.b", text)
	}
	parts := strings.Split(text, ".")
	p := path{context: parts[0] == "$$", fields: parts[1:]}
	switch {
	case !p.context, text == "$$.Task.Token", text == "$$.Map.Item.Value", text == "$$.Map.Item.Index":
		return p, nil
	}
	return path{}, fmt.Errorf("context path %q is not supported", text)
}

func (p *path) UnmarshalJSON(data []byte) (err error) {
	var text string
	if err = json.Unmarshal(data, &text); err == nil {
		*p, err = parsePath(text)
	}
	return err
}

func (p path) String() string {
	root := "$"
	if p.context {
		root = "$$"
	}
	return strings.Join(append([]string{root}, p.fields...), ".")
}

// scope is what paths are looked up in.
type scope struct{ data, context any }

func (p path) eval(s scope) (any, *failure) {
	value := s.data
	if p.context {
		value = s.context
	}
	for _, field := range p.fields {
		object, _ := value.(map[string]any)
		var ok bool
		if value, ok = object[field]; !ok {
			return nil, fail(errRuntime, "the path %s matches nothing", p)
		}
	}
	return value, nil
}

// resultPath says where a result goes. The zero value replaces the input.
type resultPath struct {
	path
	discard bool
}

func (r *resultPath) UnmarshalJSON(data []byte) error {
	if r.discard = string(data) == "null"; r.discard {
		return nil
	}
	if err := r.path.UnmarshalJSON(data); err != nil || !r.context {
		return err
	}
	return fmt.Errorf("ResultPath %s is in the context object", r)
}

// place returns input with result put in it. It changes neither.
func (r resultPath) place(input, result any) (any, *failure) {
	switch {
	case r.discard:
		return input, nil
	case len(r.fields) == 0:
		return result, nil
	}
	object, ok := input.(map[string]any)
	if !ok {
		return nil, fail(errResultPath, "the field %s cannot be set in a value that is not an object", r.fields[0])
	}
	inner, ok := object[r.fields[0]]
	if !ok {
		inner = map[string]any{}
	}
	inner, f := resultPath{path: path{fields: r.fields[1:]}}.place(inner, result)
	object = maps.Clone(object)
	object[r.fields[0]] = inner
	return object, f
}
