package loop

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"unicode/utf8"

	"github.com/cordon/cordon/internal/base/budget"
	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/store"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/code"
	"github.com/cordon/cordon/statemachine"
)

// stageCode leaves the job for the Map's next item, if that is code. It is
// done by the task just before, so that code can read that task's artifact.
func (s *Tasks) stageCode(ctx context.Context, state *run.State, setup *run.Setup, after string) error {
	rest := state.Calls[1+slices.IndexFunc(state.Calls, func(c *run.Call) bool { return c.ID == after }):]
	next := slices.IndexFunc(rest, func(c *run.Call) bool { return c.Route != "" })
	if next < 0 || rest[next].Route != statemachine.RouteCode {
		return nil
	}
	c, r := rest[next], state.Run
	if turn, _, ok := run.ParseCallID(after); ok && turn != c.Turn {
		return nil
	}
	job := code.Job{Skip: true}
	if !c.Status.Ended() {
		var problem string
		var err error
		if job, problem, err = s.job(ctx, r, setup, c); err != nil {
			return err
		}
		if problem != "" {
			job = code.Job{Skip: true}
			_, err := s.Ledger.Update(ctx, r.ID, func(state *run.State) error {
				state.Refuse(state.Call(c.ID), run.CallInvalid, problem)
				return nil
			}, c.ID)
			if err != nil {
				return err
			}
		}
	}
	return s.Ledger.Blobs.PutBlob(ctx, code.JobBlob(r.ID, c.ID), run.JSON(job))
}

func (s *Tasks) job(ctx context.Context, r *run.Run, setup *run.Setup, c *run.Call) (job code.Job, problem string, err error) {
	data, err := s.Ledger.Load(ctx, c.Arguments)
	if err != nil {
		return job, "", err
	}
	var args code.Arguments
	if err := json.Unmarshal(data, &args); err != nil {
		return job, "", err
	}
	spec, _, _ := setup.Tool(c.Tool)
	job = code.Job{
		Language: args.Language, Code: args.Code, Input: args.Input, Artifacts: map[string]run.Value{},
		Limits: spec.JavaScript, Secrets: spec.Secrets.Names, DryRun: r.DryRun,
	}
	if args.Language == "python" {
		job.Limits = spec.Python
	}
	for _, id := range args.Artifacts {
		artifact, problem, err := s.Ledger.Artifact(ctx, r.ID, id)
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
func (s *Tasks) recordCode(ctx context.Context, task statemachine.Task) error {
	setup, err := s.Ledger.Setup(ctx, task.Run)
	if err != nil {
		return err
	}
	r, err := s.Ledger.Run(ctx, task.Run)
	if err != nil {
		return err
	}
	ctx, end := budget.Begin(ctx)
	defer end()
	data, err := store.ReadBlob(ctx, s.Ledger.Blobs, code.OutputBlob(task.Run, task.Call))
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	outcome, err := s.keep(ctx, r, true, codeOutcome(data))
	if err != nil {
		return err
	}
	state, err := s.Ledger.Update(ctx, task.Run, func(state *run.State) error {
		state.RecordCode(state.Call(task.Call), outcome)
		return nil
	}, task.Call)
	if err != nil {
		return err
	}
	if err := s.Ledger.Blobs.DeleteBlob(ctx, code.OutputBlob(task.Run, task.Call)); err != nil {
		slog.WarnContext(ctx, "a script's output stays stored twice", "run", task.Run, "error", err)
	}
	return s.stageCode(ctx, state, setup, task.Call)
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
