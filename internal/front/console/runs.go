package console

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/base/budget"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
)

func runPath(id string) string { return "/console/runs/" + id }

type runsView struct {
	service.Page[run.Record]
	Filter   service.Filter
	Agents   []service.AgentRecord
	Statuses []run.Status
}

func (c *console) runs(v *visit) (err error) {
	view := runsView{Statuses: run.Statuses}
	view.Filter = service.Filter{Agent: v.FormValue("agent"), Status: run.Status(v.FormValue("status")), Cursor: v.FormValue("cursor"), Limit: 25}
	if view.Page, err = c.service.Runs(v.Context(), v.caller, view.Filter); err != nil {
		return err
	}
	agents, err := c.service.Agents(v.Context(), v.caller)
	if err != nil {
		return err
	}
	view.Agents = agents.Items
	var version []byte
	for _, r := range view.Items {
		version = fmt.Append(version, r.ID, r.Status)
	}
	return c.render(v, http.StatusOK, page{
		Template: "runs", Title: "Runs", Tab: runsTab.Name, Data: view, Every: whileWaiting, Version: run.Digest(version),
	})
}

func (c *console) showRun(v *visit) error {
	record, err := c.service.Run(v.Context(), v.caller, v.PathValue("id"))
	if err != nil {
		return err
	}
	view := viewRun(record, v.caller)
	if record.DryRun && record.Status.Ended() && record.AppliedAs == "" && record.Writes[run.CallPreviewed] > 0 && view.MayApprove {
		err := c.service.CanApply(v.Context(), v.caller, record.ID)
		if statusOf(err) == http.StatusInternalServerError {
			return err
		}
		view.MayApply, view.WhyNotApply = err == nil, sentence(err)
	}
	p := page{
		Template: "run", Title: badgeOf(record.Status).Label + ": " + record.Agent, Tab: runsTab.Name, Data: view,
		Version: strconv.FormatInt(record.Revision, 10),
	}
	switch record.Status {
	case run.Running:
		p.Every = whileWorking
	case run.Paused:
		p.Every = whileWaiting
	}
	return c.render(v, http.StatusOK, p)
}

func (c *console) cancel(v *visit) error {
	record, err := c.service.Cancel(v.Context(), v.caller, v.PathValue("id"))
	if err != nil {
		return err
	}
	return v.redirect(runPath(record.ID))
}

type startView struct {
	Agents                     []service.AgentRecord
	Agent, Prompt, Input, Mode string
	Problem                    string
	HadFiles                   bool // a browser cannot be given them back

	// Once is an idempotency key, so that a double click starts one run.
	Once string
}

func (c *console) showStart(v *visit) error { return c.startPage(v, nil) }

func (c *console) start(v *visit) error {
	files, err := v.formFiles()
	if err != nil {
		return err
	}
	mode := v.PostFormValue("mode")
	n := service.NewRun{Name: v.PostFormValue("agent"), Options: service.Options{
		Prompt: strings.ReplaceAll(v.PostFormValue("prompt"), "\r\n", "\n"), DryRun: mode != "real", AllowReads: mode == "reads", Files: files,
	}}
	if input := strings.TrimSpace(v.PostFormValue("input")); input != "" {
		n.Input = json.RawMessage(input)
	}
	if once := v.PostFormValue("once"); once != "" {
		n.IdempotencyKey = run.Digest(fmt.Append(nil, once, v.PostForm.Encode(), string(run.JSON(files))))
	}
	record, err := c.service.StartRun(v.Context(), v.caller, n)
	if err != nil {
		return c.startPage(v, err)
	}
	return v.redirect(runPath(record.ID))
}

func (c *console) startPage(v *visit, problem error) error {
	if err := v.caller.Need(service.RoleRun); err != nil {
		return err
	}
	if statusOf(problem) == http.StatusInternalServerError {
		return problem
	}
	agents, err := c.service.Agents(v.Context(), v.caller)
	if err != nil {
		return err
	}
	view := startView{
		Agents: agents.Items, Problem: sentence(problem), Once: rand.Text(), HadFiles: v.MultipartForm != nil && len(v.MultipartForm.File) > 0,
		Agent: v.FormValue("agent"), Prompt: v.PostForm.Get("prompt"), Input: v.PostForm.Get("input"), Mode: v.PostForm.Get("mode"),
	}
	return c.render(v, statusOf(problem), page{Template: "start", Title: "New run", Tab: startTab.Name, Data: view})
}

// valueView is one whole request, result or set of arguments.
type valueView struct {
	Title, Run, Call string
	Request          *requestView
	Content          content
}

func (c *console) valuePage(v *visit, what string, view valueView) error {
	view.Run, view.Call = v.PathValue("id"), v.PathValue("call")
	view.Title = what + " of " + view.Call
	return c.render(v, http.StatusOK, page{Template: "value", Title: view.Title, Tab: runsTab.Name, Data: view})
}

func (c *console) wholeRequest(v *visit) error {
	record, err := c.service.CallRequest(v.Context(), v.caller, v.PathValue("id"), v.PathValue("call"))
	if err != nil {
		return err
	}
	if v.wantsDownload() {
		return v.download(v.PathValue("call"), record)
	}
	request, err := viewRequest(v.PathValue("call"), record, v.part())
	if err != nil {
		return err
	}
	return c.valuePage(v, "Request", valueView{Request: &request})
}

func (c *console) wholeArguments(v *visit) error {
	value, err := c.service.CallArguments(v.Context(), v.caller, v.PathValue("id"), v.PathValue("call"))
	if err != nil {
		return err
	}
	return c.valuePage(v, "Arguments", valueView{Content: viewContent([]byte(indented(value)), v.part())})
}

func (c *console) wholeResult(v *visit) error {
	result, err := c.service.CallResult(v.Context(), v.caller, v.PathValue("id"), v.PathValue("call"))
	if err == nil {
		err = budget.Take(v.Context(), budget.Copies*result.Size)
	}
	if err != nil {
		return err
	}
	value := bytes.NewBuffer(make([]byte, 0, result.Size+bytes.MinRead))
	if err := result.Write(value); err != nil {
		return err
	}
	return c.valuePage(v, "Result", valueView{Content: viewContent([]byte(indented(bytes.TrimSpace(value.Bytes()))), v.part())})
}

func (c *console) image(v *visit) error {
	n, _ := strconv.Atoi(v.PathValue("n")) // the service refuses 0
	image, err := c.service.CallAttachment(v.Context(), v.caller, v.PathValue("id"), v.PathValue("call"), n)
	if err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", image.MediaType) // the service names only types that cannot hold a script
	return budget.Stream(v.w, image.Write)
}
