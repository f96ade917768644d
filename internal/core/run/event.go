package run

import (
	"time"

	"github.com/cordon/cordon/internal/tool"
)

// Event is one line of a run's evidence. It holds digests, never bodies.
type Event struct {
	Seq  int       `json:"seq"`
	Prev string    `json:"prev"`
	Run  string    `json:"run"`
	Time time.Time `json:"time"`
	Type string    `json:"type"`

	By           string `json:"by,omitempty"`
	Key          string `json:"key,omitempty"` // the id of By's key
	Agent        string `json:"agent,omitempty"`
	AgentVersion int    `json:"agent_version,omitempty"`
	AgentDigest  string `json:"agent_digest,omitempty"`
	Model        string `json:"model,omitempty"`
	DryRun       bool   `json:"dry_run,omitempty"`
	SafeMode     bool   `json:"safe_mode,omitempty"`
	Plan         string `json:"plan,omitempty"`

	Turn  int    `json:"turn,omitempty"`
	Usage *Usage `json:"usage,omitempty"`

	Call      string      `json:"call,omitempty"`
	Tool      string      `json:"tool,omitempty"`
	Effect    tool.Effect `json:"effect,omitempty"`
	Method    string      `json:"method,omitempty"`
	URL       string      `json:"url,omitempty"`
	Digest    string      `json:"digest,omitempty"`
	Replaces  string      `json:"replaces,omitempty"`
	Verdict   *Verdict    `json:"gate,omitempty"`
	Decision  Decision    `json:"decision,omitempty"`
	Attempt   int         `json:"attempt,omitempty"`
	Addresses []string    `json:"addresses,omitempty"`
	Redirects []string    `json:"redirects,omitempty"`

	Status string `json:"status,omitempty"`
	Reason string `json:"reason,omitempty"`

	// SHA256 is of the prompt, the reply, the artifact or the answer.
	SHA256 string `json:"sha256,omitempty"`
}

// The types of event.
const (
	EventStarted         = "run.started"
	EventReplied         = "model.replied"
	EventGated           = "call.gated"
	EventAsked           = "approval.requested"
	EventDecided         = "approval.decided"
	EventClaimed         = "call.claimed"
	EventLost            = "call.outcome_lost"
	EventCallEnded       = "call.ended"
	EventLate            = "call.late_outcome"
	EventCancelRequested = "run.cancel_requested"
	EventEnded           = "run.ended"
)

func (s *State) emit(e Event) {
	e.Seq, e.Prev, e.Run, e.Time = s.Run.Chain.Length+1, s.Run.Chain.Hash, s.Run.ID, s.Now
	line := JSON(e)
	s.Run.Chain.Append(line)
	s.Events = append(s.Events, e)
	s.Lines = append(s.Lines, string(line))
}

func (s *State) emitGated(c *Call, replaces string) {
	e := Event{Type: EventGated, Call: c.ID, Tool: c.Tool, Effect: c.Effect, Digest: c.Digest(), Verdict: c.Verdict, Replaces: replaces}
	if c.Shown != nil {
		e.Method, e.URL = c.Shown.Method, c.Shown.URL
	}
	s.emit(e)
}

func (s *State) emitOutcome(kind string, c *Call, status CallStatus, reason string, result Result) {
	e := Event{
		Type: kind, Call: c.ID, Tool: c.Tool, Effect: c.Effect, Digest: c.Digest(),
		Status: string(status), Reason: reason, Addresses: result.Addresses, Redirects: result.Redirects,
	}
	if result.Artifact != nil {
		e.SHA256 = result.Artifact.SHA256
	}
	s.emit(e)
}
