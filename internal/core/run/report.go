package run

import "github.com/cordon/cordon/internal/base/text"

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
	s.touch(c)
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
		s.Run.HasSessions, s.Sessions = true, map[string]Value{toolName: o.Session}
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
