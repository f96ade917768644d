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

	// A page has room for maxCards calls. In a run of more, a large pile shows
	// its first maxSampled, and links to them all.
	maxCards, maxSampled = 200, 5
)

type runView struct {
	*run.Record
	Timeline   []turnView
	WriteCount int
	WritePiles []shownPile[writeView]
	Review     bool // several calls wait, and the visitor may decide them

	MayCancel, MayApprove, MayApply bool
	WhyNotApply                     string
}

type turnView struct {
	Number int
	Reply  *run.Turn // nil when a plan is applied
	Text   template.HTML
	Piles  []shownPile[callView]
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

// shownPile is as much of a pile as a page has room for. More leads to all of it.
type shownPile[T any] struct {
	pile[run.CallRecord]
	ID, More string
	Shown    []T
}

type writeView struct {
	run.CallRecord
	Link, Review string
}

type callView struct {
	run.CallRecord
	Took, Review string
	Why          template.HTML
	Images       []string
	Panels       []panel

	// A program's calls.
	Tally []pile[run.CallRecord]
	Piles []shownPile[callView]
}

// panel is a value that folds away. Link leads to all of it.
type panel struct {
	ID, Title, Link string
	HTML            template.HTML
	Open            bool
}

// drawing shares one page's room among a run's calls.
type drawing struct {
	record  *run.Record
	made    map[string][]run.CallRecord // by program; "" has the model's own
	review  map[string]string           // the calls that have a way to be decided of their own
	drawn   map[string]bool
	room    int // for cards
	limit   int // of a value, in bytes
	batched bool
}

func newDrawing(record *run.Record, caller service.Caller) *drawing {
	d := &drawing{record: record, made: map[string][]run.CallRecord{}, review: map[string]string{}, drawn: map[string]bool{}, room: maxCards}
	d.limit = min(maxPanelBytes, timelineBytes/(4*min(len(record.Calls), maxCards)+len(record.Replies)+1))
	mayApprove := caller.Has(service.RoleApprove)
	for _, call := range record.Calls {
		d.made[call.Parent] = append(d.made[call.Parent], call)
		if mayApprove && call.Status == run.CallWaiting {
			d.review[call.ID] = "/console/approvals/" + call.Approval.ID
		}
	}
	if d.batched = mayApprove && record.Batch != nil && len(record.Batch.Calls) > 1; d.batched {
		for _, id := range record.Batch.Calls {
			delete(d.review, id)
		}
	}
	return d
}

func statusOfCall(c run.CallRecord) run.CallStatus { return c.Status }

// drawPiles draws calls while there is room. filter is the query that chooses them on the page of calls.
func drawPiles[T any](d *drawing, id, filter string, calls []run.CallRecord, draw func(run.CallRecord) T) (piles []shownPile[T]) {
	for _, p := range piled(calls, statusOfCall) {
		shown, n := shownPile[T]{pile: p, ID: id + "-" + string(p.Status)}, min(len(p.Calls), d.room)
		if p.Folded() && len(d.record.Calls) > maxCards {
			n = min(n, maxSampled)
		}
		if n < len(p.Calls) {
			if shown.More = runPath(d.record.ID) + "/calls?" + filter; p.Status != "" {
				shown.More += "&status=" + string(p.Status)
			}
		}
		d.room -= n
		for _, call := range p.Calls[:n] {
			shown.Shown = append(shown.Shown, draw(call))
		}
		piles = append(piles, shown)
	}
	return piles
}

func (d *drawing) card(call run.CallRecord) callView {
	view := viewCall(runPath(d.record.ID)+"/calls/"+call.ID, call, d.limit)
	view.Review, d.drawn[call.ID] = d.review[call.ID], true
	if made := d.made[call.ID]; len(made) > 0 {
		view.Tally, view.Piles = byStatus(made, statusOfCall), drawPiles(d, call.ID, "parent="+call.ID, made, d.card)
	}
	return view
}

func (d *drawing) write(call run.CallRecord) writeView {
	view := writeView{call, "#" + call.ID, d.review[call.ID]}
	if !d.drawn[call.ID] {
		view.Link = runPath(d.record.ID) + "/calls?call=" + call.ID
	}
	return view
}

func viewRun(record *run.Record, caller service.Caller) runView {
	d := newDrawing(record, caller)
	view := runView{
		Record: record, MayApprove: caller.Has(service.RoleApprove), Review: d.batched,
		MayCancel: caller.Has(service.RoleRun) && !record.Status.Ended() && record.CancelledBy == "",
	}
	place := map[int]int{}
	for i := range record.Replies {
		reply := &record.Replies[i]
		turn := turnView{Number: reply.Number, Reply: reply}
		turn.Text, _ = showWithin(strings.TrimSpace(reply.Text), d.limit)
		place[reply.Number], view.Timeline = i, append(view.Timeline, turn)
	}
	byTurn := map[int][]run.CallRecord{}
	for _, call := range d.made[""] {
		if _, ok := place[call.Turn]; !ok {
			place[call.Turn], view.Timeline = len(view.Timeline), append(view.Timeline, turnView{Number: call.Turn})
		}
		byTurn[call.Turn] = append(byTurn[call.Turn], call)
	}
	for i, turn := range view.Timeline {
		view.Timeline[i].Piles = drawPiles(d, fmt.Sprint("t", turn.Number), fmt.Sprint("turn=", turn.Number), byTurn[turn.Number], d.card)
	}

	writes := slices.DeleteFunc(slices.Clone(record.Calls), func(c run.CallRecord) bool { return c.Effect != tool.Write })
	d.room = maxCards
	view.WriteCount, view.WritePiles = len(writes), drawPiles(d, "writes", "effect=write", writes, d.write)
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
