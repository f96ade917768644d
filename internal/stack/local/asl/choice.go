package asl

import (
	"encoding/json"
	"errors"
)

// rule is one of a Choice state's tests.
type rule struct {
	Comment, Next string
	And           []rule

	Variable            *path
	BooleanEquals       *bool
	StringEquals        *string
	NumericLessThan     *float64
	NumericLessThanPath *path
}

func (r rule) check() error {
	operators := 0
	for _, set := range []bool{len(r.And) > 0, r.BooleanEquals != nil, r.StringEquals != nil, r.NumericLessThan != nil, r.NumericLessThanPath != nil} {
		if set {
			operators++
		}
	}
	if operators != 1 || (r.Variable == nil) != (len(r.And) > 0) {
		return errors.New("a rule must be an And, or a Variable with one comparison")
	}
	for _, inner := range r.And {
		if inner.Next != "" {
			return errors.New("a rule inside an And cannot have a Next")
		}
		if err := inner.check(); err != nil {
			return err
		}
	}
	return nil
}

// matches is false for a value of the wrong type, and fails for a missing one.
func (r rule) matches(s scope) (bool, *failure) {
	for _, inner := range r.And {
		if ok, f := inner.matches(s); !ok {
			return false, f
		}
	}
	if r.Variable == nil {
		return true, nil
	}
	value, f := r.Variable.eval(s)
	if f != nil {
		return false, f
	}
	n, isNumber := float(value)
	switch {
	case r.BooleanEquals != nil:
		return value == *r.BooleanEquals, nil
	case r.StringEquals != nil:
		return value == *r.StringEquals, nil
	case r.NumericLessThan != nil:
		return isNumber && n < *r.NumericLessThan, nil
	}
	other, f := r.NumericLessThanPath.eval(s)
	limit, ok := float(other)
	return isNumber && ok && n < limit, f
}

func float(value any) (float64, bool) {
	text, _ := value.(json.Number)
	n, err := text.Float64()
	return n, err == nil
}

func (s *state) choose(data any) (next string, _ *failure) {
	for _, r := range s.Choices {
		if ok, f := r.matches(scope{data: data}); ok || f != nil {
			return r.Next, f
		}
	}
	return s.Default, nil
}
