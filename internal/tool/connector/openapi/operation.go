package openapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/connector"
	"github.com/cordon/cordon/internal/tool/outbound"
)

// multiSegment is how GitHub marks a path parameter that may hold slashes.
const multiSegment = "x-multi-segment"

// maxParameters is several times what the largest real operations have.
const maxParameters = 1000

var (
	notInArgument = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)

	// reservedHeaders say who is asking, or change where a request goes or how
	// it is read. The model never sets them.
	reservedHeaders = regexp.MustCompile(`(?i)^(accept|accept-encoding|authorization|connection|content-(type|length|encoding)|cookie|expect|` +
		`forwarded|host|proxy-.*|te|trailer|transfer-encoding|upgrade|x-forwarded-.*|x-(http-)?method(-override)?|x-(original|rewrite)-url)$`)
)

// importer reads one operation for one entry.
type importer struct {
	converter
	spec agent.Tool

	operation  connector.Operation
	properties object // the arguments
	required   []any

	// fixed has, for each fixed value that was used, the schema that it must fit.
	fixed map[string]any
}

func (im *importer) read(op operation) error {
	im.operation = connector.Operation{Method: strings.ToUpper(op.method), Path: op.path}
	// Bodies on GET and HEAD have no defined meaning.
	if body := op.fields["requestBody"]; body != nil && op.method != "get" && op.method != "head" {
		if err := im.addBody(body); err != nil {
			return err
		}
	}
	parameters, err := im.listParameters(op)
	if err != nil {
		return err
	}
	for _, p := range parameters {
		if err := im.addParameter(p); err != nil {
			return err
		}
	}
	return im.err
}

// listParameters merges the operation's own over its path's. The template has
// the last word on which are in the path.
func (im *importer) listParameters(op operation) ([]object, error) {
	var inPath []string
	var merged []object
	for _, m := range connector.Placeholder.FindAllStringSubmatch(op.path, maxParameters+1) {
		inPath = append(inPath, m[1])
		merged = append(merged, object{"name": m[1], "in": connector.InPath, "schema": object{"type": "string"}})
	}
	declared := slices.Concat(asList(op.item["parameters"]), asList(op.fields["parameters"]))
	if count := len(merged) + len(declared); count > maxParameters {
		return nil, fmt.Errorf("it has %d parameters, and the limit is %d", count, maxParameters)
	}
	for _, value := range declared {
		p, err := im.document.follow(value)
		if err != nil {
			return nil, err
		}
		if p["name"] == nil {
			return nil, errors.New("a parameter has no name: give it one")
		}
		if p["in"] != connector.InPath || slices.Contains(inPath, outbound.Text(p["name"])) {
			merged = append(merged, p)
		}
	}
	var parameters []object
	position := map[[2]string]int{}
	for _, p := range merged {
		key := [2]string{asString(p["in"]), outbound.Text(p["name"])}
		if i, ok := position[key]; ok {
			parameters[i] = p
		} else {
			position[key], parameters = len(parameters), append(parameters, p)
		}
	}
	return parameters, nil
}

func (im *importer) addParameter(declared object) error {
	p := connector.Parameter{Name: outbound.Text(declared["name"]), In: asString(declared["in"])}
	required := isTrue(declared["required"]) || p.In == connector.InPath
	_, fixed := im.spec.Fixed[p.Name]
	switch p.In {
	case connector.InPath:
		p.Style = styleOf(declared, "simple")
		p.Slashes = takesSlashes(declared)
	case connector.InQuery:
		p.Style = styleOf(declared, "form")
		if im.spec.Auth != nil && im.spec.Auth.Name == p.Name {
			return nil
		}
	case connector.InHeader:
		p.Style = styleOf(declared, "simple")
		if im.setsHeader(p.Name) || reservedHeaders.MatchString(p.Name) {
			return nil
		}
	case "cookie":
		if required && !im.setsHeader("Cookie") {
			return fmt.Errorf("it requires the cookie %.64q: set Cookie under headers", p.Name)
		}
		return nil
	default:
		return fmt.Errorf("the parameter %.64q is in %.32q, which OpenAPI 3 does not have", p.Name, p.In)
	}

	source := declared["schema"]
	content := asObject(declared["content"])
	for _, mediaType := range slices.Sorted(maps.Keys(content)) {
		source = asObject(content[mediaType])["schema"]
		if tool.IsJSON(mediaType) {
			p.Style = connector.Style{Kind: connector.AsJSON}
			break
		}
	}
	if !fixed {
		p.Argument = im.argumentName(p)
		im.addArgument(p.Argument, im.convert(source, 0), asString(declared["description"]), required)
	} else if im.fixed[p.Name] == nil {
		im.fixed[p.Name] = object{} // it is sent as text, whatever its type
	}
	im.operation.Parameters = append(im.operation.Parameters, p)
	return nil
}

