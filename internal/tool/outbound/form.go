package outbound

import (
	"strconv"
	"strings"
)

// The media types of the bodies that rules can read.
const (
	JSON = "application/json"
	Form = "application/x-www-form-urlencoded"
)

// Field is one name and value of a query or a form, unescaped.
type Field struct{ Name, Value string }

// EncodeForm joins fields into a body, in their order.
func EncodeForm(fields []Field) string { return encodeFields(fields, "[]") }

// encodeQuery also escapes brackets, which some servers refuse in a URL.
func encodeQuery(fields []Field) string { return encodeFields(fields, "") }

func encodeFields(fields []Field, keepInNames string) string {
	pairs := make([]string, len(fields))
	for i, field := range fields {
		pairs[i] = escape(field.Name, keepInNames) + "=" + escape(field.Value, ",")
	}
	return strings.Join(pairs, "&")
}

// Flatten turns a value from [ParseJSON] into fields as Stripe, Rails and PHP read
// them: metadata[order]=7 and items[0][price]=5. Null is left out.
func Flatten(name string, value any) []Field {
	var fields []Field
	switch value := value.(type) {
	case nil:
	case Object:
		for _, member := range value {
			fields = append(fields, Flatten(name+"["+member.Name+"]", member.Value)...)
		}
	case []any:
		for i, item := range value {
			fields = append(fields, Flatten(name+"["+strconv.Itoa(i)+"]", item)...)
		}
	default:
		fields = []Field{{name, Text(value)}}
	}
	return fields
}

// Text returns a string as it is, and any other decoded value as JSON.
func Text(value any) string {
	if s, ok := value.(string); ok {
		return s
	}
	return string(EncodeJSON(value))
}
