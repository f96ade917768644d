package sandbox

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cordon/cordon/sandbox/internal/isolate"
)

// A Call is what a program asks of a tool.
type Call struct {
	// Tool is one of [Program.Tools].
	Tool string `json:"tool"`

	// Arguments is a compact JSON object, with its keys in the order written.
	Arguments json.RawMessage `json:"arguments"`
}

// An Answer is how a Call ended.
type Answer struct {
	// Call is what was asked. A replay that asks anything else has diverged. Nil Arguments
	// match any, for a call whose own must not be stored.
	Call

	// With the Status "succeeded", the program gets Result. With "previewed", it gets a
	// placeholder that throws when it is read. Any other throws a ToolError with all four fields.
	ID     string `json:"id"`
	Status string `json:"status"`
	Reason string `json:"reason,omitempty"`

	// Result is the tool's whole result, as one JSON value. Empty means null.
	Result json.RawMessage `json:"result,omitempty"`
}

// Size is what a counts towards [Language.JournalBytes].
func (a Answer) Size() int {
	return len(a.Tool) + len(a.Arguments) + len(a.ID) + len(a.Status) + len(a.Reason) + len(a.Result)
}

// A Round is the [Result.Calls] of one run, all answered, in the same order.
type Round struct {
	// Time is the program's clock once the answers arrive, unless its clock is already later.
	Time    time.Time `json:"time"`
	Answers []Answer  `json:"answers"`
}

// checkReplay checks the fields of p that are about tools.
func (p Program) checkReplay() error {
	switch {
	case len(p.Tools) == 0 && len(p.Journal) > 0:
		return errors.New("the program has a journal and no tools")
	case len(p.Tools) > 0 && p.Start.IsZero():
		return errors.New("a program with tools needs a start time")
	}
	for _, name := range p.Tools {
		if !isolate.ValidName(name) {
			return fmt.Errorf("the tool name %q is not %s", name, nameRule)
		}
	}
	size := 0
	for i, round := range p.Journal {
		if len(round.Answers) == 0 {
			return fmt.Errorf("round %d of the journal has no answers", i+1)
		}
		for j, answer := range round.Answers {
			if len(answer.Result) > 0 && !validJSON(answer.Result) {
				return fmt.Errorf("result %d of round %d is not one valid JSON value in UTF-8", j+1, i+1)
			}
			size += answer.Size()
		}
	}
	if limit := p.Language.JournalBytes(p.MemoryMB); size > limit {
		return fmt.Errorf("the journal is %d bytes, and %s with %d MB can replay %d; ask for less data, or split the work between programs",
			size, p.Language, p.MemoryMB, limit)
	}
	return nil
}

func (p Program) replay() *isolate.Replay {
	if len(p.Tools) == 0 {
		return nil
	}
	return &isolate.Replay{Seed: p.Seed, Start: p.Start, Rounds: len(p.Journal), Answer: p.answer}
}

// answer checks that a replay asks what a round asked, and lays the answers out as guests/common/host.h says.
func (p Program) answer(round int, written [][]byte) ([][]byte, time.Time, error) {
	calls, failed := p.parseCalls(written)
	if failed != nil {
		return nil, time.Time{}, failed
	}
	answers := p.Journal[round].Answers
	if len(calls) != len(answers) {
		return nil, time.Time{}, diverged("round %d had %d calls, and now has %d", round+1, len(answers), len(calls))
	}
	outcomes := make([][3]string, len(answers))
	fields := make([][]byte, 1, 1+len(answers))
	for i, answer := range answers {
		if calls[i].Tool != answer.Tool {
			return nil, time.Time{}, diverged("call %d of round %d was to %s, and now is to %s", i+1, round+1, answer.Tool, calls[i].Tool)
		}
		if answer.Arguments != nil && !sameJSON(calls[i].Arguments, answer.Arguments) {
			return nil, time.Time{}, diverged("call %d of round %d, to %s, now has other arguments", i+1, round+1, answer.Tool)
		}
		outcomes[i] = [3]string{answer.ID, answer.Status, answer.Reason}
		fields = append(fields, orNull(answer.Result))
	}
	var err error
	fields[0], err = json.Marshal(outcomes)
	return fields, p.Journal[round].Time, err
}

// parseCalls reads the calls that a guest wrote, each a name, a line break and the arguments.
func (p Program) parseCalls(written [][]byte) ([]Call, *Error) {
	calls := make([]Call, len(written))
	for i, data := range written {
		name, arguments, _ := bytes.Cut(data, []byte("\n"))
		if !slices.Contains(p.Tools, string(name)) {
			return nil, &Error{KindException, "the code called a tool that it does not have"}
		}
		var compact bytes.Buffer
		if json.Compact(&compact, arguments) != nil || compact.Bytes()[0] != '{' || !validJSON(arguments) {
			return nil, &Error{KindException, fmt.Sprintf("the arguments of a call to %s are not one JSON object, or are nested too deeply", name)}
		}
		calls[i] = Call{string(name), compact.Bytes()}
	}
	return calls, nil
}

// sameJSON overlooks only what encoding/json changes when it stores a journal: spaces, and the escaping of HTML.
func sameJSON(a, b json.RawMessage) bool {
	if bytes.Equal(a, b) {
		return true
	}
	storedA, errA := json.Marshal(a)
	storedB, errB := json.Marshal(b)
	return errA == nil && errB == nil && bytes.Equal(storedA, storedB)
}

func diverged(format string, values ...any) *Error {
	return &Error{KindDiverged, "the replay differs from the journal: " + fmt.Sprintf(format, values...)}
}
