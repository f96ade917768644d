package agentfile

import (
	"cmp"
	"encoding/json"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cordon/cordon/internal/config/yamljson"
	"github.com/cordon/cordon/internal/core/agent"
)

const cutShort = "YAML drops the # and all after it: put the whole value in quotes, or a space after the # of a comment"

// guardKeys are those whose absence lifts a limit or sends a request elsewhere.
// A blank, as a template leaves for an unset variable, must not do that.
var guardKeys = []string{"base_url", "budget", "tokens", "usd", "output_schema", "rules", "fixed", "writes", "idempotency_header"}

// decode fills v from a place. The field's type decides what a scalar means,
// so "8" is a number where one belongs, and 1.10 is text where text does.
func decode(at place, v reflect.Value) {
	if !at.given() {
		return
	}
	switch target := v.Addr().Interface().(type) {
	case *json.RawMessage:
		*target = decodeJSON(at)
	case *[]agent.ScriptTurn:
		*target = decodeModelScript(at)
	case *agent.Duration:
		if s, ok := scalar(at, "a duration, such as 90s"); ok {
			var err error
			*target, err = agent.ParseDuration(strings.ToLower(strings.TrimSpace(s)))
			at.report(err)
		}
	case *agent.Secrets:
		if at.node.Kind == yamljson.Map {
			decode(at, reflect.ValueOf(&target.Hosts).Elem())
		} else {
			decode(at, reflect.ValueOf(&target.Names).Elem())
		}
	case *string:
		if *target, _ = scalar(at, "text"); at.node.CutShort && strings.Contains(*target, " ") {
			at.warnf(cutShort)
		}
	case *bool:
		*target = decodeBool(at)
	case *float64:
		*target = decodeNumber(at)
	case *int, *int64:
		const largestExact = 1 << 53
		n := decodeNumber(at)
		if n != math.Trunc(n) || math.Abs(n) >= largestExact {
			at.errorf("%s is a fraction or too large: write a whole number", describe(at.node))
		}
		v.SetInt(int64(n))
	default:
		decodeCollection(at, v)
	}
}

func decodeCollection(at place, v reflect.Value) {
	switch kind := v.Kind(); {
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		decode(at, v.Elem())
	case kind == reflect.Slice:
		decodeList(at, v)
	case at.node.Kind != yamljson.Map && kind == reflect.Map:
		at.errorf("must be a map: write NAME: VALUE, with a space after the colon and no dash before it")
	case at.node.Kind != yamljson.Map:
		at.errorf("must be a map, not %s: its keys are %s", describe(at.node), join(keysOf(v.Type()), "and"))
	case kind == reflect.Map:
		decodeMap(at, v)
	default:
		decodeStruct(at, v)
	}
}

func decodeList(at place, v reflect.Value) {
	count := len(at.node.Items)
	if at.node.Kind != yamljson.List {
		if v.Type().Elem().Kind() != reflect.String || at.node.Kind == yamljson.Map {
			at.errorf("must be a list, not %s: start each entry with a dash and a space", describe(at.node))
			return
		}
		count = 1
	}
	v.Grow(count)
	v.SetLen(count)
	for i := range count {
		entry := at.entry(i)
		if !entry.given() {
			entry.errorf("is empty: fill it in or remove it")
		}
		decode(entry, v.Index(i))
	}
}

func decodeMap(at place, v reflect.Value) {
	for i, key := range at.node.Keys {
		if v.IsNil() {
			v.Set(reflect.MakeMap(v.Type()))
		}
		item := reflect.New(v.Type().Elem()).Elem()
		if !at.entry(i).given() {
			at.entry(i).errorf("has no value: give it one or remove it")
		}
		decode(at.entry(i), item)
		v.SetMapIndex(reflect.ValueOf(key.Text), item)
	}
}

func decodeStruct(at place, v reflect.Value) {
	known := keysOf(v.Type())
	for i, key := range at.node.Keys {
		entry := at.entry(i)
		field := slices.Index(known, key.Text)
		switch {
		case field < 0:
			entry.path = at.path
			unknownKey(entry, key.Text, known)
		case !entry.given() && entry.node.Text == "" && slices.Contains(guardKeys, key.Text):
			entry.errorf("has no value: give it one or remove it")
		case v.Type() == reflect.TypeFor[agent.Tool]() && key.Text == "openapi":
			// It may name a file, and needs the tool's other keys: see importOpenAPI.
		case v.Type() == reflect.TypeFor[agent.ScriptTurn]() && key.Text == "answer" && entry.node.Kind >= yamljson.List:
			v.Field(field).Set(reflect.ValueOf(new(string(decodeJSON(entry))))) // for an output_schema
		default:
			decode(entry, v.Field(field))
		}
	}
}

