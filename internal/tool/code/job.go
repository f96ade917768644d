package code

import (
	"encoding/json"
	"errors"
	"time"
	"unicode/utf8"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/tool"
)

// Job is what the code function is asked to do. That function cannot read the
// table, so a trusted task leaves the job in a blob.
type Job struct {
	// Skip is set, by format 1 only, if the call has ended already.
	Skip bool `json:"skip,omitempty"`

	Language  string               `json:"language,omitempty"`
	Code      string               `json:"code,omitempty"`
	Input     json.RawMessage      `json:"input,omitempty"`
	RunInput  json.RawMessage      `json:"run_input,omitempty"`
	Artifacts map[string]run.Value `json:"artifacts,omitempty"`
	Limits    agent.Limits         `json:"limits,omitzero"`

	// Given names the artifacts that are a person's files, which may have a byte-order mark.
	Given []string `json:"given,omitempty"`

	// Secrets are names. A dry run goes on without those that are not set.
	Secrets []string `json:"secrets,omitempty"`
	DryRun  bool     `json:"dry_run,omitempty"`

	// For a program: what it may call, and all that its replay depends on.
	Tools   []string  `json:"tools,omitempty"`
	Seed    []byte    `json:"seed,omitempty"`
	Start   time.Time `json:"start,omitzero"`
	Journal []Round   `json:"journal,omitempty"`
}

// Round is the calls that a program started together, and when the last of them ended.
type Round struct {
	Time    time.Time `json:"time"`
	Answers []Answer  `json:"answers"`
}

// Answer is what became of one. Its result is Envelope with Members added.
type Answer struct {
	ID        string          `json:"id"`
	Tool      string          `json:"tool"`
	Arguments json.RawMessage `json:"arguments,omitempty"` // left out if they held a secret
	Status    string          `json:"status"`
	Reason    string          `json:"reason,omitempty"`
	Envelope  json.RawMessage `json:"envelope,omitempty"`
	Members   []run.Artifact  `json:"members,omitempty"`
}

// Asked is a call that a program waits for.
type Asked struct {
	Tool      string          `json:"tool"`
	Arguments json.RawMessage `json:"arguments"`
	Scrubbed  bool            `json:"scrubbed,omitempty"` // a secret was taken out of them
}

// Detail is the Detail of a definition whose code may call tools.
type Detail struct {
	JournalBytes map[string]int `json:"journal_bytes"` // by language
}

// JournalBytes is how large a program's journal may be.
func JournalBytes(def tool.Definition, language string) int {
	var detail Detail
	_ = json.Unmarshal(def.Detail, &detail) // without one, nothing fits
	return detail.JournalBytes[language]
}

// Output is what the code function leaves: the tool's result, or else Calls.
type Output struct {
	Result     json.RawMessage `json:"result,omitempty"`
	Bytes      *[]byte         `json:"bytes,omitempty"` // in place of Result, if that is binary
	Stdout     string          `json:"stdout"`
	Stderr     string          `json:"stderr"`
	DurationMS float64         `json:"duration_ms"`
	Error      *Failure        `json:"error,omitempty"`
	Files      []tool.File     `json:"files,omitempty"`
	Calls      []Asked         `json:"calls,omitempty"`
}

// The sandbox keeps within these. They are for a code function that was broken into.
const (
	maxFiles  = 100
	maxValues = 4 * tool.MaxValues
)

// valueCount adds up a member's values, since one that is repeated is decoded each time.
type valueCount int

func (n *valueCount) UnmarshalJSON(data []byte) error {
	values, _ := text.MeasureJSON(data)
	*n += valueCount(values)
	return nil
}

// ParseOutput reads an Output that is not trusted.
func ParseOutput(data []byte) (output Output, err error) {
	// Lists are counted first, since an empty item takes far more memory than text.
	var lists struct{ Files, Calls valueCount }
	if err = json.Unmarshal(data, &lists); err != nil || !utf8.Valid(data) {
		return output, errors.New("it is not JSON")
	}
	if lists.Files > 3*maxFiles+1 || lists.Calls > maxValues {
		return output, errors.New("it is too large")
	}
	if err = json.Unmarshal(data, &output); len(output.Files) > maxFiles {
		err = errors.New("it has too many files")
	}
	return output, err
}

// Failure is why code gave no result.
type Failure struct {
	Kind    string `json:"kind"`
	Message string `json:"message"`
}

// JobBlob names a Job by its key: the call's id, and for a program its round.
func JobBlob(runID, call string) string { return "jobs/" + runID + "/" + call }

// OutputBlob names that Job's Output.
func OutputBlob(runID, call string) string { return "results/" + runID + "/" + call }
