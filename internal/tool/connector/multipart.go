package connector

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/outbound"
)

func (b *Body) encodeMultipart(call tool.Input, object outbound.Object, fixed map[string]any) (body []byte, contentType string, err error) {
	var parts outbound.Parts
	for _, member := range object {
		values, isList := member.Value.([]any)
		_, styled := b.Styles[member.Name]
		if !isList || styled && !slices.ContainsFunc(values, func(item any) bool { return b.isFile(member.Name, item) }) {
			values = []any{member.Value}
		}
		for _, value := range values {
			if err := b.addParts(call, &parts, member.Name, value, fixed); err != nil {
				return nil, "", err
			}
		}
	}
	return parts.Encode()
}

func (b *Body) isFile(name string, value any) bool {
	return outbound.IsUpload(value) && !slices.Contains(b.NotFiles, name)
}

func (b *Body) addParts(call tool.Input, parts *outbound.Parts, name string, value any, fixed map[string]any) error {
	if b.isFile(name, value) {
		part, err := outbound.Upload(call, name, value)
		if err != nil {
			return err
		}
		part.ContentType = b.partType(name, part.ContentType)
		return parts.Add(part)
	}
	fields, style, err := b.formFields(name, value, fixed)
	if err != nil {
		return err
	}
	var contentType string
	if style.Kind == AsJSON {
		contentType = outbound.JSON
	}
	for _, field := range fields {
		if err := parts.Add(tool.Part{Name: field.Name, ContentType: b.partType(name, contentType), Data: []byte(field.Value)}); err != nil {
			return err
		}
	}
	return nil
}

// partType is the type that the document gives a field, if it gives exactly
// one. Under a list or a wildcard, a part keeps its own.
func (b *Body) partType(name, own string) string {
	if declared := b.PartTypes[name]; !strings.Contains(declared, ",") && tool.IsPartType(tool.MediaType(declared)) {
		return tool.MediaType(declared)
	}
	return own
}