// otherNames are what other agent formats call a key.
var otherNames = map[string]string{
	"system": "instructions", "system_prompt": "instructions", "prompt": "instructions",
	"max_iterations": "max_turns", "max_steps": "max_turns", "model": "name",
	"if": "when", "action": "then", "decision": "then", "args": "arguments", "name": "tool",
	"url": "base_url", "endpoint": "base_url", "spec": "openapi", "allowed_hosts": "hosts",
}

func unknownKey(at place, key string, known []string) {
	best, isSlip := nearest(key, known)
	if slices.Contains(known, otherNames[key]) {
		best, isSlip = otherNames[key], true
	}
	switch {
	case strings.Contains(key, ":") && !at.given():
		name, _, _ := strings.Cut(key, ":") // the rest may be a credential
		at.errorf("%s needs a space after its colon", quote(name))
	case isSlip:
		at.errorf("unknown key %s: did you mean %q?", quote(key), best)
	default:
		at.errorf("unknown key %s (the nearest is %q): check its indentation; the keys here are %s", quote(key), best, join(known, "and"))
	}
}

var knownKeys sync.Map // by type

func keysOf(t reflect.Type) []string {
	if keys, ok := knownKeys.Load(t); ok {
		return keys.([]string)
	}
	keys := make([]string, t.NumField())
	for i := range keys {
		keys[i], _, _ = strings.Cut(t.Field(i).Tag.Get("json"), ",")
	}
	knownKeys.Store(t, keys)
	return keys
}

func scalar(at place, want string) (string, bool) {
	if at.node.Kind == yamljson.List || at.node.Kind == yamljson.Map {
		at.errorf(`must be %s, not %s: check the indentation, and put quotes around a value that holds ": " or starts with a bracket`, want, describe(at.node))
		return "", false
	}
	return at.node.Text, true
}

func decodeBool(at place) bool {
	s, ok := scalar(at, "true or false")
	s = cmp.Or(yamljson.OldBoolean(s), strings.ToLower(s))
	if ok && s != "true" && s != "false" {
		at.errorf("must be true or false, not %s", describe(at.node))
	}
	return s == "true"
}

var plainNumber = regexp.MustCompile(`^[-+]?((0|[1-9](_?\d)*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?$`)

func decodeNumber(at place) float64 {
	s, ok := scalar(at, "a number")
	if !ok {
		return 0
	}
	s = strings.TrimSpace(s)
	n, err := strconv.ParseFloat(strings.ReplaceAll(s, "_", ""), 64)
	if err != nil || !plainNumber.MatchString(s) {
		at.errorf("must be a number, not %s: write digits, such as 4096 or 0.50, with no unit, comma or leading zero", describe(at.node))
		return 0
	}
	return n
}

// decodeJSON takes any value. No type says what a bare yes means here.
func decodeJSON(at place) json.RawMessage {
	at.walk(func(p place) {
		if p.node.CutShort {
			p.errorf(cutShort)
		} else if meaning := yamljson.OldBoolean(p.node.Text); meaning != "" && p.node.Bare {
			p.errorf(`%[1]s could mean %[2]s or the text "%[1]s": write %[2]s, or put it in quotes`, p.node.Text, meaning)
		}
	})
	return at.node.JSON()
}

// decodeModelScript takes a script, or the path of one.
func decodeModelScript(at place) []agent.ScriptTurn {
	if at.node.Kind != yamljson.String {
		return decodeScript(at)
	}
	path, data, ok := readNamed(at, MaxBytes)
	if !ok {
		return nil
	}
	script, err := ParseScript(path, data)
	if err != nil {
		for line := range strings.Lines(err.Error()) {
			at.errorf("%s", line)
		}
	}
	return script
}

func decodeScript(at place) (script []agent.ScriptTurn) {
	const shape = "{calls: [{tool: NAME, arguments: {…}}]} or {answer: TEXT}"
	if at.node.Kind != yamljson.List || len(at.node.Items) == 0 {
		at.errorf("a script is a list of one or more turns, each %s", shape)
		return nil
	}
	before := at.file.errors.count
	if decodeList(at, reflect.ValueOf(&script).Elem()); at.file.errors.count > before {
		return nil
	}
	for i, turn := range script {
		if len(turn.Calls) == 0 && turn.Answer == nil {
			at.entry(i).errorf("the turn is empty: write %s", shape)
		}
		for j, call := range turn.Calls {
			need(at.entry(i).key("calls").entry(j).key("tool"), call.Tool, "the name of the tool to call")
		}
	}
	return script
}
