package run

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"unicode/utf8"

	"github.com/cordon/cordon/internal/base/text"
)

const (
	// MaxInline is the largest value that a record or the model gets whole.
	MaxInline = 16 << 10

	// maxDepth is the deepest value that is shown whole. A record or a webhook that
	// holds it is then within the 64 levels that the strictest JSON parsers take.
	maxDepth = 56

	sampleBytes = 2 << 10

	// A sampled object keeps its scalars, which hold totals and paging cursors,
	// until they fill scalarBytes.
	scalarBytes      = 8 << 10
	sampleStringSize = 512
)

// Value is stored bytes: in place if small, else in a blob.
type Value struct {
	Size   int             `json:"size"`
	SHA256 string          `json:"sha256"`
	Inline []byte          `json:"inline,omitempty"`
	Blob   string          `json:"blob,omitempty"`
	Sample json.RawMessage `json:"sample,omitempty"`
}

// IsZero reports whether there is no value, as opposed to an empty one.
func (v Value) IsZero() bool { return v.SHA256 == "" }

// Form is how bytes appear in JSON.
type Form string

// The forms. Bytes have no sample.
const (
	JSONForm  Form = "json"
	TextForm  Form = "text"
	BytesForm Form = "bytes"
)

// TextOrBytes returns the form of data that is not to be parsed.
func TextOrBytes(data []byte) Form {
	if utf8.Valid(data) {
		return TextForm
	}
	return BytesForm
}

// NewValue describes data. The caller stores a large one and sets Blob.
func NewValue(data []byte, form Form) Value {
	v := Value{Size: len(data), SHA256: Digest(data)}
	if len(data) <= MaxInline {
		v.Inline = data
	} else {
		v.Sample = sample(data, form, sampleBytes)
	}
	return v
}

// Digest returns the SHA-256 of data in hexadecimal.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// Summary stands for a value that is too large to show.
type Summary struct {
	Size   int             `json:"size"`
	SHA256 string          `json:"sha256"`
	Sample json.RawMessage `json:"sample"`
}

// Show returns the value if it is small and readable, or else its Summary.
func (v Value) Show(form Form) json.RawMessage {
	switch {
	case !v.Abridged(form):
		return Whole(v.Inline, form)
	case v.Sample == nil:
		v.Sample = sample(v.Inline, form, sampleBytes)
	}
	return JSON(Summary{v.Size, v.SHA256, asTextIfDeep(v.Sample)})
}

// Abridged reports whether Show gives a Summary.
func (v Value) Abridged(form Form) bool {
	return v.Size > MaxInline || form == BytesForm || form == JSONForm && tooDeep(v.Inline)
}

// Shallow returns a JSON value of any size as it is, or its Summary if it is too deep for a record.
func Shallow(value json.RawMessage) json.RawMessage {
	if tooDeep(value) {
		return NewValue(value, JSONForm).Show(JSONForm)
	}
	return value
}

func tooDeep(value []byte) bool {
	_, depth := text.MeasureJSON(value)
	return depth > maxDepth
}

func asTextIfDeep(sample json.RawMessage) json.RawMessage {
	if tooDeep(sample) {
		return JSON(string(sample))
	}
	return sample
}

// Whole returns all of data as a JSON value.
func Whole(data []byte, form Form) json.RawMessage {
	switch form {
	case JSONForm:
		return data
	case TextForm:
		return JSON(string(data))
	default:
		return JSON(map[string][]byte{"base64": data})
	}
}

// JSON encodes a value that cannot fail to encode, leaving <, > and & as they are.
func JSON(v any) json.RawMessage {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		panic(fmt.Sprintf("encoding %T: %v", v, err))
	}
	return bytes.TrimSuffix(b.Bytes(), []byte("\n"))
}

func sample(data []byte, form Form, budget int) json.RawMessage {
	switch form {
	case JSONForm:
		return sampleJSON(bytes.TrimSpace(data), budget, scalarBytes)
	case TextForm:
		return JSON(text.Cut(string(data[:min(len(data), budget+utf8.UTFMax)]), budget))
	default:
		return nil
	}
}

