package agentfile

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/cordon/cordon/internal/config/yamljson"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/connector"
	"github.com/cordon/cordon/internal/tool/connector/openapi"
)

// openAPIBooleans are the keys under which a bare yes or no is not text.
var openAPIBooleans = []string{
	"required", "nullable", "deprecated", "explode", "allowReserved", "readOnly", "writeOnly",
	"additionalProperties", "uniqueItems", "exclusiveMinimum", "exclusiveMaximum",
}

// importOpenAPI inlines the chosen operations of a connector's document, and
// checks that they make tools.
func importOpenAPI(at place, t *agent.Tool) {
	document, ok := readOpenAPI(at.key("openapi"))
	if !ok {
		return
	}
	var err error
	if t.OpenAPI, err = openapi.Trim(document, t.Operations); err != nil {
		at.key("openapi").report(err)
		return
	}
	catalog, err := define(t)
	at.report(err)
	for _, warning := range catalog.Warnings {
		at.key("openapi").warnf("%s", warning)
	}
}

func readOpenAPI(at place) (document []byte, ok bool) {
	switch {
	case !at.given():
		at.errorf("is missing: name the OpenAPI document, such as ./shop.yaml")
		return nil, false
	case at.node.Kind == yamljson.Map:
		return decodeJSON(at), true
	case at.node.Kind != yamljson.String:
		at.errorf("must be the path of an OpenAPI document, or the document itself, not %s", describe(at.node))
		return nil, false
	}
	path, data, ok := readNamed(at, maxOpenAPIBytes)
	if !ok {
		return nil, false
	}
	document, err := yamljson.ToJSON(data, openAPIBooleans...)
	if err != nil {
		at.report(inFile(path, err))
	}
	return document, err == nil
}

// define does no I/O, so it needs no context and no environment.
func define(t *agent.Tool) (tool.Catalog, error) {
	return openapi.Define(context.Background(), *t, tool.Env{})
}

// connector lists the operations, and returns where they are sent.
func (e *explanation) connector(t *agent.Tool) string {
	catalog, err := define(t)
	if err != nil {
		e.line("Its document cannot be imported: %v", err)
	}
	var servers []string
	for _, def := range catalog.Definitions {
		var op connector.Operation
		if err := json.Unmarshal(def.Detail, &op); err != nil {
			e.line("%s cannot be read: %v", def.Operation, err)
			continue
		}
		server := e.address(cmp.Or(t.BaseURL, op.BaseURL), t.Name)
		if len(servers) == 0 || servers[len(servers)-1] != server {
			e.line("Calls only these operations at %s:", server)
			servers = append(servers, server)
		}
		e.line("  %-5s  %s (%s)", op.Effect(*t, def.Operation), op.Route(), def.Operation)
	}
	return join(slices.Compact(slices.Sorted(slices.Values(servers))), "and")
}
