package connector

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/outbound"
)

// Prepare is the tool.PrepareFunc of connector.
func Prepare(call tool.Input) (tool.Request, error) {
	var op Operation
	if err := json.Unmarshal(call.Definition.Detail, &op); err != nil {
		return tool.Request{}, fmt.Errorf("reading the definition of %s: %w", call.Definition.Name, err)
	}
	effect := op.Effect(call.Spec, call.Definition.Operation)
	req, err := op.prepare(call, effect)
	req.Effect = effect // so that the record counts a refused write as a write
	return req, err
}

func (o Operation) prepare(call tool.Input, effect tool.Effect) (tool.Request, error) {
	arguments, err := outbound.ParseArguments(call.Arguments)
	if err != nil {
		return tool.Request{}, err
	}
	fixed := map[string]any{}
	for name, raw := range call.Spec.Fixed {
		if fixed[name], err = outbound.ParseJSON(raw); err != nil {
			return tool.Request{}, fmt.Errorf("reading fixed.%s: %w", name, err)
		}
	}

	// Some documents tell operations apart by a fragment, which is never sent.
	template, _, _ := strings.Cut(o.Path, "#")
	draft := outbound.Draft{Effect: effect, Method: o.Method, URL: template, KeepEscapes: true, Headers: map[string]string{}}
	blank := template
	// The query has the fixed values first, and then the model's in its own order.
	asWritten := func(a, b Parameter) int { return arguments.Index(a.Argument) - arguments.Index(b.Argument) }
	for _, p := range slices.SortedStableFunc(slices.Values(o.Parameters), asWritten) {
		value := fixed[p.Name]
		if p.Argument != "" {
			value = arguments.Get(p.Argument)
		}
		if err := p.place(&draft, value, fixed); err != nil {
			return tool.Request{}, err
		}
		if p.In == InPath {
			blank = strings.ReplaceAll(blank, "{"+p.Name+"}", p.text(p.Name, oneSegment, verbatim))
		}
	}
	if o.Body != nil {
		body, contentType, err := o.Body.encode(call, arguments.Get(BodyArgument), fixed)
		if err != nil {
			return tool.Request{}, err
		}
		if len(body) > 0 {
			draft.Body, draft.Headers["Content-Type"] = body, contentType
		}
	}
	req, err := outbound.Prepare(call, draft)
	if err != nil || blank == template { // with no values in it, the path is the one that the operator chose
		return req, err
	}
	if err := o.checkRoute(call.Spec, call.Definition.Operation, draft.URL, blank); err != nil {
		return tool.Request{}, err
	}
	return req, nil
}

// place writes one parameter into a draft.
func (p Parameter) place(draft *outbound.Draft, value any, fixed map[string]any) error {
	switch {
	case p.In == InPath:
		segment, err := p.segment(value)
		draft.URL = strings.ReplaceAll(draft.URL, "{"+p.Name+"}", segment)
		return err
	case value == nil:
	case p.In == InHeader:
		draft.Headers[p.Name] = p.text(p.Name, value, verbatim)
	case p.In == InQuery:
		for _, field := range p.fields(p.Name, value) {
			if err := checkNotFixed(field.Name, fixed); err != nil && p.Argument != "" {
				return err
			}
			draft.Query = append(draft.Query, field)
		}
	}
	return nil
}

// segment writes a value for the path. It refuses one that would turn the
// request into another operation's: /orders/ for /orders/{id}, or on the many
// servers that unescape before they route, /orders/1%2Frefund.
func (p Parameter) segment(value any) (string, error) {
	// Some servers drop all that follows a semicolon.
	kept, _, _ := strings.Cut(tool.Unescape(strings.Join(items(value, false, verbatim), "")), ";")
	if strings.TrimSpace(kept) == "" {
		return "", fmt.Errorf("%s is part of the path and cannot be empty or start with a semicolon: give its value", cmp.Or(p.Argument, p.Name))
	}
	segment := p.text(p.Name, value, outbound.Escape)
	if p.Argument != "" && !p.Slashes && escapedSlash.MatchString(segment) {
		return "", fmt.Errorf("%s is one segment of the path and cannot hold a /: give only its own value", p.Argument)
	}
	return segment, nil
}

var escapedSlash = regexp.MustCompile(`%(25)*2[Ff]`)

func (b *Body) encode(call tool.Input, value any, fixed map[string]any) (body []byte, contentType string, err error) {
	object, isObject := value.(outbound.Object)
	for _, member := range object {
		if err := checkNotFixed(member.Name, fixed); err != nil {
			return nil, "", err
		}
	}
	isForm, isMultipart := tool.MediaType(b.MediaType) == outbound.Form, tool.MediaType(b.MediaType) == tool.Multipart
	if value != nil && !isObject && (isForm || isMultipart || len(b.Fixed) > 0) {
		return nil, "", errors.New("body must be a JSON object")
	}
	if len(b.Fixed) > 0 {
		for _, name := range b.Fixed {
			object = append(object, outbound.Member{Name: name, Value: fixed[name]})
		}
		value = object
	}
	switch {
	case value == nil:
	case isMultipart:
		return b.encodeMultipart(call, object, fixed)
	case isForm:
		body, err = b.encodeForm(object, fixed)
	case tool.IsJSON(b.MediaType):
		body = outbound.EncodeJSON(value)
	default:
		body = []byte(outbound.Text(value))
	}
	return body, b.MediaType, err
}

func (b *Body) encodeForm(object outbound.Object, fixed map[string]any) ([]byte, error) {
	var form []outbound.Field
	for _, member := range object {
		fields, _, err := b.formFields(member.Name, member.Value, fixed)
		if err != nil {
			return nil, err
		}
		form = append(form, fields...)
	}
	return []byte(outbound.EncodeForm(form)), nil
}

// formFields writes one property of a form or a multipart body, and says in which style.
func (b *Body) formFields(name string, value any, fixed map[string]any) ([]outbound.Field, Style, error) {
	style, declared := b.Styles[name]
	if value == nil {
		return nil, style, nil
	}
	if !declared {
		// OpenAPI's defaults: an object goes as JSON, and a list repeats its name.
		style = Style{Explode: true}
		if _, isObject := value.(outbound.Object); isObject {
			style = Style{Kind: AsJSON}
		}
	}
	fields := style.fields(name, value)
	for _, field := range fields {
		if err := checkNotFixed(field.Name, fixed); err != nil && !slices.Contains(b.Fixed, name) {
			return nil, style, err
		}
	}
	return fields, style, nil
}

// checkNotFixed refuses a name from the model that a server might read in
// place of a fixed one. An exploded object's keys are such names too.
func checkNotFixed(name string, fixed map[string]any) error {
	for reserved := range fixed {
		if tool.SameField(name, reserved) {
			return fmt.Errorf("%.64q is set by the operator: leave it out", name)
		}
	}
	return nil
}
