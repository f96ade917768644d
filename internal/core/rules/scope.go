package rules

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// fields declares the variables of a scope, or the members of a record.
type fields map[string]*types.Type

var (
	anyMap      = types.NewMapType(types.StringType, types.DynType)
	requestType = types.NewObjectType("cordon.request")

	ruleScope = &scope{variables: fields{"request": requestType, "run": types.NewObjectType("cordon.run")}}
	toolScope = &scope{variables: fields{"request": requestType, "response": anyMap}}
	runScope  = &scope{variables: fields{
		"calls":       types.NewListType(types.NewObjectType("cordon.call")),
		"output":      types.StringType,
		"output_json": types.DynType,
		"writes":      types.NewObjectType("cordon.writes"),
		"turns":       types.IntType,
		"usage":       types.NewObjectType("cordon.usage"),
		"input":       types.DynType,
		"dry_run":     types.BoolType,
	}}
)

// records are the maps whose keys are known, so that a misspelt one is caught
// when the agent is checked.
var records = map[string]fields{
	"cordon.request": {
		"tool": types.StringType, "operation": types.StringType, "effect": types.StringType,
		"method": types.StringType, "host": types.StringType, "port": types.IntType, "path": types.StringType,
		"query": types.NewMapType(types.StringType, types.StringType), "data": types.DynType,
	},
	"cordon.run": {"input": types.DynType, "writes": types.NewListType(requestType)},
	"cordon.call": {
		"id": types.StringType, "tool": types.StringType, "turn": types.IntType,
		"effect": types.StringType, "status": types.StringType, "reason": types.StringType,
		"arguments": types.DynType, "request": types.DynType, "gate": types.DynType,
		"result": types.DynType, "approval": types.DynType,
	},
	"cordon.usage": {
		"input_tokens": types.IntType, "output_tokens": types.IntType,
		"cache_read_tokens": types.IntType, "usd": types.DoubleType,
	},
	"cordon.writes": {
		"pending": types.IntType, "approval_required": types.IntType, "succeeded": types.IntType,
		"failed": types.IntType, "unknown": types.IntType, "invalid": types.IntType, "denied": types.IntType,
		"rejected": types.IntType, "expired": types.IntType, "previewed": types.IntType, "skipped": types.IntType,
	},
}

func (f Facts) value(m *meter) ref.Val {
	return record(map[string]any{
		"tool": f.Tool, "operation": f.Operation, "effect": string(f.Effect),
		"method": f.Method, "host": f.Host, "port": f.Port, "path": f.Path,
		"query": toValue(m, f.Query, true), "data": toValue(m, f.Data, true),
	})
}

func record(members map[string]any) ref.Val { return types.NewStringInterfaceMap(adapter, members) }

func ruleVariables(m *meter, q Question) map[string]any {
	return map[string]any{
		"request": q.Request.value(m),
		"run": sync.OnceValue(func() ref.Val { // most rules never read it
			writes := make([]ref.Val, len(q.Writes))
			for i, w := range q.Writes {
				writes[i] = w.value(m)
			}
			return record(map[string]any{"input": jsonValue(m, q.Input), "writes": types.NewRefValList(adapter, writes)})
		}),
	}
}

func recordVariables(m *meter, data json.RawMessage) (map[string]any, error) {
	run, ok := jsonValue(m, data).(traits.Mapper)
	if !ok {
		return nil, errors.New("the run record is not a JSON object")
	}
	variables := map[string]any{}
	for name, t := range runScope.variables {
		variables[name] = member(run, name, t)
	}
	return variables, nil
}

// member gives the empty value for what JSON left out, so that writes.failed
// is 0 when no write failed.
func member(of traits.Mapper, name string, t *types.Type) ref.Val {
	if v, found := of.Find(types.String(name)); found && (v != types.NullValue || t == types.DynType) {
		return v
	}
	switch t.Kind() {
	case types.IntKind, types.DoubleKind:
		return types.IntZero
	case types.StringKind:
		return types.String("")
	case types.BoolKind:
		return types.False
	case types.ListKind:
		return types.NewRefValList(adapter, nil)
	}
	return record(map[string]any{})
}

// recordTypes tells CEL of the records.
type recordTypes struct{ *types.Registry }

func (r recordTypes) FindStructType(name string) (*types.Type, bool) {
	if records[name] == nil {
		return r.Registry.FindStructType(name)
	}
	return types.NewTypeTypeWithParam(types.NewObjectType(name)), true
}

func (r recordTypes) FindStructFieldNames(name string) ([]string, bool) {
	if records[name] == nil {
		return r.Registry.FindStructFieldNames(name)
	}
	return slices.Sorted(maps.Keys(records[name])), true
}

func (r recordTypes) FindStructFieldType(name, field string) (*types.FieldType, bool) {
	t := records[name][field]
	if t == nil {
		return r.Registry.FindStructFieldType(name, field)
	}
	return &types.FieldType{
		Type: t,
		IsSet: func(target any) bool {
			of, ok := adapter.NativeToValue(target).(traits.Mapper)
			return ok && of.Contains(types.String(field)) == types.True
		},
		GetFrom: func(target any) (any, error) {
			of, ok := adapter.NativeToValue(target).(traits.Mapper)
			if !ok {
				return nil, fmt.Errorf("no such key: %s", field)
			}
			return member(of, field, t), nil
		},
	}, true
}
