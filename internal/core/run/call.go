package run

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/tool"
)

// CallStatus is where a call stands.
type CallStatus string

// A call is CallPending or CallWaiting until it ends in one of the other ways.
const (
	CallPending   CallStatus = "pending"
	CallWaiting   CallStatus = "approval_required"
	CallSucceeded CallStatus = "succeeded"
	CallFailed    CallStatus = "failed"
	CallUnknown   CallStatus = "unknown"
	CallInvalid   CallStatus = "invalid"
	CallDenied    CallStatus = "denied"
	CallRejected  CallStatus = "rejected"
	CallExpired   CallStatus = "expired"
	CallPreviewed CallStatus = "previewed"
	CallSkipped   CallStatus = "skipped"
)

// CallStatuses lists every CallStatus.
var CallStatuses = []CallStatus{
	CallPending, CallWaiting, CallSucceeded, CallFailed, CallUnknown, CallInvalid, CallDenied, CallRejected, CallExpired, CallPreviewed, CallSkipped,
}

// Ended reports whether the status is final.
func (s CallStatus) Ended() bool { return s != CallPending && s != CallWaiting }

// Call is one tool call.
type Call struct {
	ID         string      `json:"id"`
	Turn       int         `json:"turn"`
	ProviderID string      `json:"provider_id,omitempty"`
	Tool       string      `json:"tool"`
	Effect     tool.Effect `json:"effect"`
	Status     CallStatus  `json:"status"`
	Reason     string      `json:"reason,omitempty"`

	// A program's call has the program's id as Parent, and its round, from 1.
	// Scrubbed says that a secret was taken out of its arguments.
	Parent   string `json:"parent,omitempty"`
	Round    int    `json:"round,omitempty"`
	Scrubbed bool   `json:"scrubbed,omitempty"`

	Program *Program `json:"program,omitempty"`

	Prepared
	Approval *Approval `json:"approval,omitempty"`
	Claim    *Claim    `json:"claim,omitempty"`
	Result   Result    `json:"result,omitzero"`

	StartedAt time.Time `json:"started_at,omitzero"`
	EndedAt   time.Time `json:"ended_at,omitzero"`

	// Late is an outcome that arrived after the call had ended unknown.
	Late *Late `json:"late,omitempty"`
}

// Prepared is a call's final request and the gate's word on it.
type Prepared struct {
	Arguments Value `json:"arguments,omitzero"`

	// Request is the JSON of a tool.Request. Its SHA-256 is the call's digest.
	Request     Value          `json:"request,omitzero"`
	Shown       *RequestRecord `json:"shown,omitempty"`
	Fingerprint string         `json:"fingerprint,omitempty"`
	Idempotent  bool           `json:"idempotent,omitempty"`
	Verdict     *Verdict       `json:"gate,omitempty"`
}

// Written is the arguments as the model or the program wrote them, before any edit.
func (c *Call) Written() Value {
	if c.Approval != nil && !c.Approval.Written.IsZero() {
		return c.Approval.Written
	}
	return c.Arguments
}

// CameWith reports whether two calls arrived in one batch.
func (c *Call) CameWith(other *Call) bool {
	return c.Turn == other.Turn && c.Parent == other.Parent && c.Round == other.Round
}

// Digest identifies the prepared request.
func (p *Prepared) Digest() string { return p.Request.SHA256 }

// Size is what storing the arguments and the request takes.
func (p *Prepared) Size() int { return p.Arguments.Size + p.Request.Size }

// Ruling is what the rules say of a call.
type Ruling string

// The rulings.
const (
	Allow Ruling = "allow"
	Ask   Ruling = "ask"
	Deny  Ruling = "deny"
)

// Verdict is a ruling and what made it.
type Verdict struct {
	Ruling Ruling `json:"decision"`

	// Rule is "rule N: " and the expression, counting from 1, or else one of
	// "default", "approval: never", "safe_mode", "repeated write" and "egress: …".
	Rule   string `json:"rule"`
	Reason string `json:"reason,omitempty"`
	Error  string `json:"error,omitempty"` // why the rule could not be evaluated
}

// Brief cuts the verdict's texts to what a record keeps.
func (v Verdict) Brief() *Verdict {
	const most = 1000
	return &Verdict{v.Ruling, text.Cut(v.Rule, most), text.Cut(v.Reason, most), text.Cut(v.Error, most)}
}

// Allows reports whether the call may go without a person.
func (v *Verdict) Allows() bool { return v != nil && v.Ruling == Allow }

// Asks reports whether the call may go if a person approves.
func (v *Verdict) Asks() bool { return v != nil && v.Ruling == Ask }

// Counted reports whether later rules see the call in run.writes.
func (c *Call) Counted() bool {
	return c.Effect == tool.Write && (c.Verdict.Allows() || c.Verdict.Asks())
}

// Harmless reports whether the call may be cut short or made again. A read that
// a person was asked about is not: they may know that it changes something.
func (c *Call) Harmless() bool { return c.Effect == tool.Read && c.Approval == nil }

// Result is what came back from a call.
type Result struct {
	// Shown is the whole result with each large member abridged.
	Shown json.RawMessage `json:"shown,omitempty"`

	// The whole result is Envelope, with Artifact and Large as further members.
	// Code can read those two: Artifact by the call's id, and one of Large as ID/FIELD.
	Envelope Value      `json:"envelope,omitzero"`
	Artifact *Artifact  `json:"artifact,omitempty"`
	Large    []Artifact `json:"large,omitempty"`

	Files       []Artifact `json:"files,omitempty"` // that code saved
	Attachments []Artifact `json:"attachments,omitempty"`
	Addresses   []string   `json:"addresses,omitempty"`
	Redirects   []string   `json:"redirects,omitempty"`
}

// Members returns those of the result that are kept apart from its Envelope.
func (r *Result) Members() []Artifact {
	if r.Artifact == nil {
		return r.Large
	}
	return append(slices.Clone(r.Large), *r.Artifact)
}

// Member returns one of Members by its field, or Artifact for "", or nil.
func (r *Result) Member(field string) *Artifact {
	for _, a := range r.Members() {
		if a.Field == field {
			return &a
		}
	}
	if field != "" {
		return nil
	}
	return r.Artifact
}

func (r *Result) size() int {
	size := r.Envelope.Size
	for _, a := range slices.Concat(r.Members(), r.Attachments, r.Files) {
		size += a.Size
	}
	return size
}

// Artifact is a stored body, script result or attachment.
type Artifact struct {
	Value
	MediaType string `json:"media_type"`
	Field     string `json:"field,omitempty"` // its member of the result
	Form      Form   `json:"form"`
}

// Late is the outcome of a send that was given up for lost.
type Late struct {
	Status CallStatus `json:"status"`
	Reason string     `json:"reason,omitempty"`
	At     time.Time  `json:"at"`
}
