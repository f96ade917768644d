package rules

import (
	"math"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/schema"
)

// number reads a whole number as an integer however it is spelt, and a
// fraction as a double. What fits neither is an error, never a rounded value.
func number(s string) ref.Val {
	const uint64Digits = 20
	d, ok := schema.ParseDecimal(s)
	switch {
	case !ok:
		return notPlain(s)
	case d.Exponent < 0:
		if f, err := strconv.ParseFloat(s, 64); err == nil && f != math.Trunc(f) {
			return types.Double(f)
		}
	case d.Exponent < uint64Digits:
		whole := d.Digits + strings.Repeat("0", d.Exponent)
		if n, err := strconv.ParseInt(whole, 10, 64); err == nil {
			return types.Int(n)
		}
		if n, err := strconv.ParseUint(whole, 10, 64); err == nil {
			return types.Uint(n)
		}
	}
	return types.NewErr("the number %s has more digits than 64 bits hold", text.Cut(s, 40))
}

func notPlain(s string) ref.Val {
	return types.NewErr("%q is not a plain decimal number", text.Cut(s, 40))
}

// convertTo is int(), uint() and double(), which here never drop a fraction
// and take no text such as "NaN", "0x10" or "010".
func convertTo(target *types.Type) func(...ref.Val) ref.Val {
	return func(args ...ref.Val) ref.Val {
		v := args[0]
		if s, ok := v.(types.String); ok {
			// parseInt and atoi stop at the e, and read "9000e-3" as 9000.
			if strings.ContainsAny(string(s), "eE") {
				return notPlain(string(s))
			}
			if v = number(string(s)); types.IsError(v) {
				return v
			}
		}
		if f, ok := v.(types.Double); ok && target != types.DoubleType && float64(f) != math.Trunc(float64(f)) {
			return types.NewErr("%s(%v): not a whole number", target, f)
		}
		return v.ConvertToType(target)
	}
}

// arithmetic lets an integer meet a double, since JSON has one type for both.
func arithmetic[T any](apply func(T, ref.Val) ref.Val) func(...ref.Val) ref.Val {
	return func(args ...ref.Val) ref.Val {
		a, b := args[0], args[1]
		if kind(a) == "number" && kind(b) == "number" && (a.Type() == types.DoubleType || b.Type() == types.DoubleType) {
			a, b = a.ConvertToType(types.DoubleType), b.ConvertToType(types.DoubleType)
		}
		left, ok := a.(T)
		if !ok {
			return types.NewErr("cannot do arithmetic on a %s and a %s", kind(a), kind(b))
		}
		return apply(left, b)
	}
}

var add = arithmetic(traits.Adder.Add)

func sum(list ref.Val) ref.Val {
	var total ref.Val = types.IntZero
	for item := range items(list) {
		if kind(item) != "number" {
			return types.ValOrErr(item, "sum() of a list that holds a %s: convert it with int() or double()", kind(item))
		}
		if total = add(total, item); types.IsError(total) {
			break
		}
	}
	return total
}
