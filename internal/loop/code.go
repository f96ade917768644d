package loop

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"unicode/utf8"

	"github.com/cordon/cordon/internal/base/budget"
	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/store"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/code"
)

// stageCode leaves a call's job for the code function, or ends the call if it cannot be run.
func (s *sender) stageCode(ctx context.Context, c *run.Call) (staged bool, err error) {
	job, problem, err := s.job(ctx, c)
	switch {
	case err != nil:
		return false, err
	case problem != "":
		return false, s.handle.Update(ctx, func(state *run.State) error {
			state.Refuse(state.Call(c.ID), run.CallInvalid, problem)
			return nil
		})
	}
	return true, s.Ledger.Blobs.PutBlob(ctx, code.JobBlob(s.head.ID, c.ID), run.JSON(job))
}

func (s *sender) job(ctx context.Context, c *run.Call) (job code.Job, problem string, err error) {
	data, err := s.Ledger.Load(ctx, c.Arguments)
	if err != nil {
		return job, "", err
	}
	var args code.Arguments
	if err := json.Unmarshal(data, &args); err != nil {
		return job, "", err
	}
	spec, _, _ := s.setup.Tool(c.Tool)
	job = code.Job{
		Language: args.Language, Code: args.Code, Input: args.Input, Artifacts: map[string]run.Value{},
		Limits: spec.JavaScript, Secrets: spec.Secrets.Names, DryRun: s.head.DryRun,
	}
	if args.Language == "python" {
		job.Limits = spec.Python
	}
	for _, id := range args.Artifacts {
		artifact, problem, err := s.Ledger.Artifact(ctx, s.head.ID, id)
		if problem != nil {
			return job, "Not run: " + problem.Error() + ", or leave it out of artifacts.", nil
		} else if err != nil {
			return job, "", err
		}
		job.Artifacts[id] = artifact.Value
	}
	return job, "", nil
}

// recordCode copies the code function's output into the record. That function
// is not trusted, so the output is parsed and rebuilt.
func (s *sender) recordCode(ctx context.Context, id string) error {
	ctx, end := budget.Begin(ctx)
	defer end()
	c, err := s.call(ctx, id)
	if err != nil {
		return err
	}
	output := code.OutputBlob(s.head.ID, id)
	if !c.Status.Ended() {
		data, err := store.ReadBlob(ctx, s.Ledger.Blobs, output)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		receipt, err := s.keep(ctx, s.withinQuota(true, codeOutcome(data)))
		if err == nil {
			err = s.handle.Update(ctx, func(state *run.State) error {
				state.RecordCode(state.Call(id), receipt)
				return nil
			})
		}
		if err != nil {
			return err
		}
	}
	if err := s.Ledger.Blobs.DeleteBlob(ctx, output); err != nil {
		slog.WarnContext(ctx, "a script's output stays stored twice", "run", s.head.ID, "error", err)
	}
	return nil
}

func codeOutcome(data []byte) tool.Outcome {
	var output code.Output
	if !utf8.Valid(data) || json.Unmarshal(data, &output) != nil {
		return tool.Outcome{Status: tool.Failed, Reason: "The sandbox stopped without a result. The fault is not in your code."}
	}
	value, raw := output.Result, output.Bytes
	output.Result, output.Bytes = nil, nil
	if failure := output.Error; failure != nil {
		failure.Message = text.Cut(failure.Message, 8<<10)
		return tool.Outcome{Status: tool.Failed, Reason: "The code failed (" + failure.Kind + "): " + text.Cut(failure.Message, 500), Result: run.JSON(output)}
	}
	outcome := tool.Outcome{Status: tool.Succeeded, ArtifactField: codeField, Artifact: &tool.Artifact{MediaType: "application/json", Data: value}}
	var asText string
	switch nothing := len(value) == 0 || string(value) == "null"; {
	case raw != nil:
		outcome.Artifact = &tool.Artifact{MediaType: "application/octet-stream", Data: *raw, Binary: true}
	case nothing && output.Stdout != "":
		outcome.ArtifactField, outcome.Artifact = printedField, &tool.Artifact{MediaType: plainText, Data: []byte(output.Stdout)}
		output.Result = json.RawMessage("null")
	case nothing:
		outcome.Artifact.Data = []byte("null")
	case value[0] == '"' && json.Unmarshal(value, &asText) == nil:
		outcome.Artifact = &tool.Artifact{MediaType: plainText, Data: []byte(asText)}
	}
	outcome.Result = run.JSON(output)
	return outcome
}
