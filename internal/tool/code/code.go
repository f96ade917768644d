// Package code is the code_execution tool, as far as the trusted tasks see it.
// The part that runs guest code is in code/worker.
package code

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/cordon/cordon/internal/core/agent"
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
"artifacts":{"type":"array","maxItems":16,"items":{"type":"string"},"description":"Optional. Ids of earlier calls, such as t1c1, or names of files. The code reads each whole, as artifacts[\"t1c1\"]."}}}`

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
	return req, nil
}
