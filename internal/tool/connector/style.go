package connector

import (
	"strings"

	"github.com/cordon/cordon/internal/tool/outbound"
)

// fields writes a value for a query or a form.
func (s Style) fields(name string, value any) []outbound.Field {
	_, isObject := value.(outbound.Object)
	_, isList := value.([]any)
	switch {
	case s.Kind == AsJSON:
		return []outbound.Field{{Name: name, Value: string(outbound.EncodeJSON(value))}}
	case s.Kind == "deepObject":
		return outbound.Flatten(name, value)
	case s.Explode && (isObject || isList):
		return members(name, value)
	}
	separator := ","
	switch s.Kind {
	case "spaceDelimited":
		separator = " "
	case "pipeDelimited":
		separator = "|"
	}
	return []outbound.Field{{Name: name, Value: strings.Join(items(value, false, verbatim), separator)}}
}

// text writes a value for a path or a header.
func (s Style) text(name string, value any, escape func(string) string) string {
	if s.Kind == AsJSON {
		return escape(string(outbound.EncodeJSON(value)))
	}
	list := items(value, s.Explode, escape)
	switch {
	case s.Kind == "label" && s.Explode:
		return "." + strings.Join(list, ".")
	case s.Kind == "label":
		return "." + strings.Join(list, ",")
	case s.Kind == "matrix" && s.Explode:
		var b strings.Builder
		for _, member := range members(name, value) {
			b.WriteString(";" + escape(member.Name) + "=" + escape(member.Value))
		}
		return b.String()
	case s.Kind == "matrix":
		return ";" + escape(name) + "=" + strings.Join(list, ",")
	default:
		return strings.Join(list, ",")
	}
}

// members returns an object's members, or else each of the values under name.
func members(name string, value any) []outbound.Field {
	var fields []outbound.Field
	add := func(name string, value any) {
		if value != nil {
			fields = append(fields, outbound.Field{Name: name, Value: outbound.Text(value)})
		}
	}
	switch value := value.(type) {
	case outbound.Object:
		for _, member := range value {
			add(member.Name, member.Value)
		}
	case []any:
		for _, item := range value {
			add(name, item)
		}
	default:
		add(name, value)
	}
	return fields
}

// items returns the pieces that a style joins. A member of an object is one
// piece if exploded, key=value, and otherwise two.
func items(value any, explode bool, escape func(string) string) []string {
	_, isObject := value.(outbound.Object)
	var list []string
	for _, member := range members("", value) {
		switch {
		case !isObject:
			list = append(list, escape(member.Value))
		case explode:
			list = append(list, escape(member.Name)+"="+escape(member.Value))
		default:
			list = append(list, escape(member.Name), escape(member.Value))
		}
	}
	return list
}

func verbatim(s string) string { return s }
