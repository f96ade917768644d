package outbound

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// Object is a JSON object with its members in the order written. A map would
// lose it, and to some servers {"score":-1,"created":1} says what to sort by first.
type Object []Member

// Member is one name and value of an [Object].
type Member struct {
	Name  string
	Value any
}

// Index returns the place of a member, or -1.
func (o Object) Index(name string) int {
	return slices.IndexFunc(o, func(m Member) bool { return m.Name == name })
}

// Get returns the value of a member, or nil.
func (o Object) Get(name string) any {
	if i := o.Index(name); i >= 0 {
		return o[i].Value
	}
	return nil
}

// ParseJSON reads a value that is to be passed on, as an [Object], []any,
// string, json.Number, bool or nil. It refuses duplicate keys.
func ParseJSON(data []byte) (any, error) {
	if !json.Valid(data) { // which also bounds the depth
		return nil, errors.New("it is not one JSON value")
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return parseValue(decoder)
}

// ParseArguments is [ParseJSON] for a call's arguments.
func ParseArguments(data []byte) (Object, error) {
	value, err := ParseJSON(data)
	if err != nil {
		return nil, fmt.Errorf("reading the arguments: %w", err)
	}
	arguments, ok := value.(Object)
	if !ok {
		return nil, errors.New("the arguments must be a JSON object")
	}
	return arguments, nil
}

func parseValue(decoder *json.Decoder) (any, error) {
	token, err := decoder.Token()
	switch token {
	case json.Delim('['):
		list := []any{}
		for decoder.More() {
			item, err := parseValue(decoder)
			if err != nil {
				return nil, err
			}
			list = append(list, item)
		}
		_, err = decoder.Token()
		return list, err
	case json.Delim('{'):
		object, seen := Object{}, map[string]bool{}
		for decoder.More() {
			key, err := decoder.Token()
			if err != nil {
				return nil, err
			}
			name, _ := key.(string)
			if seen[name] {
				return nil, fmt.Errorf("duplicate key %.64q: give each key once", name)
			}
			value, err := parseValue(decoder)
			if err != nil {
				return nil, err
			}
			object, seen[name] = append(object, Member{name, value}), true
		}
		_, err = decoder.Token()
		return object, err
	default:
		return token, err
	}
}

// DecodeJSON decodes data whose order does not matter, keeping every digit of its numbers.
func DecodeJSON(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// EncodeJSON gives a value its one spelling, with no spaces and no needless
// escapes, so that a reader sees what a server will. A map's keys are sorted.
// An [Object] keeps its order, and cannot stand inside a map or a struct.
func EncodeJSON(value any) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	var write func(value any)
	each := func(brackets string, count int, item func(i int)) {
		out.WriteByte(brackets[0])
		for i := range count {
			if i > 0 {
				out.WriteByte(',')
			}
			item(i)
		}
		out.WriteByte(brackets[1])
	}
	write = func(value any) {
		switch value := value.(type) {
		case Object:
			each("{}", len(value), func(i int) {
				write(value[i].Name)
				out.WriteByte(':')
				write(value[i].Value)
			})
		case []any:
			each("[]", len(value), func(i int) { write(value[i]) })
		default:
			if err := encoder.Encode(value); err != nil {
				panic(fmt.Sprintf("outbound: a decoded value does not encode: %v", err))
			}
			out.Truncate(out.Len() - len("\n"))
		}
	}
	write(value)
	return out.Bytes()
}
