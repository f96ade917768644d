package loop

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/provider"
)

// conversation returns the next request to the model, and the reports in it
// that the model has not heard before.
func (t *Tasks) conversation(ctx context.Context, state *run.State, setup *run.Setup) (provider.Request, []run.Report, error) {
	request := provider.Request{System: setup.System, Prompt: setup.Opening + setup.Briefing}
	for _, def := range setup.Definitions {
		request.Tools = append(request.Tools, provider.Tool{Name: def.Name, Description: def.Description, Schema: def.Schema})
	}
	r := state.Run
	if r.Turn == 0 {
		return request, nil, nil
	}
	exchanges, err := t.Ledger.Transcript(ctx, r.ID)
	if err != nil {
		return request, nil, err
	}
	if len(exchanges) < r.Turn {
		return request, nil, fmt.Errorf("run %s has %d turns, but only %d could be read", r.ID, r.Turn, len(exchanges))
	}

	var news []run.Report
	for i, c := range state.Calls {
		if c.Parent != "" {
			continue
		}
		var last string
		if i == len(state.Calls)-1 {
			last = lastTurnNote(r, r.Turn+1)
		}
		news = append(news, report(c, run.CallsOf(state.Calls, c.ID), setup, last))
	}

	for i, exchange := range exchanges[:r.Turn] {
		told := news
		if i+1 < r.Turn {
			told = exchanges[i+1].Told
		}
		turn := provider.Turn{Message: exchange.Message, Feedback: exchange.Feedback}
		for _, report := range told {
			turn.Results = append(turn.Results, provider.Result(report))
		}
		request.Turns = append(request.Turns, turn)
	}
	return request, news, nil
}

// report puts a call's outcome in words for the model. What a tool said stays
// inside "result", so it cannot pass for the runtime's own status.
func report(c *run.Call, made []*run.Call, setup *run.Setup, lastNote string) run.Report {
	said := struct {
		ID     string           `json:"id"`
		Status run.CallStatus   `json:"status"`
		Error  string           `json:"error,omitempty"`
		Note   string           `json:"note,omitempty"`
		Sent   any              `json:"sent,omitempty"`
		Calls  *tally           `json:"calls_made,omitempty"`
		Files  []run.FileRecord `json:"files_saved,omitempty"`
		Result json.RawMessage  `json:"result,omitempty"`
	}{ID: c.ID, Status: c.Status, Calls: tallyOf(made), Files: run.FileRecords(c.Result.Files), Result: c.Result.Shown}

	var notes []string
	isError := c.Status != run.CallSucceeded && c.Status != run.CallPreviewed
	if isError {
		said.Error = c.Reason
	} else if c.Reason != "" {
		notes = append(notes, c.Reason)
	}
	if c.Approval != nil && c.Approval.Replaced != "" {
		notes = append(notes, `The approver changed your request. "sent" is what took its place: report that, not what you asked for.`)
		said.Sent = struct {
			Method string          `json:"method"`
			URL    string          `json:"url"`
			Body   json.RawMessage `json:"body,omitempty"`
		}{c.Shown.Method, c.Shown.URL, c.Shown.Body}
	}
	if hops := c.Result.Redirects; len(hops) > 0 {
		notes = append(notes, "It was redirected to "+hops[len(hops)-1]+".")
	}
	for _, a := range c.Result.Members() {
		id := c.ID
		if c.Result.Artifact == nil || a.Field != c.Result.Artifact.Field {
			id += "/" + a.Field
		}
		if a.Abridged(a.Form) {
			notes = append(notes, fmt.Sprintf("The %s is %d bytes, and you see only a sample. %s", a.Field, a.Size, largeAdvice(setup, id)))
		}
	}
	said.Note = strings.TrimSpace(strings.Join(append(notes, lastNote), " "))
	return run.Report{CallID: c.ProviderID, Text: string(run.JSON(said)), IsError: isError}
}

// largeAdvice offers only what this agent can do.
func largeAdvice(setup *run.Setup, id string) string {
	if setup.Agent.RunsCode() {
		return fmt.Sprintf(`Code that lists "%s" in artifacts reads all of it as artifacts["%[1]s"].`, id)
	}
	return fmt.Sprintf("You cannot read the rest. Ask for less, such as a smaller page or fewer fields: up to %d KB is shown whole.", run.MaxInline>>10)
}

func lastTurnNote(r *run.Run, nextTurn int) string {
	if nextTurn < r.MaxTurns {
		return ""
	}
	return "Your next reply is your last, and calls in it will not run. Give your answer, and say what is left undone."
}
