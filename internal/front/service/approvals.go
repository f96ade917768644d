package service

import (
	"cmp"
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/store"
	"github.com/cordon/cordon/internal/tool"
)

// Question is a call that was put to a person.
type Question struct {
	run.ApprovalRecord
	Call    string             `json:"call"`
	Tool    string             `json:"tool"`
	Effect  tool.Effect        `json:"effect"`
	Status  run.CallStatus     `json:"status"` // approval_required only while it can be decided
	Verdict *run.Verdict       `json:"gate"`
	Request *run.RequestRecord `json:"request"`
}

// Asker is what a person needs to know of the run that asks.
type Asker struct {
	Run       string          `json:"run"`
	Agent     string          `json:"agent"`
	Prompt    string          `json:"prompt"`
	Input     json.RawMessage `json:"input,omitempty"` // not in lists
	StartedBy string          `json:"started_by"`
	Approvers []string        `json:"approvers,omitempty"`
	Cancelled bool            `json:"cancelled,omitempty"`
	Program   *Program        `json:"program,omitempty"` // not in lists
}

// Program is the code that made the calls which a person is asked about.
type Program struct {
	Call     string `json:"call"`
	Language string `json:"language"`
	Code     string `json:"code"`
}

// Approval is one call's question.
type Approval struct {
	Question
	Asker

	// BatchID names the batch that it came in, of whose calls BatchWaiting still wait.
	BatchID      string `json:"batch_id,omitempty"`
	BatchWaiting int    `json:"batch_waiting,omitempty"`
}

// Batch is the questions that came together. Their large bodies are abridged.
type Batch struct {
	run.BatchRecord
	Asker
	Approvals []Question `json:"approvals"`
}

// subject is what an approval's id or a batch's names.
type subject struct {
	run       *run.Run
	approvers []string
	turn      int
	batch     run.Batch
	call      *run.Call // nil for a whole batch
	program   *run.Call // nil for the model's own calls
}

func (t *subject) expiresAt() time.Time {
	if t.call != nil {
		return t.call.Approval.ExpiresAt
	}
	return t.batch.ExpiresAt()
}

// find returns an error that wraps store.ErrNotFound for an id that names nothing.
func (s *Service) find(ctx context.Context, id string) (*subject, error) {
	runID, turn, isBatch := run.ParseBatchID(id)
	var callID string
	if !isBatch {
		runID, callID, _ = run.ParseApprovalID(id)
		turn, _, _ = run.ParseCallID(callID)
	}
	if runID == "" {
		return nil, store.ErrNotFound
	}
	state, err := s.Ledger.State(ctx, runID, turn)
	if err != nil {
		return nil, err
	}
	t := &subject{run: state.Run, turn: turn, call: state.Call(callID)}
	if i := slices.IndexFunc(state.Calls, func(c *run.Call) bool { return c.ID == callID || c.BatchID(runID) == id }); i >= 0 {
		t.batch, t.program = run.BatchOf(state.Calls, state.Calls[i]), state.Call(state.Calls[i].Parent)
	}
	if isBatch && len(t.batch) == 0 || !isBatch && (t.call == nil || t.call.Approval == nil) {
		return nil, store.ErrNotFound
	}
	t.approvers, err = s.approvers(ctx, t.run)
	return t, err
}

func (s *Service) findFor(ctx context.Context, caller Caller, id string) (*subject, error) {
	if err := caller.Need(RoleApprove); err != nil {
		return nil, err
	}
	t, err := s.find(ctx, id)
	if errors.Is(err, store.ErrNotFound) || err == nil && !caller.covers(t.run.Agent) {
		return nil, notFound("there is no approval %.80q: `cordon approvals` lists them", id)
	}
	return t, err
}

func (s *Service) findByLink(ctx context.Context, id, token string) (*subject, error) {
	t, err := s.find(ctx, id)
	var want string
	switch {
	case errors.Is(err, store.ErrNotFound):
	case err != nil:
		return nil, err
	case t.call != nil:
		want = t.call.Approval.LinkToken
	default:
		want = t.batch.LinkToken()
	}
	if want == "" || subtle.ConstantTimeCompare([]byte(token), []byte(want)) != 1 {
		return nil, notFound("this link is not valid: check that all of it was copied")
	}
	return t, nil
}

func (s *Service) question(t *subject, c *run.Call, linkBase string) Question {
	q := Question{*c.ApprovalRecord(t.run.ID, linkBase), c.ID, c.Tool, c.Effect, c.Status, c.Verdict, c.Shown}
	if c.Status == run.CallWaiting && !c.Undecided(s.Ledger.Now()) {
		q.Status = run.CallExpired
	}
	return q
}

func (t *subject) asker() Asker {
	r := t.run
	return Asker{Run: r.ID, Agent: r.Agent, Prompt: r.Prompt, StartedBy: r.StartedBy, Approvers: t.approvers, Cancelled: r.CancelledBy != ""}
}

// approvalsOf returns the approvals of calls, each with its batch from among all.
func (s *Service) approvalsOf(t *subject, all, calls []*run.Call, linkBase string) []Approval {
	approvals, shared := make([]Approval, len(calls)), Approval{Asker: t.asker()}
	for i, c := range calls {
		if i == 0 || !c.CameWith(calls[i-1]) {
			if batch := run.BatchOf(all, c); len(batch) > 0 {
				shared.BatchID, shared.BatchWaiting = c.BatchID(t.run.ID), len(batch.Record(t.run.ID, "").Calls)
			}
		}
		approvals[i] = shared
		approvals[i].Question = s.question(t, c, linkBase)
	}
	return approvals
}

