package run

import (
	"time"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/tool"
)

const maxReason = 2000

// State is a run during one transaction. Its methods are the only legal
// changes, and each adds its events, so that they are stored together.
type State struct {
	Run *Run
	Now time.Time

	// Calls is the latest turn's calls in order, after any earlier one that
	// the transaction asked for. Calls of earlier turns have all ended.
	Calls []*Call

	// What this transaction adds.
	Turn     *Turn
	Exchange *Exchange
	Events   []Event
	Lines    []string
}

// Begin returns the state of a new run.
func Begin(r *Run, setup *Setup, now time.Time) *State {
	r.Status, r.CreatedAt = Running, now
	s := &State{Run: r, Now: now}
	s.emit(Event{
		Type: EventStarted, By: r.StartedBy, Key: r.StartedByKey, Agent: r.Agent, AgentVersion: r.AgentVersion, AgentDigest: r.AgentDigest,
		Model:  setup.Agent.Model.Provider + ":" + setup.Agent.Model.Name,
		DryRun: r.DryRun, SafeMode: r.SafeMode, Plan: r.Plan, SHA256: Digest([]byte(setup.Opening)),
	})
	return s
}

// Call returns the call of that id, or nil.
func (s *State) Call(id string) *Call {
	for _, c := range s.Calls {
		if c.ID == id {
			return c
		}
	}
	return nil
}

// Next returns the first call that has not ended, or nil.
func (s *State) Next() *Call {
	for _, c := range s.Calls {
		if !c.Status.Ended() {
			return c
		}
	}
	return nil
}

// AddReply records a model's turn. Each call arrives ended, or CallPending
// with the gate's word on it.
func (s *State) AddReply(turn Turn, exchange Exchange, calls []*Call) {
	s.Turn, s.Exchange = &turn, &exchange
	s.Run.Usage.add(turn.Usage)
	s.emit(Event{Type: EventReplied, Turn: turn.Number, Usage: &turn.Usage, SHA256: Digest(exchange.Message)})
	s.addCalls(turn.Number, copies(calls))
	for _, c := range turn.Overflow {
		s.count(c, 1)
	}
}

// AddPlanned records the writes that one turn of the plan previewed. Starting
// the apply was their approval.
func (s *State) AddPlanned(turn int, calls []*Call) {
	calls = copies(calls)
	for _, c := range calls {
		c.Approval = &Approval{Decision: Approve, DecidedBy: s.Run.StartedBy, Key: s.Run.StartedByKey, DecidedAt: s.Run.CreatedAt, Digest: c.Digest(), ExpiresAt: s.Run.CreatedAt}
	}
	s.addCalls(turn, calls)
}

// copies leaves the caller's calls as they were, for a transaction that is tried again.
func copies(calls []*Call) []*Call {
	own := make([]*Call, len(calls))
	for i, c := range calls {
		own[i] = new(*c)
	}
	return own
}

func (s *State) addCalls(turn int, calls []*Call) {
	s.Run.Turn, s.Calls = turn, calls
	for _, c := range calls {
		status, reason := c.Status, c.Reason
		c.Status = CallPending
		s.count(c, 1)
		s.Run.Stored += c.Size()
		if c.Verdict != nil {
			s.emitGated(c, "")
		}
		switch {
		case status.Ended():
			s.end(c, status, reason)
		case s.Run.Stopping():
			s.end(c, CallSkipped, "Not run: the run was stopped.")
		case c.Approval != nil:
			s.emitDecided(c, "")
		case c.Verdict.Asks():
			s.ask(c)
		}
		if c.Status.Ended() {
			c.Route = ""
		}
	}
	s.refresh()
}

// Refuse ends a call that has not been claimed, without sending it.
func (s *State) Refuse(c *Call, status CallStatus, reason string) {
	if !c.Status.Ended() && c.Claim == nil {
		s.end(c, status, reason)
	}
}

// RecordCode ends a code call, which needs no claim since it changes nothing.
func (s *State) RecordCode(c *Call, o Receipt) {
	if !c.Status.Ended() && c.Effect == tool.None {
		c.Result = o.Result
		s.end(c, o.Status, o.Reason)
	}
}

// Cancel stops the run. Claimed calls keep their outcome; the rest are skipped.
func (s *State) Cancel(by, key string) {
	if s.Run.Status.Ended() || s.Run.CancelledBy != "" {
		return
	}
	s.Run.CancelledBy = by
	s.emit(Event{Type: EventCancelRequested, By: by, Key: key})
	for _, c := range s.Calls {
		s.Refuse(c, CallSkipped, "Not run: the run was cancelled.")
	}
}

// Finish ends the run. A cancelled run ends cancelled, whatever else happened.
func (s *State) Finish(ending Ending) {
	r := s.Run
	if r.Status.Ended() {
		return
	}
	for _, c := range s.Calls {
		s.Refuse(c, CallSkipped, "Not run: the run ended first.")
		if !c.Status.Ended() {
			s.endLost(c)
		}
	}
	if r.CancelledBy != "" {
		ending.Status, ending.Error = Cancelled, &Error{Code: string(Cancelled), Message: "Cancelled by " + r.CancelledBy + "."}
	}
	event := Event{Type: EventEnded, Status: string(ending.Status), Usage: &r.Usage, SHA256: ending.Output.SHA256}
	if ending.Error != nil {
		ending.Error = &Error{Code: ending.Error.Code, Message: text.Cut(ending.Error.Message, maxReason)}
		event.Reason = ending.Error.Message
	}
	r.Status, r.Ending, r.EndedAt, r.Sessions = ending.Status, &ending, s.Now, nil
	s.emit(event)
	s.announce(agent.RunFinished, "")
}

func (s *State) end(c *Call, status CallStatus, reason string) {
	c.Reason, c.EndedAt = text.Cut(reason, maxReason), s.Now
	s.Run.Stored += c.Result.size()
	s.move(c, status)
	s.emitOutcome(EventCallEnded, c, status, c.Reason, c.Result)
	if c.Effect == tool.Write && (status == CallRejected || status == CallUnknown) {
		if s.Run.Barred == nil {
			s.Run.Barred = map[string]CallStatus{}
		}
		if s.Run.Barred[c.Fingerprint] != CallUnknown {
			s.Run.Barred[c.Fingerprint] = status
		}
	}
	if s.Run.Plan != "" && status != CallSucceeded && s.Run.StoppedAt == "" {
		s.Run.StoppedAt = c.ID
	}
}

func (s *State) move(c *Call, status CallStatus) {
	s.count(c, -1)
	c.Status = status
	s.count(c, 1)
	s.refresh()
}

func (s *State) count(c *Call, n int) {
	if c.Effect != tool.Write {
		return
	}
	if s.Run.Writes == nil {
		s.Run.Writes = map[CallStatus]int{}
	}
	if s.Run.Writes[c.Status] += n; s.Run.Writes[c.Status] == 0 {
		delete(s.Run.Writes, c.Status)
	}
}

// refresh keeps the run paused exactly while its next call is undecided.
func (s *State) refresh() {
	if s.Run.Status.Ended() {
		return
	}
	s.Run.Status, s.Run.PausedUntil = Running, time.Time{}
	if next := s.Next(); next != nil && next.Status == CallWaiting {
		s.Run.Status, s.Run.PausedUntil = Paused, next.Approval.ExpiresAt
	}
}
