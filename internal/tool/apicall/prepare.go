package apicall

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/schema"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/outbound"
)

const plainText = "text/plain; charset=utf-8"

var methods = []string{"GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"}

type arguments struct {
	Method, URL, BodyFrom  string
	Query, Form, Multipart outbound.Object
	Body                   any
}

// readArguments leaves the check of their types to the schema.
func readArguments(data []byte) (args arguments, err error) {
	given, err := outbound.ParseArguments(data)
	args.Method, _ = given.Get("method").(string)
	args.URL, _ = given.Get("url").(string)
	args.BodyFrom, _ = given.Get("body_from").(string)
	args.Query, _ = given.Get("query").(outbound.Object)
	args.Form, _ = given.Get("form").(outbound.Object)
	args.Multipart, _ = given.Get("multipart").(outbound.Object)
	args.Body = given.Get("body")
	return args, err
}

// Prepare is the tool.PrepareFunc of api_call.
func Prepare(call tool.Input) (tool.Request, error) {
	args, err := readArguments(call.Arguments)
	if err != nil {
		return tool.Request{}, err
	}
	draft := outbound.Draft{
		Effect: tool.Write,
		Method: strings.ToUpper(strings.TrimSpace(args.Method)),
		URL:    args.URL,
		Query:  fields(args.Query),
	}
	if !slices.Contains(methods, draft.Method) {
		return tool.Request{}, fmt.Errorf("method is %.32q: use one of %s", args.Method, strings.Join(methods, ", "))
	}
	if draft.Method == http.MethodGet {
		draft.Effect = tool.Read
	}
	req, err := prepare(call, args, draft)
	req.Effect = draft.Effect // so that the record counts a refused write as a write
	return req, err
}

func prepare(call tool.Input, args arguments, draft outbound.Draft) (tool.Request, error) {
	// Models fill unused arguments with empty values.
	bodiless := draft.Method == http.MethodGet || draft.Method == http.MethodHead
	if object, ok := args.Body.(outbound.Object); args.Body == "" || ok && len(object) == 0 && (bodiless || len(args.Form) > 0 || len(args.Multipart) > 0 || args.BodyFrom != "") {
		args.Body = nil
	}
	given := slices.DeleteFunc([]bool{args.Body != nil, len(args.Form) > 0, len(args.Multipart) > 0, args.BodyFrom != ""}, func(set bool) bool { return !set })
	switch {
	case len(given) == 0:
		return outbound.Prepare(call, draft)
	case bodiless:
		return tool.Request{}, fmt.Errorf("a %s request has no body: put its parameters in query, or use POST", draft.Method)
	case len(given) > 1:
		return tool.Request{}, errors.New("give only one of body, form, multipart and body_from")
	}
	body, contentType, err := encodeBody(call, args)
	if err != nil {
		return tool.Request{}, err
	}
	if contentType != "" {
		draft.Body, draft.Headers = body, map[string]string{"Content-Type": contentType}
	}
	return outbound.Prepare(call, draft)
}

// encodeBody returns the body with its Content-Type, which is the entry's if
// it sets one.
func encodeBody(call tool.Input, args arguments) (body []byte, contentType string, err error) {
	declared := outbound.ShownHeaders(call.Spec)["Content-Type"]
	if object, ok := args.Body.(outbound.Object); ok && tool.MediaType(declared) == outbound.Form {
		args.Form = object
	}
	if object, ok := args.Body.(outbound.Object); ok && tool.MediaType(declared) == tool.Multipart {
		return encodeMultipart(call, object)
	}
	if len(args.Multipart) > 0 {
		if declared != "" && tool.MediaType(declared) != tool.Multipart {
			return nil, "", fmt.Errorf("this API takes %s: use body instead of multipart", declared)
		}
		return encodeMultipart(call, args.Multipart)
	}
	if args.BodyFrom != "" {
		artifact, err := call.Artifact(args.BodyFrom)
		if err != nil {
			return nil, "", fmt.Errorf("body_from: %w", err)
		}
		if artifact.MediaType == "text/plain" {
			artifact.MediaType = plainText
		}
		contentType, err = labelText(artifact.Data, declared, cmp.Or(artifact.MediaType, "application/octet-stream"))
		return artifact.Data, contentType, err
	}
	if len(args.Form) > 0 {
		if declared != "" && tool.MediaType(declared) != outbound.Form {
			return nil, "", fmt.Errorf("this API takes %s: use body instead of form", declared)
		}
		form := fields(args.Form)
		return []byte(outbound.EncodeForm(form)), cmp.Or(declared, outbound.Form), nil
	}
	value := args.Body
	if text, ok := value.(string); ok {
		contentType, err = labelText([]byte(text), declared, plainText)
		if err != nil || !tool.IsJSON(contentType) {
			return []byte(text), contentType, err
		}
		if value, err = outbound.ParseJSON([]byte(text)); err != nil {
			return nil, "", err
		}
	}
	return outbound.EncodeJSON(value), cmp.Or(declared, outbound.JSON), nil
}

// labelText chooses the Content-Type of a body given as bytes. Many servers
// read JSON whatever its label, so what looks like JSON is labelled so, and
// rules read it too.
func labelText(body []byte, declared, fallback string) (string, error) {
	contentType := cmp.Or(declared, fallback)
	if declared == "" && !tool.IsJSON(fallback) {
		// Text that opens an object and is not JSON is refused below, since a lax server may still read it.
		opensObject := bytes.HasPrefix(bytes.TrimLeft(body, " \t\r\n\uFEFF"), []byte("{"))
		if opensObject && tool.MediaType(fallback) == "text/plain" || tool.HoldsJSON(fallback, body) {
			contentType = outbound.JSON
		}
	}
	if tool.IsJSON(contentType) {
		if err := schema.CheckJSON(body); err != nil {
			return "", fmt.Errorf("the body must be one JSON value, such as an object: %w", err)
		}
	}
	return contentType, nil
}

// fields flattens a query or a form. A list of plain values repeats its name.
func fields(object outbound.Object) []outbound.Field {
	var all []outbound.Field
	for _, member := range object {
		list, ok := member.Value.([]any)
		if !ok || slices.ContainsFunc(list, isNested) {
			list = []any{member.Value}
		}
		for _, item := range list {
			all = append(all, outbound.Flatten(member.Name, item)...)
		}
	}
	return all
}

func isNested(value any) bool {
	switch value.(type) {
	case outbound.Object, []any:
		return true
	default:
		return false
	}
}
