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
func (s *Tasks) conversation(ctx context.Context, state *run.State, setup *run.Setup) (provider.Request, []run.Report, error) {
	request := provider.Request{System: setup.System, Prompt: setup.Opening}
	for _, def := range setup.Definitions {
		request.Tools = append(request.Tools, provider.Tool{Name: def.Name, Description: def.Description, Schema: def.Schema})
	}
	r := state.Run
	if r.Turn == 0 {
		return request, nil, nil
	}
	exchanges, err := s.Ledger.Transcript(ctx, r.ID)
	if err != nil {
		return request, nil, err
	}
	if len(exchanges) < r.Turn {
		return request, nil, fmt.Errorf("run %s has %d turns, but only %d could be read", r.ID, r.Turn, len(exchanges))
	}

	calls := state.Calls
	if len(calls) == run.MaxCalls {
		last, err := s.Ledger.Turn(ctx, r.ID, r.Turn)
		if err != nil {
			return request, nil, err
		}
		calls = append(calls[:len(calls):len(calls)], last.Overflow...)
	}
	var news []run.Report
	for _, c := range calls {
		news = append(news, report(c))
	}

	for i, exchange := range exchanges[:r.Turn] {
		told := news
		if i+1 < r.Turn {
			told = exchanges[i+1].Told
		}
		turn := provider.Turn{Message: exchange.Message, Feedback: exchange.Feedback}
		for _, t := range told {
			turn.Results = append(turn.Results, provider.Result(t))
		}
		request.Turns = append(request.Turns, turn)
	}
	return request, news, nil
}

// report puts a call's outcome in words for the model. What a tool said stays
// inside "result", so it cannot pass for the runtime's own status.
func report(c *run.Call) run.Report {
	said := struct {
		ID     string          `json:"id"`
		Status run.CallStatus  `json:"status"`
		Error  string          `json:"error,omitempty"`
		Note   string          `json:"note,omitempty"`
		Sent   any             `json:"sent,omitempty"`
		Result json.RawMessage `json:"result,omitempty"`
	}{ID: c.ID, Status: c.Status, Result: c.Result.Shown}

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
			notes = append(notes, fmt.Sprintf(`The %s is %d bytes, and you see only a sample. Code that lists "%s" in artifacts reads all of it as artifacts["%[3]s"].`, a.Field, a.Size, id))
		}
	}
	said.Note = strings.Join(notes, " ")
	return run.Report{CallID: c.ProviderID, Text: string(run.JSON(said)), IsError: isError}
}
