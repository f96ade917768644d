// Package asl runs Cordon's state machines on one machine.
//
// It implements the part of the Amazon States Language that they use, and
// refuses a definition that uses anything else, so that it cannot quietly
// differ from Step Functions.
package asl

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	invoke        = "arn:aws:states:::lambda:invoke"
	invokeAndWait = invoke + ".waitForTaskToken"
)

// stateFields is the subset. Every state may also have a Type and a Comment.
var stateFields = map[string]string{
	"Pass":    "Parameters ResultPath Next End",
	"Task":    "Resource Parameters ResultSelector ResultPath TimeoutSecondsPath Retry Catch Next End",
	"Choice":  "Choices Default",
	"Map":     "ItemsPath ItemSelector ItemProcessor MaxConcurrency ResultPath Catch Next End",
	"Succeed": "",
	"Fail":    "Error Cause",
}

// machine is a checked definition.
type machine struct {
	source, digest string
	start          string
	states         map[string]*state // a Map's too: names are unique in a definition
}

type flow struct {
	Comment, StartAt string
	States           map[string]json.RawMessage
	ProcessorConfig  *struct{ Mode string }
}

type state struct {
	Type, Comment, Next string
	End                 bool
	Parameters          *template
	ResultPath          resultPath

	Resource           string
	ResultSelector     *template
	TimeoutSecondsPath *path
	Retry              []retrier
	Catch              []catcher

	Choices []rule
	Default string

	ItemsPath      path
	ItemSelector   *template
	ItemProcessor  flow
	MaxConcurrency int

	Error, Cause string
}

type retrier struct {
	ErrorEquals     errorNames
	IntervalSeconds *int
	MaxAttempts     *int
	BackoffRate     *float64
}

type catcher struct {
	ErrorEquals errorNames
	ResultPath  resultPath
	Next        string
}

func parse(source string) (*machine, error) {
	sum := sha256.Sum256([]byte(source))
	m := &machine{source: source, digest: hex.EncodeToString(sum[:16]), states: map[string]*state{}}
	var top flow
	err := decode([]byte(source), &top)
	if err == nil {
		m.start, err = top.StartAt, m.add(top, false)
	}
	if err != nil {
		return nil, fmt.Errorf("the local runner cannot run this state machine: %w", err)
	}
	return m, nil
}

func (m *machine) add(f flow, inMap bool) error {
	if f.States[f.StartAt] == nil {
		return fmt.Errorf("StartAt %q is not a state", f.StartAt)
	}
	if f.ProcessorConfig != nil && (!inMap || f.ProcessorConfig.Mode != "INLINE") {
		return errors.New("ProcessorConfig must be a Map's, with the Mode INLINE")
	}
	for _, name := range slices.Sorted(maps.Keys(f.States)) {
		if m.states[name] != nil {
			return fmt.Errorf("two states are named %s", name)
		}
		s, err := parseState(f.States[name])
		if err == nil {
			m.states[name], err = s, s.check(f, inMap)
		}
		if err == nil && s.Type == "Map" {
			err = m.add(s.ItemProcessor, true)
		}
		if err != nil {
			return fmt.Errorf("state %s: %w", name, err)
		}
	}
	return nil
}

func parseState(raw json.RawMessage) (*state, error) {
	var fields map[string]any
	if err := decode(raw, &fields); err != nil {
		return nil, err
	}
	kind, _ := fields["Type"].(string)
	allowed, ok := stateFields[kind]
	if !ok {
		return nil, fmt.Errorf("type %q is not supported", kind)
	}
	for name := range fields {
		if !slices.Contains(strings.Fields("Type Comment "+allowed), name) {
			return nil, fmt.Errorf("%s is not supported in a %s state", name, kind)
		}
	}
	s := new(state)
	return s, decode(raw, s)
}

func (s *state) check(f flow, inMap bool) error {
	var targets []string
	switch s.Type {
	case "Pass", "Task", "Map":
		if s.End == (s.Next != "") {
			return errors.New("it needs one of Next and End")
		}
		if !s.End {
			targets = append(targets, s.Next)
		}
	case "Choice":
		targets = append(targets, s.Default)
	}
	for _, r := range s.Choices {
		if err := r.check(); err != nil {
			return err
		}
		targets = append(targets, r.Next)
	}
	for _, c := range s.Catch {
		targets = append(targets, c.Next)
	}
	for _, target := range targets {
		if f.States[target] == nil {
			return fmt.Errorf("its Next or Default, %q, is not a state beside it", target)
		}
	}

	switch {
	case s.Type == "Map" && (inMap || s.MaxConcurrency != 1):
		return errors.New("a Map must have MaxConcurrency 1, and cannot be inside another")
	case s.Type != "Task":
		return nil
	case s.Resource != invoke && s.Resource != invokeAndWait:
		return fmt.Errorf("resource %q is not supported", s.Resource)
	case (s.TimeoutSecondsPath != nil) != (s.Resource == invokeAndWait):
		return errors.New("a task that waits for a token needs TimeoutSecondsPath, and no other may have it")
	case s.Parameters == nil || !slices.Equal(slices.Sorted(maps.Keys(*s.Parameters)), []string{"FunctionName", "Payload"}):
		return errors.New("a task's Parameters must be FunctionName and Payload")
	}
	return nil
}

// decode refuses unknown fields and keeps every digit of a number.
func decode(data []byte, into any) error {
	d := json.NewDecoder(bytes.NewReader(data))
	d.DisallowUnknownFields()
	d.UseNumber()
	return d.Decode(into)
}

// encode writes JSON as compactly as Step Functions measures it.
func encode(v any) ([]byte, error) {
	var buf bytes.Buffer
	e := json.NewEncoder(&buf)
	e.SetEscapeHTML(false)
	err := e.Encode(v)
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n")), err
}
