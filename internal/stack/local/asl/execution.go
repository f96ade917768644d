package asl

import (
	"crypto/rand"
	"encoding/json"
	"slices"
	"time"
)

// maxPureSteps stops a loop that has no task in it. It is the number of events
// at which Step Functions would.
const maxPureSteps = 25000

// execution is one run of a machine. Its methods do no I/O. Each leaves it
// ended or at a Task state, and that is when it is saved: the states between
// two tasks are pure, so they are saved together.
type execution struct {
	Format     int             `json:"format"`
	Definition string          `json:"definition"`
	Input      json.RawMessage `json:"input"`

	State string     `json:"state"`
	Data  any        `json:"data"` // the state's input, or at the end the output
	Map   *iteration `json:"map,omitempty"`
	Task  attempt    `json:"task,omitzero"`

	Ended   bool     `json:"ended,omitempty"`
	Failure *failure `json:"failure,omitempty"`

	name    string
	machine *machine
	version int64    // of the stored item
	indexed string   // its stored key among the due
	visited []string // since it was last saved
}

// iteration is the Map that State is inside.
type iteration struct {
	State   string `json:"state"`
	Input   any    `json:"input"`
	Results []any  `json:"results"`
}

// attempt is the progress of a Task state.
type attempt struct {
	Retries   []int     `json:"retries,omitempty"` // made by each retrier
	NotBefore time.Time `json:"not_before,omitzero"`

	Token    string    `json:"token,omitempty"`
	Deadline time.Time `json:"deadline,omitzero"`
	Waiting  bool      `json:"waiting,omitempty"` // the function has the token
	Woken    bool      `json:"woken,omitempty"`
}

// due is when there is next something to do. The zero time means at once.
func (x *execution) due() time.Time {
	switch {
	case x.Task.Woken:
		return time.Time{}
	case x.Task.Waiting:
		return x.Task.Deadline
	}
	return x.Task.NotBefore
}

func (x *execution) state() *state { return x.machine.states[x.State] }

// advance runs from the named state until a task or the end. "" means neither
// is to be entered: the execution has ended, or stays where it is.
func (x *execution) advance(next string, now time.Time) {
	for steps := 0; next != ""; steps++ {
		x.State, x.Task = next, attempt{}
		x.visited = append(x.visited, next)
		f := checkSize("the input of "+next, x.Data)
		if steps == maxPureSteps {
			f = fail(errRuntime, "%d states ran with no task among them", steps)
		}
		if f == nil {
			next, f = x.enter(now)
		}
		if f != nil {
			next = x.raise(f, now)
		}
	}
}

func (x *execution) enter(now time.Time) (next string, _ *failure) {
	switch s := x.state(); s.Type {
	case "Task":
		return "", x.issueToken(now)
	case "Choice":
		return s.choose(x.Data)
	case "Pass":
		result, f := s.Parameters.eval(scope{data: x.Data})
		if f != nil {
			return "", f
		}
		return x.leave(result)
	case "Map":
		x.Map = &iteration{State: x.State, Input: x.Data, Results: []any{}}
		return x.nextItem()
	case "Succeed":
		return x.leave(x.Data)
	default:
		return "", &failure{Error: s.Error, Cause: s.Cause}
	}
}

// leave puts the current state's result in its place, and says what is next.
func (x *execution) leave(result any) (next string, _ *failure) {
	s := x.state()
	output, f := s.ResultPath.place(x.Data, result)
	if f == nil {
		f = checkSize("the output of "+x.State, output)
	}
	if f != nil {
		return "", f
	}
	x.Data = output
	switch {
	case s.Next != "":
		return s.Next, nil
	case x.Map != nil:
		x.Map.Results = append(x.Map.Results, output)
		return x.nextItem()
	}
	x.end(nil)
	return "", nil
}

