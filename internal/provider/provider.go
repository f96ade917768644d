// Package provider is the contract between the turn loop and each model API.
package provider

import (
	"context"
	"encoding/json"
	"time"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/core/agent"
)

// Provider gets one reply. It makes one attempt, and the caller decides on
// another from the *Error. A pooled connection that has gone stale does not
// count as one. The same Request always yields the same bytes on the wire, and
// a longer one only appends: thinking blocks and prompt caches are bound to
// everything before them.
type Provider interface {
	Complete(ctx context.Context, req Request) (Reply, error)
}

// Open makes the Provider for a model. It does no network I/O, and fails with
// a message that names what to set if a key is missing or the guard refuses
// the endpoint's address.
type Open func(ctx context.Context, model agent.Model, env Env) (Provider, error)

// Env is what a provider may use to reach its model.
type Env struct {
	// Network has the operator's exceptions, and may have a pool. The provider
	// sets Hosts on its copy.
	Network egress.Policy

	// Key is model.api_key with its secret filled in or, where that is absent
	// and the endpoint is the provider's own, its usual variable.
	Key string
}

// Request is a whole conversation.
type Request struct {
	System string
	Tools  []Tool
	Prompt string
	Turns  []Turn
}

// Tool is a tool that the model may call.
type Tool struct {
	Name, Description string
	Schema            json.RawMessage
}

// Turn is an earlier reply and what was said back to it.
type Turn struct {
	Message json.RawMessage // Reply.Message

	// Results has an entry for each of the reply's calls, in order. A reply
	// without calls has Feedback instead.
	Results  []Result
	Feedback string
}

// Result is what became of one call. Its Text is never blank.
type Result struct {
	CallID  string
	Text    string
	IsError bool
}

// Reply is what the model said.
type Reply struct {
	// Message is the provider's own form of the reply, as received.
	Message json.RawMessage

	Text  string
	Calls []ToolUse
	Stop  Stop
	Usage Usage
}

// ToolUse is a tool call as the model wrote it: any part may be empty or malformed.
type ToolUse struct {
	ID, Name, Arguments string
}

// Stop is why a reply ended.
type Stop string

// The calls of a reply that is not Complete are never run.
const (
	Complete  Stop = "complete"
	Truncated Stop = "truncated" // at max_tokens or the context window
	Refused   Stop = "refused"   // by the model, a filter or a guardrail
	Malformed Stop = "malformed" // the provider says so, or gives no reason that is known
)

// Usage counts tokens. Input includes those read from and written to a cache,
// and Output those spent on thinking.
type Usage struct {
	Input, Output, CacheRead int64
}

// Error is a failed attempt.
type Error struct {
	Kind       ErrorKind
	Message    string
	RetryAfter time.Duration // if the server said
}

func (e *Error) Error() string { return e.Message }

// ErrorKind says whether another attempt could help. It is the run's error code.
type ErrorKind string

// The kinds of failure.
const (
	RateLimited ErrorKind = "model_rate_limited"
	Unavailable ErrorKind = "model_unavailable" // 5xx, a timeout, a broken connection or reply
	Rejected    ErrorKind = "model_rejected"    // a bad key or request: trying again will not help
)
