package run

import (
	"cmp"
	"slices"
	"time"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/tool"
)

const maxReason = 2000

// State is a run as a transaction sees it. Its methods are the only legal
// changes, and each adds its events, so that they are stored together.
type State struct {
	Run *Run
	Now time.Time

	// Calls is the latest turn's calls in the order in which they go, so a program's
	// own stand before it. Those of an earlier turn come first if that was asked
	// for, and have all ended.
	Calls []*Call

	Change

	ended int // how many of Calls, from the first, are known to have ended
	place map[string]int
}

// Change is what a transaction adds, beside the new head.
type Change struct {
	Turn     *Turn
	Exchange *Exchange
	Events   []Event
	Lines    []string

	// Touched has each call that changed, and whether its request did too.
	Touched map[*Call]bool

	Barred     []string         // fingerprints of writes that ended rejected or unknown
	Sessions   map[string]Value // by tool
	Deliveries []*Delivery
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
	if s.place == nil {
		s.place = make(map[string]int, len(s.Calls))
		for i, c := range s.Calls {
			s.place[c.ID] = i
		}
	}
	if i, ok := s.place[id]; ok {
		return s.Calls[i]
	}
	return nil
}

// Rest returns the calls from the first that has not ended.
func (s *State) Rest() []*Call {
	for s.ended < len(s.Calls) && s.Calls[s.ended].Status.Ended() {
		s.ended++
	}
	return s.Calls[s.ended:]
}

// Next returns the first call that has not ended, or nil.
func (s *State) Next() *Call {
	if rest := s.Rest(); len(rest) > 0 {
		return rest[0]
	}
	return nil
}

// AddReply records a model's turn, with its calls as the gate admitted them.
func (s *State) AddReply(turn Turn, exchange Exchange, calls []*Call) {
	s.Turn, s.Exchange = &turn, &exchange
	s.Run.Usage.add(turn.Usage)
	s.emit(Event{Type: EventReplied, Turn: turn.Number, Usage: &turn.Usage, SHA256: Digest(exchange.Message)})
	s.AddTurn(calls)
}

// AddTurn begins the next turn with a batch. Each call arrives ended, or else
// pending with its verdict. The caller's own stay as they were, for another try.
func (s *State) AddTurn(admitted []*Call) {
	r := s.Run
	r.Turn, r.Changes, r.CallSaves = r.Turn+1, 0, 0
	s.Calls, s.ended, s.place = s.pending(admitted), 0, nil
	s.admit(s.Calls, admitted)
}

// pending returns copies that are counted as pending, whatever the gate said.
func (s *State) pending(admitted []*Call) []*Call {
	calls := make([]*Call, len(admitted))
	for i, c := range admitted {
		calls[i] = new(*c)
		calls[i].Status = CallPending
		s.count(calls[i], 1)
	}
	return calls
}

// admit takes each of calls where the gate sent its original: to its end, to a person, or on.
func (s *State) admit(calls, admitted []*Call) {
	r := s.Run
	for i, c := range calls {
		s.prepared(c, "")
		switch status := admitted[i].Status; {
		case status == CallSkipped:
			s.end(c, status, c.Reason)
			continue
		case status.Ended():
			s.end(c, status, c.Reason)
		case r.Stopping():
			s.end(c, CallSkipped, "Not run: the run was stopped.")
		case r.Plan != "":
			// Starting the apply was its approval.
			c.Approval = &Approval{Decision: Approve, DecidedBy: r.StartedBy, Key: r.StartedByKey, DecidedAt: r.CreatedAt, Digest: c.Digest(), ExpiresAt: r.CreatedAt}
			s.emitDecided(c)
		case c.Verdict.Asks():
			s.ask(c)
		}
		r.CallsMade++
	}
	if i := slices.IndexFunc(calls, func(c *Call) bool { return c.Status == CallWaiting }); i >= 0 {
		s.announce(agent.BatchRequested, calls[i])
	}
	s.refresh()
}

// prepared notes a call's new request, or its new verdict.
func (s *State) prepared(c *Call, replaces string) {
	s.touch(c)
	s.Touched[c] = true
	s.Run.Stored += c.Size()
	if c.Verdict != nil {
		s.emitGated(c, replaces)
	}
}

func (s *State) touch(c *Call) {
	if s.Touched == nil {
		s.Touched = map[*Call]bool{}
	}
	if _, ok := s.Touched[c]; !ok {
		s.Touched[c] = false
	}
}

// Refuse ends a call that has not been claimed, without sending it.
func (s *State) Refuse(c *Call, status CallStatus, reason string) {
	if !c.Status.Ended() && c.Claim == nil {
		s.end(c, status, reason)
	}
}

// RecordCode ends a code call, which needs no claim since it changes nothing.
func (s *State) RecordCode(c *Call, rounds int, o Receipt) {
	if s.Runs(c, rounds) {
		o.Result.Files = withFiles(c.Result.Files, o.Result.Files) // a program that fails keeps those of its rounds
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
	s.SkipIfCancelled()
}

// SkipIfCancelled completes a cancel that was made on the head alone.
func (s *State) SkipIfCancelled() {
	if s.Run.CancelledBy != "" {
		for _, c := range s.Rest() {
			s.Refuse(c, CallSkipped, "Not run: the run was cancelled.")
		}
	}
}

// Stop settles how the run will end, and skips what has not been claimed.
func (s *State) Stop(ending *Ending) {
	s.Run.Ending = cmp.Or(s.Run.Ending, ending)
	for _, c := range s.Rest() {
		s.Refuse(c, CallSkipped, "Not run: the run was stopped.")
	}
}

// Finish ends the run. A cancelled run ends cancelled, whatever else happened.
func (s *State) Finish(ending Ending) {
	r := s.Run
	if r.Status.Ended() {
		return
	}
	for _, c := range s.Rest() {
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
	s.announce(agent.RunFinished, nil)
}

func (s *State) end(c *Call, status CallStatus, reason string) {
	c.Reason, c.EndedAt = text.Cut(reason, maxReason), s.Now
	s.Run.Stored += c.Result.size()
	s.move(c, status)
	s.emitOutcome(EventCallEnded, c, status, c.Reason, c.Result)
	if c.Effect == tool.Write && (status == CallRejected || status == CallUnknown) {
		s.Barred = append(s.Barred, c.Fingerprint)
	}
	// A write that was left out of the plan has no verdict, and stops nothing.
	if s.Run.Plan != "" && status != CallSucceeded && c.Verdict != nil && s.Run.StoppedAt == "" {
		s.Run.StoppedAt = c.ID
	}
}

func (s *State) move(c *Call, status CallStatus) {
	s.touch(c)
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
