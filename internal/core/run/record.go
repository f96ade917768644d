package run

import (
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/tool"
)

// maxRecordValues keeps a record within what Lambda can return.
const maxRecordValues = 4 << 20

// Record is a run as the API returns it. Lists leave out Input and all from
// Batch on, and hold only the opening of a long Prompt or Output.
type Record struct {
	ID           string    `json:"id"`
	Agent        string    `json:"agent"`
	AgentVersion int       `json:"agent_version,omitempty"`
	AgentDigest  string    `json:"agent_digest"`
	Status       Status    `json:"status"`
	Revision     int64     `json:"revision"`
	DryRun       bool      `json:"dry_run"`
	AllowReads   bool      `json:"allow_reads,omitempty"`
	SafeMode     bool      `json:"safe_mode"`
	StartedBy    string    `json:"started_by"`
	StartedByKey string    `json:"started_by_key,omitempty"`
	CancelledBy  string    `json:"cancelled_by,omitempty"`
	CreatedAt    time.Time `json:"created_at"`
	EndedAt      time.Time `json:"ended_at,omitzero"`
	Approvers    []string  `json:"approvers,omitempty"`
	Plan         string    `json:"plan,omitempty"`
	AppliedAs    string    `json:"applied_as,omitempty"`

	Prompt     string             `json:"prompt"`
	Input      json.RawMessage    `json:"input,omitempty"`
	Turns      int                `json:"turns"`
	Output     string             `json:"output"`
	OutputJSON json.RawMessage    `json:"output_json,omitempty"`
	Error      *Error             `json:"error,omitempty"`
	Usage      Usage              `json:"usage"`
	Writes     map[CallStatus]int `json:"writes"`

	// Batch is set while calls wait for a person.
	Batch *BatchRecord `json:"batch,omitempty"`

	Files      []FileRecord `json:"files,omitempty"`
	Calls      []CallRecord `json:"calls,omitzero"`
	Replies    []Turn       `json:"replies,omitempty"`
	Deliveries []*Delivery  `json:"deliveries,omitempty"`
}

// CallRecord is a call as the API returns it.
type CallRecord struct {
	ID          string             `json:"id"`
	Turn        int                `json:"turn"`
	Parent      string             `json:"parent,omitempty"` // the program that made it
	Tool        string             `json:"tool"`
	Effect      tool.Effect        `json:"effect"`
	Status      CallStatus         `json:"status"`
	Arguments   json.RawMessage    `json:"arguments"`
	Request     *RequestRecord     `json:"request,omitempty"`
	Digest      string             `json:"digest,omitempty"`
	Verdict     *Verdict           `json:"gate,omitempty"`
	Approval    *ApprovalRecord    `json:"approval,omitempty"`
	Result      json.RawMessage    `json:"result,omitempty"`
	Reason      string             `json:"reason,omitempty"`
	Attachments []AttachmentRecord `json:"attachments,omitempty"`
	Addresses   []string           `json:"addresses,omitempty"`
	Redirects   []string           `json:"redirects,omitempty"`
	Attempts    int                `json:"attempts,omitempty"`
	StartedAt   time.Time          `json:"started_at,omitzero"`
	EndedAt     time.Time          `json:"ended_at,omitzero"`
	Late        *Late              `json:"late_outcome,omitempty"`
}

// RequestRecord is a prepared request as people see it.
type RequestRecord struct {
	Type      string            `json:"type"`
	Operation string            `json:"operation,omitempty"`
	Method    string            `json:"method"`
	URL       string            `json:"url"`
	Headers   map[string]string `json:"headers"`

	// Body is a string; or a Summary in a record, if it is large or not text;
	// or {"base64": …} in a whole request that is not text.
	Body json.RawMessage `json:"body,omitempty"`

	// Parts describes a multipart body in a record, if there is room for all of them.
	Parts []PartRecord `json:"parts,omitempty"`
}

// WholeBody returns the body, or an error if the record has only a sample.
func (r *RequestRecord) WholeBody() ([]byte, error) {
	var asText string
	if len(r.Body) == 0 || json.Unmarshal(r.Body, &asText) == nil {
		return []byte(asText), nil
	}
	var binary struct{ Base64 []byte }
	if err := json.Unmarshal(r.Body, &binary); err != nil || binary.Base64 == nil {
		return nil, errors.New("the request's body is not whole")
	}
	return binary.Base64, nil
}

// ShowRequest returns a request with its body abridged, or whole.
func ShowRequest(req tool.Request, whole bool) *RequestRecord {
	shown := &RequestRecord{Type: req.Type, Operation: req.Operation, Method: req.Method, URL: req.URL, Headers: req.Headers}
	if shown.Headers == nil {
		shown.Headers = map[string]string{}
	}
	switch form := TextOrBytes(req.Body); {
	case len(req.Body) == 0:
	case whole:
		shown.Body = Whole(req.Body, form)
	default:
		shown.Body, shown.Parts = NewValue(req.Body, form).Show(form), showParts(req)
	}
	return shown
}

// ApprovalRecord is an approval as the API returns it.
type ApprovalRecord struct {
	ID        string    `json:"id"`
	URL       string    `json:"url,omitempty"`
	Digest    string    `json:"digest"`
	ExpiresAt time.Time `json:"expires_at"`
	Decision  Decision  `json:"decision,omitempty"`
	DecidedBy string    `json:"decided_by,omitempty"`
	Key       string    `json:"decided_by_key,omitempty"`
	DecidedAt time.Time `json:"decided_at,omitzero"`
	Reason    string    `json:"reason,omitempty"`
	Replaces  string    `json:"replaces,omitempty"` // the digest before an edit
}

