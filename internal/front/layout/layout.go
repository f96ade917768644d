// Package layout sets many requests side by side, for a person who must judge
// them all at once. The console and the CLI both draw what it gives them.
//
// Each request is taken apart into named fields, and like requests form a group.
// A field that is the same throughout a group is shown once, and any other is a
// column. So a group's common part and one row give back that call's request,
// but for the spaces between JSON's tokens and the framing of multipart. Where they
// do not, the row is Partial.
package layout

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/run"
)

// Call is one request to lay out.
type Call struct {
	ID, Tool string
	Request  *run.RequestRecord
}

// Room bounds a group. Widths are in characters.
type Room struct {
	Columns, ColumnWidth int
	Common, CommonWidth  int
}

// Group is calls that are alike, in the order in which they are sent.
type Group struct {
	Tool, Type string

	// Operation, Method and URL are common to the rows. A part that differs is
	// its column's name in braces. The query is among the fields.
	Operation, Method, URL string

	Common  []Field
	Columns []string
	Rows    []Row

	// Omitted counts the fields for which there was no room.
	Omitted int

	order []string // of every field, as the requests have them
}

// Field is a named value.
type Field struct {
	Name string
	Cell
}

// Cell is a value, written so that it can pass for no other. Its hidden
// characters are still to be spelled out, as text.Visible does.
type Cell struct {
	Text string

	// Note says that Text is a remark of ours, such as Absent.
	Note bool

	// Cut, unless 0, says that Text is only the opening. Within a column, cut
	// values have the same number only if they are equal.
	Cut int
}

// Absent is the cell of a call that lacks the field.
var Absent = Cell{Text: "(not set)", Note: true}

// Mark is what must follow Text.
func (c Cell) Mark() string {
	if c.Cut == 0 {
		return ""
	}
	return fmt.Sprintf("… #%d", c.Cut)
}

// Row is what sets one call apart from its group.
type Row struct {
	Index int // among the calls given
	ID    string
	Cells []Cell

	Partial bool // some of its request is not shown
	Hidden  bool // its request has characters that cannot be seen
}

// Groups lays out calls of one run, each of which has a request.
func Groups(runID string, calls []Call, room Room) []Group {
	var piles []*pile
	for i, c := range calls {
		r := takeApart(runID, c)
		r.index = i
		if !slices.ContainsFunc(piles, func(p *pile) bool { return p.take(r) }) {
			piles = append(piles, &pile{order: r.names, requests: []*request{r}})
		}
	}
	groups := make([]Group, len(piles))
	for i, p := range piles {
		groups[i] = p.group(room)
	}
	return groups
}

// pile is a group that is being gathered.
type pile struct {
	order    []string
	requests []*request
}

// take adds a request that is like the first: it has the same shape, and shares
// half of its data's fields. Order can matter to a receiver, and a row cannot
// show it, so the fields must also stand in the pile's order.
func (p *pile) take(r *request) bool {
	first := p.requests[0]
	if r.shape != first.shape {
		return false
	}
	shared := 0
	for _, name := range r.data {
		if _, ok := first.values[name]; ok {
			shared++
		}
	}
	if 2*shared < max(len(r.data), len(first.data)) && len(r.data)+len(first.data) > 1 {
		return false
	}
	order, next := slices.Clone(p.order), 0
	for _, name := range r.names {
		switch at := slices.Index(order, name); {
		case at < 0:
			order = slices.Insert(order, next, name)
			next++
		case at < next:
			return false
		default:
			next = at + 1
		}
	}
	p.order, p.requests = order, append(p.requests, r)
	return true
}

func (p *pile) group(room Room) Group {
	first := p.requests[0]
	g := Group{Tool: first.call.Tool, Type: first.call.Request.Type, order: p.order}
	for _, r := range p.requests {
		g.Rows = append(g.Rows, Row{Index: r.index, ID: r.call.ID, Partial: r.partial, Hidden: r.hidden})
	}
	var address []string
	for i, name := range p.order {
		value := first.value(name)
		same := !slices.ContainsFunc(p.requests, func(r *request) bool { return r.value(name) != value })
		short := cut(value, room.CommonWidth, map[string]int{})
		if i < first.address {
			if same && short.Cut == 0 {
				address = append(address, strings.TrimPrefix(value.Text, `""`))
				continue
			}
			address = append(address, "{"+name+"}")
		}
		switch {
		case same && len(g.Common) < room.Common:
			g.Common = append(g.Common, Field{name, short})
			for n := range g.Rows {
				g.Rows[n].Partial = g.Rows[n].Partial || short.Cut > 0
			}
		case !same && len(g.Columns) < room.Columns:
			g.Columns = append(g.Columns, name)
			seen := map[string]int{}
			for n, r := range p.requests {
				row, cell := &g.Rows[n], cut(r.value(name), room.ColumnWidth, seen)
				row.Cells, row.Partial = append(row.Cells, cell), row.Partial || cell.Cut > 0
			}
		default:
			g.Omitted++
			for n, r := range p.requests {
				g.Rows[n].Partial = g.Rows[n].Partial || r.value(name) != Absent
			}
		}
	}
	g.Operation, g.Method, g.URL = address[0], address[1], strings.Join(address[2:], "/")
	return g
}

// cut fits a value to a width. seen numbers the values that were cut before.
func cut(c Cell, width int, seen map[string]int) Cell {
	for i, r := range c.Text {
		if width--; text.Hidden(r) {
			width -= len("<U+0000>") - 1
		}
		if width < 0 && c != Absent {
			if seen[c.Text] == 0 {
				seen[c.Text] = len(seen) + 1
			}
			return Cell{Text: c.Text[:i], Note: c.Note, Cut: seen[c.Text]}
		}
	}
	return c
}
