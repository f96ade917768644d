package tool

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
)

// SameField reports whether a server might take name for the field other, for
// a member of it or for what holds it. Fixed values and credentials go by it.
func SameField(name, other string) bool {
	a, b := strings.Split(name, "["), strings.Split(other, "[")
	shared := min(len(a), len(b))
	return slices.Contains(Readings(name), LooseKey(other)) || sameBranch(name, other) ||
		slices.EqualFunc(a[:shared], b[:shared], func(x, y string) bool { return LooseKey(x) == LooseKey(y) })
}

// sameBranch reports whether one name leads on to the other, in brackets or
// dots, with or without a list on the way.
func sameBranch(a, b string) bool {
	for matched := false; ; {
		if a == "" || b == "" {
			return matched
		}
		x, y := CutField(a, "[]."), CutField(b, "[].")
		switch {
		case x.Meets(y):
			a, b, matched = x.Rest, y.Rest, true
		case x.IsIndex() && !y.IsIndex() && x.Rest != "":
			a = x.Rest
		case y.IsIndex() && !x.IsIndex() && y.Rest != "":
			b = y.Rest
		default:
			return false
		}
	}
}

// A FieldPart is the first step of a name such as a[0][b] or a.0.b.
type FieldPart struct {
	Key  string // a LooseKey; an index has no leading zero, and that of a[] is empty
	Rest string // the name of what is wanted inside it
}

// CutField cuts a name at the first of marks, after any that it opens with.
func CutField(name, marks string) FieldPart {
	if name != "" && strings.IndexByte(marks, name[0]) >= 0 {
		name = name[1:]
	}
	end := strings.IndexAny(name, marks)
	if end < 0 {
		end = len(name)
	}
	part := FieldPart{Key: LooseKey(name[:end]), Rest: strings.TrimLeft(name[end:], "]")}
	if part.Key != "" && part.IsIndex() {
		part.Key = cmp.Or(strings.TrimLeft(part.Key, "0"), "0")
	}
	return part
}

// IsIndex reports whether the part could be a place in a list.
func (p FieldPart) IsIndex() bool {
	return !strings.ContainsFunc(p.Key, func(r rune) bool { return r < '0' || r > '9' })
}

// Meets reports whether two parts could name one place. An empty index could be any.
func (p FieldPart) Meets(other FieldPart) bool {
	return p.Key == other.Key || p.Key == "" && other.IsIndex() || other.Key == "" && p.IsIndex()
}

// Readings returns the LooseKey of each field that a server might take name for.
func Readings(name string) []string {
	readings := []string{LooseKey(name)}
	add := func(field string) {
		if loose := LooseKey(field); !slices.Contains(readings, loose) {
			readings = append(readings, loose)
		}
	}
	// To many servers, a[b] and a.b both set a. PHP reads "." as "_".
	bare := strings.TrimLeft(name, " [")
	for _, marks := range []string{"[", "[."} {
		parent := bare
		if i := strings.IndexAny(bare, marks); i > 0 {
			parent = bare[:i]
		}
		add(parent)
		add(strings.ReplaceAll(parent, ".", "_"))
	}
	return readings
}

// LooseKey drops case and punctuation: protobuf takes user_id and userId alike,
// and PHP user.id too. A leading mark stays, since _id is not id.
func LooseKey(key string) string {
	var b strings.Builder
	for i, r := range FoldCase(key) {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || i == 0 && strings.ContainsRune("_@$", r) {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// FoldCase goes by way of upper case, so that ſ is s and the Kelvin sign is k.
func FoldCase(s string) string { return strings.ToLower(strings.ToUpper(s)) }
