// Package worker is the code function. It reads a job and its artifacts, runs
// the job in a new isolate, and leaves the output for a trusted task to record.
// It is given nothing else, so that an escape would find little.
package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strings"

	"github.com/cordon/cordon/internal/base/budget"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/store"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/code"
	"github.com/cordon/cordon/sandbox"
	"github.com/cordon/cordon/statemachine"
)

// Worker runs jobs.
type Worker struct {
	Blobs   store.Blobs
	Secrets secret.Source
	Sandbox *sandbox.Sandbox
}

// working is as wide as the sandbox's own queue, and also covers a job's artifacts
// and its output, so that neither piles up in memory.
var working = make(chan struct{}, 4*runtime.GOMAXPROCS(0))

// Handle is the engine.Handler of the code task.
func (w *Worker) Handle(ctx context.Context, task statemachine.Task) (any, error) {
	select {
	case working <- struct{}{}:
		defer func() { <-working }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	ctx, end := budget.Begin(ctx)
	defer end()
	data, err := store.ReadBlob(ctx, w.Blobs, code.JobBlob(task.Run, task.Call))
	if err != nil {
		return nil, fmt.Errorf("reading the job of %s: %w", task.Call, err)
	}
	var job code.Job
	if err := json.Unmarshal(data, &job); err != nil || job.Skip {
		return nil, err
	}
	output, err := w.run(ctx, job)
	if err != nil {
		return nil, err
	}
	return nil, w.Blobs.PutBlob(ctx, code.OutputBlob(task.Run, task.Call), run.JSON(output))
}

func (w *Worker) run(ctx context.Context, job code.Job) (code.Output, error) {
	program := sandbox.Program{
		Language: sandbox.Language(job.Language), Code: job.Code, Input: job.Input,
		Timeout: job.Limits.Timeout.Duration, MemoryMB: job.Limits.MemoryMB,
		Secrets: map[string]string{}, Artifacts: map[string][]byte{},
	}
	vault := secret.NewVault(w.Secrets)
	for _, name := range job.Secrets {
		value, err := w.Secrets.GetGuest(ctx, name)
		_, missing := errors.AsType[*secret.MissingError](err)
		switch {
		case missing && job.DryRun:
		case missing:
			return notRun(err), nil
		case err != nil:
			return code.Output{}, err
		default:
			program.Secrets[name] = value
			vault.Remember(value)
		}
	}
	for id, artifact := range job.Artifacts {
		program.Artifacts[id] = artifact.Inline
		if artifact.Blob != "" {
			data, err := store.ReadBlob(ctx, w.Blobs, artifact.Blob)
			if err != nil {
				return code.Output{}, fmt.Errorf("reading artifact %s: %w", id, err)
			}
			program.Artifacts[id] = data
		}
	}

	result, err := w.Sandbox.Run(ctx, program)
	if ctx.Err() != nil {
		return code.Output{}, ctx.Err()
	}
	if err != nil {
		return notRun(errors.New(vault.ScrubString(err.Error()))), nil
	}
	output := code.Output{Stdout: vault.ScrubString(result.Stdout), Stderr: vault.ScrubString(result.Stderr), DurationMS: result.DurationMS}
	if result.Error != nil {
		output.Error = &code.Failure{Kind: string(result.Error.Kind), Message: vault.ScrubString(result.Error.Message)}
	} else if result.Bytes != nil {
		output.Bytes = new(vault.Scrub(result.Bytes))
	} else if len(result.Result) > 0 {
		output.Result = vault.ScrubJSON(result.Result)
	}
	return output, nil
}

func notRun(err error) code.Output {
	return code.Output{Error: &code.Failure{Kind: string(sandbox.KindException), Message: "the code was not run: " + err.Error()}}
}

// Define implements tool.DefineFunc. It is here because it quotes the sandbox.
func Define(_ context.Context, spec agent.Tool, _ tool.Env) (tool.Catalog, error) {
	parts := []string{
		"Runs JavaScript or Python in a new sandbox with no network, and keeps nothing between calls. " +
			"Use it for arithmetic and for data too large to read. The last expression, or a top-level return, is the result. " +
			"Globals: input, and artifacts (each listed call's whole body, as text: parse it yourself).",
	}
	if names := spec.Secrets.Names; len(names) > 0 {
		parts = append(parts, "The global secrets holds "+strings.Join(names, ", ")+". Never print or return a secret.")
	}
	parts = append(parts, sandbox.JavaScript.Describe(), sandbox.Python.Describe(), spec.Description)
	return tool.Catalog{Definitions: []tool.Definition{{
		Name: spec.Name, Tool: spec.Name, Description: strings.TrimSpace(strings.Join(parts, "\n")),
		Schema: run.JSON(json.RawMessage(code.ArgumentsSchema)),
	}}}, nil
}
