package console

import (
	"net/http"
	"slices"
	"strconv"

	"github.com/cordon/cordon/internal/core/run"
)

// callFilters are the query's names by which the page of a run's calls chooses them.
var callFilters = []string{"call", "parent", "turn", "effect", "status"}

// showCalls has the calls for which a timeline had no room.
func (c *console) showCalls(v *visit) error {
	record, err := c.service.Run(v.Context(), v.caller, v.PathValue("id"))
	if err != nil {
		return err
	}
	query := v.URL.Query()
	differs := func(name, value string) bool { return query.Has(name) && query.Get(name) != value }
	calls, nav := partOf(v, slices.DeleteFunc(slices.Clone(record.Calls), func(c run.CallRecord) bool {
		return differs("call", c.ID) || differs("parent", c.Parent) || differs("effect", string(c.Effect)) || differs("status", string(c.Status)) ||
			differs("turn", strconv.Itoa(c.Turn)) || query.Has("turn") && c.Parent != ""
	}), maxCards)
	if len(calls) == 0 {
		return refusal(http.StatusNotFound, "The run has no such calls, or their status has changed since. Open the run again.")
	}
	d := newDrawing(record, v.caller)
	d.room = 0 // a program's calls are links from here
	var cards []callView
	for _, call := range calls {
		cards = append(cards, d.card(call))
	}
	data := map[string]any{"Run": record, "Cards": cards, "Parts": nav}
	return c.render(v, http.StatusOK, page{Template: "calls", Title: "Calls of " + record.Agent, Tab: runsTab.Name, Data: data})
}
