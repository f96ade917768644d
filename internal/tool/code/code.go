// Package code is the code_execution tool, as far as the trusted tasks see it.
// The part that runs guest code is in code/worker.
package code

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/tool"
)

// Arguments is what the model writes.
type Arguments struct {
	Language  string          `json:"language"`
	Code      string          `json:"code"`
	Input     json.RawMessage `json:"input,omitempty"`
	Artifacts []string        `json:"artifacts,omitempty"`
}

// ArgumentsSchema describes Arguments to the model.
const ArgumentsSchema = `{"type":"object","required":["language","code"],"additionalProperties":false,"properties":{
"language":{"type":"string","enum":["javascript","python"]},
"code":{"type":"string","description":"The program. Its last expression is the result."},
"input":{"description":"Optional. Any JSON value, which the code sees as the global input."},
"artifacts":{"type":"array","maxItems":16,"items":{"type":"string"},"description":"Optional. Ids of earlier calls, such as t1c1, whose whole bodies the code reads as artifacts[\"t1c1\"]."}}}`

// Prepare implements tool.PrepareFunc. Code never leaves its isolate, so there
// is no request to approve.
func Prepare(call tool.Input) (tool.Request, error) {
	req := tool.Request{Type: agent.CodeExecution, Tool: call.Spec.Name, Effect: tool.None}
	var args Arguments
	if err := json.Unmarshal(call.Arguments, &args); err != nil {
		return req, err
	}
	if strings.TrimSpace(args.Code) == "" {
		return req, fmt.Errorf("code is empty: put the %s program there", args.Language)
	}
	for _, id := range args.Artifacts {
		if turn, _, _ := run.ParseArtifactID(id); turn == 0 {
			return req, fmt.Errorf("artifacts holds %.80q, which is not a call id: list ids that results gave you, such as t1c1, or leave artifacts out", id)
		}
	}
	return req, nil
}

// Job is what the code function is asked to do. That function cannot read the
// table, so a trusted task leaves the job in a blob.
type Job struct {
	// Skip is set, by format 1 only, if the call has ended already.
	Skip bool `json:"skip,omitempty"`

	Language  string               `json:"language,omitempty"`
	Code      string               `json:"code,omitempty"`
	Input     json.RawMessage      `json:"input,omitempty"`
	Artifacts map[string]run.Value `json:"artifacts,omitempty"`
	Limits    agent.Limits         `json:"limits,omitzero"`

	// Secrets are names. A dry run goes on without those that are not set.
	Secrets []string `json:"secrets,omitempty"`
	DryRun  bool     `json:"dry_run,omitempty"`
}

// Output is what the code function leaves: the tool's result.
type Output struct {
	Result     json.RawMessage `json:"result,omitempty"`
	Bytes      *[]byte         `json:"bytes,omitempty"` // in place of Result, if that is binary
	Stdout     string          `json:"stdout"`
	Stderr     string          `json:"stderr"`
	DurationMS float64         `json:"duration_ms"`
	Error      *Failure        `json:"error,omitempty"`
}

// Failure is why code gave no result.
type Failure struct {
	Kind    string `json:"kind"`
	Message string `json:"message"`
}

// JobBlob names a call's Job.
func JobBlob(runID, call string) string { return "jobs/" + runID + "/" + call }

// OutputBlob names a call's Output.
func OutputBlob(runID, call string) string { return "results/" + runID + "/" + call }
