package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cordon/cordon/internal/config/agentfile"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/evidence"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/front/service"
)

// probeName is the agent of the doctor's runs.
const probeName = "cordon-doctor"

// approvalProbe pauses twice. Its one approved write stands behind another that
// is never decided, so that nothing is sent or even looked up.
const approvalProbe = `
name: ` + probeName + `
approvals: {expires_in: 10m}
tools: [{type: api_call, name: probe, base_url: "https://doctor.invalid"}]
model:
  provider: script
  script:
    - calls: [{tool: probe, arguments: {method: POST, url: /rejected}}]
    - calls:
        - {tool: probe, arguments: {method: POST, url: /undecided}}
        - {tool: probe, arguments: {method: POST, url: /approved}}
    - answer: done
`

func (d *doctor) start(ctx context.Context, file []byte) (*run.Record, error) {
	probe, _, err := agentfile.Parse(probeName, file)
	if err != nil {
		return nil, err
	}
	return d.api.StartRun(ctx, service.NewRun{Inline: probe, Options: service.Options{Prompt: "Reply with the one word OK."}})
}

// reach makes a request that returns a run, and follows that run to the status wanted.
func (d *doctor) reach(ctx context.Context, want run.Status, request func() (*run.Record, error)) (*run.Record, error) {
	r, err := request()
	if err == nil {
		r, err = d.settle(ctx, d.api, r, func(*run.Record) {})
	}
	switch {
	case err != nil:
		return nil, err
	case r.Status == want:
		return r, nil
	case r.Error != nil:
		return nil, errors.New(r.Error.Message)
	}
	return nil, fmt.Errorf("the run is %s, not %s: see `cordon show %s`", r.Status, want, r.ID)
}

func (d *doctor) complete(ctx context.Context, probe map[string]any) (*run.Record, error) {
	probe["name"] = probeName
	return d.reach(ctx, run.Succeeded, func() (*run.Record, error) { return d.start(ctx, run.JSON(probe)) })
}

// checkSandbox runs code whose result must be 42.
func (d *doctor) checkSandbox(language, code string) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		call := agent.ScriptCall{Tool: agent.CodeExecution, Arguments: run.JSON(map[string]string{"language": language, "code": code})}
		r, err := d.complete(ctx, map[string]any{
			"tools": []map[string]string{{"type": agent.CodeExecution}},
			"model": agent.Model{Provider: agent.Script, Script: []agent.ScriptTurn{{Calls: []agent.ScriptCall{call}}, {Answer: new("done")}}},
		})
		if err != nil {
			return "", err
		}
		var output struct{ Result int }
		if len(r.Calls) != 1 || json.Unmarshal(r.Calls[0].Result, &output) != nil || output.Result != 42 {
			return "", fmt.Errorf("the sandbox did not give the right result: see `cordon show %s t1c1`, and the stack's log", r.ID)
		}
		return "code ran, in a run that took " + span(r.EndedAt.Sub(r.CreatedAt)), nil
	}
}

func (d *doctor) checkApproval(ctx context.Context) (string, error) {
	r, err := d.reach(ctx, run.Paused, func() (*run.Record, error) { return d.start(ctx, []byte(approvalProbe)) })
	if err != nil {
		return "", err
	}
	id := r.ID
	for _, step := range []struct {
		call     string
		decision run.Decision
	}{{"t1c1", run.Reject}, {"t2c2", run.Approve}} {
		answer := service.Answer{Decision: step.decision, Reason: "A check by cordon doctor."}
		if r, err = d.reach(ctx, run.Paused, func() (*run.Record, error) { return d.api.Decide(ctx, run.ApprovalID(id, step.call), answer) }); err != nil {
			return "", err
		}
	}
	if waiting := where(r.Calls, waits); len(waiting) > 0 {
		d.link = waiting[0].Approval.URL
	}
	if r, err = d.reach(ctx, run.Cancelled, func() (*run.Record, error) { return d.api.Cancel(ctx, id) }); err != nil {
		return "", err
	}
	if !maps.Equal(r.Writes, map[run.CallStatus]int{run.CallRejected: 1, run.CallSkipped: 2}) {
		return "", fmt.Errorf("the run's writes did not end as they were decided: see `cordon show %s`", id)
	}
	d.endedRun = id
	return "a run paused, resumed on a rejection, took an approval and was cancelled", nil
}

func (d *doctor) checkEvidence(ctx context.Context) (string, error) {
	export, err := d.api.Audit(ctx, d.endedRun)
	if err != nil {
		return "", err
	}
	published, err := d.api.AuditKey(ctx)
	if err != nil {
		return "", err
	}
	key, err := evidence.ParseKey([]byte(published.PublicKey))
	if err != nil {
		return "", err
	}
	seal, err := evidence.Verify(export, key)
	if err != nil {
		return "", err
	}
	return count(seal.Events, "event") + " of that run verify with the stack's key", nil
}

func (d *doctor) checkSecrets(a *agent.Agent) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		stored, err := d.api.Secrets(ctx)
		if err != nil {
			return "", err
		}
		names := secret.Names(string(run.JSON(a)))
		var forGuests []string
		for _, t := range a.Tools {
			names = slices.AppendSeq(names, maps.Keys(t.Secrets.Hosts))
			forGuests = append(forGuests, t.Secrets.Names...)
		}
		for _, name := range slices.Compact(slices.Sorted(slices.Values(append(names, forGuests...)))) {
			guest := slices.Contains(forGuests, name)
			if !slices.ContainsFunc(stored.Items, func(s secret.Info) bool { return s.Name == name && (s.Guest || !guest) }) {
				err = errors.Join(err, fmt.Errorf("%s: %w", a.Name, &secret.MissingError{Name: name, Guest: guest}))
			}
		}
		return a.Name + " lacks none", err
	}
}

func (d *doctor) checkModel(model agent.Model) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		if model.Provider == agent.Script {
			return "", remark{"skipped", "a script stands in for the model"}
		}
		model.Timeout.Duration = time.Minute
		r, err := d.complete(ctx, map[string]any{"model": model, "max_turns": 1})
		if err != nil {
			return "", fmt.Errorf("%s: %w", model.Name, err)
		}
		return model.Name + " answered in " + span(r.EndedAt.Sub(r.CreatedAt)), nil
	}
}
