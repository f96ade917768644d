// Package agent is the shape of an agent. Package agentfile reads and checks one.
//
// The JSON form of these types is also how an agent is stored, so a field's
// name and meaning never change.
package agent

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"
)

// Agent is a checked agent file, with its defaults filled in and the files
// that it names inlined.
type Agent struct {
	Name         string          `json:"name"`
	Instructions string          `json:"instructions,omitempty"`
	Model        Model           `json:"model"`
	MaxTurns     int             `json:"max_turns"`
	MaxCalls     int             `json:"max_calls,omitempty"`
	SafeMode     *bool           `json:"safe_mode"`
	Budget       Budget          `json:"budget,omitzero"`
	OutputSchema json.RawMessage `json:"output_schema,omitempty"`
	Success      string          `json:"success,omitempty"`
	Tools        []Tool          `json:"tools,omitempty"`
	Approvals    Approvals       `json:"approvals"`
	Webhooks     []Webhook       `json:"webhooks,omitempty"`
	Schedules    []Schedule      `json:"schedules,omitempty"`
}

// Safe reports whether Safe Mode is on. Only an explicit false turns it off.
func (a *Agent) Safe() bool { return a.SafeMode == nil || *a.SafeMode }

// DefaultMaxCalls is not filled in, so that an agent's digest does not depend on it.
const DefaultMaxCalls = 1000

// CallLimit is how many calls a run may make.
func (a *Agent) CallLimit() int { return cmp.Or(a.MaxCalls, DefaultMaxCalls) }

// RunsCode reports whether the agent has a tool of type code_execution.
func (a *Agent) RunsCode() bool {
	return slices.ContainsFunc(a.Tools, func(t Tool) bool { return t.Type == CodeExecution })
}

// Tool returns the entry of that name.
func (a *Agent) Tool(name string) (Tool, bool) {
	for _, t := range a.Tools {
		if t.Name == name {
			return t, true
		}
	}
	return Tool{}, false
}

// The providers of models.
const (
	Bedrock   = "bedrock"
	Anthropic = "anthropic"
	OpenAI    = "openai"
	Script    = "script"
)

// Model says which model answers, and where.
type Model struct {
	Provider  string       `json:"provider"`
	Name      string       `json:"name,omitempty"`
	BaseURL   string       `json:"base_url,omitempty"`
	APIKey    string       `json:"api_key,omitempty"`
	MaxTokens int          `json:"max_tokens,omitempty"`
	Timeout   Duration     `json:"timeout,omitzero"`
	Price     *Price       `json:"price,omitempty"`
	Script    []ScriptTurn `json:"script,omitempty"`
}

// Price is in US dollars a million tokens.
type Price struct {
	Input  float64 `json:"input"`
	Output float64 `json:"output"`
}

// ScriptTurn is one scripted model reply.
type ScriptTurn struct {
	Calls  []ScriptCall `json:"calls,omitempty"`
	Answer *string      `json:"answer,omitempty"`
}

// ScriptCall is one scripted tool call.
type ScriptCall struct {
	Tool      string          `json:"tool"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
}

// Budget bounds what one run may spend. Zero means no bound.
type Budget struct {
	Tokens int64   `json:"tokens,omitempty"`
	USD    float64 `json:"usd,omitempty"`
}

// The types of tool.
const (
	CodeExecution = "code_execution"
	APICall       = "api_call"
	Connector     = "connector"
	MCP           = "mcp"
	Browser       = "browser"
)

// Tool is one entry under tools. Which fields it may set depends on its Type.
type Tool struct {
	Type        string `json:"type"`
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`

	Approval string `json:"approval,omitempty"` // "required" or "never"
	Rules    []Rule `json:"rules,omitempty"`
	Success  string `json:"success,omitempty"`

	Timeout     Duration `json:"timeout,omitzero"`
	Concurrency int      `json:"concurrency,omitempty"`

	BaseURL           string            `json:"base_url,omitempty"`
	Hosts             []string          `json:"hosts,omitempty"`
	Headers           map[string]string `json:"headers,omitempty"`
	Auth              *Auth             `json:"auth,omitempty"`
	IdempotencyHeader string            `json:"idempotency_header,omitempty"`

	OpenAPI    json.RawMessage            `json:"openapi,omitempty"`
	Operations []string                   `json:"operations,omitempty"`
	URL        string                     `json:"url,omitempty"`
	Tools      []string                   `json:"tools,omitempty"`
	Fixed      map[string]json.RawMessage `json:"fixed,omitempty"`
	ReadOnly   []string                   `json:"read_only,omitempty"`
	Writes     []string                   `json:"writes,omitempty"`

	Secrets    Secrets `json:"secrets,omitzero"`
	JavaScript Limits  `json:"javascript,omitzero"`
	Python     Limits  `json:"python,omitzero"`
}

// Rule is one line of a tool's rules.
type Rule struct {
	When   string `json:"when"`
	Then   string `json:"then"` // "allow", "ask" or "deny"
	Reason string `json:"reason,omitempty"`
}

// Auth is a way to authenticate other than a fixed header.
type Auth struct {
	Type string `json:"type"` // "basic", "query" or "oauth2"

	Username string `json:"username,omitempty"`
	Password string `json:"password,omitempty"`

	Name  string `json:"name,omitempty"`
	Value string `json:"value,omitempty"`

	TokenURL     string   `json:"token_url,omitempty"`
	ClientID     string   `json:"client_id,omitempty"`
	ClientSecret string   `json:"client_secret,omitempty"`
	Scopes       []string `json:"scopes,omitempty"`
	Audience     string   `json:"audience,omitempty"`
}

// Limits bounds one language's calls.
type Limits struct {
	Timeout  Duration `json:"timeout,omitzero"`
	MemoryMB int      `json:"memory_mb,omitempty"`
}

// Approvals says who decides, for how long, and who is told.
type Approvals struct {
	ExpiresIn Duration `json:"expires_in"`
	Approvers []string `json:"approvers,omitempty"`
	Notify    []Notify `json:"notify,omitempty"`
}

// Notify is a chat channel that is told of each approval.
type Notify struct {
	Type string `json:"type"` // "slack"
	URL  string `json:"url"`
}

// The events that a webhook may ask for.
const (
	RunFinished       = "run.finished"
	ApprovalRequested = "approval.requested"
	BatchRequested    = "batch.requested"
)

// Webhook is a receiver of signed events.
type Webhook struct {
	URL    string   `json:"url"`
	Secret string   `json:"secret"`
	Events []string `json:"events"`
}

// Schedule starts runs by the clock.
type Schedule struct {
	Name     string          `json:"name"`
	Cron     string          `json:"cron"`
	Timezone string          `json:"timezone,omitempty"`
	Prompt   string          `json:"prompt"`
	Input    json.RawMessage `json:"input,omitempty"`
}

// Duration is written as text: 90s, 24h, 7d.
type Duration struct{ time.Duration }

// Secrets is a list of names for code_execution, and a map from name to host
// for a browser.
type Secrets struct {
	Names []string
	Hosts map[string]string
}
