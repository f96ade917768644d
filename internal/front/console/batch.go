package console

import (
	"fmt"
	"html/template"
	"net/http"
	"path"
	"slices"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/layout"
	"github.com/cordon/cordon/internal/front/service"
)

type batchView struct {
	*service.Batch
	form
	Rows    template.HTML
	InParts bool
	Tally   []pile[service.Question]
	Waiting int
}

func (c *console) batchPage(v *visit, b *service.Batch, problem error) error {
	view := batchView{Batch: b, form: v.form(b.Approvers, problem), Waiting: len(b.Calls)}
	view.Tally = byStatus(b.Approvals, func(q service.Question) run.CallStatus { return q.Status })
	if b.Approvals[0].Request == nil {
		return c.render(v, statusOf(problem), page{Template: "lapsed-batch", Title: "This link has expired", Data: view})
	}

	rows, version := make([]callRow, len(b.Approvals)), fmt.Append(nil, b.Digest, b.Cancelled)
	for i, q := range b.Approvals {
		rows[i] = callRow{
			Call: layout.Call{ID: q.Call, Tool: q.Tool, Request: q.Request}, Verdict: q.Verdict, Link: "/console/approvals/" + q.ID,
			Outcome: outcomeOf(&service.Approval{Question: q, Asker: b.Asker}), Tickable: q.Status == run.CallWaiting,
		}
		if isLink(v.Request) {
			rows[i].Link = "/approve/" + q.ID + "/" + path.Base(q.URL)
		}
		version = fmt.Append(version, q.Status)
	}
	if len(rows) == 1 && v.Method != http.MethodPost {
		return v.redirect(rows[0].Link)
	}
	view.InParts = len(rows) > partRows
	var err error
	if view.Rows, err = v.rowsHTML(b.Run, rows); err != nil {
		return err
	}

	p := page{Template: "batch", Title: plural(len(rows), "request") + " from " + b.Agent, Tab: approvalsTab.Name, Data: view, Version: run.Digest(version)}
	if view.Waiting > 0 {
		p.Title, p.Every = "Approve "+plural(view.Waiting, "request")+" from "+b.Agent, whileWaiting
	} else if slices.ContainsFunc(b.Approvals, func(q service.Question) bool { return q.Status == run.CallPending }) {
		p.Every = whileWorking
	}
	return c.render(v, statusOf(problem), p)
}
