package console

import (
	"html/template"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/front/layout"
)

const (
	// partRows is how many rows a page holds, and how many ticks fit in maxOpenFormBytes.
	partRows = 400

	// maxKinds is how many kinds of request an overview names.
	maxKinds = 20
)

// parts is the way through a list that is too long for one page.
type parts struct {
	Number, First, Last, Total int
	Links                      []partLink
}

type partLink struct {
	Number int
	URL    string
}

// partOf returns the part of list that a visit asks for.
func partOf[T any](v *visit, list []T, size int) ([]T, parts) {
	count := max((len(list)+size-1)/size, 1)
	p := parts{Number: min(max(v.part(), 1), count), Total: len(list)}
	p.First, p.Last = (p.Number-1)*size+1, min(p.Number*size, len(list))
	for n := 1; n <= count && count > 1; n++ {
		query := url.Values{"part": {strconv.Itoa(n)}}
		for _, name := range callFilters {
			if value := v.URL.Query().Get(name); value != "" && len(value) < 32 {
				query.Set(name, value)
			}
		}
		p.Links = append(p.Links, partLink{n, "?" + query.Encode()})
	}
	return list[p.First-1 : p.Last], p
}

// overview says what all the parts hold, so that an odd request cannot hide in a late one.
type overview struct {
	parts
	Kinds       []kindView
	MoreKinds   int
	HiddenParts []int
	Open        bool
	Typed       string
	Rows        template.HTML
}

type kindView struct {
	layout.Group
	FirstID string
	Part    int
}

// rowsHTML draws calls with a box for each. Too many for that are drawn in parts, with
// one field for the ids to leave out, since ticks would be lost between pages.
func (v *visit) rowsHTML(runID string, rows []callRow) (_ template.HTML, err error) {
	if len(rows) <= partRows {
		v.tick(rows)
		return drawRows(runID, rows)
	}
	view, calls := overview{Typed: v.PostForm.Get("leave_out")}, make([]layout.Call, len(rows))
	for i, row := range rows {
		calls[i], view.Open, rows[i].Tickable = row.Call, view.Open || row.Tickable, false
	}
	for _, g := range layout.Groups(runID, calls, layout.Room{Columns: 12, ColumnWidth: 40, Common: 20, CommonWidth: 40}) {
		if len(view.Kinds) < maxKinds {
			view.Kinds = append(view.Kinds, kindView{g, g.Rows[0].ID, g.Rows[0].Index/partRows + 1})
		} else {
			view.MoreKinds++
		}
		for _, row := range g.Rows {
			if row.Hidden {
				view.HiddenParts = append(view.HiddenParts, row.Index/partRows+1)
			}
		}
	}
	view.HiddenParts = slices.Compact(slices.Sorted(slices.Values(view.HiddenParts)))
	rows, view.parts = partOf(v, rows, partRows)
	if view.Rows, err = drawRows(runID, rows); err != nil {
		return "", err
	}
	var b strings.Builder
	err = templates().ExecuteTemplate(&b, "overview", view)
	return template.HTML(b.String()), err // a template's output
}
