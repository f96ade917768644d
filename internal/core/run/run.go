// Package run holds runs, calls and approvals, and their legal transitions.
// It does no I/O. The JSON of its types is the stored format.
package run

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/evidence"
	"github.com/cordon/cordon/internal/tool"
)

// Status is where a run stands.
type Status string

// A run is Running or Paused until it ends in one of the other ways.
const (
	Running        Status = "running"
	Paused         Status = "approval_required"
	Succeeded      Status = "succeeded"
	Failed         Status = "failed"
	TurnLimit      Status = "turn_limit"
	BudgetExceeded Status = "budget_exceeded"
	Cancelled      Status = "cancelled"
)

// Statuses lists every Status.
var Statuses = []Status{Running, Paused, Succeeded, Failed, TurnLimit, BudgetExceeded, Cancelled}

// Ended reports whether the run is over.
func (s Status) Ended() bool { return s != Running && s != Paused }

// Run is the head of a run. Every change to the run or to one of its calls
// rewrites it, so its version in the store orders them all.
type Run struct {
	ID           string    `json:"id"`
	Agent        string    `json:"agent"`
	AgentVersion int       `json:"agent_version,omitempty"` // 0 for an agent that was not pushed
	AgentDigest  string    `json:"agent_digest"`
	Prompt       string    `json:"prompt"` // its opening, for lists
	StartedBy    string    `json:"started_by"`
	StartedByKey string    `json:"started_by_key,omitempty"`
	CreatedAt    time.Time `json:"created_at"`
	EndedAt      time.Time `json:"ended_at,omitzero"`
	KeepUntil    time.Time `json:"keep_until,omitzero"`

	DryRun     bool `json:"dry_run,omitempty"`
	AllowReads bool `json:"allow_reads,omitempty"`
	SafeMode   bool `json:"safe_mode"`
	MaxTurns   int  `json:"max_turns"`

	Approvers   []string       `json:"approvers,omitempty"`
	ApprovalTTL agent.Duration `json:"approval_ttl"`
	BaseURL     string         `json:"base_url,omitempty"` // of the links in notifications

	Status      Status             `json:"status"`
	PausedUntil time.Time          `json:"paused_until,omitzero"`
	Turn        int                `json:"turn"`
	Usage       Usage              `json:"usage"`
	Writes      map[CallStatus]int `json:"writes,omitempty"`
	CancelledBy string             `json:"cancelled_by,omitempty"`

	// CallsMade counts against max_calls. Stored is the size of their arguments, requests and results.
	CallsMade int `json:"calls_made,omitempty"`
	Stored    int `json:"stored,omitempty"`
	Rounds    int `json:"rounds,omitempty"` // of all its programs

	// Ending is how the run will end, once that is known, or how it did.
	Ending *Ending `json:"ending,omitempty"`

	HasSessions bool `json:"has_sessions,omitempty"`

	// Plan is the dry run that this run applies. AppliedAs is the reverse.
	Plan      string `json:"plan,omitempty"`
	AppliedAs string `json:"applied_as,omitempty"`

	// StoppedAt is the first call of an apply that did not succeed.
	StoppedAt string `json:"stopped_at,omitempty"`

	// Announced counts its deliveries. Settled catches up once they and the run have ended.
	Listeners []Listener `json:"listeners,omitempty"`
	Announced int        `json:"announced,omitempty"`
	Settled   int        `json:"settled,omitempty"`

	Chain evidence.Chain `json:"chain"`
	Seal  *evidence.Seal `json:"seal,omitempty"`

	// Changes counts the transactions that have changed the latest turn's calls.
	// FirstTurn is the first that is stored in that way: 1, unless format 1 began the run.
	Changes   int `json:"changes,omitempty"`
	FirstTurn int `json:"first_turn"`

	Format1

	// Revision is the head's version in the store.
	Revision int64 `json:"-"`
}

// Format1 is what only a head of format 1 has. It is read, and never added to.
type Format1 struct {
	Barred     map[string]CallStatus `json:"barred,omitempty"`
	Sessions   map[string]Value      `json:"sessions,omitempty"`
	Deliveries []*Delivery           `json:"deliveries,omitempty"`
	CallSaves  int                   `json:"call_saves,omitempty"` // how often the latest turn's calls were stored
}

