package layout

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/tool"
)

// A query or a body with more fields than this, or a longer name, is one value.
const (
	maxFields = 200
	maxName   = 100
)

// request is a call, taken apart.
type request struct {
	call   Call
	index  int
	names  []string
	values map[string]Cell

	shape   string   // what a group must agree in
	address int      // how many of the names are the operation, method, host and path
	data    []string // those of the query and the body

	partial, hidden bool
}

func (r *request) value(name string) Cell {
	if value, ok := r.values[name]; ok {
		return value
	}
	return Absent
}

func (r *request) add(name string, value Cell) {
	r.names, r.values[name] = append(r.names, name), value
	r.noteHidden(name + value.Text)
}

// noteHidden is also given decoded text, since an escape can spell a hidden character.
func (r *request) noteHidden(s string) { r.hidden = r.hidden || strings.ContainsFunc(s, text.Hidden) }

func (r *request) addData(fields []Field) {
	for _, f := range fields {
		r.add(f.Name, f.Cell)
		r.data = append(r.data, f.Name)
	}
}

func takeApart(runID string, c Call) *request {
	r, req := &request{call: c, values: map[string]Cell{}}, c.Request
	address, fragment, hasFragment := strings.Cut(req.URL, "#")
	address, query, hasQuery := strings.Cut(address, "?")
	segments := strings.Split(address, "/")
	if len(segments) > 2 && strings.HasSuffix(segments[0], ":") && segments[1] == "" {
		segments = slices.Replace(segments, 0, 3, segments[0]+"//"+segments[2])
	}
	r.add("operation", word(req.Operation))
	r.add("method", word(req.Method))
	r.add("host", word(segments[0]))
	for i, segment := range segments[1:] {
		r.add(fmt.Sprint("path ", i+1), word(segment))
	}
	r.address = len(r.names)
	r.noteHidden(tool.UnescapeOnce(req.URL))

	if hasQuery {
		r.addData(formFields("query", query))
	}
	if hasFragment {
		r.add("fragment", quoted(fragment))
	}
	for _, name := range slices.Sorted(maps.Keys(req.Headers)) {
		value := quoted(req.Headers[name])
		if req.Headers[name] == runID+"-"+c.ID { // an idempotency key
			value = Cell{Text: runID + "-{id}"}
		}
		r.add("header."+word(name).Text, value)
	}
	r.addData(r.bodyFields())
	r.shape = fmt.Sprintf("%q %q %q %d %t", c.Tool, req.Type, req.Operation, r.address, len(req.Body) > 0)
	return r
}

func (r *request) bodyFields() []Field {
	req := r.call.Request
	var body string
	switch mediaType := tool.MediaType(req.Headers["Content-Type"]); {
	case len(req.Body) == 0:
		return nil
	case len(req.Parts) > 0:
		return r.partFields(req.Parts)
	case json.Unmarshal(req.Body, &body) != nil:
		r.partial = true
		return []Field{{"body", unshown(req.Body)}}
	case tool.HoldsJSON(mediaType, []byte(body)):
		var compact bytes.Buffer
		_ = json.Compact(&compact, []byte(body)) // it is valid
		if fields, ok := jsonFields(nil, "body", compact.Bytes()); ok {
			var decoded any
			_ = json.Unmarshal(compact.Bytes(), &decoded)
			r.noteHidden(fmt.Sprint(decoded))
			return fields
		}
	case mediaType == "application/x-www-form-urlencoded":
		r.noteHidden(tool.UnescapeOnce(body))
		return formFields("form", body)
	}
	return []Field{{"body as text", quoted(body)}}
}

// unshown describes a body that is abridged or is not text.
func unshown(body json.RawMessage) Cell {
	var b struct {
		run.Summary
		Base64 []byte
	}
	_ = json.Unmarshal(body, &b) // a record has no other form
	if b.Base64 != nil {
		b.Size, b.SHA256 = len(b.Base64), run.Digest(b.Base64)
	}
	why := "too large to show"
	if b.Sample == nil || string(b.Sample) == "null" {
		why = "not text"
	}
	return Cell{Text: fmt.Sprintf("(%s: %d bytes, SHA-256 %s)", why, b.Size, b.SHA256), Note: true}
}

