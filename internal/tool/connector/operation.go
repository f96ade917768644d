// Package connector turns a call of an imported OpenAPI operation into a
// request. Package openapi does the import, and outbound.Send the sending.
package connector

import (
	"slices"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/outbound"
)

// BodyArgument names the argument that holds a request's body.
const BodyArgument = "body"

// Operation is a definition's Detail: what is needed of the document to write
// a request. It is stored with the agent version.
type Operation struct {
	outbound.Server

	Method     string      `json:"method"`
	Path       string      `json:"path"` // a template, as in /orders/{id}
	Parameters []Parameter `json:"parameters,omitempty"`
	Body       *Body       `json:"body,omitempty"`
}

// The places where a parameter may go.
const (
	InPath   = "path"
	InQuery  = "query"
	InHeader = "header"
)

// Parameter is one value in the path, the query or a header.
type Parameter struct {
	Name string `json:"name"`
	In   string `json:"in"`

	// Argument is the name that the model uses. It is empty if the value is fixed.
	Argument string `json:"argument,omitempty"`

	Style

	// Slashes lets a value in the path hold them.
	Slashes bool `json:"slashes,omitempty"`
}

// Style is how a list or an object becomes text.
type Style struct {
	// Kind is one of OpenAPI's styles, or [AsJSON].
	Kind    string `json:"style,omitempty"`
	Explode bool   `json:"explode,omitempty"`
}

// AsJSON is the style of a value whose content is application/json.
const AsJSON = "json"

// Body describes a request's body.
type Body struct {
	MediaType string `json:"media_type"`

	// Styles has those of a form's fields that declare one.
	Styles map[string]Style `json:"styles,omitempty"`

	// NotFiles names the fields of a multipart body in which {"from": …} is only data.
	NotFiles []string `json:"not_files,omitempty"`

	// PartTypes has the content types that the document gives a multipart body's fields.
	PartTypes map[string]string `json:"part_types,omitempty"`

	// Fixed names the top-level properties whose values the entry gives.
	Fixed []string `json:"fixed,omitempty"`
}

// Route is the name that any operation goes by beside its id: GET /orders/{id}.
func (o Operation) Route() string { return o.Method + " " + o.Path }

// Effect is a read only for a GET, unless the entry says otherwise. If it says
// both, the operation is a write.
func (o Operation) Effect(spec agent.Tool, id string) tool.Effect {
	listed := func(names []string) bool { return slices.Contains(names, id) || slices.Contains(names, o.Route()) }
	if !listed(spec.Writes) && (o.Method == "GET" || listed(spec.ReadOnly)) {
		return tool.Read
	}
	return tool.Write
}