func (x *execution) nextItem() (next string, _ *failure) {
	m := x.Map
	x.leaveMap()
	s, index := x.state(), len(m.Results)
	value, f := s.ItemsPath.eval(scope{data: m.Input})
	items, ok := value.([]any)
	switch {
	case f != nil:
		return "", f
	case !ok:
		return "", fail(errRuntime, "ItemsPath %s is not an array", s.ItemsPath)
	case index == len(items):
		return x.leave(m.Results)
	}
	input := items[index]
	if s.ItemSelector != nil {
		item := map[string]any{"Value": input, "Index": number(int64(index))}
		if input, f = s.ItemSelector.eval(scope{m.Input, map[string]any{"Map": map[string]any{"Item": item}}}); f != nil {
			return "", f
		}
	}
	x.Map, x.Data = m, input
	return s.ItemProcessor.StartAt, nil
}

func (x *execution) leaveMap() {
	x.State, x.Data, x.Map, x.Task = x.Map.State, x.Map.Input, nil, attempt{}
}

// issueToken begins an attempt of a task that waits. As on Step Functions, each
// attempt has its own token and its own timeout.
func (x *execution) issueToken(start time.Time) *failure {
	s := x.state()
	if s.Resource != invokeAndWait {
		return nil
	}
	seconds, f := s.TimeoutSecondsPath.integer(scope{data: x.Data})
	if f != nil {
		return f
	}
	if seconds < 1 {
		return fail(errRuntime, "the timeout of %d seconds at %s is not positive", seconds, s.TimeoutSecondsPath)
	}
	x.Task.Token = x.name + tokenSeparator + rand.Text()
	x.Task.Deadline = start.Add(time.Duration(seconds) * time.Second)
	return nil
}

// payload is what the current task's function is given.
func (x *execution) payload() (any, *failure) {
	s := scope{data: x.Data}
	if x.Task.Token != "" {
		s.context = map[string]any{"Task": map[string]any{"Token": x.Task.Token}}
	}
	payload, f := (*x.state().Parameters)["Payload"].eval(s)
	if f != nil {
		return nil, f
	}
	return payload, checkSize("the payload of "+x.State, payload)
}

// complete ends the current task's attempt with a result or a failure.
func (x *execution) complete(result any, f *failure, now time.Time) {
	var next string
	if f == nil {
		f = checkSize("the result of "+x.State, result)
	}
	if f == nil {
		result, f = x.state().ResultSelector.eval(scope{data: result})
	}
	if f == nil {
		next, f = x.leave(result)
	}
	if f != nil {
		next = x.raise(f, now)
	}
	x.advance(next, now)
}

// raise hands f to the state's Retry, then its Catch, then the Map's Catch.
func (x *execution) raise(f *failure, now time.Time) (next string) {
	s := x.state()
	if i := slices.IndexFunc(s.Retry, func(r retrier) bool { return r.ErrorEquals.match(f) }); i >= 0 {
		retries := make([]int, len(s.Retry))
		copy(retries, x.Task.Retries)
		if delay, ok := s.Retry[i].delay(retries[i]); ok {
			retries[i]++
			x.Task = attempt{Retries: retries, NotBefore: now.Add(delay)}
			if f = x.issueToken(x.Task.NotBefore); f == nil {
				return ""
			}
		}
	}
	if i := slices.IndexFunc(s.Catch, func(c catcher) bool { return c.ErrorEquals.match(f) }); i >= 0 {
		var output any
		if output, f = s.Catch[i].ResultPath.place(x.Data, map[string]any{"Error": f.Error, "Cause": f.Cause}); f == nil {
			x.Data = output
			return s.Catch[i].Next
		}
	}
	if x.Map != nil {
		x.leaveMap()
		return x.raise(f, now)
	}
	x.end(f)
	return ""
}

func (x *execution) end(f *failure) {
	x.Ended, x.Failure, x.Map, x.Task = true, f, nil, attempt{}
	if f != nil {
		x.Data = nil
	}
}
