package openapi

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/tool/connector"
	"github.com/cordon/cordon/internal/tool/outbound"
)

// Trim returns a YAML or JSON document as JSON that holds only the named
// operations, or all if none is named, what their requests refer to, and the
// routes that those requests must keep off.
// [Define] gives the same tools for the result as for the whole.
func Trim(document []byte, operations []string) (json.RawMessage, error) {
	d, err := read(document)
	if err != nil {
		return nil, err
	}
	chosen, err := d.choose(operations)
	if err != nil {
		return nil, err
	}
	t := trimmer{document: d, queued: map[string]bool{}}
	paths := object{}
	for _, op := range chosen {
		if paths[op.path] == nil {
			paths[op.path] = t.pick(op.item, "parameters", "servers")
		}
		fields := t.pick(op.fields, "summary", "description", "parameters", "requestBody", "servers")
		fields["operationId"] = op.id
		asObject(paths[op.path])[op.method] = fields
	}
	trimmed := t.pick(d.root, "openapi", "servers")
	trimmed["info"] = t.pick(asObject(d.root["info"]), "title", "version")
	trimmed["paths"] = paths
	if trimmed[connector.RoutesKey], err = d.routes(chosen); err != nil {
		return nil, err
	}

	components := object{}
	for i := 0; i < len(t.queue); i++ {
		target, _ := d.lookUp(t.queue[i])
		kind, name := placeOf(t.queue[i])
		if components[kind] == nil {
			components[kind] = object{}
		}
		asObject(components[kind])[name] = t.copy(target)
		if t.copied > maxDocumentBytes {
			return nil, fmt.Errorf("the parts that the operations refer to are over %d MB: list fewer under operations", maxDocumentBytes>>20)
		}
	}
	if len(components) > 0 {
		trimmed["components"] = components
	}
	return outbound.EncodeJSON(trimmed), nil
}

type trimmer struct {
	document *document
	queue    []string // the references that were met
	queued   map[string]bool

	// copied is roughly in bytes. Parts may lie inside each other, so that
	// their copies outgrow the document.
	copied int
}

func (t *trimmer) pick(from object, keys ...string) object {
	picked := object{}
	for _, key := range keys {
		if value, ok := from[key]; ok {
			picked[key] = t.copy(value)
		}
	}
	return picked
}

// copy leaves out examples and extensions, and queues what value refers to.
func (t *trimmer) copy(value any) any {
	t.copied += 1 + len(asString(value))
	if list, ok := value.([]any); ok {
		copied := make([]any, len(list))
		for i, item := range list {
			copied[i] = t.copy(item)
		}
		return copied
	}
	original, ok := value.(object)
	if !ok {
		return value
	}
	copied := object{}
	for key, member := range original {
		t.copied += len(key)
		switch key {
		case "example", "examples", "externalDocs", "xml", "discriminator":
		case "enum", "const", "default": // data, in which any key may appear
			copied[key] = member
			t.copied += len(outbound.EncodeJSON(member))
		case "properties", "patternProperties", "content", "encoding", "variables": // their keys are names
			named := asObject(member)
			copied[key] = t.pick(named, slices.Collect(maps.Keys(named))...)
		case "$ref":
			copied[key] = t.refer(asString(member))
		default:
			if !strings.HasPrefix(key, "x-") || key == multiSegment {
				copied[key] = t.copy(member)
			}
		}
	}
	return copied
}

// refer returns the reference as it is in the trimmed document. A broken one
// stays as it is, for Define to report.
func (t *trimmer) refer(ref string) string {
	if _, err := t.document.lookUp(ref); err != nil {
		return ref
	}
	if !t.queued[ref] {
		t.queued[ref] = true
		t.queue = append(t.queue, ref)
	}
	kind, name := placeOf(ref)
	return "#/components/" + kind + "/" + name
}

var component = regexp.MustCompile(`^#/components/([\w-]+)/([\w.-]+)$`)

// placeOf says where under components a part goes. One from anywhere else, such
// as an operation that was not chosen, is given a place there.
func placeOf(ref string) (kind, name string) {
	if m := component.FindStringSubmatch(ref); m != nil {
		return m[1], m[2]
	}
	sum := sha256.Sum256([]byte(ref))
	return "x-parts", fmt.Sprintf("%x", sum[:8])
}
