package session

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/schema"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/mcp"
	"github.com/cordon/cordon/internal/tool/outbound"
)

const (
	maxTools            = 128 // OpenAI's limit for one request
	maxDescriptionBytes = 8 << 10
	maxNameBytes        = 128 // the protocol's

	// listTimeout bounds Define, for which a person is waiting.
	listTimeout = 30 * time.Second
)

// Define implements [tool.DefineFunc]. It asks the server for its tools.
func Define(ctx context.Context, spec agent.Tool, env tool.Env) (tool.Catalog, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	catalog, err := define(ctx, spec, env)
	if err != nil && errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
		err = errors.New("it timed out") // the tool's timeout has no say here
	}
	if err != nil {
		return tool.Catalog{}, fmt.Errorf("list the tools of the MCP server %s: %w", spec.Name, err)
	}
	return catalog, nil
}

func define(ctx context.Context, spec agent.Tool, env tool.Env) (tool.Catalog, error) {
	s, err := newSession(ctx, spec, env)
	if err != nil {
		return tool.Catalog{}, err
	}
	defer s.close()
	listed, err := s.start(ctx)
	if err != nil {
		return tool.Catalog{}, err
	}
	chosen, err := s.choose(spec, listed)
	if err != nil {
		return tool.Catalog{}, err
	}

	var catalog tool.Catalog
	unusedFixed := maps.Clone(spec.Fixed)
	for i, name := range tool.Names(spec.Name, chosen) {
		def, fixed, err := s.definition(spec, named(listed, chosen[i]))
		if err != nil {
			catalog.Warnings = append(catalog.Warnings, s.quote(fmt.Sprintf("%s: the tool %s is left out: %v", spec.Name, chosen[i], err)))
			continue
		}
		def.Name = name
		catalog.Definitions = append(catalog.Definitions, def)
		for _, argument := range fixed {
			delete(unusedFixed, argument)
		}
	}
	if len(catalog.Definitions) == 0 {
		return tool.Catalog{}, fmt.Errorf("it has no tool that can be used %q", catalog.Warnings)
	}
	if len(unusedFixed) > 0 {
		// A misspelt name would leave the real argument to the model.
		return tool.Catalog{}, fmt.Errorf("fixed sets %q, which none of the chosen tools takes: check the spelling", slices.Sorted(maps.Keys(unusedFixed)))
	}
	return catalog, nil
}

// choose returns the names of the tools that the entry asks for, sorted, so
// that an unchanged server gives an unchanged catalog.
func (s *session) choose(spec agent.Tool, listed []*sdk.Tool) ([]string, error) {
	var names []string
	for _, t := range listed {
		names = append(names, t.Name)
	}
	slices.Sort(names)
	names = slices.Compact(names)
	for _, name := range slices.Concat(spec.Tools, spec.ReadOnly) {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("it has no tool %q: it has %s", name, s.quote(strings.Join(names, ", ")))
		}
	}
	if len(spec.Tools) > 0 {
		names = slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(spec.Tools, name) })
	}
	if len(names) > maxTools {
		return nil, fmt.Errorf("it offers %d tools, and a model takes at most %d: name those that the agent needs under tools", len(names), maxTools)
	}
	return names, nil
}

func named(listed []*sdk.Tool, name string) []*sdk.Tool {
	return slices.DeleteFunc(slices.Clone(listed), func(t *sdk.Tool) bool { return t.Name != name })
}

// definition adapts the tool of one name, and says which fixed arguments it takes.
func (s *session) definition(spec agent.Tool, tools []*sdk.Tool) (def tool.Definition, fixed []string, err error) {
	t := tools[0]
	if len(tools) > 1 {
		return def, nil, fmt.Errorf("the server lists %d tools of that name", len(tools))
	}
	if t.Name == "" || len(t.Name) > maxNameBytes || text.Line(s.secrets.ScrubString(t.Name)) != t.Name {
		return def, nil, fmt.Errorf("its name is not 1 to %d bytes of visible text", maxNameBytes)
	}
	adapted, err := schema.ForModel(s.secrets.ScrubJSON(outbound.EncodeJSON(t.InputSchema)))
	if err != nil {
		return def, nil, err
	}
	if adapted, fixed, err = hideFixed(adapted, spec.Fixed); err != nil {
		return def, nil, err
	}
	description := strings.TrimSpace(spec.Description + "\n" + s.secrets.ScrubString(t.Description))
	detail, err := json.Marshal(mcp.Detail{Digest: digest(t), Fixed: fixed})
	return tool.Definition{
		Description: text.Cut(text.Visible(strings.ReplaceAll(description, "\r\n", "\n")), maxDescriptionBytes),
		Schema:      adapted,
		Tool:        spec.Name,
		Operation:   t.Name,
		Detail:      detail,
	}, fixed, err
}

// hideFixed takes the operator's arguments out of a schema, and names those that it had.
func hideFixed(adapted json.RawMessage, fixed map[string]json.RawMessage) (json.RawMessage, []string, error) {
	var root map[string]any
	if err := outbound.DecodeJSON(adapted, &root); err != nil {
		return nil, nil, err
	}
	properties, _ := root["properties"].(map[string]any)
	required, _ := root["required"].([]any)
	var hidden []string
	for _, name := range slices.Sorted(maps.Keys(fixed)) {
		if _, declared := properties[name]; declared || slices.Contains(required, any(name)) {
			hidden = append(hidden, name)
			delete(properties, name)
			required = slices.DeleteFunc(required, func(other any) bool { return other == name })
		}
	}
	if root["required"] = required; len(required) == 0 {
		delete(root, "required")
	}
	adapted, err := schema.ForModel(outbound.EncodeJSON(root))
	return adapted, hidden, err
}

// digest covers all that the model is told of a tool.
func digest(t *sdk.Tool) string {
	return fmt.Sprintf("%x", sha256.Sum256(outbound.EncodeJSON([]any{t.Description, t.InputSchema})))
}
