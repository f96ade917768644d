package run

import (
	"strings"
	"time"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/tool"
)

// maxAttempts bounds the sends of a harmless read, or of a write with an idempotency key.
const maxAttempts = 3

// Claim is the right to send a call once, until Deadline.
type Claim struct {
	Attempt  string    `json:"attempt"`
	Number   int       `json:"number"`
	Deadline time.Time `json:"deadline"`
	Reported bool      `json:"reported,omitempty"`
}

// Bid asks for a claim.
type Bid struct {
	// Attempt is random. It lets the bidder know its own claim after a commit
	// whose answer was lost.
	Attempt string

	// Digest is of the request that the bidder holds, and would send.
	Digest string

	// Window is how long the claim lasts.
	Window time.Duration

	// Alone says that no earlier claimant can still be alive, so there is no
	// need to wait for its deadline.
	Alone bool
}

// Grant is the answer to a Bid.
type Grant int

// Only Granted permits a send.
const (
	Over    Grant = iota // the call has ended
	Later                // ask again shortly, with the request as it then is
	Granted              // send it now
)

// Claim decides whether the bidder may send the call. Every promise about
// writes comes down to this function: nothing is sent without its grant.
func (s *State) Claim(c *Call, bid Bid) Grant {
	switch {
	case c.Status.Ended():
		return Over
	case c != s.Next() || c.Digest() != bid.Digest:
		return Later
	case c.Claim == nil:
		if status, reason := s.objection(c); status != "" {
			s.end(c, status, reason)
			return Over
		}
		c.Claim, c.StartedAt = &Claim{}, s.Now
	case c.Claim.Attempt == bid.Attempt && !c.Claim.Reported:
		return Granted
	case s.Now.Before(c.Claim.Deadline) && !c.Claim.Reported && !bid.Alone:
		return Later
	case !s.mayResend(c):
		s.endLost(c)
		return Over
	}
	if c.Approval != nil {
		c.Approval.TaskTokens = nil
	}
	c.Claim = &Claim{Attempt: bid.Attempt, Number: c.Claim.Number + 1, Deadline: s.Now.Add(bid.Window)}
	s.emit(Event{Type: EventClaimed, Call: c.ID, Digest: c.Digest(), Attempt: c.Claim.Number})
	return Granted
}

// objection returns how a call ends instead of being sent, if it does.
func (s *State) objection(c *Call) (CallStatus, string) {
	r := s.Run
	approved := c.Approval != nil && c.Approval.Decision == Approve && c.Approval.Digest == c.Digest()
	switch {
	case r.Stopping():
		return CallSkipped, "Not run: the run was stopped."
	case r.StoppedAt != "":
		return CallSkipped, "Not sent: the plan stopped at " + r.StoppedAt + "."
	case r.DryRun && (c.Effect != tool.Read || !r.AllowReads):
		return CallPreviewed, PreviewReason
	case c.Status == CallWaiting:
		return CallExpired, "Not sent: nobody approved it in time."
	case !c.Verdict.Allows() && !c.Verdict.Asks():
		return CallDenied, "Not sent: the gate did not pass it."
	case !approved && (c.Verdict.Asks() || r.SafeMode && c.Effect != tool.Read):
		return CallDenied, "Not sent: it needs an approval that it does not have."
	case c.Effect != tool.Read && r.Barred[c.Fingerprint] == CallUnknown:
		return CallDenied, "Not sent: an equal write in this run may already have taken effect."
	}
	return "", ""
}

// PreviewReason is what the model is told of a call that a dry run held back.
const PreviewReason = "Not sent: this is a dry run. It was noted in the plan. Do not repeat it, and do not say that it happened."

func (s *State) mayResend(c *Call) bool {
	return (c.Harmless() || c.Idempotent) && c.Claim.Number < maxAttempts && !s.Run.Stopping()
}

func withAdvice(reason string) string {
	return strings.TrimSuffix(reason, ".") + ". It may or may not have taken effect. Do not send it again: check by reading, or say that it is unknown."
}

func (s *State) endLost(c *Call) {
	if c.Harmless() {
		s.end(c, CallFailed, "Its result was lost.")
	} else {
		s.end(c, CallUnknown, withAdvice("Its outcome was lost."))
	}
}

// Receipt is what a claimant learned.
type Receipt struct {
	Status  CallStatus
	Reason  string
	Result  Result
	Session Value
}

// Report records the outcome of an attempt. If the call has not ended
// afterwards, it may be claimed again.
func (s *State) Report(c *Call, attempt, toolName string, o Receipt) {
	if c.Claim == nil {
		return
	}
	// Of an attempt that was superseded, only a success is news.
	current := c.Claim.Attempt == attempt
	if current && c.Claim.Reported || !current && o.Status != CallSucceeded {
		return
	}
	c.Claim.Reported = c.Claim.Reported || current
	if c.Status.Ended() {
		s.reportLate(c, o)
		return
	}

	answered := o.Result.Shown != nil
	switch {
	case c.Harmless() && o.Status == CallUnknown:
		o.Status = CallFailed
	case c.Harmless() || o.Status == CallSucceeded:
	case o.Status == CallUnknown && !answered && s.mayResend(c):
		s.emitOutcome(EventLost, c, o.Status, text.Cut(o.Reason, maxReason), o.Result)
		return
	case o.Status == CallUnknown:
		o.Reason = withAdvice(o.Reason)
	case c.Claim.Number > 1:
		// That a repeat failed says nothing of the attempt that was lost.
		o.Status, o.Reason = CallUnknown, withAdvice("The outcome was lost, and a repeat under the same idempotency key did not succeed: "+o.Reason)
	}
	if !o.Session.IsZero() {
		if s.Run.Sessions == nil {
			s.Run.Sessions = map[string]Value{}
		}
		s.Run.Sessions[toolName] = o.Session
	}
	c.Result = o.Result
	s.end(c, o.Status, o.Reason)
}

// reportLate appends to the record without changing what the model was told.
func (s *State) reportLate(c *Call, o Receipt) {
	if c.Status == CallSucceeded || c.Late != nil && c.Late.Status == CallSucceeded {
		return
	}
	c.Late = &Late{Status: o.Status, Reason: text.Cut(o.Reason, maxReason), At: s.Now}
	s.emitOutcome(EventLate, c, o.Status, c.Late.Reason, o.Result)
}
