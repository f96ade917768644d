package openapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/schema"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/connector"
	"github.com/cordon/cordon/internal/tool/outbound"
)

const (
	// maxSchemaBytes is some 8,000 tokens for one tool, paid for in every turn.
	maxSchemaBytes = 32 << 10

	// maxDescription is within the strictest provider's limit of 1,024 characters.
	maxDescription = 1000
)

// depths are tried in turn, until an operation's schema fits.
var depths = []int{12, 8, 6, 4, 3, 2, 1, 0}

// Define is the tool.DefineFunc of connector. An operation that cannot be
// imported is an error if the entry names it, and otherwise a warning.
func Define(_ context.Context, spec agent.Tool, _ tool.Env) (tool.Catalog, error) {
	d, err := read(spec.OpenAPI)
	if err != nil {
		return tool.Catalog{}, err
	}
	chosen, err := d.choose(spec.Operations)
	if err != nil {
		return tool.Catalog{}, err
	}
	// A misspelt name under writes would leave a write ungated.
	for _, name := range slices.Concat(spec.ReadOnly, spec.Writes) {
		if !slices.ContainsFunc(chosen, func(op operation) bool { return op.named(name) }) {
			return tool.Catalog{}, fmt.Errorf("read_only or writes lists %q, which is not one of the connector's operations: %s", name, suggest(name, chosen))
		}
	}
	ids := make([]string, len(chosen))
	for i, op := range chosen {
		ids[i] = op.id
	}
	names := tool.Names(spec.Name, ids)

	var catalog tool.Catalog
	var firstProblem error
	unused := maps.Clone(spec.Fixed)
	for i, op := range chosen {
		def, im, err := d.define(spec, op, chosen[0])
		if err != nil {
			err = fmt.Errorf("operation %s: %w", text.Line(op.id), err)
			if len(spec.Operations) > 0 {
				return tool.Catalog{}, err
			}
			firstProblem = cmp.Or(firstProblem, err)
			catalog.Warnings = append(catalog.Warnings, "left out "+err.Error())
			continue
		}
		if err := im.checkFixed(); err != nil {
			return tool.Catalog{}, fmt.Errorf("operation %s: %w", text.Line(op.id), err)
		}
		for name := range im.fixed {
			delete(unused, name)
		}
		if im.maxDepth < depths[0] {
			catalog.Warnings = append(catalog.Warnings, fmt.Sprintf(
				"operation %s: its schema is over %d KB, so arguments are checked only %d levels deep", text.Line(op.id), maxSchemaBytes>>10, im.maxDepth+1))
		}
		def.Name = names[i]
		catalog.Definitions = append(catalog.Definitions, def)
	}
	if len(catalog.Definitions) == 0 {
		return tool.Catalog{}, firstProblem
	}
	if len(unused) > 0 {
		return tool.Catalog{}, fmt.Errorf("fixed has %q, but no operation has a parameter or a top-level body property of that name: correct or remove it",
			slices.Min(slices.Collect(maps.Keys(unused))))
	}
	return catalog, nil
}

// define imports one operation, with as deep a schema as fits.
func (d *document) define(spec agent.Tool, op, first operation) (tool.Definition, *importer, error) {
	baseURL, err := d.baseURL(spec, op, first)
	if err != nil {
		return tool.Definition{}, nil, err
	}
	for _, depth := range depths {
		im := &importer{
			converter: converter{document: d, maxDepth: depth, defs: object{}},
			spec:      spec, properties: object{}, fixed: object{},
		}
		if err := im.read(op); err != nil {
			return tool.Definition{}, nil, err
		}
		if im.copied > maxCopied {
			continue
		}
		arguments := im.objectSchema(im.properties, im.required)
		if len(arguments) > maxSchemaBytes {
			continue
		}
		def := tool.Definition{Tool: spec.Name, Operation: op.id, Description: describe(spec, op)}
		if def.Schema, err = schema.ForModel(arguments); err != nil {
			return tool.Definition{}, nil, err
		}
		im.operation.BaseURL = baseURL
		def.Detail, err = json.Marshal(im.operation)
		return def, im, err
	}
	return tool.Definition{}, nil, fmt.Errorf("even its top-level arguments make a schema of over %d KB: remove some from the document", maxSchemaBytes>>10)
}

func describe(spec agent.Tool, op operation) string {
	summary, description := asString(op.fields["summary"]), asString(op.fields["description"])
	if strings.HasPrefix(description, summary) {
		summary = ""
	}
	var lines []string
	for _, line := range []string{spec.Description, op.route(), summary, description} {
		if line = shorten(line, maxDescription); line != "" {
			lines = append(lines, line)
		}
	}
	return text.Cut(strings.Join(lines, "\n"), maxDescription)
}

// checkFixed checks the fixed values that go in a JSON body, where types matter.
func (im *importer) checkFixed() error {
	for _, name := range slices.Sorted(maps.Keys(im.fixed)) {
		value := im.spec.Fixed[name]
		if len(secret.Names(string(value))) > 0 {
			return fmt.Errorf("fixed.%s names a secret, but fixed values are shown in the record: use headers or auth", name)
		}
		if body := im.operation.Body; body == nil || !tool.IsJSON(body.MediaType) {
			continue
		}
		raw, err := schema.ForModel(im.objectSchema(object{"value": im.fixed[name]}, nil))
		if err != nil {
			return err
		}
		compiled, err := schema.Compile(raw)
		if err != nil {
			return err
		}
		if err := compiled.Validate(fmt.Appendf(nil, `{"value":%s}`, value)); err != nil {
			return fmt.Errorf("fixed.%s does not fit the body's schema: %w", name, err)
		}
	}
	return nil
}

// baseURL returns the document's server for an operation, or "" if the entry
// has its own. Credentials go to one origin only: that of the document's
// top-level server, or failing that, of the first operation's.
func (d *document) baseURL(spec agent.Tool, op, first operation) (string, error) {
	if spec.BaseURL != "" {
		return "", nil
	}
	server, err := serverOf(op.fields, op.item, d.root)
	if err != nil || spec.Auth == nil && len(spec.Headers) == 0 {
		return server, err
	}
	home, err := serverOf(d.root, first.fields, first.item)
	if err == nil && outbound.CheckOrigin(home, server) != nil {
		err = fmt.Errorf("its server is %s, but this connector's credentials are for %s: give it a connector of its own, with base_url", server, home)
	}
	return server, err
}

// serverOf returns the first server that any of these lists.
func serverOf(holders ...object) (string, error) {
	for _, holder := range holders {
		servers := asList(holder["servers"])
		if len(servers) == 0 {
			continue
		}
		server := asObject(servers[0])
		rawURL := serverURL(server)
		canonical, err := outbound.Shown(rawURL, "")
		if err != nil || strings.Contains(rawURL, "{") {
			return "", fmt.Errorf("the document's server %.200q is not a full URL: set base_url", asString(server["url"]))
		}
		return canonical, nil
	}
	return "", errors.New("the document names no server: set base_url")
}

// serverURL fills in the defaults of a server's variables.
func serverURL(server object) string {
	return connector.Placeholder.ReplaceAllStringFunc(asString(server["url"]), func(variable string) string {
		if value := asObject(asObject(server["variables"])[strings.Trim(variable, "{}")])["default"]; value != nil {
			return outbound.Text(value)
		}
		return variable
	})
}