// Waits reports whether the run can go no further until a person decides.
func (r *Run) Waits(now time.Time) bool { return r.Status == Paused && now.Before(r.PausedUntil) }

// Sealed reports whether every event so far is under the run's signature.
func (r *Run) Sealed() bool { return r.Seal != nil && r.Seal.Events == r.Chain.Length }

// Open reports whether anything remains to be done for the run.
func (r *Run) Open() bool {
	return !r.Status.Ended() || !r.Sealed() || r.Settled < r.Announced
}

// Stopping reports whether the run may start nothing new.
func (r *Run) Stopping() bool { return r.CancelledBy != "" || r.Ending != nil }

// MaxStored bounds what one run's calls put on the disk: sixteen of the largest results.
const MaxStored = 512 << 20

// CheckRoom says why the run cannot store size more bytes, beside those that are
// on their way to the store already, or returns nil.
func (r *Run) CheckRoom(size, onTheirWay int) error {
	if size > MaxInline && r.Stored+onTheirWay+size > MaxStored {
		return fmt.Errorf("its %d bytes would take this run past its limit of %d MB of stored requests and results: work with less data", size, MaxStored>>20)
	}
	return nil
}

// Ending is a run's outcome.
type Ending struct {
	Status     Status `json:"status"`
	Error      *Error `json:"error,omitempty"`
	Output     Value  `json:"output,omitzero"`
	OutputJSON Value  `json:"output_json,omitzero"`
}

// Error is why a run did not succeed.
type Error struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// Failure is the Ending of a run that failed.
func Failure(code, message string) *Ending {
	return &Ending{Status: Failed, Error: &Error{Code: code, Message: message}}
}

// Usage is what the model has cost. USD is zero without model.price.
type Usage struct {
	InputTokens     int64   `json:"input_tokens"`
	OutputTokens    int64   `json:"output_tokens"`
	CacheReadTokens int64   `json:"cache_read_tokens,omitempty"`
	USD             float64 `json:"usd,omitempty"`
}

func (u *Usage) add(more Usage) {
	u.InputTokens += more.InputTokens
	u.OutputTokens += more.OutputTokens
	u.CacheReadTokens += more.CacheReadTokens
	u.USD += more.USD
}

// Setup is what a run began with. It never changes.
type Setup struct {
	Agent       agent.Agent       `json:"agent"`
	Definitions []tool.Definition `json:"definitions"`
	System      string            `json:"system"`
	Prompt      string            `json:"prompt"`
	Input       json.RawMessage   `json:"input,omitempty"`

	// The model's first message is Opening, the prompt with the input, and then
	// Briefing, which has the date and the run's limits.
	Opening  string `json:"opening"`
	Briefing string `json:"briefing,omitempty"`

	// Files is those that it was started with.
	Files []Artifact `json:"files,omitempty"`

	// Except is the writes that an apply leaves out of its plan.
	Except []string `json:"except,omitempty"`

	// SecretOrigins has the scheme and host of each tool whose URL is a secret.
	SecretOrigins map[string]string `json:"secret_origins,omitempty"`
}

// Tool returns what the model calls by name, and the agent's entry behind it.
func (s *Setup) Tool(name string) (agent.Tool, tool.Definition, bool) {
	for _, def := range s.Definitions {
		if def.Name == name {
			spec, ok := s.Agent.Tool(def.Tool)
			return spec, def, ok
		}
	}
	return agent.Tool{}, tool.Definition{}, false
}

// CallsPerReply is how many calls of one reply are run.
const CallsPerReply = 128

// Turn is one model reply, as people see it.
type Turn struct {
	Number     int       `json:"turn"`
	Text       string    `json:"text,omitempty"`
	Usage      Usage     `json:"usage"`
	StartedAt  time.Time `json:"started_at"`
	DurationMS float64   `json:"duration_ms"`
}

// Exchange is one turn as the model saw it. It is replayed byte for byte,
// since providers bind thinking blocks and caches to everything before them.
type Exchange struct {
	// Told is what the model heard of the previous turn's calls.
	Told     []Report        `json:"told,omitempty"`
	Message  json.RawMessage `json:"message"`
	Feedback string          `json:"feedback,omitempty"`
}

// Report is one call's result in the words that the model got.
type Report struct {
	CallID  string `json:"call_id"`
	Text    string `json:"text"`
	IsError bool   `json:"is_error,omitempty"`
}
