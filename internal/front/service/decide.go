package service

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/gate"
	"github.com/cordon/cordon/internal/core/run"
)

// linkHolder is who decided, when all that is known is that they had the link.
const linkHolder = "link"

// Answer is a decision as a caller sends it.
type Answer struct {
	Decision  run.Decision    `json:"decision"`
	Reason    string          `json:"reason,omitempty"`
	Digest    string          `json:"digest,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"` // an edit of one call
	Except    []string        `json:"except,omitempty"`    // calls of a batch to reject instead
}

// Decide records the caller's decision on an approval or a batch, and returns the run.
func (s *Service) Decide(ctx context.Context, caller Caller, id string, answer Answer) (*run.Record, error) {
	t, err := s.findFor(ctx, caller, id)
	if err == nil {
		err = s.decide(ctx, t, caller, answer)
	}
	if err != nil {
		return nil, err
	}
	return s.record(ctx, caller, t.run.ID)
}

// DecideByLink records the decision of whoever holds the link. If they are
// known, who is set; where the agent names its approvers, it must be.
func (s *Service) DecideByLink(ctx context.Context, id, token string, who *Caller, answer Answer) error {
	t, err := s.findByLink(ctx, id, token)
	switch {
	case err != nil:
		return err
	case !s.Ledger.Now().Before(t.expiresAt()):
		return conflict("this link expired at %s", t.expiresAt().Format(time.RFC3339))
	case answer.Arguments != nil:
		return forbidden("a link cannot edit a request: use `cordon approve --edit`")
	case len(t.approvers) > 0 && who == nil:
		return refuse(http.StatusUnauthorized, "unauthorized", "this agent names its approvers: give the API key of %s", strings.Join(t.approvers, " or "))
	case len(t.approvers) > 0:
		if err := who.needFor(RoleApprove, t.run.Agent); err != nil {
			return err
		}
	}
	by := Caller{Name: linkHolder}
	if who != nil && who.needFor(RoleApprove, t.run.Agent) == nil {
		by = *who
	}
	return s.decide(ctx, t, by, answer)
}

func (a *Answer) check(t *subject) error {
	if string(a.Arguments) == "null" {
		a.Arguments = nil
	}
	switch {
	case a.Decision != run.Approve && a.Decision != run.Reject:
		return invalid("decision is %.80q: it must be approve or reject", a.Decision)
	case a.Decision == run.Reject && a.Arguments != nil:
		return invalid("arguments edit a request that is being approved: leave them out to reject it")
	case a.Decision == run.Reject && len(a.Except) > 0:
		return invalid("except names the calls to reject while the rest are approved: leave it out to reject them all")
	case t.call == nil && a.Arguments != nil:
		return invalid("arguments edit one call, and this is a batch: give that call's own approval")
	case t.call != nil && len(a.Except) > 0:
		return invalid("except is for a batch, and this is one call: give the batch's id, which begins with bat_")
	}
	for _, id := range a.Except {
		if !slices.ContainsFunc(t.batch, func(c *run.Call) bool { return c.ID == id }) {
			return invalid("except has %.80q, which is not one of the batch's calls: `cordon show %s` lists them", id, t.batch[0].BatchID(t.run.ID))
		}
	}
	return nil
}

func (s *Service) decide(ctx context.Context, t *subject, by Caller, answer Answer) error {
	if err := answer.check(t); err != nil {
		return err
	}
	if err := t.run.MayDecide(t.approvers, by.Name, answer.Decision); err != nil {
		return forbidden("%v", err)
	}
	undecided := func(c *run.Call) bool { return (t.call == nil || c == t.call) && c.Undecided(s.Ledger.Now()) }
	if answer.Decision == run.Approve && slices.ContainsFunc(t.batch, undecided) {
		if err := s.Ready(ctx, t.run.ID); err != nil {
			return err
		}
	}

	decision := run.Answer{Decision: answer.Decision, By: by.Name, Key: by.KeyID, Reason: strings.TrimSpace(answer.Reason), Digest: answer.Digest}
	change := func(state *run.State) error {
		return state.DecideBatch(run.BatchOf(state.Calls, t.batch[0]), decision, answer.Except)
	}
	if t.call != nil {
		change = func(state *run.State) error { return state.Decide(state.Call(t.call.ID), decision) }
	}
	var err error
	if answer.Arguments != nil {
		change, err = s.edit(ctx, t, decision, answer.Arguments)
	}
	if err == nil {
		err = s.Ledger.Open(t.run.ID, t.turn).Update(ctx, change)
	}
	if errors.Is(err, run.ErrTooLate) {
		return conflict("%v", err)
	} else if err != nil {
		return err
	}
	s.wake(ctx, t.run.ID)
	return nil
}

// edit admits new arguments as the model's would be, and returns the change that
// approves them. The batch's later calls are judged again, since their rules counted the
// old request. It is itself judged after all the turn's other calls.
func (s *Service) edit(ctx context.Context, t *subject, decision run.Answer, arguments []byte) (func(*run.State) error, error) {
	setup, err := s.Ledger.Setup(ctx, t.run.ID)
	if err != nil {
		return nil, err
	}
	calls, err := s.Ledger.Calls(ctx, t.run.ID, t.turn)
	if err != nil {
		return nil, err
	}
	origin := gate.Origin{Run: t.run, Setup: setup, Turn: t.turn}
	drafts := []gate.Draft{{Call: run.Call{ID: t.call.ID, Turn: t.turn, Tool: t.call.Tool, Status: run.CallPending}, Written: arguments}}
	for _, c := range calls {
		if order := run.CompareCallIDs(c.ID, t.call.ID); order > 0 && c.CameWith(t.call) {
			drafts = append(drafts, gate.Draft{Call: *c})
		} else if order != 0 {
			origin.Before = append(origin.Before, c)
		}
	}
	admitted, err := s.gate().Admit(ctx, origin, drafts)
	if err != nil {
		return nil, err
	}
	decision.Edit = admitted[0]
	judgedOn := run.DigestOf(calls)
	return func(state *run.State) error {
		c, edited := state.Call(t.call.ID), admitted[0]
		switch {
		case !c.Undecided(state.Now):
			return state.Decide(c, decision) // a repeat, or too late
		case edited.Status.Ended():
			return refuse(http.StatusUnprocessableEntity, "edit_"+string(edited.Status), "the edit is %s, and the approval is still open. %s", edited.Status, edited.Reason)
		case run.DigestOf(state.Calls) != judgedOn:
			return conflict("other calls of this turn were made or edited meanwhile, and the approval is still open: send your edit again")
		}
		if err := state.Decide(c, decision); err != nil {
			return err
		}
		for _, later := range admitted[1:] {
			if later.Verdict != nil {
				state.Rejudge(state.Call(later.ID), *later.Verdict)
			}
		}
		return nil
	}, nil
}
