// Package worker is the code function. It reads a job and its artifacts, runs
// the job in a new isolate, and leaves the output for a trusted task to record.
// It is given nothing else, so that an escape would find little.
package worker

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/cordon/cordon/internal/base/budget"
	"github.com/cordon/cordon/internal/base/text"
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

func (w *Worker) run(ctx context.Context, job code.Job) (output code.Output, err error) {
	program := sandbox.Program{
		Language: sandbox.Language(job.Language), Code: job.Code, Input: job.Input, RunInput: job.RunInput,
		Tools: job.Tools, Start: job.Start,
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
		if program.Artifacts[id], err = w.load(ctx, artifact); err != nil {
			return output, fmt.Errorf("reading artifact %s: %w", id, err)
		}
		if slices.Contains(job.Given, id) {
			program.Artifacts[id], _ = text.Unmarked(program.Artifacts[id])
		}
	}
	copy(program.Seed[:], job.Seed)
	if program.Journal, err = w.journal(ctx, job.Journal); err != nil {
		return output, fmt.Errorf("reading the journal: %w", err)
	}

	result, err := w.Sandbox.Run(ctx, program)
	if ctx.Err() != nil {
		return code.Output{}, ctx.Err()
	}
	if err != nil {
		return notRun(errors.New(vault.ScrubString(err.Error()))), nil
	}
	output = code.Output{Stdout: vault.ScrubString(result.Stdout), Stderr: vault.ScrubString(result.Stderr), DurationMS: result.DurationMS}
	for _, c := range result.Calls {
		clean := vault.ScrubJSON(c.Arguments)
		output.Calls = append(output.Calls, code.Asked{Tool: c.Tool, Arguments: clean, Scrubbed: !bytes.Equal(clean, c.Arguments)})
	}
	for _, f := range result.Files {
		output.Files = append(output.Files, tool.File{Name: vault.ScrubString(f.Name), Data: vault.Scrub(f.Data)})
	}
	if result.Error != nil {
		output.Error = &code.Failure{Kind: string(result.Error.Kind), Message: vault.ScrubString(result.Error.Message)}
	} else if result.Bytes != nil {
		output.Bytes = new(vault.Scrub(result.Bytes))
	} else if len(result.Result) > 0 {
		output.Result = vault.ScrubJSON(result.Result)
	}
	return output, nil
}

func (w *Worker) load(ctx context.Context, v run.Value) ([]byte, error) {
	if v.Blob == "" {
		return v.Inline, nil
	}
	return store.ReadBlob(ctx, w.Blobs, v.Blob)
}

// journal puts each answer's whole result together, several at once, since each may be a trip to S3.
func (w *Worker) journal(ctx context.Context, stored []code.Round) ([]sandbox.Round, error) {
	var group errgroup.Group
	group.SetLimit(8)
	rounds := make([]sandbox.Round, len(stored))
	for i, round := range stored {
		rounds[i] = sandbox.Round{Time: round.Time, Answers: make([]sandbox.Answer, len(round.Answers))}
		for j, a := range round.Answers {
			answer := &rounds[i].Answers[j]
			*answer = sandbox.Answer{Call: sandbox.Call{Tool: a.Tool, Arguments: a.Arguments}, ID: a.ID, Status: a.Status, Reason: a.Reason, Result: a.Envelope}
			group.Go(func() error {
				for _, member := range a.Members {
					data, err := w.load(ctx, member.Value)
					if err != nil {
						return err
					}
					answer.Result = run.WithMember(answer.Result, member.Field, run.Whole(data, member.Form))
				}
				return nil
			})
		}
	}
	return rounds, group.Wait()
}

func notRun(err error) code.Output {
	return code.Output{Error: &code.Failure{Kind: string(sandbox.KindException), Message: "the code was not run: " + err.Error()}}
}
