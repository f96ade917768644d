package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/layout"
)

var rowRoom = layout.Room{Columns: 12, ColumnWidth: 60, Common: 60, CommonWidth: 2000}

// printRows prints what calls have in common once, and then a line for each.
// state, if set, says how each call stands.
func printRows(s *screen, runID string, calls []run.CallRecord, state func(run.CallRecord) any) {
	laid := make([]layout.Call, len(calls))
	for i, c := range calls {
		laid[i] = layout.Call{ID: c.ID, Tool: c.Tool, Request: c.Request}
	}
	groups, margin := layout.Groups(runID, laid, rowRoom), s.render(faint(requestMargin))
	var partial []string
	for _, g := range groups {
		address := g.Method + " " + g.URL
		if g.Type == agent.MCP {
			address = g.Operation + " at " + g.URL
		}
		s.print("\n  %s × %s  %s\n", len(g.Rows), bold(address), faint(g.Tool))
		var common, rows [][]any
		for _, f := range g.Common {
			common = append(common, []any{faint(f.Name), cell(f.Cell)})
		}
		s.table(margin, nil, common)
		if g.Omitted > 0 {
			s.print("    %s\n", yellow("There is no room here for "+count(g.Omitted, "more field")+"."))
		}
		for _, row := range g.Rows {
			line := []any{row.ID}
			for _, c := range row.Cells {
				line = append(line, cell(c))
			}
			if state != nil {
				line = append(line, state(calls[row.Index]))
			}
			if row.Partial {
				line, partial = append(line, red("(not whole)")), append(partial, row.ID)
			}
			if row.Hidden {
				line = append(line, red("(hidden characters)"))
			}
			rows = append(rows, line)
		}
		var headings []string
		if len(g.Columns) > 0 {
			headings = append([]string{"id"}, g.Columns...)
		}
		s.table("    ", headings, rows)
	}
	s.print("\n")
	if len(groups) > 1 {
		s.print("  They are sent in the order of their ids.\n")
	}
	if len(partial) > 0 {
		s.print("  %s Cut values in a column are equal only if their # is.\n  To read one: cordon show %s %s\n",
			yellow("Not everything is shown of "+count(len(partial), "call")+"."), runID, partial[0])
	}
}

func cell(c layout.Cell) any {
	if c.Note || c.Cut > 0 {
		return yellow(c.Text + c.Mark())
	}
	return c.Text
}

// A list of up to maxListed calls has a line for each. In a longer one, a kind
// of call has at most maxAlike lines, and the rest are counted.
const maxListed, maxAlike = 12, 3

// alike sorts calls into kinds, in the order in which each kind first appears.
func alike(calls []run.CallRecord, kind func(run.CallRecord) string) (kinds [][]run.CallRecord) {
	place := map[string]int{}
	for _, c := range calls {
		i, ok := place[kind(c)]
		if !ok {
			i, place[kind(c)], kinds = len(kinds), len(kinds), append(kinds, nil)
		}
		kinds[i] = append(kinds[i], c)
	}
	return kinds
}

// idRanges names calls as "t1c1, t1c4 to t1c90".
func idRanges(calls []run.CallRecord) (ranges string) {
	const most = 8
	for n := 0; len(calls) > 0; n++ {
		if n > 0 {
			ranges += ", "
		}
		if n == most {
			return ranges + fmt.Sprintf("and %d more", len(calls))
		}
		length := 1
		for length < len(calls) && calls[length].ID == nextID(calls[length-1].ID) {
			length++
		}
		if ranges += calls[0].ID; length > 1 {
			ranges += " to " + calls[length-1].ID
		}
		calls = calls[length:]
	}
	return ranges
}

// nextID counts on an id's last number: t1c2 after t1c1, and t1c1.10 after t1c1.9.
func nextID(id string) string {
	stem := strings.TrimRight(id, "0123456789")
	n, _ := strconv.Atoi(id[len(stem):])
	return stem + strconv.Itoa(n+1)
}

func where(calls []run.CallRecord, keep func(run.CallRecord) bool) []run.CallRecord {
	return slices.DeleteFunc(slices.Clone(calls), func(c run.CallRecord) bool { return !keep(c) })
}