var (
	plainKey = regexp.MustCompile(`^"[A-Za-z_$][\w$-]*"$`)

	// A plain word has no space, which all of our notes and marks have, and does
	// not open as a column's name in an address does.
	plainWord = regexp.MustCompile(`^[^\s"\\<{][^\s"\\<]*$`)

	// Text that only looks like a spelled-out character gets a backslash.
	lookalike = strings.NewReplacer("<U+", `\<U+`)
	escapes   = strings.NewReplacer("<U+", `\<U+`, `\`, `\\`, `"`, `\"`, "\n", `\n`, "\t", `\t`)
)

func quoted(s string) Cell { return Cell{Text: `"` + escapes.Replace(s) + `"`} }

// word leaves the quotes off where nothing can be mistaken.
func word(s string) Cell {
	if plainWord.MatchString(s) {
		return Cell{Text: s}
	}
	return quoted(s)
}

// escape encodes a value as the tools do.
func escape(s string) string {
	return strings.ReplaceAll(strings.ReplaceAll(url.QueryEscape(s), "+", "%20"), "%2C", ",")
}

// formFields takes a query or a form apart. A value is decoded, and quoted, only
// if it was encoded as escape does it: to some receivers, a+b is not a%20b.
func formFields(part, encoded string) (fields []Field) {
	times := map[string]int{}
	for pair := range strings.SplitSeq(encoded, "&") {
		name, raw, hasValue := strings.Cut(pair, "=")
		f := Field{Name: part + "." + word(name).Text}
		if times[name]++; times[name] > 1 {
			f.Name += fmt.Sprintf(" (%d)", times[name])
		}
		switch value, err := url.QueryUnescape(raw); {
		case !hasValue:
			f.Cell = Cell{Text: "(no value)", Note: true}
		case err == nil && utf8.ValidString(value) && escape(value) == raw:
			f.Cell = quoted(value)
		case plainWord.MatchString(raw):
			f.Text = raw
		}
		if f.Text == "" || len(fields) == maxFields || len(f.Name) > maxName {
			return []Field{{part + " as text", quoted(encoded)}}
		}
		fields = append(fields, f)
	}
	return fields
}

// jsonFields adds the values of compact JSON, as they are written, each named by
// its path. It fails if paths would not tell the whole: when a key is repeated.
func jsonFields(fields []Field, path string, value []byte) ([]Field, bool) {
	if len(fields) == maxFields || len(path) > maxName {
		return nil, false
	}
	object := value[0] == '{' && len(value) > len("{}")
	if !object && !bytes.HasPrefix(value, []byte("[{")) { // a plain list reads best whole
		return append(fields, Field{path, Cell{Text: lookalike.Replace(string(value))}}), true
	}
	decoder, seen := json.NewDecoder(bytes.NewReader(value)), map[json.Token]bool{}
	_, _ = decoder.Token() // the JSON is valid, here and below
	var ok bool
	for i := 0; decoder.More(); i++ {
		step := fmt.Sprintf("[%d]", i)
		if from := decoder.InputOffset(); object {
			key, _ := decoder.Token()
			if seen[key] {
				return nil, false
			}
			seen[key] = true
			written := strings.TrimPrefix(string(value[from:decoder.InputOffset()]), ",")
			if step = "[" + lookalike.Replace(written) + "]"; plainKey.MatchString(written) {
				step = "." + strings.Trim(written, `"`)
			}
		}
		var member json.RawMessage
		_ = decoder.Decode(&member)
		if fields, ok = jsonFields(fields, path+step, member); !ok {
			return nil, false
		}
	}
	return fields, true
}
