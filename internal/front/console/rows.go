package console

import (
	"encoding/json"
	"html/template"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/layout"
)

// callRow is a call of a batch or a plan, as a row that opens.
type callRow struct {
	layout.Call
	Verdict          *run.Verdict
	Link             string   // to all of its request
	Outcome          *outcome // once it is decided
	Tickable, Ticked bool
}

type groupView struct {
	layout.Group
	Rows []rowView
}

type rowView struct {
	callRow
	Cells           []layout.Field
	Partial, Hidden bool
	Exact           template.HTML
	Whole           bool // Exact is
}

// drawRows draws calls with as much of each as a page can hold.
func drawRows(runID string, rows []callRow) (template.HTML, error) {
	calls := make([]layout.Call, len(rows))
	for i, row := range rows {
		calls[i] = row.Call
	}
	// What a row holds when it is opened gives way first, since it has a link.
	exactBytes := min(2*run.MaxInline, maxShownBytes/2/max(len(rows), 1))
	for width := 160; ; width, exactBytes = width/4, exactBytes/4 {
		var view struct {
			Groups          []groupView
			Partial, Hidden int
			Tickable        []string
		}
		room := layout.Room{Columns: min(12, width/2), ColumnWidth: width, Common: width / 2, CommonWidth: 12 * width}
		for _, g := range layout.Groups(runID, calls, room) {
			group := groupView{Group: g}
			for _, laid := range g.Rows {
				row := rowView{callRow: rows[laid.Index], Partial: laid.Partial, Hidden: laid.Hidden}
				for i, cell := range laid.Cells {
					row.Cells = append(row.Cells, layout.Field{Name: g.Columns[i], Cell: cell})
				}
				row.Exact, row.Whole = exactRequest(row.Request, exactBytes)
				group.Rows = append(group.Rows, row)
				if row.Partial {
					view.Partial++
				}
				if row.Hidden {
					view.Hidden++
				}
				if row.Tickable {
					view.Tickable = append(view.Tickable, row.ID)
				}
			}
			view.Groups = append(view.Groups, group)
		}
		var b strings.Builder
		if err := templates().ExecuteTemplate(&b, "rows", view); err != nil || b.Len() <= maxShownBytes || width == 0 {
			return template.HTML(b.String()), err // a template's output
		}
	}
}

func exactRequest(req *run.RequestRecord, limit int) (shown template.HTML, whole bool) {
	lines := []string{strings.TrimSpace(req.Method + " " + req.URL + " " + req.Operation)}
	for _, name := range slices.Sorted(maps.Keys(req.Headers)) {
		lines = append(lines, name+": "+req.Headers[name])
	}
	var body string
	abridged := len(req.Body) > 0 && json.Unmarshal(req.Body, &body) != nil
	if body != "" {
		lines = append(lines, "", body)
	}
	shown, whole = showWithin(strings.Join(lines, "\n"), limit)
	return shown, whole && !abridged
}

// choice is a posted form, read for which calls it leaves out.
//
// A browser says nothing of an unticked box. So the page's form lists its "rows",
// and then only a call that is named in "send" may go. A script names "except".
// A list in parts has no boxes, and its "leave_out" is what the visitor typed.
type choice url.Values

func (c choice) list(name string) (ids []string) {
	for _, value := range c[name] {
		for id := range strings.SplitSeq(value, ",") {
			ids = append(ids, strings.TrimSpace(id))
		}
	}
	return ids
}

// except returns the calls to leave out, given those that could be sent now. An
// id that names no call stays in, for the service to refuse.
func (c choice) except(open []string) []string {
	except := append(c.list("except"), strings.Fields(strings.ToLower(strings.Join(c.list("leave_out"), " ")))...)
	if c["rows"] != nil || c["send"] != nil {
		send := c.list("send")
		except = append(except, slices.DeleteFunc(append(c.list("rows"), open...), func(id string) bool { return slices.Contains(send, id) })...)
	}
	return slices.Compact(slices.Sorted(slices.Values(except)))
}

// tick ticks the rows as the visitor left them, or else all.
func (v *visit) tick(rows []callRow) {
	var ids []string
	for _, row := range rows {
		ids = append(ids, row.ID)
	}
	except := choice(v.PostForm).except(ids)
	if v.Method != http.MethodPost && v.URL.Query().Get("ticks") == "none" {
		except = ids
	}
	for i, row := range rows {
		rows[i].Ticked = !slices.Contains(except, row.ID)
	}
}
