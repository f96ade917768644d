// Package mcp prepares calls to the tools of an MCP server. Its subpackage
// session lists those tools and sends the calls.
package mcp

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/outbound"
)

// Detail is the Detail of a [tool.Definition].
type Detail struct {
	// Digest covers the description and the schema that the server listed.
	Digest string `json:"digest"`

	// Fixed names those of the entry's fixed arguments that this tool takes.
	Fixed []string `json:"fixed,omitempty"`
}

// Prepare implements [tool.PrepareFunc].
func Prepare(call tool.Input) (tool.Request, error) {
	req := tool.Request{
		Type:      agent.MCP,
		Tool:      call.Spec.Name,
		Operation: call.Definition.Operation,
		Effect:    tool.Write, // whatever the server says of itself
		Method:    http.MethodPost,
		Headers:   map[string]string{},
	}
	if slices.Contains(call.Spec.ReadOnly, req.Operation) {
		req.Effect = tool.Read
	}
	maps.Copy(req.Headers, outbound.ShownHeaders(call.Spec))
	req.Headers["Content-Type"] = outbound.JSON

	var err error
	if req.Body, err = arguments(call); err != nil {
		return tool.Request{Effect: req.Effect}, err
	}
	if req.URL, err = checkedURL(call); err != nil {
		return tool.Request{Effect: req.Effect}, err
	}
	return req, nil
}

// arguments returns the model's arguments with the operator's added.
func arguments(call tool.Input) ([]byte, error) {
	var detail Detail
	if err := json.Unmarshal(call.Definition.Detail, &detail); err != nil {
		return nil, fmt.Errorf("read the stored definition of %s: %w", call.Definition.Name, err)
	}
	values, err := outbound.ParseArguments(call.Arguments)
	if err != nil {
		return nil, err
	}
	for _, member := range values {
		for fixed := range call.Spec.Fixed {
			if tool.SameField(member.Name, fixed) {
				return nil, fmt.Errorf("the operator sets the argument %.64q: leave it out", member.Name)
			}
		}
	}
	for _, name := range detail.Fixed {
		value, err := outbound.ParseJSON(call.Spec.Fixed[name])
		if err != nil {
			return nil, fmt.Errorf("fixed.%s: %w", name, err)
		}
		values = append(values, outbound.Member{Name: name, Value: value})
	}
	return outbound.EncodeJSON(values), nil
}

// checkedURL spares a person from approving a call that the guard would refuse.
func checkedURL(call tool.Input) (string, error) {
	shown, err := outbound.Shown(call.Spec.URL, call.SecretOrigin)
	if err != nil {
		return "", err
	}
	u, err := url.Parse(shown)
	if err != nil {
		return "", err
	}
	network := call.Network
	network.Hosts = []string{egress.HostOf(u)}
	return shown, network.CheckURL(u)
}
