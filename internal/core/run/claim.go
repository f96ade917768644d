package run

import (
	"iter"
	"slices"
	"strings"
	"time"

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
	case !s.isReady(c) || c.Digest() != bid.Digest:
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
	s.touch(c)
	c.Claim = &Claim{Attempt: bid.Attempt, Number: c.Claim.Number + 1, Deadline: s.Now.Add(bid.Window)}
	s.emit(Event{Type: EventClaimed, Call: c.ID, Digest: c.Digest(), Attempt: c.Claim.Number})
	return Granted
}

// Ready yields the calls whose turn has come: the first that has not ended and,
// if that is a harmless read, those that follow it. So a write starts after every
// earlier call has ended, and a read after every earlier write.
func (s *State) Ready() iter.Seq[*Call] {
	return func(yield func(*Call) bool) {
		rest := s.Rest()
		for i, c := range rest {
			if c.Status.Ended() {
				continue
			}
			if i > 0 && (!rest[0].Harmless() || !c.Harmless()) || !yield(c) {
				return
			}
		}
	}
}

func (s *State) isReady(c *Call) bool {
	for ready := range s.Ready() {
		if ready == c {
			return true
		}
	}
	return false
}

// objection returns how a call ends instead of being sent, if it does.
func (s *State) objection(c *Call) (CallStatus, string) {
	r := s.Run
	approved := c.Approval != nil && c.Approval.Decision == Approve && c.Approval.Digest == c.Digest()
	// The gate has seen to equal writes of earlier turns.
	lostTwin := func(other *Call) bool { return other.Status == CallUnknown && other.Fingerprint == c.Fingerprint }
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
	case c.Effect != tool.Read && r.Writes[CallUnknown] > 0 && slices.ContainsFunc(s.Calls, lostTwin):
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
