package rules

import (
	"slices"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/types/ref"

	"github.com/cordon/cordon/internal/tool"
)

// A place is somewhere that a server could put a part of a request. The fields
// a[b][c] and a.b.c, and the JSON {"a": {"b": {"c": 1}}}, all go through the
// places a and b to c. A place is opened only when a lookup passes through it.
type place struct {
	arrivals []arrival
	inside   map[string]*place // by tool.FieldPart.Key
	indexes  []*place          // those of inside that could be a list's items
}

// An arrival is a value that belongs at a place, or at rest below it.
type arrival struct {
	*given
	rest string
}

// given is one value in an object, at any depth.
type given struct {
	value   ref.Val
	key     string // the object's own key that it is under
	parent  *given
	members []arrival // built on first use
}

// givenFor returns all that a server could read as the field name, or as a part of it.
func (o *object) givenFor(name string) []*given {
	m := o.meter
	if o.root == nil {
		o.root = &place{inside: map[string]*place{}}
		for _, key := range o.keys() {
			o.root.put(m, &given{value: adapter.NativeToValue(o.fields[key]), key: key}, m.readings(key))
		}
	}
	reached := o.root.follow(m, m.nameParts(name), nil)

	// A value may be reached by two routes, or both alone and in what holds it.
	listed := make(map[*given]bool, len(reached))
	reached = slices.DeleteFunc(reached, func(g *given) bool {
		again := listed[g]
		listed[g] = true
		return again
	})
	reached = slices.DeleteFunc(reached, func(g *given) bool {
		for g = g.parent; g != nil && !listed[g]; g = g.parent {
			m.spend(perComparison)
		}
		return g != nil
	})
	slices.SortStableFunc(reached, func(a, b *given) int { return strings.Compare(a.key, b.key) })
	return reached
}

// follow adds to found what a name leads to from p, given the ways to cut it.
func (p *place) follow(m *meter, parts []tool.FieldPart, found []*given) []*given {
	p.open(m)
	enter := func(next *place, rest string) {
		m.spend(perItem)
		switch {
		case next == nil:
		case rest != "":
			found = next.follow(m, m.cuts(rest), found)
		default:
			m.spend(perItem * len(next.arrivals))
			for _, a := range next.arrivals {
				found = append(found, a.given)
			}
		}
	}
	for _, part := range parts {
		switch {
		case !part.IsIndex():
			enter(p.inside[part.Key], part.Rest)
			for _, item := range p.indexes { // a[0][b] for a[b]
				m.spend(perItem)
				found = item.follow(m, []tool.FieldPart{part}, found)
			}
			continue
		case part.Key == "":
			for _, item := range p.indexes {
				enter(item, part.Rest)
			}
		default:
			enter(p.inside[part.Key], part.Rest)
			enter(p.inside[""], part.Rest)
		}
		if part.Key != "" && part.Key != "0" {
			continue
		}
		// A server may take one value for a list of one: a[b] for a[0][b], and a for a[0].
		for _, next := range m.cuts(part.Rest) {
			if !next.IsIndex() {
				enter(p.inside[next.Key], next.Rest)
			}
		}
		m.spend(perComparison * len(p.arrivals))
		for _, a := range p.arrivals {
			if part.Rest == "" && a.rest == "" && kind(a.value) != "list" && kind(a.value) != "map" {
				found = append(found, a.given)
			}
		}
	}
	return found
}

func (p *place) open(m *meter) {
	if p.inside != nil {
		return
	}
	p.inside = map[string]*place{}
	for _, a := range p.arrivals {
		if a.rest != "" {
			p.put(m, a.given, m.cuts(a.rest))
			continue
		}
		for _, member := range a.open(m) {
			p.put(m, member.given, m.cuts(member.rest))
		}
	}
}

func (p *place) put(m *meter, g *given, parts []tool.FieldPart) {
	for _, part := range parts {
		m.spend(perPlace)
		next := p.inside[part.Key]
		if next == nil {
			next = new(place)
			if p.inside[part.Key] = next; part.IsIndex() {
				p.indexes = append(p.indexes, next)
			}
		}
		next.arrivals = append(next.arrivals, arrival{g, part.Rest})
	}
}

// open returns the members of a map or a list, each with its key as the rest.
func (g *given) open(m *meter) []arrival {
	if g.members != nil {
		return g.members
	}
	add := func(key string, value ref.Val) {
		m.spend(perItem)
		g.members = append(g.members, arrival{&given{value: value, key: g.key, parent: g}, key})
	}
	if o, ok := g.value.(*object); ok {
		for _, key := range o.keys() {
			add(key, adapter.NativeToValue(o.fields[key]))
		}
		return g.members
	}
	for item := range items(g.value) {
		add(strconv.Itoa(len(g.members)), item)
	}
	return g.members
}

// plainlyAlone spares most objects their places: it reports that no other key
// even begins like name. False only means that it is not plain.
func (o *object) plainlyAlone(name string) bool {
	const few = 32
	if len(o.fields) > few {
		return false
	}
	wanted := o.meter.nameParts(name)
	for _, key := range o.keys() {
		if key == name {
			continue
		}
		for _, part := range o.meter.readings(key) {
			if part.IsIndex() || slices.ContainsFunc(wanted, func(w tool.FieldPart) bool { return w.IsIndex() || w.Key == part.Key }) {
				return false
			}
		}
	}
	return true
}

// cuts returns the ways to take the first part off a name: to some servers a
// dot separates, and to others it is like _.
func (m *meter) cuts(name string) []tool.FieldPart {
	m.spend(perItem + 4*len(name))
	dotted, whole := tool.CutField(name, "[]."), tool.CutField(name, "[]")
	if whole == dotted || whole.IsIndex() { // 0.1 is not the index 1
		return []tool.FieldPart{dotted}
	}
	return []tool.FieldPart{dotted, whole}
}

// readings is cuts for a whole key of a request, with its [tool.Readings].
func (m *meter) readings(key string) []tool.FieldPart {
	m.spend(perComparison + len(key)/16)
	parts := m.keys[key]
	if parts == nil {
		m.spend(perPlace + 10*len(key))
		parts = m.cuts(key)
		for _, reading := range tool.Readings(key) {
			if !slices.ContainsFunc(parts, func(p tool.FieldPart) bool { return p.Key == reading }) {
				parts = append(parts, tool.FieldPart{Key: reading})
			}
		}
		m.keys[key] = parts
	}
	return parts
}

// nameParts is cuts for a name that an expression looks up, with the name uncut.
func (m *meter) nameParts(name string) []tool.FieldPart {
	parts := m.names[name]
	if parts == nil {
		m.spend(perPlace + 2*len(name))
		parts = slices.Compact(append(m.cuts(name), tool.FieldPart{Key: tool.LooseKey(name)}))
		m.names[name] = parts
	}
	return parts
}
