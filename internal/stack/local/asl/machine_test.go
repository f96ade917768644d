package asl

import (
	"context"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/store/memory"
	"github.com/cordon/cordon/statemachine"
)

func TestFeaturesOutsideTheSubsetAreRefused(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{`"StartAt": "Begin"`, `"QueryLanguage": "JSONata", "StartAt": "Begin"`, "QueryLanguage"},
		{`"StartAt": "Begin"`, `"TimeoutSeconds": 5, "StartAt": "Begin"`, "TimeoutSeconds"},
		{`"StartAt": "Begin"`, `"StartAt": "Dispatch"`, "not a state"},
		{`"Type": "Pass"`, `"Type": "Parallel"`, `"Parallel" is not supported`},
		{`"Type": "Pass"`, `"Type": "Pass", "InputPath": "$.a"`, "InputPath is not supported"},
		{`"Type": "Pass"`, `"Type": "Pass", "Default": "Think"`, "Default is not supported in a Pass"},
		{`"Type": "Pass"`, `"Type": "Pass", "End": true`, "one of Next and End"},
		{`"Next": "Think"`, `"Next": "Request"`, "not a state beside it"},
		{`"MaxConcurrency": 1`, `"MaxConcurrency": 2`, "MaxConcurrency 1"},
		{`"INLINE"`, `"DISTRIBUTED"`, "INLINE"},
		{`lambda:invoke"`, `sns:publish"`, "sns:publish"},
		{`lambda:invoke.waitForTaskToken`, `lambda:invoke`, "TimeoutSecondsPath"},
		{`"FunctionName"`, `"InvocationType": "Event", "FunctionName"`, "FunctionName and Payload"},
		{`"$.run"`, `"$.runs[0]"`, "$.runs[0]"},
		{`"$.run"`, `"$..run"`, "$..run"},
		{`"$.run"`, `"$$.Execution.Id"`, "$$.Execution.Id"},
		{`"$.run"`, `"States.UUID()"`, "States.UUID"},
		{`"turn": 1`, `"turn": 1, "turn.$": "$"`, "set twice"},
		{`"BackoffRate": 2`, `"JitterStrategy": "FULL"`, "JitterStrategy"},
		{`States.ALL`, `States.TaskFailed`, "States.TaskFailed"},
		{`"BooleanEquals"`, `"IsPresent"`, "IsPresent"},
		{`"BooleanEquals": true`, `"BooleanEquals": true, "StringEquals": "a"`, "one comparison"},
	} {
		if _, err := parse(strings.Replace(format1(t), c.old, c.new, 1)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %s: got %v, want %q", c.new, err, c.want)
		}
	}
}

// run returns the output or the error of a machine that starts at state A, and
// whose functions return result.
func run(t *testing.T, states, input string, result any) string {
	t.Helper()
	m, err := parse(`{"StartAt": "A", "States": {` + states + `}}`)
	if err != nil {
		t.Fatal(err)
	}
	var data any
	if err := decode([]byte(input), &data); err != nil {
		t.Fatal(err)
	}
	e := NewEngine(Config{Store: memory.New(), Handler: func(context.Context, statemachine.Task) (any, error) { return result, nil }})
	if err := e.start(t.Context(), m, "x", data); err != nil {
		t.Fatal(err)
	}
	if err := e.Drive(t.Context(), "x"); err != nil {
		t.Fatal(err)
	}
	x, err := e.load(t.Context(), "x")
	if err != nil || !x.Ended {
		t.Fatalf("it has not ended: %v", err)
	}
	if x.Failure != nil {
		return x.Failure.Error
	}
	output, _ := encode(x.Data)
	return string(output)
}

