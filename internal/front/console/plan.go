package console

import (
	"net/http"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/layout"
)

func plannedRows(record *run.Record) (rows []callRow, ids []string) {
	for _, call := range record.Calls {
		if call.Status == run.CallPreviewed {
			ids = append(ids, call.ID)
			rows = append(rows, callRow{
				Call: layout.Call{ID: call.ID, Tool: call.Tool, Request: call.Request}, Verdict: call.Verdict,
				Link: runPath(record.ID) + "/calls/" + call.ID + "/request", Tickable: true,
			})
		}
	}
	return rows, ids
}

func (c *console) showPlan(v *visit) error { return c.planPage(v, nil) }

func (c *console) planPage(v *visit, problem error) error {
	if statusOf(problem) == http.StatusInternalServerError {
		return problem
	}
	if err := c.service.CanApply(v.Context(), v.caller, v.PathValue("id")); err != nil {
		return err
	}
	record, err := c.service.Run(v.Context(), v.caller, v.PathValue("id"))
	if err != nil {
		return err
	}
	rows, _ := plannedRows(record)
	data := map[string]any{"Run": record, "Problem": sentence(problem), "Writes": len(rows), "InParts": len(rows) > partRows}
	if only, err := viewRequest(rows[0].ID, rows[0].Request, 1); err == nil && len(rows) == 1 {
		only.Page = rows[0].Link
		data["Only"] = only
	} else if data["Rows"], err = v.rowsHTML(record.ID, rows); err != nil {
		return err
	}
	return c.render(v, statusOf(problem), page{Template: "plan", Title: "Apply the plan of " + record.Agent, Tab: runsTab.Name, Data: data})
}

func (c *console) apply(v *visit) error {
	// A plan that can be applied has ended, so its writes are final.
	if err := c.service.CanApply(v.Context(), v.caller, v.PathValue("id")); err != nil {
		return err
	}
	plan, err := c.service.Run(v.Context(), v.caller, v.PathValue("id"))
	if err != nil {
		return err
	}
	_, ids := plannedRows(plan)
	record, err := c.service.Apply(v.Context(), v.caller, plan.ID, choice(v.PostForm).except(ids)...)
	if err != nil {
		return c.planPage(v, err)
	}
	return v.redirect(runPath(record.ID))
}