// AttachmentRecord describes an attachment. They are numbered from 1.
type AttachmentRecord struct {
	MediaType string `json:"media_type"`
	Size      int    `json:"size"`
	SHA256    string `json:"sha256"`
}

// Summary returns the run as a list shows it.
func (r *Run) Summary() Record {
	record := Record{
		ID: r.ID, Agent: r.Agent, AgentVersion: r.AgentVersion, AgentDigest: r.AgentDigest, Status: r.Status, Revision: r.Revision,
		DryRun: r.DryRun, AllowReads: r.AllowReads, SafeMode: r.SafeMode, StartedBy: r.StartedBy, StartedByKey: r.StartedByKey, CancelledBy: r.CancelledBy,
		CreatedAt: r.CreatedAt, EndedAt: r.EndedAt, Approvers: r.Approvers, Plan: r.Plan, AppliedAs: r.AppliedAs,
		Prompt: r.Prompt, Turns: r.Turn, Usage: r.Usage, Writes: r.Writes,
	}
	if record.Writes == nil {
		record.Writes = map[CallStatus]int{}
	}
	if r.Plan != "" {
		record.Turns = 0
	}
	if r.Status.Ended() {
		record.Error, record.Output = r.Ending.Error, string(r.Ending.Output.Inline)
		if opening := r.Ending.Output.Sample; opening != nil {
			_ = json.Unmarshal(opening, &record.Output)
		}
	}
	return record
}

// Record returns the call as the API shows it. The link is left out unless
// linkBase is set.
func (c *Call) Record(run, linkBase string) CallRecord {
	record := CallRecord{
		ID: c.ID, Turn: c.Turn, Parent: c.Parent, Tool: c.Tool, Effect: c.Effect, Status: c.Status, Request: c.Shown, Digest: c.Digest(), Verdict: c.Verdict,
		Arguments: c.Arguments.Show(ArgumentsForm(c.Arguments.Inline)), Result: shallowMembers(c.Result.Shown), Reason: c.Reason,
		Addresses: c.Result.Addresses, Redirects: c.Result.Redirects, StartedAt: c.StartedAt, EndedAt: c.EndedAt, Late: c.Late,
	}
	if c.Claim != nil {
		record.Attempts = c.Claim.Number
	}
	for _, a := range c.Result.Attachments {
		record.Attachments = append(record.Attachments, AttachmentRecord{a.MediaType, a.Size, a.SHA256})
	}
	record.Approval = c.ApprovalRecord(run, linkBase)
	return record
}

// ApprovalRecord returns the call's approval as the API shows it, or nil.
func (c *Call) ApprovalRecord(run, linkBase string) *ApprovalRecord {
	a := c.Approval
	if a == nil {
		return nil
	}
	record := &ApprovalRecord{
		ID: ApprovalID(run, c.ID), Digest: c.Digest(), ExpiresAt: a.ExpiresAt,
		Decision: a.Decision, DecidedBy: a.DecidedBy, Key: a.Key, DecidedAt: a.DecidedAt, Reason: a.Reason, Replaces: a.Replaced,
	}
	if linkBase != "" && a.LinkToken != "" {
		record.URL = linkBase + "/approve/" + record.ID + "/" + a.LinkToken
	}
	return record
}

// ArgumentsForm is how a call's arguments appear: as JSON, or as the text that
// the model wrote in its place.
func ArgumentsForm(arguments []byte) Form {
	if json.Valid(arguments) {
		return JSONForm
	}
	return TextForm
}

// AddCalls fills in Calls and Batch.
func (r *Record) AddCalls(calls []*Call, linkBase string) {
	if i := slices.IndexFunc(calls, func(c *Call) bool { return c.Status == CallWaiting }); i >= 0 {
		r.Batch = BatchOf(calls, calls[i]).Record(r.ID, linkBase)
	}
	// People read a program before its calls.
	calls, first := slices.Clone(calls), 0
	for i, c := range calls {
		if c.Parent == "" {
			for first < i && calls[first].Parent != c.ID {
				first++
			}
			copy(calls[first+1:i+1], calls[first:i])
			calls[first], first = c, i+1
		}
	}
	room := maxRecordValues - len(r.Prompt) - len(r.Input) - len(r.Output) - len(r.OutputJSON)
	fit := func(value json.RawMessage) json.RawMessage {
		const opening = 200
		if room -= len(value); room >= 0 || len(value) <= 2*opening {
			return value
		}
		return JSON(Summary{len(value), Digest(value), sample(value, TextForm, opening)})
	}
	r.Calls = make([]CallRecord, 0, len(calls))
	for _, c := range calls {
		record := c.Record(r.ID, linkBase)
		record.Arguments, record.Result = fit(record.Arguments), fit(record.Result)
		if record.Request != nil {
			request := *record.Request
			request.Body = fit(request.Body)
			if request.Parts != nil {
				if room -= len(JSON(request.Parts)); room < 0 {
					request.Parts = nil
				}
			}
			record.Request = &request
		}
		r.Calls = append(r.Calls, record)
	}
}

// shallowMembers is for a result of format 1, whose members could be of any depth.
func shallowMembers(result json.RawMessage) json.RawMessage {
	if _, depth := text.MeasureJSON(result); depth <= maxDepth+2 { // the result itself, and a Summary
		return result
	}
	shallow := json.RawMessage("{}")
	for name, member := range parts(result) {
		shallow = WithMember(shallow, keyOf(name), Shallow(member))
	}
	return shallow
}
