package run

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/agent"
)

// Decision is a person's answer.
type Decision string

// The decisions.
const (
	Approve Decision = "approve"
	Reject  Decision = "reject"
)

// Approval is the question put to a person about one call.
type Approval struct {
	ExpiresAt time.Time `json:"expires_at"`

	// LinkToken is the secret part of the approval link.
	LinkToken string `json:"link_token,omitempty"`

	Decision  Decision  `json:"decision,omitempty"`
	DecidedBy string    `json:"decided_by,omitempty"`
	Key       string    `json:"key,omitempty"` // the id of the key that decided
	DecidedAt time.Time `json:"decided_at,omitzero"`
	Reason    string    `json:"reason,omitempty"`

	// Together says that the decision was made for its whole batch.
	Together bool `json:"together,omitempty"`

	// Digest is of the request that was decided on. Replaced is of the model's
	// own, if the approver edited it.
	Digest   string `json:"digest,omitempty"`
	Replaced string `json:"replaced,omitempty"`

	// Written is a program's own arguments after an edit, since its replay asks for those.
	Written Value `json:"written,omitzero"`
}

// Answer is a decision as it arrives.
type Answer struct {
	Decision Decision
	By, Key  string
	Reason   string

	// Digest, if set, is of the request that the person was shown.
	Digest string

	// Edit, if set, takes the place of the model's request. The gate has not denied it.
	Edit *Call

	together bool
}

// ErrTooLate is wrapped by the error for a decision that can no longer be made.
var ErrTooLate = errors.New("this approval cannot be decided")

// MayDecide says why by cannot make that decision on the run's calls or its
// plan, or returns nil.
func (r *Run) MayDecide(approvers []string, by string, decision Decision) error {
	switch {
	case len(approvers) == 0:
		return nil
	case !slices.Contains(approvers, by):
		return fmt.Errorf("%s is not one of this agent's approvers: use the key of %s", by, strings.Join(approvers, " or "))
	case decision == Approve && by == r.StartedBy:
		return fmt.Errorf("%s started this run, and so cannot approve it: ask another of its approvers", by)
	}
	return nil
}

// ExpiryFrom returns when an approval or a plan made at t expires.
func (r *Run) ExpiryFrom(t time.Time) time.Time {
	expires := t.Add(r.ApprovalTTL.Duration)
	// The run must end well before the store drops it.
	if last := r.KeepUntil.Add(-24 * time.Hour); !r.KeepUntil.IsZero() && expires.After(last) {
		return last
	}
	return expires
}

func (s *State) ask(c *Call) {
	c.Approval = &Approval{ExpiresAt: s.Run.ExpiryFrom(s.Now), LinkToken: rand.Text()}
	s.move(c, CallWaiting)
	s.emit(Event{Type: EventAsked, Call: c.ID, Digest: c.Digest()})
	if c.Parent == "" { // a program can make thousands
		s.announce(agent.ApprovalRequested, c)
	}
}

// Undecided reports whether a person can still decide the call.
func (c *Call) Undecided(now time.Time) bool {
	return c.Status == CallWaiting && now.Before(c.Approval.ExpiresAt)
}

// Decide records an answer. The same answer again changes nothing.
func (s *State) Decide(c *Call, answer Answer) error {
	a := c.Approval
	shown := c.Digest()
	if answer.Edit != nil && a.Replaced != "" {
		shown = a.Replaced
	}
	switch {
	case answer.Digest != "" && answer.Digest != shown:
		return fmt.Errorf("%w: its request has digest %s, not the one that you sent; read it again", ErrTooLate, shown)
	case a.Replaced != "" && answer.Edit == nil && answer.Digest == "":
		return fmt.Errorf("%w: %s has already approved an edit of it", ErrTooLate, a.DecidedBy)
	case a.Decision == answer.Decision && (answer.Edit == nil || answer.Edit.Digest() == a.Digest):
		return nil
	case a.Decision == Approve:
		return fmt.Errorf("%w: %s has already approved it", ErrTooLate, a.DecidedBy)
	case a.Decision == Reject:
		return fmt.Errorf("%w: %s has already rejected it", ErrTooLate, a.DecidedBy)
	case c.Status == CallSkipped && s.Run.CancelledBy != "":
		return fmt.Errorf("%w: the run was cancelled", ErrTooLate)
	case c.Status != CallWaiting && c.Status != CallExpired:
		return fmt.Errorf("%w: the call has ended %s", ErrTooLate, c.Status)
	case !c.Undecided(s.Now):
		return fmt.Errorf("%w: it expired at %s", ErrTooLate, a.ExpiresAt.Format(time.RFC3339))
	}

	if edit := answer.Edit; edit != nil && edit.Digest() != c.Digest() {
		if a.Replaced = c.Digest(); c.Parent != "" {
			a.Written = c.Arguments
		}
		s.count(c, -1)
		c.Prepared, c.Effect = edit.Prepared, edit.Effect
		s.count(c, 1)
		s.prepared(c, a.Replaced)
	}
	a.Decision, a.DecidedBy, a.Key, a.DecidedAt, a.Digest = answer.Decision, answer.By, answer.Key, s.Now, c.Digest()
	a.Reason, a.Together = text.Cut(answer.Reason, maxReason), answer.together
	s.emitDecided(c)
	if answer.Decision == Approve {
		s.move(c, CallPending)
	} else {
		s.end(c, CallRejected, strings.TrimSpace("Not sent: a person rejected it. "+a.Reason))
	}
	return nil
}

func (s *State) emitDecided(c *Call) {
	a := c.Approval
	s.emit(Event{Type: EventDecided, Call: c.ID, Decision: a.Decision, By: a.DecidedBy, Key: a.Key, Reason: a.Reason, Digest: a.Digest, Replaces: a.Replaced})
}

// Rejudge denies an unclaimed call that its rules no longer let through, now
// that an earlier one was edited.
func (s *State) Rejudge(c *Call, verdict Verdict) {
	stillPasses := verdict.Allows() || verdict.Asks() && c.Approval != nil
	if stillPasses || c.Status.Ended() || c.Claim != nil {
		return
	}
	verdict.Ruling = Deny
	c.Verdict = &verdict
	s.prepared(c, "")
	s.end(c, CallDenied, "Not sent: an earlier call was edited, and this one no longer passes the rules as it did. Make it again if it is still needed.")
}
