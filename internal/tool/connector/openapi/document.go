// Package openapi imports OpenAPI 3.0 and 3.1 documents as connector tools.
//
// It reads only what a request needs, so that a fault elsewhere in a document
// does no harm. It never reads a file or the network, whatever a $ref says.
package openapi

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/config/yamljson"
	"github.com/cordon/cordon/internal/tool/outbound"
)

const (
	maxDocumentBytes = 32 << 20

	// maxOperations is the most tools that every provider accepts in a request.
	maxOperations = 128

	// maxRefChain ends references that only lead to each other.
	maxRefChain = 32
)

var methods = []string{"get", "put", "post", "delete", "options", "head", "patch"}

type object = map[string]any

// document is a decoded OpenAPI document.
type document struct {
	root       object
	operations []operation // by path
	unread     error       // why the first path that was left out could not be read
}

type operation struct {
	id     string
	method string // in lower case
	path   string
	item   object // the path's parameters and servers
	fields object
}

func (o operation) route() string { return strings.ToUpper(o.method) + " " + o.path }

func (o operation) named(name string) bool { return name == o.id || name == o.route() }

func read(file []byte) (*document, error) {
	if len(file) > maxDocumentBytes {
		return nil, fmt.Errorf("the OpenAPI document has %d bytes, and the limit is %d MB: remove the paths that the agent does not need", len(file), maxDocumentBytes>>20)
	}
	data, err := yamljson.ToJSON(file)
	if err != nil {
		return nil, err
	}
	d := new(document)
	if err := outbound.DecodeJSON(data, &d.root); err != nil || d.root["openapi"] == nil && d.root["swagger"] == nil {
		return nil, errors.New(`this is not an OpenAPI document: it has no "openapi" field at its top`)
	}
	if d.root["openapi"] == nil {
		return nil, errors.New("this is a Swagger 2.0 document: convert it to OpenAPI 3.0 or 3.1, for example with swagger2openapi")
	}
	if version := outbound.Text(d.root["openapi"]); !supported.MatchString(version) {
		return nil, fmt.Errorf("the document is OpenAPI %.16q: only 3.0 and 3.1 are supported", version)
	}
	d.listOperations()
	if len(d.operations) == 0 {
		return nil, cmp.Or(d.unread, errors.New("the document has no operations under paths"))
	}
	return d, nil
}

var (
	supported = regexp.MustCompile(`^3\.[01]($|\.)`)
	notAWord  = regexp.MustCompile(`[^A-Za-z0-9]+`)
)

// listOperations gives an operation whose id is missing or shared one that is
// made of its method and path.
func (d *document) listOperations() {
	paths := asObject(d.root["paths"])
	uses := map[string]int{}
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		item, err := d.follow(paths[path])
		if !strings.HasPrefix(path, "/") {
			err = errors.New("it must start with /")
		}
		if err != nil {
			if d.unread == nil && !strings.HasPrefix(path, "x-") {
				d.unread = fmt.Errorf("the path %.200q cannot be read: %w", path, err)
			}
			continue
		}
		for _, method := range methods {
			fields := asObject(item[method])
			if fields == nil {
				fields = asObject(item[strings.ToUpper(method)])
			}
			if fields != nil {
				id := asString(fields["operationId"])
				uses[id]++
				d.operations = append(d.operations, operation{id, method, path, item, fields})
			}
		}
	}
	for i, op := range d.operations {
		if op.id != "" && uses[op.id] == 1 {
			continue
		}
		id := strings.TrimRight(notAWord.ReplaceAllString(op.method+op.path, "_"), "_")
		if uses[id]++; uses[id] > 1 {
			id = op.route()
		}
		d.operations[i].id = id
	}
}

// choose returns the operations of those names, or all if there are none.
func (d *document) choose(names []string) ([]operation, error) {
	var chosen []operation
	for _, name := range names {
		i := slices.IndexFunc(d.operations, func(op operation) bool { return op.named(name) })
		if i < 0 && d.unread != nil {
			return nil, fmt.Errorf("found no operation %q (%s), and %w", name, suggest(name, d.operations), d.unread)
		} else if i < 0 {
			return nil, fmt.Errorf("the document has no operation %q: %s", name, suggest(name, d.operations))
		}
		if !slices.ContainsFunc(chosen, func(op operation) bool { return op.named(name) }) {
			chosen = append(chosen, d.operations[i])
		}
	}
	if len(names) == 0 {
		if d.unread != nil {
			return nil, fmt.Errorf("%w, or list under operations those that the agent needs", d.unread)
		}
		chosen = d.operations
	}
	if len(chosen) > maxOperations {
		return nil, fmt.Errorf("that makes %d operations, and the limit is %d: list under operations those that the agent needs", len(chosen), maxOperations)
	}
	return chosen, nil
}

// suggest names the operations that share the most three-letter runs with name.
func suggest(name string, operations []operation) string {
	const shown = 5
	name = strings.ToLower(name[:min(len(name), 200)])
	ids := make([]string, len(operations))
	score := map[string]int{}
	for i, op := range operations {
		ids[i], score[op.id] = op.id, -len(op.id)
		known := strings.ToLower(op.id + " " + op.route())
		for j := 3; j <= len(name); j++ {
			if strings.Contains(known, name[j-3:j]) {
				score[op.id] += 100
			}
		}
	}
	slices.SortStableFunc(ids, func(a, b string) int { return score[b] - score[a] })
	return fmt.Sprintf("the nearest are %q", ids[:min(len(ids), shown)])
}

// lookUp returns what a reference points at.
func (d *document) lookUp(ref string) (any, error) {
	if ref == "" {
		return nil, errors.New("a $ref is empty: in YAML, put quotes around a value that starts with #")
	}
	pointer, ok := strings.CutPrefix(ref, "#/")
	if !ok {
		return nil, fmt.Errorf("$ref %.200q is outside the document, and is never fetched: bundle the document into one file", ref)
	}
	if unescaped, err := url.PathUnescape(pointer); err == nil {
		pointer = unescaped
	}
	var at any = d.root
	for step := range strings.SplitSeq(pointer, "/") {
		list, _ := at.([]any)
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(list) {
			at = list[i]
		} else {
			at = asObject(at)[pointerEscapes.Replace(step)]
		}
	}
	if at == nil {
		return nil, fmt.Errorf("$ref %.200q points at nothing: correct it", ref)
	}
	return at, nil
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// follow returns the object that a value is or refers to.
func (d *document) follow(value any) (object, error) {
	for range maxRefChain {
		ref, ok := asObject(value)["$ref"]
		if !ok {
			return asObject(value), nil
		}
		var err error
		if value, err = d.lookUp(asString(ref)); err != nil {
			return nil, err
		}
	}
	return nil, errors.New("a $ref leads only back to itself: correct it")
}

func asObject(value any) object {
	o, _ := value.(object)
	return o
}

func asList(value any) []any {
	list, _ := value.([]any)
	return list
}

func asString(value any) string {
	s, _ := value.(string)
	return s
}

// isTrue reads a flag as people write one, in YAML 1.1 or in quotes.
func isTrue(value any) bool {
	return value == true || slices.Contains([]string{"true", "yes"}, strings.ToLower(asString(value)))
}