// sampleJSON shortens a valid JSON value to about budget bytes, and scalars more.
func sampleJSON(value []byte, budget, scalars int) json.RawMessage {
	const smallest = 96
	switch {
	case len(value) <= max(budget, 32):
		return value
	case value[0] == '{' && budget >= smallest:
		return sampleObject(value, budget, scalars)
	case value[0] == '[' && budget >= smallest:
		return sampleArray(value, budget)
	case value[0] == '"':
		var s string
		_ = json.Unmarshal(value, &s)
		return JSON(text.Cut(s, budget))
	default:
		return JSON(fmt.Sprintf("… %d bytes", len(value)))
	}
}

func sampleObject(value []byte, budget, scalars int) json.RawMessage {
	// Far more than a sample can hold. The rest are only counted.
	const maxCandidates = 2000
	members, total := map[string]json.RawMessage{}, 0
	var simple, nested []string
	for written, member := range parts(value) {
		keys := &simple
		if member[0] == '{' || member[0] == '[' {
			keys = &nested
		}
		if total++; len(*keys) < maxCandidates {
			key := keyOf(written)
			*keys, members[key] = append(*keys, key), member
		}
	}
	kept := map[string]json.RawMessage{}
	keep := func(keys []string, room, each int) {
		for _, key := range keys {
			if len(key) > room {
				continue
			}
			short := sampleJSON(members[key], each, each/2)
			if cost := len(key) + len(short) + len(`"":,`); cost <= room {
				kept[key] = short
				room -= cost
			}
		}
	}
	keep(simple, scalars, min(sampleStringSize, scalars/2))
	keep(nested, 2*budget, budget*3/4/max(len(nested), 1))
	if left := total - len(kept); left > 0 {
		kept["…"] = JSON(fmt.Sprintf("%d more members", left))
	}
	return JSON(kept)
}

// parts yields the members of a valid object, each with its key as written, or
// the items of a valid array. All are subslices of value.
func parts(value []byte) iter.Seq2[[]byte, json.RawMessage] {
	return func(yield func([]byte, json.RawMessage) bool) {
		var key []byte
		start, depth := 1, 0
		for i := 1; i < len(value); i++ {
			switch c := value[i]; {
			case c == '"':
				for i++; i < len(value) && value[i] != '"'; i++ {
					if value[i] == '\\' {
						i++
					}
				}
			case c == '{' || c == '[':
				depth++
			case depth > 0:
				if c == '}' || c == ']' {
					depth--
				}
			case c == ':':
				key, start = value[start:i], i+1
			case c == ',' || c == '}' || c == ']':
				if part := bytes.TrimSpace(value[start:i]); len(part) == 0 || !yield(key, part) {
					return
				}
				start = i + 1
			}
		}
	}
}

func keyOf(written []byte) (key string) {
	_ = json.Unmarshal(written, &key)
	return key
}

func sampleArray(value []byte, budget int) json.RawMessage {
	var kept []json.RawMessage
	room, total := budget, 0
	for _, item := range parts(value) {
		if total++; len(item) < room {
			kept = append(kept, item)
		} else if total == 1 {
			kept = append(kept, sampleJSON(item, budget/2, budget/2))
		}
		room -= len(item) + 1
	}
	if left := total - len(kept); left > 0 {
		kept = append(kept, JSON(fmt.Sprintf("… %d more items", left)))
	}
	return JSON(append([]json.RawMessage{}, kept...))
}

// WithMember returns a JSON object with one more member.
func WithMember(object json.RawMessage, name string, value json.RawMessage) json.RawMessage {
	open := bytes.TrimSpace(bytes.TrimSuffix(bytes.TrimSpace(object), []byte("}")))
	comma := []byte(",")
	if len(open) == 1 {
		comma = nil
	}
	return slices.Concat(open, comma, JSON(name), []byte(":"), bytes.TrimSpace(value), []byte("}"))
}
