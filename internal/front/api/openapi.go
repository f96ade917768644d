package api

import (
	"cmp"
	"encoding/json"
	"net/http"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/front/service"
	"github.com/cordon/cordon/internal/tool"
)

type object = map[string]any

var pathParameter = regexp.MustCompile(`\{(\w+)\}`)

var queryParameters = map[string]object{
	"agent":   {"type": "string", "description": "Only this agent's."},
	"status":  {"type": "string", "enum": run.Statuses},
	"batches": {"type": "boolean", "description": "Only the first that waits of each batch."},
	"cursor":  {"type": "string", "description": "next_cursor from the page before."},
	"limit":   {"type": "integer", "minimum": 1, "maximum": 100, "default": 50},
	"wait":    {"type": "integer", "description": "Hold the reply for up to this many seconds (25 at most), until the run ends or waits for a person."},
	"since":   {"type": "integer", "description": "With wait: also reply once the run's revision is not this one."},
}

// fixedSchemas are those of types whose JSON does not follow from their fields.
var fixedSchemas = map[reflect.Type]object{
	reflect.TypeFor[json.RawMessage](): {},
	reflect.TypeFor[[]byte]():          {"type": "string", "contentEncoding": "base64"},
	reflect.TypeFor[time.Time]():       {"type": "string", "format": "date-time"},
	reflect.TypeFor[agent.Duration]():  {"type": "string", "examples": []string{"90s", "24h", "7d"}},
	reflect.TypeFor[agent.Secrets]():   {"type": []string{"array", "object"}},
	reflect.TypeFor[run.Status]():      {"type": "string", "enum": run.Statuses},
	reflect.TypeFor[run.CallStatus]():  {"type": "string", "enum": run.CallStatuses},
	reflect.TypeFor[run.Decision]():    {"type": "string", "enum": []run.Decision{run.Approve, run.Reject}},
	reflect.TypeFor[tool.Effect]():     {"type": "string", "enum": []tool.Effect{tool.None, tool.Read, tool.Write}},
}

// schemaNames are for types whose own names would mislead outside their packages.
var schemaNames = map[reflect.Type]string{
	reflect.TypeFor[run.Record]():      "Run",
	reflect.TypeFor[run.Verdict]():     "Gate",
	reflect.TypeFor[run.Error]():       "RunError",
	reflect.TypeFor[secret.Info]():     "Secret",
	reflect.TypeFor[service.Options](): "NewRun",
}

// document is the OpenAPI description of the routes.
var document = sync.OnceValue(func() object {
	schemas, paths := components{}, map[string]object{}
	for _, route := range routes {
		route.pattern = strings.Replace(route.pattern, "...}", "}", 1)
		method, path, _ := strings.Cut(route.pattern, " ")
		if paths[path] == nil {
			paths[path] = object{}
		}
		paths[path][strings.ToLower(method)] = schemas.operation(route)
	}
	for path, id := range map[string]string{"/healthz": "checkHealth", "/openapi.json": "getOpenAPI"} {
		paths[path] = object{"get": object{"operationId": id, "security": []any{}, "responses": object{"200": schemas.body("OK", json.RawMessage{})}}}
	}
	return object{
		"openapi":    "3.1.0",
		"info":       object{"title": "Cordon", "version": "1", "description": "Later releases may add fields to a reply, and never remove one."},
		"security":   []object{{"key": []any{}}},
		"paths":      paths,
		"components": object{"schemas": schemas, "securitySchemes": object{"key": object{"type": "http", "scheme": "bearer"}}},
	}
})

// components collects the named schemas.
type components map[string]object

func (c components) operation(route route) object {
	parameters := []object{}
	for _, match := range pathParameter.FindAllStringSubmatch(route.pattern, -1) {
		parameters = append(parameters, object{"name": match[1], "in": "path", "required": true, "schema": object{"type": "string"}})
	}
	for _, name := range route.query {
		parameters = append(parameters, object{"name": name, "in": "query", "schema": queryParameters[name]})
	}
	if route.status == http.StatusAccepted && !route.mayOmitBody {
		parameters = append(parameters, object{"name": "Idempotency-Key", "in": "header", "schema": object{"type": "string", "maxLength": 256}})
	}
	status := cmp.Or(route.status, http.StatusOK)
	operation := object{
		"operationId": route.id, "summary": route.summary, "description": "Needs the " + route.role + " role.", "parameters": parameters,
		"responses": object{
			strconv.Itoa(status): c.body(http.StatusText(status), route.gives),
			"303":                c.body("On AWS, a reply too large for Lambda. GET the Location within a minute, without your key.", nil),
			"default":            object{"description": "An error.", "content": object{problemType: object{"schema": c.schema(reflect.TypeFor[Problem]())}}},
		},
	}
	if route.takes != nil {
		operation["requestBody"] = object{"required": !route.mayOmitBody, "content": c.body("", route.takes)["content"]}
	}
	return operation
}

// either is a body of one of two types.
type either [2]any

func (c components) body(description string, sample any) object {
	body := object{"description": description}
	if f, ok := sample.(file); ok {
		body["content"] = object{f.mediaType: object{}}
	} else if both, ok := sample.(either); ok {
		body["content"] = object{"application/json": object{"schema": object{"anyOf": []object{c.schema(reflect.TypeOf(both[0])), c.schema(reflect.TypeOf(both[1]))}}}}
	} else if sample != nil {
		body["content"] = object{"application/json": object{"schema": c.schema(reflect.TypeOf(sample))}}
	}
	return body
}

func (c components) schema(t reflect.Type) object {
	if fixed, ok := fixedSchemas[t]; ok {
		return fixed
	}
	switch t.Kind() {
	case reflect.Pointer:
		return c.schema(t.Elem())
	case reflect.Slice:
		return object{"type": "array", "items": c.schema(t.Elem())}
	case reflect.Map:
		return object{"type": "object", "additionalProperties": c.schema(t.Elem())}
	case reflect.Struct:
		return c.structure(t)
	case reflect.String:
		return object{"type": "string"}
	case reflect.Bool:
		return object{"type": "boolean"}
	case reflect.Float64:
		return object{"type": "number"}
	default:
		return object{"type": "integer"}
	}
}

func (c components) structure(t reflect.Type) object {
	name := cmp.Or(schemaNames[t], t.Name())
	reference := object{"$ref": "#/components/schemas/" + name}
	if c[name] != nil {
		return reference
	}
	properties, required := object{}, []string{}
	schema := object{"type": "object", "properties": properties}
	isPage := strings.HasPrefix(name, "Page[")
	if !isPage {
		c[name] = schema
	}
	for _, field := range reflect.VisibleFields(t) {
		member, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous || member == "-" {
			continue
		}
		properties[member] = c.schema(field.Type)
		if options == "" {
			required = append(required, member)
		}
	}
	// An agent's stored form has every default filled in, and its file need not.
	if t.PkgPath() != reflect.TypeFor[agent.Agent]().PkgPath() {
		schema["required"] = required
	}
	if isPage {
		return schema
	}
	return reference
}