func TestStates(t *testing.T) {
	const (
		place  = `"A": {"Type": "Pass", "Parameters": {"n.$": "States.MathAdd($.n, -1)"}, "ResultPath": "$.a.b", "End": true}`
		choose = `"A": {"Type": "Choice", "Choices": [{"Variable": "$.n", "NumericLessThanPath": "$.max", "Next": "Y"}], "Default": "N"},
			"Y": {"Type": "Succeed"}, "N": {"Type": "Fail", "Error": "No"}`
		each = `"A": {"Type": "Map", "MaxConcurrency": 1, "ItemsPath": "$.items", "End": true,
			"ItemSelector": {"i.$": "$$.Map.Item.Index", "v.$": "$$.Map.Item.Value"},
			"ItemProcessor": {"StartAt": "B", "States": {"B": {"Type": "Succeed"}}}}`
	)
	for _, c := range []struct{ states, input, want string }{
		{place, `{"n": 3, "big": 18446744073709551616}`, `{"a":{"b":{"n":2}},"big":18446744073709551616,"n":3}`},
		{place, `{"n": 3, "a": 1}`, errResultPath},
		{place, `{"n": "3"}`, errRuntime},
		{place, `{}`, errRuntime},
		{choose, `{"n": 1, "max": 2}`, `{"max":2,"n":1}`},
		{choose, `{"n": 2, "max": 2}`, "No"},
		{choose, `{"n": "1", "max": 2}`, "No"},
		{choose, `{"n": 1}`, errRuntime},
		{each, `{"items": ["a", null]}`, `[{"i":0,"v":"a"},{"i":1,"v":null}]`},
		{each, `{"items": []}`, `[]`},
		{each, `{"items": null}`, errRuntime},
		{`"A": {"Type": "Pass", "Next": "A"}`, `{}`, errRuntime},
	} {
		if got := run(t, c.states, c.input, nil); got != c.want {
			t.Errorf("%s\non %s: got %s, want %s", c.states, c.input, got, c.want)
		}
	}
}

func TestStateSizeLimit(t *testing.T) {
	const task = `"A": {"Type": "Task", "Resource": "arn:aws:states:::lambda:invoke", "Parameters": {"FunctionName": "f", "Payload": {}},
		"ResultPath": %s, "End": true, "Catch": [{"ErrorEquals": ["States.ALL"], "Next": "Caught"}]}, "Caught": {"Type": "Succeed"}`
	discard, keep := fmt.Sprintf(task, "null"), fmt.Sprintf(task, `"$.result"`)
	largest := strings.Repeat("<", 256<<10-len(`{"Payload":""}`))
	if got := run(t, discard, `{}`, largest); got != `{}` {
		t.Errorf("a result at the limit: got %.80s", got)
	}
	for name, got := range map[string]string{
		"a result":  run(t, discard, `{}`, largest+"x"),
		"an output": run(t, keep, `{}`, largest),
		"an input":  run(t, `"A": {"Type": "Fail"}`, `"`+strings.Repeat("x", 256<<10)+`"`, nil),
	} {
		if got != errDataLimit {
			t.Errorf("%s over the limit: got %.80s", name, got)
		}
	}
}

// What is placed at a path is then found there, and the input is left alone.
func FuzzPath(f *testing.F) {
	f.Add("$.a.b", `{"a": {"c": 1}}`)
	f.Add("$", `[1]`)
	f.Add("$.a.b.c", `{"a": null}`)
	f.Add("$$.Task.Token", `{}`)
	f.Fuzz(func(t *testing.T, text, document string) {
		var input, original any
		p, err := parsePath(text)
		if err != nil || decode([]byte(document), &input) != nil || decode([]byte(document), &original) != nil {
			return
		}
		if p.String() != text {
			t.Fatalf("%q prints as %q", text, p)
		}
		_, _ = p.eval(scope{input, input})
		output, f := resultPath{path: p}.place(input, "placed")
		if !reflect.DeepEqual(input, original) {
			t.Fatalf("placing at %s changed the input", p)
		}
		if got, _ := p.eval(scope{output, output}); f == nil && got != "placed" {
			t.Fatalf("found %v at %s", got, p)
		}
	})
}

// Any definition that is accepted can be run.
func FuzzDefinition(f *testing.F) {
	f.Add(statemachine.Agent, `{"run": "r", "max_turns": 2}`, `{"next": "wait", "call": "", "seconds": 1}`)
	f.Add(format1(f), `{"run": "r", "max_turns": 2}`, `{"more": true, "seconds": 1, "calls": [{"id": "a", "route": "approval"}]}`)
	f.Add(statemachine.Deliver, `{"run": "r", "delivery": "d"}`, `null`)
	f.Fuzz(func(t *testing.T, source, input, returned string) {
		var result any
		m, err := parse(source)
		x := &execution{machine: m}
		if err != nil || decode([]byte(input), &x.Data) != nil || decode([]byte(returned), &result) != nil {
			return
		}
		x.advance(m.start, epoch)
		for i := 1; i < 50 && !x.Ended; i++ {
			if x.state().Type != "Task" {
				t.Fatalf("it rests at %s, which is not a task", x.State)
			}
			_, f := x.payload()
			if i%3 == 0 {
				f = &failure{Error: errTimeout}
			}
			x.complete(map[string]any{"Payload": result}, f, epoch)
		}
	})
}
