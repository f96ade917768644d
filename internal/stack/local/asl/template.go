package asl

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

type expression interface {
	eval(scope) (any, *failure)
}

// A template builds an object. In its source, a key that ends in .$ holds a
// path or a call, and any other holds a literal.
type template map[string]expression

func (t *template) UnmarshalJSON(data []byte) error {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil {
		return err
	}
	*t = template{}
	for key, raw := range fields {
		name, dynamic := strings.CutSuffix(key, ".$")
		if (*t)[name] != nil {
			return fmt.Errorf("field %s is set twice", name)
		}
		e, err := parseExpression(raw, dynamic)
		if err != nil {
			return fmt.Errorf("field %s: %w", key, err)
		}
		(*t)[name] = e
	}
	return nil
}

var mathAddSyntax = regexp.MustCompile(`^States\.MathAdd\((\S+), ?(-?\d{1,9})\)$`)

func parseExpression(raw json.RawMessage, dynamic bool) (expression, error) {
	switch {
	case !dynamic && raw[0] == '{':
		t := new(template)
		return t, t.UnmarshalJSON(raw)
	case !dynamic && raw[0] == '[':
		return nil, fmt.Errorf("the array %s is not supported", raw)
	case !dynamic:
		var l literal
		err := decode(raw, &l.value)
		return l, err
	}
	var text string
	if err := json.Unmarshal(raw, &text); err != nil {
		return nil, err
	}
	if m := mathAddSyntax.FindStringSubmatch(text); m != nil {
		p, err := parsePath(m[1])
		n, _ := strconv.ParseInt(m[2], 10, 64)
		return mathAdd{p, n}, err
	}
	return parsePath(text)
}

// eval passes the data through if there is no template.
func (t *template) eval(s scope) (any, *failure) {
	if t == nil {
		return s.data, nil
	}
	object := make(map[string]any, len(*t))
	for name, e := range *t {
		value, f := e.eval(s)
		if f != nil {
			return nil, f
		}
		object[name] = value
	}
	return object, nil
}

type literal struct{ value any }

func (l literal) eval(scope) (any, *failure) { return l.value, nil }

type mathAdd struct {
	path
	n int64
}

func (a mathAdd) eval(s scope) (any, *failure) {
	n, f := a.integer(s)
	return number(n + a.n), f
}

func (p path) integer(s scope) (int64, *failure) {
	value, f := p.eval(s)
	if f != nil {
		return 0, f
	}
	text, _ := value.(json.Number)
	n, err := strconv.ParseInt(string(text), 10, 32)
	if err != nil {
		return 0, fail(errRuntime, "%s is not a 32-bit integer", p)
	}
	return n, nil
}

func number(n int64) json.Number { return json.Number(strconv.FormatInt(n, 10)) }
