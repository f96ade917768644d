package rules

import (
	"maps"
	"slices"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/cordon/cordon/internal/base/text"
)

// object is a JSON object or a form. In a request it is guarded: looking up a
// key fails if the key is repeated, or if anything else is there that a server
// could take for it or for a part of it. Otherwise has(request.data.destination)
// would be false for "Destination", and 'a[b]' in request.data for "a[b][0]".
type object struct {
	traits.Mapper
	fields  map[string]any // each a ref.Val, or repeated
	guarded bool
	meter   *meter

	sorted []string // built on first use, as is root
	root   *place
}

func (o *object) Find(key ref.Val) (ref.Val, bool) {
	name, ok := key.(types.String)
	o.meter.spend(len(name))
	if !o.guarded {
		return o.Mapper.Find(key)
	}
	if !ok {
		return types.ValOrErr(key, "a key must be a string, not a %s", kind(key)), false
	}
	if !o.plainlyAlone(string(name)) {
		for _, other := range o.givenFor(string(name)) {
			if other.key != string(name) {
				o.meter.spend(perError)
				return types.NewErr("the request has %q, which a server could take for %q", text.Cut(other.key, 80), text.Cut(string(name), 80)), false
			}
		}
	}
	if list, ok := o.fields[string(name)].(repeated); ok {
		o.meter.spend(perError)
		return types.NewErr("the request gives %q %d times, and the rule reads one value", text.Cut(string(name), 80), len(list)), false
	}
	return o.Mapper.Find(key)
}

func (o *object) Get(key ref.Val) ref.Val {
	v, found := o.Find(key)
	if !found {
		return types.ValOrErr(v, "no such key: %v", key)
	}
	return v
}

func (o *object) Contains(key ref.Val) ref.Val {
	v, found := o.Find(key)
	if v != nil && types.IsError(v) {
		return v
	}
	return types.Bool(found)
}

// keys are in order, so that an expression's cost and its error never vary.
func (o *object) keys() []string {
	if o.sorted == nil {
		o.sorted = slices.Sorted(maps.Keys(o.fields))
	}
	return o.sorted
}

func (o *object) Iterator() traits.Iterator { return types.NewStringList(adapter, o.keys()).Iterator() }

// Fold serves all, exists and the like, which read only the keys.
func (o *object) Fold(folder traits.Folder) {
	for _, key := range o.keys() {
		if !folder.FoldEntry(types.String(key), nil) {
			return
		}
	}
}

// values lists all that a request gives for a key, in any spelling.
func values(in, key ref.Val) ref.Val {
	o, isObject := in.(*object)
	name, isString := key.(types.String)
	if !isObject || !o.guarded || !isString {
		return types.NewErr("values() needs a map from a request, and a key")
	}
	var all []ref.Val
	for _, g := range o.givenFor(string(name)) {
		if kind(g.value) == "list" {
			o.meter.spend(perItem * size(g.value))
			all = slices.AppendSeq(all, items(g.value))
		} else {
			all = append(all, g.value)
		}
	}
	return types.NewRefValList(adapter, all)
}
