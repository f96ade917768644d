package schema

import (
	"encoding/json"
	"math/big"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// Work is counted, not timed, so that load does not change a result. A unit
// is roughly ten nanoseconds, as for a [Pattern].
const (
	perVisit  = 50 // to a subschema
	perMember = 5  // of a list or an object

	// A recursive oneOf takes time exponential in the value's depth, so a
	// check may do only so much work: this, more for each byte, and no more
	// than takes a few seconds.
	baseWork    = 500_000 * perVisit
	workPerByte = 3 * perVisit
	maxWork     = 4_000_000 * perVisit
)

// budget is what one check has left.
type budget struct {
	left  int
	visit int // perVisit, and more in a deep value: each problem holds a copy of its path
}

// spend panics, since the validator has no way to be cancelled.
func (b *budget) spend(units int) {
	if b.left -= units; b.left < 0 {
		panic("schema: out of work")
	}
}

// costOf is the work that the validator does on v itself at one visit to s.
func costOf(s *jsonschema.Schema, value any) int {
	units := perMember * (len(s.AllOf) + len(s.AnyOf) + len(s.OneOf))
	for _, branches := range [][]*jsonschema.Schema{s.AllOf, s.AnyOf, s.OneOf} {
		for _, branch := range branches {
			units += unguarded(branch)
		}
	}
	switch v := value.(type) {
	case map[string]any:
		each := perMember + unguarded(s.PropertyNames) + unguarded(s.UnevaluatedProperties) + perVisit*len(s.PatternProperties)
		for key := range v {
			units += each + len(key)/16 + unguarded(s.Properties[key])
		}
		names := len(s.Required) + len(s.DependentSchemas)
		for _, required := range s.DependentRequired {
			names += 1 + len(required)
		}
		for _, dependency := range s.Dependencies {
			required, _ := dependency.([]string)
			names += 1 + len(required)
		}
		units += perMember * names
	case []any:
		items, _ := s.Items.(*jsonschema.Schema)
		units += len(v) * (perMember + unguarded(items) + unguarded(s.Items2020) + unguarded(s.Contains) + unguarded(s.UnevaluatedItems))
	case string:
		units += len(v) / 2
	case json.Number:
		units += len(v)
		for _, bound := range []*big.Rat{s.Minimum, s.Maximum, s.ExclusiveMinimum, s.ExclusiveMaximum, s.MultipleOf} {
			if bound != nil {
				d, _ := ParseDecimal(string(v))
				digits := len(v) + max(d.Exponent, -d.Exponent) + (bound.Num().BitLen()+bound.Denom().BitLen())/3
				units += perVisit + digits*(1+digits/256)
			}
		}
	}
	return units
}

// unguarded is the cost of a visit to true or false, which has no guard to pay it.
func unguarded(s *jsonschema.Schema) int {
	if s != nil && s.Bool != nil {
		return perVisit
	}
	return 0
}
