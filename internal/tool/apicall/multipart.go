package apicall

import (
	"fmt"
	"slices"

	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/outbound"
)

// encodeMultipart names fields as a form does, and loads the files among them.
func encodeMultipart(call tool.Input, object outbound.Object) (body []byte, contentType string, err error) {
	var parts outbound.Parts
	for _, member := range object {
		list, ok := member.Value.([]any)
		if !ok || slices.ContainsFunc(list, func(item any) bool { return isNested(item) && !outbound.IsUpload(item) }) {
			list = []any{member.Value}
		}
		for _, item := range list {
			if err := addParts(call, &parts, member.Name, item); err != nil {
				return nil, "", fmt.Errorf("multipart: %w", err)
			}
		}
	}
	return parts.Encode()
}

func addParts(call tool.Input, parts *outbound.Parts, name string, value any) error {
	if outbound.IsUpload(value) {
		part, err := outbound.Upload(call, name, value)
		if err != nil {
			return err
		}
		return parts.Add(part)
	}
	switch value := value.(type) {
	case nil:
	case outbound.Object:
		for _, member := range value {
			if err := addParts(call, parts, name+"["+member.Name+"]", member.Value); err != nil {
				return err
			}
		}
	case []any:
		for i, item := range value {
			if err := addParts(call, parts, fmt.Sprintf("%s[%d]", name, i), item); err != nil {
				return err
			}
		}
	default:
		return parts.Add(tool.Part{Name: name, Data: []byte(outbound.Text(value))})
	}
	return nil
}
