// Package tool is the contract between the turn loop and each type of tool.
//
// A tool has two halves. Prepare is pure: arguments in, the final request out.
// Send does the I/O. The gate, the dry run, the approval page and apply work on
// the prepared [Request] and know nothing of tool types.
package tool

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/secret"
)

const (
	// MaxResultBytes bounds a response after decompression.
	MaxResultBytes = 32 << 20

	// MaxValues is the most JSON values that are parsed at once. Each can take
	// some hundreds of bytes, however few it had as text.
	MaxValues = 500_000

	// SendTimeout bounds one Send, unless its entry or its Kind says otherwise.
	SendTimeout = 30 * time.Second
)

// Effect is what a call does to the world.
type Effect string

// The effects. The gate treats anything unrecognised as a write.
const (
	None  Effect = "none"
	Read  Effect = "read"
	Write Effect = "write"
)

// Definition is one tool as the model sees it. It is stored with the agent
// version, and a run keeps the ones that it began with.
type Definition struct {
	Name        string          `json:"name"` // matches [A-Za-z0-9_-]{1,64}
	Description string          `json:"description"`
	Schema      json.RawMessage `json:"schema"` // JSON Schema of the arguments

	// Tool names the agent's entry. Operation is the original name of a
	// connector's operation or of an MCP server's tool.
	Tool      string `json:"tool"`
	Operation string `json:"operation,omitempty"`

	// Detail is whatever else this type needs to prepare and send.
	Detail json.RawMessage `json:"detail,omitempty"`
}

// Catalog is what one entry of the agent file offers.
type Catalog struct {
	Definitions []Definition `json:"definitions"`
	Warnings    []string     `json:"warnings,omitempty"`
}

// Input is the input of Prepare.
type Input struct {
	Spec       agent.Tool
	Definition Definition

	// Arguments is a JSON object with no duplicate keys that fits Definition.Schema.
	Arguments json.RawMessage

	// Key is unique to this call of this run, for use as an idempotency key.
	Key string

	// SecretOrigin is the scheme and host of a base_url or url that is a
	// secret. It is empty in a dry run that lacks the secret.
	SecretOrigin string

	// Network is for the guard's pure checks. Its Hosts are empty.
	Network egress.Policy

	// Artifact returns that of a call that has ended, or the run's file of that name.
	Artifact func(id string) (Artifact, error)
}

// Request is a prepared call: exactly what will be sent, but for the values of
// secrets. Its JSON is what is stored, digested, shown and approved.
type Request struct {
	Type      string `json:"type"`
	Tool      string `json:"tool"`
	Operation string `json:"operation,omitempty"`
	Effect    Effect `json:"effect"`

	// Rules see the host, path and query of URL, and Body as parsed by its
	// Content-Type. An MCP call is a POST whose Body is its arguments. A
	// browser call is a GET, or with steps a POST whose Body is {"steps": […]}.
	Method string `json:"method"`
	URL    string `json:"url"`
	Body   []byte `json:"body,omitempty"`

	// Headers has canonical names. Send never fills in a ${secret:NAME} that
	// it finds here, since the model may have written it: credentials come
	// from the agent's entry, and appear here only to be shown.
	Headers map[string]string `json:"headers,omitempty"`

	// Idempotent says that Headers carries an idempotency key, so that the
	// request may be sent again if its outcome is lost.
	Idempotent bool `json:"idempotent,omitempty"`

	// Detail is whatever else this type needs to send.
	Detail json.RawMessage `json:"detail,omitempty"`
}

// Artifact is the part of a result that code can read and body_from can send.
// Text is UTF-8.
type Artifact struct {
	MediaType string `json:"media_type"`
	Data      []byte `json:"data"`

	// Binary says that Data is not to be shown as text, even if it is valid UTF-8.
	Binary bool `json:"binary,omitempty"`

	// ValidJSON says that Data has been checked, which is slow. Whoever changes Data clears it.
	ValidJSON bool `json:"-"`
}

// File is named data.
type File struct {
	Name string `json:"name"`
	Data []byte `json:"data"`
}

// Status is how a Send ended.
type Status string

// A Send is Failed only if the server answered, or surely got nothing.
// Anything between is Unknown. Denied is the guard's refusal.
const (
	Succeeded Status = "succeeded"
	Failed    Status = "failed"
	Unknown   Status = "unknown"
	Denied    Status = "denied"
)

// GatewayLost reports whether an HTTP status says that a gateway lost its own
// server's answer, and so knows no more of a write than we do.
func GatewayLost(status int) bool {
	return status == http.StatusBadGateway || status == http.StatusGatewayTimeout
}

// Outcome is the result of Send. The caller scrubs all of it with Env.Secrets.
type Outcome struct {
	Status Status `json:"status"`
	Reason string `json:"reason,omitempty"` // why it did not succeed, or a note; the model reads it

	// Result is a JSON object, set only if the server answered. Artifact, if
	// any, is shown as its member named ArtifactField: parsed if it is JSON,
	// as a string if it is text. A tool's success expression sees the whole.
	Result        json.RawMessage `json:"result,omitempty"`
	Artifact      *Artifact       `json:"artifact,omitempty"`
	ArtifactField string          `json:"artifact_field,omitempty"`

	// Attachments, such as screenshots, are kept on the run for people.
	Attachments []Artifact `json:"attachments,omitempty"`

	// Files are those that code saved.
	Files []File `json:"files,omitempty"`

	// Addresses are the IP:PORT pairs that connections were pinned to.
	Addresses []string `json:"addresses,omitempty"`

	// Redirects are the URLs that the call went on to, in order, as they may be
	// shown: at most 5, or a browser's 64, of about 2 KB each.
	Redirects []string `json:"redirects,omitempty"`

	// Session, if set, is given to this tool's next Send in this run. It never
	// appears in the record.
	Session []byte `json:"session,omitempty"`
}

// Env is what a tool may use to reach the outside.
type Env struct {
	// Network has the operator's exceptions. The tool sets Hosts on its copy.
	Network egress.Policy
	Secrets *secret.Vault
	Session []byte

	// Approved says that a person was asked about this call.
	Approved bool
}

// Pinned reports whether rules or a person have judged a call by its URL. A
// redirect would then lead to one that they have not seen.
func Pinned(spec agent.Tool, env Env) bool { return len(spec.Rules) > 0 || env.Approved }

// DefineFunc lists what an entry offers. Only an MCP server's does I/O.
type DefineFunc func(ctx context.Context, spec agent.Tool, env Env) (Catalog, error)

// PrepareFunc turns arguments into the final request. An *egress.Refusal ends
// the call denied and any other error ends it invalid; the model reads the
// message, so it says what to change.
type PrepareFunc func(call Input) (Request, error)

// SendFunc sends a prepared request within ctx's deadline: at most once, unless it
// is a read that nobody was asked about.
type SendFunc func(ctx context.Context, spec agent.Tool, def Definition, req Request, env Env) Outcome
