package service

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/gate"
	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/store"
	"github.com/cordon/cordon/internal/tool"
)

// linkHolder is who decided, when all that is known is that they had the link.
const linkHolder = "link"

// Approval is a call that was put to a person, with what they need to know of its run.
type Approval struct {
	run.ApprovalRecord
	Run       string             `json:"run"`
	Agent     string             `json:"agent"`
	Prompt    string             `json:"prompt"`
	Input     json.RawMessage    `json:"input,omitempty"` // not in lists
	StartedBy string             `json:"started_by"`
	Approvers []string           `json:"approvers,omitempty"`
	Cancelled bool               `json:"cancelled,omitempty"`
	Call      string             `json:"call"`
	Tool      string             `json:"tool"`
	Effect    tool.Effect        `json:"effect"`
	Status    run.CallStatus     `json:"status"` // approval_required only while it can be decided
	Verdict   *run.Verdict       `json:"gate"`
	Request   *run.RequestRecord `json:"request"`
}

// Answer is a decision as a caller sends it.
type Answer struct {
	Decision  run.Decision    `json:"decision"`
	Reason    string          `json:"reason,omitempty"`
	Digest    string          `json:"digest,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
}

func (s *Service) approvalOf(r *run.Run, c *run.Call, linkBase string) *Approval {
	a := &Approval{
		ApprovalRecord: *c.Record(r.ID, linkBase).Approval,
		Run:            r.ID, Agent: r.Agent, Prompt: r.Prompt, StartedBy: r.StartedBy, Approvers: r.Approvers, Cancelled: r.CancelledBy != "",
		Call: c.ID, Tool: c.Tool, Effect: c.Effect, Status: c.Status, Verdict: c.Verdict, Request: c.Shown,
	}
	if c.Status == run.CallWaiting && !c.Undecided(s.Ledger.Now()) {
		a.Status = run.CallExpired
	}
	return a
}

// find returns an approval's run and call, or an error that wraps store.ErrNotFound.
func (s *Service) find(ctx context.Context, id string) (*run.Run, *run.Call, error) {
	runID, callID, ok := run.ParseApprovalID(id)
	if !ok {
		return nil, nil, store.ErrNotFound
	}
	r, err := s.Ledger.Run(ctx, runID)
	if err == nil {
		r.Approvers, err = s.approvers(ctx, r) // this copy is never stored
	}
	if err != nil {
		return nil, nil, err
	}
	c, err := s.Ledger.Call(ctx, runID, callID)
	if err == nil && c.Approval == nil {
		err = store.ErrNotFound
	}
	return r, c, err
}

func (s *Service) findFor(ctx context.Context, caller Caller, id string) (*run.Run, *run.Call, error) {
	if err := caller.Need(RoleApprove); err != nil {
		return nil, nil, err
	}
	r, c, err := s.find(ctx, id)
	if errors.Is(err, store.ErrNotFound) || err == nil && !caller.covers(r.Agent) {
		return nil, nil, notFound("there is no approval %.80q: `cordon approvals` lists them", id)
	}
	return r, c, err
}

func (s *Service) findByLink(ctx context.Context, id, token string) (*run.Run, *run.Call, error) {
	r, c, err := s.find(ctx, id)
	if errors.Is(err, store.ErrNotFound) || err == nil && (token == "" || subtle.ConstantTimeCompare([]byte(token), []byte(c.Approval.LinkToken)) != 1) {
		return nil, nil, notFound("this link is not valid: check that all of it was copied")
	}
	return r, c, err
}

// Approvals lists those that can still be decided, newest run first.
func (s *Service) Approvals(ctx context.Context, caller Caller, f Filter) (Page[Approval], error) {
	if err := caller.Need(RoleApprove); err != nil {
		return Page[Approval]{}, err
	}
	return pageOf(ctx, s.Ledger, caller, ledger.Approvals, f, func(id string) (*Approval, error) {
		r, c, err := s.find(ctx, id)
		if err != nil || !c.Undecided(s.Ledger.Now()) {
			return nil, err
		}
		return s.approvalOf(r, c, caller.linkBase()), nil
	})
}

// Approval returns one approval, decided or not, with its whole request and prompt.
func (s *Service) Approval(ctx context.Context, caller Caller, id string) (*Approval, error) {
	r, c, err := s.findFor(ctx, caller, id)
	if err != nil {
		return nil, err
	}
	return s.wholeApproval(ctx, r, c, caller.linkBase())
}

// OpenLink is Approval for whoever holds the link. It changes nothing. A link lives
// on in chat and mail, so once its time has run out it gives only the outcome.
func (s *Service) OpenLink(ctx context.Context, id, token string) (*Approval, error) {
	r, c, err := s.findByLink(ctx, id, token)
	if err != nil {
		return nil, err
	}
	if a := s.approvalOf(r, c, ""); !s.Ledger.Now().Before(a.ExpiresAt) {
		outcome := run.ApprovalRecord{ID: a.ID, ExpiresAt: a.ExpiresAt, Decision: a.Decision, DecidedAt: a.DecidedAt}
		return &Approval{ApprovalRecord: outcome, Run: a.Run, Call: a.Call, Status: a.Status, Cancelled: a.Cancelled}, nil
	}
	return s.wholeApproval(ctx, r, c, "")
}

func (s *Service) wholeApproval(ctx context.Context, r *run.Run, c *run.Call, linkBase string) (*Approval, error) {
	setup, err := s.Ledger.Setup(ctx, r.ID)
	if err != nil {
		return nil, err
	}
	a := s.approvalOf(r, c, linkBase)
	a.Prompt, a.Input = setup.Prompt, run.Shallow(setup.Input)
	a.Request, err = s.wholeRequest(ctx, c)
	return a, err
}

// Decide records the caller's decision, and returns the run.
func (s *Service) Decide(ctx context.Context, caller Caller, id string, answer Answer) (*run.Record, error) {
	r, c, err := s.findFor(ctx, caller, id)
	if err != nil {
		return nil, err
	}
	if err := s.decide(ctx, r, c, caller, answer); err != nil {
		return nil, err
	}
	return s.record(ctx, caller, r.ID)
}

// DecideByLink records the decision of whoever holds the link. If they are
// known, who is set; where the agent names its approvers, it must be.
func (s *Service) DecideByLink(ctx context.Context, id, token string, who *Caller, answer Answer) error {
	r, c, err := s.findByLink(ctx, id, token)
	switch {
	case err != nil:
		return err
	case !s.Ledger.Now().Before(c.Approval.ExpiresAt):
		return conflict("this link expired at %s", c.Approval.ExpiresAt.Format(time.RFC3339))
	case answer.Arguments != nil:
		return forbidden("a link cannot edit a request: use `cordon approve --edit`")
	case len(r.Approvers) > 0 && who == nil:
		return refuse(http.StatusUnauthorized, "unauthorized", "this agent names its approvers: give the API key of %s", strings.Join(r.Approvers, " or "))
	case len(r.Approvers) > 0:
		if err := who.needFor(RoleApprove, r.Agent); err != nil {
			return err
		}
	}
	by := Caller{Name: linkHolder}
	if who != nil && who.needFor(RoleApprove, r.Agent) == nil {
		by = *who
	}
	return s.decide(ctx, r, c, by, answer)
}

func (s *Service) decide(ctx context.Context, r *run.Run, c *run.Call, by Caller, answer Answer) error {
	if string(answer.Arguments) == "null" {
		answer.Arguments = nil
	}
	switch {
	case answer.Decision != run.Approve && answer.Decision != run.Reject:
		return invalid("decision is %.80q: it must be approve or reject", answer.Decision)
	case answer.Decision == run.Reject && answer.Arguments != nil:
		return invalid("arguments edit a request that is being approved: leave them out to reject it")
	}
	if err := r.MayDecide(r.Approvers, by.Name, answer.Decision); err != nil {
		return forbidden("%v", err)
	}
	if answer.Decision == run.Approve && c.Undecided(s.Ledger.Now()) {
		if err := s.Ready(ctx, r.ID); err != nil {
			return err
		}
	}

	decision := run.Answer{Decision: answer.Decision, By: by.Name, Key: by.KeyID, Reason: strings.TrimSpace(answer.Reason), Digest: answer.Digest}
	state, err := s.Ledger.Update(ctx, r.ID, func(state *run.State) error {
		if answer.Arguments != nil {
			return s.decideEdited(ctx, state, state.Call(c.ID), decision, answer.Arguments)
		}
		return state.Decide(state.Call(c.ID), decision)
	}, c.ID)
	if errors.Is(err, run.ErrTooLate) {
		return conflict("%v", err)
	} else if err != nil {
		return err
	}
	s.wake(ctx, state)
	return nil
}

// decideEdited puts new arguments through the gate as the model's would go. The
// turn's later calls are judged again, since their rules counted the old request.
func (s *Service) decideEdited(ctx context.Context, state *run.State, c *run.Call, decision run.Answer, arguments []byte) error {
	setup, err := s.Ledger.Setup(ctx, state.Run.ID)
	if err != nil {
		return err
	}
	g := gate.Gate{Ledger: s.Ledger, Preparers: s.Preparers, Network: s.Network}
	pass, err := g.Begin(ctx, state.Run, setup, c.Turn)
	if err != nil {
		return err
	}
	position := slices.Index(state.Calls, c)
	for _, earlier := range state.Calls[:position] {
		pass.Passed(earlier)
	}
	edited := *c
	if err := pass.Prepare(ctx, &edited, arguments); err != nil {
		return err
	}
	undecided := c.Undecided(state.Now)
	if edited.Status.Ended() && undecided {
		return refuse(http.StatusUnprocessableEntity, "edit_"+string(edited.Status), "the edit is %s, and the approval is still open. %s", edited.Status, edited.Reason)
	}
	decision.Edit = &run.Edit{Prepared: edited.Prepared, Effect: edited.Effect}
	if err := state.Decide(c, decision); err != nil || !undecided {
		return err
	}
	pass.Passed(c)
	for _, later := range state.Calls[position+1:] {
		if !later.Status.Ended() && later.Verdict != nil {
			verdict, err := pass.Judge(ctx, later)
			if err != nil {
				return err
			}
			state.Regate(later, *verdict)
		}
		pass.Passed(later)
	}
	return nil
}
