package console

import (
	"encoding/json"
	"fmt"
	"html/template"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
	"github.com/cordon/cordon/internal/tool"
)

const (
	// A timeline's values share timelineBytes, so that the longest run fits a
	// page. Each has a page of its own.
	timelineBytes = 768 << 10
	maxPanelBytes = 16 << 10

	// A list of more calls than this is sorted into piles, and large piles fold away.
	maxListed, maxUnfolded = 12, 3
)

type runView struct {
	*run.Record
	Timeline   []turnView
	WriteCalls []run.CallRecord
	Review     bool // several calls wait, and the visitor may decide them

	MayCancel, MayApprove, MayApply bool
	WhyNotApply                     string
}

type turnView struct {
	Number int
	Reply  *run.Turn // nil when a plan is applied
	Text   template.HTML
	Calls  []callView
}

// pile is calls with one status. Status is empty for a short list, which stays in order.
type pile[T any] struct {
	Status run.CallStatus
	Calls  []T
}

// Folded is never true of calls whose outcome someone must go and check.
func (p pile[T]) Folded() bool {
	return p.Status != "" && p.Status != run.CallUnknown && len(p.Calls) > maxUnfolded
}

func byStatus[T any](calls []T, status func(T) run.CallStatus) (piles []pile[T]) {
	for _, c := range calls {
		i := slices.IndexFunc(piles, func(p pile[T]) bool { return p.Status == status(c) })
		if i < 0 {
			i, piles = len(piles), append(piles, pile[T]{Status: status(c)})
		}
		piles[i].Calls = append(piles[i].Calls, c)
	}
	return piles
}

func piled[T any](calls []T, status func(T) run.CallStatus) []pile[T] {
	if len(calls) <= maxListed {
		return []pile[T]{{Calls: calls}}
	}
	return byStatus(calls, status)
}

func (v runView) WritePiles() []pile[run.CallRecord] {
	return piled(v.WriteCalls, func(c run.CallRecord) run.CallStatus { return c.Status })
}

func (t turnView) Piles() []pile[callView] {
	return piled(t.Calls, func(c callView) run.CallStatus { return c.Status })
}

type callView struct {
	run.CallRecord
	Took, Review string
	Why          template.HTML
	Images       []string
	Panels       []panel
}

// panel is a value that folds away. Link leads to all of it.
type panel struct {
	ID, Title, Link string
	HTML            template.HTML
	Open            bool
}

func viewRun(record *run.Record, caller service.Caller) runView {
	view := runView{
		Record: record, MayApprove: caller.Has(service.RoleApprove),
		MayCancel: caller.Has(service.RoleRun) && !record.Status.Ended() && record.CancelledBy == "",
	}
	view.Review = view.MayApprove && record.Batch != nil && len(record.Batch.Calls) > 1
	limit := min(maxPanelBytes, timelineBytes/(4*len(record.Calls)+len(record.Replies)+1))
	place := map[int]int{}
	for i := range record.Replies {
		reply := &record.Replies[i]
		turn := turnView{Number: reply.Number, Reply: reply}
		turn.Text, _ = showWithin(strings.TrimSpace(reply.Text), limit)
		place[reply.Number], view.Timeline = i, append(view.Timeline, turn)
	}
	for _, call := range record.Calls {
		if _, ok := place[call.Turn]; !ok {
			place[call.Turn], view.Timeline = len(view.Timeline), append(view.Timeline, turnView{Number: call.Turn})
		}
		shown := viewCall(runPath(record.ID)+"/calls/"+call.ID, call, limit)
		if view.MayApprove && !view.Review && call.Status == run.CallWaiting {
			shown.Review = "/console/approvals/" + call.Approval.ID
		}
		turn := &view.Timeline[place[call.Turn]]
		turn.Calls = append(turn.Calls, shown)
		if call.Effect == tool.Write {
			view.WriteCalls = append(view.WriteCalls, call)
		}
	}
	return view
}

func viewCall(path string, call run.CallRecord, limit int) callView {
	view := callView{CallRecord: call}
	if call.Status != run.CallPreviewed { // whose reason is advice to the model
		view.Why, _ = showWithin(capitalised(call.Reason), limit)
	}
	if !call.StartedAt.IsZero() && !call.EndedAt.IsZero() {
		view.Took = span(call.EndedAt.Sub(call.StartedAt))
	}
	for i, a := range call.Attachments {
		if slices.Contains(service.ImageTypes, a.MediaType) {
			view.Images = append(view.Images, fmt.Sprintf("%s/images/%d", path, i+1))
		}
	}
	add := func(title, value, whole string, open bool) {
		if value != "" {
			p := panel{ID: fmt.Sprintf("%s-%s", call.ID, strings.ToLower(strings.Fields(title)[0])), Title: title, Link: path + "/" + whole, Open: open}
			p.HTML, _ = showWithin(value, limit)
			view.Panels = append(view.Panels, p)
		}
	}

	var code struct{ Language, Code string }
	var output struct {
		Result         json.RawMessage
		Stdout, Stderr string
		Milliseconds   float64 `json:"duration_ms"`
	}
	switch {
	case call.Tool == agent.CodeExecution && json.Unmarshal(call.Arguments, &code) == nil && code.Code != "":
		add("Code", strings.TrimRight(code.Code, "\n"), "arguments", true)
		if json.Unmarshal(call.Result, &output) == nil {
			view.Took = milliseconds(output.Milliseconds)
			add("Printed", output.Stdout+output.Stderr, "result", false)
			add("Result", indented(output.Result), "result", false)
			return view
		}
	case call.Request == nil:
		add("Arguments", indented(call.Arguments), "arguments", false)
	default:
		body := string(call.Request.Body)
		_ = json.Unmarshal(call.Request.Body, &body) // a large body stays its summary
		add("Request", strings.TrimSpace(call.Request.Method+" "+call.Request.URL+"\n\n"+indented([]byte(body))), "request", false)
	}
	add("Result", indented(call.Result), "result", false)
	return view
}
