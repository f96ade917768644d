package rules

import (
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/schema"
	"github.com/cordon/cordon/internal/tool"
)

// equal is ==, but it fails where CEL would say false and a server might say
// true: for "7" and 7, "a" and ["a"], or /Admin/ and /admin.
func equal(m *meter, a, b ref.Val) ref.Val {
	m.spend(perComparison)
	switch {
	case types.IsError(a):
		return a
	case types.IsError(b):
		return b
	case a == types.NullValue || b == types.NullValue:
		return types.Equal(a, b)
	case kind(a) != kind(b):
		m.spend(perError)
		return types.NewErr("cannot compare a %s with a %s", kind(a), kind(b))
	}
	switch a := a.(type) {
	case types.String:
		return equalText(m, string(a), string(b.(types.String)))
	case types.Bytes:
		m.spend(len(a))
	case *types.Optional:
		if b := b.(*types.Optional); a.HasValue() && b.HasValue() {
			return equal(m, a.GetValue(), b.GetValue())
		}
	case traits.Lister:
		return equalMembers(m, a, b.(traits.Lister), func(yield func(ref.Val) bool) {
			for i := range a.Size().(types.Int) {
				if !yield(i) {
					return
				}
			}
		})
	case traits.Mapper:
		return equalMembers(m, a, b.(traits.Mapper), items(a))
	}
	return a.Equal(b)
}

func equalText(m *meter, a, b string) ref.Val {
	m.spend(min(len(a), len(b)) / 64)
	if a != b && isPath(a) && isPath(b) {
		m.spend(pathCost(a) + pathCost(b))
		if tool.FoldCase(loosePath(a)) == tool.FoldCase(loosePath(b)) {
			return nearMiss(a, b)
		}
	}
	return types.Bool(a == b)
}

type collection interface {
	traits.Indexer
	traits.Sizer
}

func equalMembers(m *meter, a, b collection, keys func(func(ref.Val) bool)) ref.Val {
	if a.Size() != b.Size() {
		return types.False
	}
	var result ref.Val = types.True
	for key := range keys {
		m.spend(perComparison)
		if fields, ok := b.(traits.Mapper); ok && fields.Contains(key) == types.False {
			return types.False
		}
		switch same := equal(m, a.Get(key), b.Get(key)); same {
		case types.False:
			return same
		case types.True:
		default:
			result = same
		}
	}
	return result
}

func notEqual(m *meter, a, b ref.Val) ref.Val {
	same := equal(m, a, b)
	if same, ok := same.(types.Bool); ok {
		return !same
	}
	return same
}

// in is true if any item is equal, and otherwise fails if any comparison does.
func in(m *meter, needle, haystack ref.Val) ref.Val {
	if o, ok := haystack.(*object); ok {
		// Only a path has to be compared with each key of another map.
		if key, isText := needle.(types.String); o.guarded || isText && !isPath(string(key)) {
			return o.Contains(needle)
		}
	} else if kind(haystack) != "list" && kind(haystack) != "map" {
		return types.NewErr("in needs a list or a map, not a %s", kind(haystack))
	}
	var result ref.Val = types.False
	for item := range items(haystack) {
		switch same := equal(m, needle, item); same {
		case types.True:
			return same
		case types.False:
		default:
			result = same
		}
	}
	return result
}

type matcher func(m *meter, s, pattern string, anyCase bool) (bool, error)

// search makes startsWith and its like. It fails on a path that does not match
// as it is spelt, but would as some server reads it.
func search(match matcher) function {
	return func(m *meter, args ...ref.Val) ref.Val {
		s, isString := args[0].(types.String)
		pattern, isPattern := args[1].(types.String)
		if !isString || !isPattern {
			return types.NewErr("cannot search a %s for a %s", kind(args[0]), kind(args[1]))
		}
		found, err := match(m, string(s), string(pattern), false)
		if err != nil {
			return types.WrapErr(err)
		}
		if !found && isPath(string(s)) {
			m.spend(2 * pathCost(string(s)))
			loose, spelt := loosePath(string(s)), string(s)
			readings := []string{spelt, loose}
			if strings.HasSuffix(spelt, "/") {
				readings = append(readings, loose+"/")
			}
			for _, reading := range readings {
				if near, _ := match(m, reading, string(pattern), true); near {
					return nearMiss(spelt, string(pattern))
				}
			}
		}
		return types.Bool(found)
	}
}

func literally(match func(s, part string) bool) matcher {
	return func(_ *meter, s, part string, anyCase bool) (bool, error) {
		if anyCase {
			s, part = tool.FoldCase(s), tool.FoldCase(part)
		}
		return match(s, part), nil
	}
}

func byPattern(m *meter, s, pattern string, anyCase bool) (bool, error) {
	if anyCase {
		pattern = "(?i)" + pattern
	}
	if m.patterns[pattern] == nil {
		compiled, err := schema.CompilePattern(pattern, m.spend)
		if err != nil {
			return false, err
		}
		m.patterns[pattern] = compiled
	}
	return m.patterns[pattern].MatchString(s), nil
}

func isPath(s string) bool { return strings.HasPrefix(s, "/") }

func nearMiss(a, b string) ref.Val {
	return types.NewErr("%q and %q differ only in case, slashes or encoding, which a server may ignore", text.Cut(a, 100), text.Cut(b, 100))
}
