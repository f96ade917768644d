package loop

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/base/budget"
	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/store"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/code"
)

// jobKey names one run of a code call, so that no round can be taken for another.
func jobKey(c *run.Call) string {
	if c.Rounds() == 0 {
		return c.ID
	}
	return c.ID + "-" + strconv.Itoa(c.Rounds())
}

// stageCode leaves a call's job for the code function, or ends the call if it cannot be run.
func (s *sender) stageCode(ctx context.Context, c *run.Call) (staged bool, err error) {
	ctx, end := budget.Begin(ctx)
	defer end()
	job, problem, err := s.job(ctx, c)
	status := run.CallInvalid
	switch {
	case err != nil:
		return false, err
	case problem == "" && len(job.Tools) > 0 && c.Program == nil:
		return false, s.handle.Update(ctx, func(state *run.State) error {
			state.BeginProgram(state.Call(c.ID))
			return nil
		})
	case problem == "" && c.Program != nil:
		if problem, err = s.addJournal(ctx, &job, c); err != nil {
			return false, err
		}
		status = run.CallFailed
	}
	if problem != "" {
		return false, s.endCode(ctx, c, run.Receipt{Status: status, Reason: problem})
	}
	return true, s.Ledger.Blobs.PutBlob(ctx, code.JobBlob(s.head.ID, jobKey(c)), run.JSON(job))
}

func (s *sender) endCode(ctx context.Context, c *run.Call, receipt run.Receipt) error {
	return s.handle.Update(ctx, func(state *run.State) error {
		state.RecordCode(state.Call(c.ID), c.Rounds(), receipt)
		return nil
	})
}

func (s *sender) codeArguments(ctx context.Context, c *run.Call) (args code.Arguments, err error) {
	data, err := s.Ledger.Load(ctx, c.Arguments)
	if err == nil {
		err = json.Unmarshal(data, &args)
	}
	return args, err
}

func (s *sender) job(ctx context.Context, c *run.Call) (job code.Job, problem string, err error) {
	args, err := s.codeArguments(ctx, c)
	if err != nil {
		return job, "", err
	}
	spec, _, _ := s.setup.Tool(c.Tool)
	job = code.Job{
		Language: args.Language, Code: args.Code, Input: args.Input, RunInput: s.setup.Input, Artifacts: map[string]run.Value{},
		Limits: spec.JavaScript, Secrets: spec.Secrets.Names, DryRun: s.head.DryRun, Tools: s.callable(c),
	}
	if args.Language == "python" {
		job.Limits = spec.Python
	}
	for _, id := range args.Artifacts {
		artifact, problem, err := s.Ledger.Artifact(ctx, s.head.ID, id)
		if problem != nil {
			return job, "Not run: " + problem.Error() + ". Correct artifacts, or leave it out.", nil //nolint:nilerr // the problem is the call's
		} else if err != nil {
			return job, "", err
		}
		job.Artifacts[id] = artifact.Value
		if s.setup.Gave(artifact) {
			job.Given = append(job.Given, id)
		}
	}
	return job, "", nil
}

// recordCode takes in what the code function left for a job: the call's result, or
// the calls that it waits for. That function is not trusted, so its output is parsed and rebuilt.
func (s *sender) recordCode(ctx context.Context, key string) error {
	ctx, end := budget.Begin(ctx)
	defer end()
	id, _, _ := strings.Cut(key, "-")
	c, err := s.call(ctx, id)
	if err == nil && !c.Status.Ended() && jobKey(&c) == key {
		err = s.takeOutput(ctx, &c, code.OutputBlob(s.head.ID, key))
	}
	if err != nil {
		return err
	}
	if err := errors.Join(s.Ledger.Blobs.DeleteBlob(ctx, code.OutputBlob(s.head.ID, key)), s.Ledger.Blobs.DeleteBlob(ctx, code.JobBlob(s.head.ID, key))); err != nil {
		slog.WarnContext(ctx, "a script's job or output stays stored", "run", s.head.ID, "error", err)
	}
	return nil
}

func (s *sender) takeOutput(ctx context.Context, c *run.Call, blob string) error {
	data, err := store.ReadBlob(ctx, s.Ledger.Blobs, blob)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	output, err := code.ParseOutput(data)
	if err != nil {
		return s.endCode(ctx, c, run.Receipt{Status: run.CallFailed, Reason: "The sandbox stopped without a result. The fault is not in your code."})
	}
	if len(output.Calls) > 0 {
		problem, err := s.addFiles(ctx, c, output.Files)
		if problem == "" && err == nil {
			problem, err = s.addRound(ctx, c, output.Calls)
		}
		if problem == "" || err != nil {
			return err
		}
		output.Error = &code.Failure{Kind: "limit", Message: problem}
	}
	receipt, err := s.keep(ctx, s.withinQuota(true, codeOutcome(output)))
	if err != nil {
		return err
	}
	return s.endCode(ctx, c, receipt)
}

func codeOutcome(output code.Output) tool.Outcome {
	value, raw, files := output.Result, output.Bytes, output.Files
	output.Result, output.Bytes, output.Files, output.Calls = nil, nil, nil, nil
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
	if err := checkNames(files); err != nil {
		return tool.Outcome{Status: tool.Failed, Reason: "The code's files were not saved: " + err.Error() + ".", Result: run.JSON(output)}
	}
	outcome.Result, outcome.Files = run.JSON(output), files
	return outcome
}

func checkNames(files []tool.File) error {
	for _, f := range files {
		if err := run.CheckFileName(f.Name); err != nil {
			return err
		}
	}
	return nil
}