// Approvals lists those that can still be decided, newest run first. With
// f.Batches, it has only the first of each batch.
func (s *Service) Approvals(ctx context.Context, caller Caller, f Filter) (Page[Approval], error) {
	page := Page[Approval]{Items: []Approval{}}
	if err := caller.Need(RoleApprove); err != nil {
		return page, err
	}
	// A row stands for a run, and sorts just after its approvals' ids. So the
	// cursor can be one of those, where a page ends in the middle of a batch.
	cursorRun, cursorCall, _ := run.ParseApprovalID(f.Cursor)
	rows, err := pageOf(ctx, s.Ledger, caller, ledger.Approvals, f, func(row string) (*[]Approval, error) {
		suffix, only, _ := strings.Cut(strings.TrimPrefix(row, "apr_"), "_") // format 1 has a row for each call
		state, err := s.Ledger.State(ctx, "run_"+suffix, 0)
		if err != nil {
			return nil, err
		}
		t, listed := &subject{run: state.Run}, map[string]bool{}
		waiting := slices.DeleteFunc(slices.Clone(state.Calls), func(c *run.Call) bool {
			if !c.Undecided(state.Now) || f.Batches && listed[c.BatchID("")] {
				return true
			}
			listed[c.BatchID("")] = true
			return false
		})
		waiting = slices.DeleteFunc(waiting, func(c *run.Call) bool {
			return only != "" && c.ID != only || only == "" && t.run.ID == cursorRun && run.CompareCallIDs(c.ID, cursorCall) <= 0
		})
		if t.approvers, err = s.approvers(ctx, t.run); err != nil || len(waiting) == 0 {
			return nil, err
		}
		return new(s.approvalsOf(t, state.Calls, waiting, caller.linkBase())), nil
	})
	page.Items, page.NextCursor = append(page.Items, slices.Concat(rows.Items...)...), rows.NextCursor
	if limit := cmp.Or(f.Limit, defaultPage); err == nil && len(page.Items) > limit {
		page.Items, page.NextCursor = page.Items[:limit], page.Items[limit-1].ID
	}
	return page, err
}

// Asked is what an approval's id or a batch's gives. One of the two is set.
type Asked struct {
	Approval *Approval
	Batch    *Batch
}

// MarshalJSON writes whichever it is.
func (a Asked) MarshalJSON() ([]byte, error) {
	if a.Batch != nil {
		return run.JSON(a.Batch), nil
	}
	return run.JSON(a.Approval), nil
}

// Approval returns an approval, with its whole request, or a batch, decided or not.
func (s *Service) Approval(ctx context.Context, caller Caller, id string) (Asked, error) {
	t, err := s.findFor(ctx, caller, id)
	if err != nil {
		return Asked{}, err
	}
	return s.asked(ctx, t, caller.linkBase())
}

// OpenLink is Approval for whoever holds the link, and changes nothing. A batch's
// link gives its calls' own links too, which begin with linkBase.
//
// A link lives on in chat and mail, so once its time has run out it gives only
// the outcome: no Request, Agent or Prompt.
func (s *Service) OpenLink(ctx context.Context, id, token, linkBase string) (Asked, error) {
	t, err := s.findByLink(ctx, id, token)
	if err != nil {
		return Asked{}, err
	}
	if s.Ledger.Now().Before(t.expiresAt()) {
		return s.asked(ctx, t, linkBase)
	}
	asker := Asker{Run: t.run.ID, Cancelled: t.run.CancelledBy != ""}
	outcome := func(c *run.Call) Question {
		q := s.question(t, c, "")
		return Question{ApprovalRecord: run.ApprovalRecord{ID: q.ID, ExpiresAt: q.ExpiresAt, Decision: q.Decision, DecidedAt: q.DecidedAt}, Call: c.ID, Status: q.Status}
	}
	if t.call != nil {
		return Asked{Approval: &Approval{Question: outcome(t.call), Asker: asker}}, nil
	}
	batch := &Batch{BatchRecord: run.BatchRecord{ID: id, ExpiresAt: t.expiresAt()}, Asker: asker}
	for _, c := range t.batch {
		batch.Approvals = append(batch.Approvals, outcome(c))
	}
	return Asked{Batch: batch}, nil
}

func (s *Service) program(ctx context.Context, c *run.Call) (*Program, error) {
	if c == nil {
		return nil, nil
	}
	arguments, err := s.Ledger.Load(ctx, c.Arguments)
	if err != nil {
		return nil, err
	}
	var p Program
	err = json.Unmarshal(arguments, &p)
	p.Call = c.ID
	return &p, err
}

func (s *Service) asked(ctx context.Context, t *subject, linkBase string) (Asked, error) {
	setup, err := s.Ledger.Setup(ctx, t.run.ID)
	if err != nil {
		return Asked{}, err
	}
	asker := t.asker()
	asker.Prompt, asker.Input = setup.Prompt, run.Shallow(setup.Input)
	if asker.Program, err = s.program(ctx, t.program); err != nil {
		return Asked{}, err
	}
	if t.call != nil {
		a := &s.approvalsOf(t, t.batch, []*run.Call{t.call}, linkBase)[0]
		a.Asker = asker
		a.Request, err = s.wholeRequest(ctx, t.call)
		return Asked{Approval: a}, err
	}
	batch := &Batch{BatchRecord: *t.batch.Record(t.run.ID, linkBase), Asker: asker}
	if !s.Ledger.Now().Before(batch.ExpiresAt) {
		batch.Calls = []string{}
	}
	for _, c := range t.batch {
		batch.Approvals = append(batch.Approvals, s.question(t, c, linkBase))
	}
	return Asked{Batch: batch}, nil
}
