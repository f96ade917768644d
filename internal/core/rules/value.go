package rules

import (
	"bytes"
	"encoding/json"
	"iter"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/tool"
)

var adapter = types.DefaultTypeAdapter

func boundedValue(m *meter, name string, data json.RawMessage) ref.Val {
	if string(data) == "null" {
		return types.NullValue
	}
	if count, _ := text.MeasureJSON(data); count > tool.MaxValues {
		return types.NewErr("the %s holds %d JSON values, and an expression can read %d", name, count, tool.MaxValues)
	}
	return jsonValue(m, data)
}

// jsonValue reads JSON that is not part of a request. Nothing is an empty map.
func jsonValue(m *meter, data json.RawMessage) ref.Val {
	var v any
	if len(data) > 0 {
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		if err := decoder.Decode(&v); err != nil {
			return types.WrapErr(err)
		}
	}
	if v == nil {
		v = map[string]any{}
	}
	return toValue(m, v, false)
}

// toValue turns parsed JSON or a form into a CEL value. The maps of a request
// are guarded: see [object].
func toValue(m *meter, value any, guarded bool) ref.Val {
	switch v := value.(type) {
	case map[string]any:
		fields := make(map[string]any, len(v))
		for key, field := range v {
			list, ok := field.(repeated)
			if !ok {
				fields[key] = toValue(m, field, guarded)
				continue
			}
			each := make(repeated, len(list))
			for i, item := range list {
				each[i] = toValue(m, item, guarded)
			}
			fields[key] = each
		}
		return &object{Mapper: types.NewStringInterfaceMap(adapter, fields), fields: fields, guarded: guarded, meter: m}
	case []any:
		list := make([]ref.Val, len(v))
		for i, item := range v {
			list[i] = toValue(m, item, guarded)
		}
		return types.NewRefValList(adapter, list)
	case json.Number:
		return number(string(v))
	}
	return adapter.NativeToValue(value)
}

// items yields a list's items or a map's keys.
func items(v ref.Val) iter.Seq[ref.Val] {
	return func(yield func(ref.Val) bool) {
		if iterable, ok := v.(traits.Iterable); ok {
			for it := iterable.Iterator(); it.HasNext() == types.True; {
				if !yield(it.Next()) {
					return
				}
			}
		}
	}
}

// kind is a value's type as JSON has it.
func kind(v ref.Val) string {
	switch v.(type) {
	case types.Int, types.Uint, types.Double:
		return "number"
	case types.Null:
		return "null"
	}
	return v.Type().TypeName()
}