func (im *importer) setsHeader(name string) bool {
	_, set := outbound.ShownHeaders(im.spec)[http.CanonicalHeaderKey(name)]
	return set || strings.EqualFold(name, im.spec.IdempotencyHeader)
}

func takesSlashes(parameter object) bool {
	return isTrue(parameter[multiSegment]) || isTrue(parameter["allowReserved"])
}

func styleOf(declared object, usual string) connector.Style {
	style := connector.Style{Kind: cmp.Or(asString(declared["style"]), usual)}
	style.Explode = isTrue(declared["explode"]) || declared["explode"] == nil && style.Kind == "form"
	return style
}

// argumentName returns a free name that every provider accepts.
func (im *importer) argumentName(p connector.Parameter) string {
	const maxLength = 52 // leaves room in 64 to tell two apart
	name := p.Name
	if len(name) > 64 || name == "" || notInArgument.MatchString(name) {
		name = cmp.Or(strings.Trim(notInArgument.ReplaceAllString(name, "_"), "_"), p.In)
		name = name[:min(len(name), maxLength)]
	}
	stem := name[:min(len(name), maxLength)] + "_" + p.In
	for n := 1; im.properties[name] != nil; n++ {
		if name = stem; n > 1 {
			name += strconv.Itoa(n)
		}
	}
	return name
}

func (im *importer) addArgument(name string, schema any, description string, required bool) {
	if s, ok := schema.(object); ok && description != "" {
		s["description"] = shorten(description, maxPropertyDescription)
	}
	im.properties[name] = schema
	if required {
		im.required = append(im.required, name)
	}
}

func (im *importer) addBody(value any) error {
	declared, err := im.document.follow(value)
	content := asObject(declared["content"])
	if err != nil || len(content) == 0 {
		return err
	}
	offered := slices.Sorted(maps.Keys(content))
	chosen := slices.MinFunc(offered, func(a, b string) int { return preference(a) - preference(b) })
	media := asObject(content[chosen])
	body := &connector.Body{MediaType: chosen}
	var schema any = object{"type": "string", "description": "The body, as " + chosen + "."}

	switch preference(chosen) {
	case unsupportedBody:
		return fmt.Errorf("its body is %.100s, and only JSON, forms, text and multipart/form-data can be sent", strings.Join(offered, " or "))
	case textBody:
		if len(im.spec.Fixed) > 0 && im.hideFixed(im.convert(media["schema"], 0)) != nil {
			return fmt.Errorf("its body is %.100s, in which a fixed value cannot be set", chosen)
		}
	case multipartBody:
		schema = im.multipartSchema(media, body)
		body.Fixed = im.hideFixed(schema)
		body.Styles = formStyles(asObject(media["encoding"]))
	default:
		if preference(chosen) == anyBody {
			body.MediaType = outbound.JSON
		}
		schema = im.convert(media["schema"], 0)
		body.Fixed = im.hideFixed(schema)
		body.Styles = formStyles(asObject(media["encoding"]))
	}
	im.operation.Body = body
	im.addArgument(connector.BodyArgument, schema, asString(declared["description"]), isTrue(declared["required"]))
	return nil
}

// hideFixed removes the fixed properties from a body's schema, and names them.
func (im *importer) hideFixed(schema any) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(im.spec.Fixed)) {
		if property := hide(schema, name); property != nil {
			im.fixed[name], names = property, append(names, name)
		}
	}
	return names
}

func formStyles(encoding object) map[string]connector.Style {
	styles := map[string]connector.Style{}
	for name, value := range encoding {
		if declared := asObject(value); declared["style"] != nil || declared["explode"] != nil {
			styles[name] = styleOf(declared, "form")
		} else if tool.IsJSON(asString(declared["contentType"])) {
			styles[name] = connector.Style{Kind: connector.AsJSON}
		}
	}
	return styles
}

// The kinds of body, best first.
const (
	jsonBody = iota
	jsonLikeBody
	formBody
	anyBody
	textBody
	multipartBody
	unsupportedBody
)

func preference(contentType string) int {
	switch mediaType := tool.MediaType(contentType); {
	case mediaType == "*/*" || strings.HasPrefix(mediaType, "application/*"):
		return anyBody
	case mediaType == outbound.JSON:
		return jsonBody
	case tool.IsJSON(mediaType):
		return jsonLikeBody
	case mediaType == outbound.Form:
		return formBody
	case strings.HasPrefix(mediaType, "text/") && mediaType != "text/*" || strings.HasSuffix(mediaType, "xml"):
		return textBody
	case mediaType == tool.Multipart:
		return multipartBody
	default:
		return unsupportedBody
	}
}

// objectSchema returns the schema of an object that has only these properties.
func (im *importer) objectSchema(properties object, required []any) json.RawMessage {
	s := object{"type": "object", "properties": properties, "additionalProperties": false}
	if len(required) > 0 {
		s["required"] = required
	}
	if len(im.defs) > 0 {
		s["$defs"] = im.defs
	}
	return outbound.EncodeJSON(s)
}
