package gate

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/base/budget"
	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/rules"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/core/schema"
	"github.com/cordon/cordon/internal/tool"
)

// maxHead bounds a request's URL and headers, which are always shown whole.
// Common servers refuse more.
const maxHead = 8 << 10

// prepare makes a call's request of its arguments. The call is then pending, or else
// invalid, or denied by the network guard. An error is the store's.
func (a *admission) prepare(ctx context.Context, c *run.Call, arguments []byte) (err error) {
	if arguments = bytes.TrimSpace(arguments); len(arguments) == 0 {
		arguments = []byte("{}")
	}
	c.Effect, c.Status, c.Reason, c.Prepared = tool.None, run.CallPending, "", run.Prepared{}
	if c.Arguments, err = a.Ledger.SaveValue(ctx, a.Run.ID, arguments, run.ArgumentsForm(arguments)); err != nil {
		return err
	}

	if err := budget.TakeParsed(ctx, arguments); err != nil {
		return err
	}
	req, problem, err := a.request(ctx, c, arguments)
	if err != nil {
		return err
	}
	if req.Effect != "" {
		c.Effect = req.Effect
	}
	var refusal *egress.Refusal
	switch {
	case errors.As(problem, &refusal):
		c.Status, c.Reason = run.CallDenied, "Not sent: "+problem.Error()
		c.Verdict = &run.Verdict{Ruling: run.Deny, Rule: "egress: " + refusal.Rule}
		return nil
	case problem != nil:
		c.Status, c.Reason = run.CallInvalid, "Not run: "+problem.Error()
		return nil //nolint:nilerr // the problem is the call's, and is on its record
	case a.Kinds[req.Type].Send == nil: // code
		return nil
	}

	stored := run.JSON(req)
	facts, problem := a.inspect(ctx, req)
	if problem = cmp.Or(problem, a.Run.CheckRoom(len(stored), a.stored)); problem != nil {
		c.Status, c.Reason = run.CallInvalid, "Not run: "+problem.Error()
		return nil //nolint:nilerr // likewise
	}
	if c.Effect != tool.Read {
		c.Effect = tool.Write
	}
	if len(stored) > run.MaxInline {
		a.stored += len(stored)
	}
	if c.Request, err = a.Ledger.SaveValue(ctx, a.Run.ID, stored, run.BytesForm); err != nil {
		return err
	}
	c.Shown, c.Fingerprint, c.Idempotent = run.ShowRequest(req, false), facts.Fingerprint(), req.Idempotent
	a.facts[c.Digest()] = facts
	return nil
}

// request returns the final request, or the problem with the call, or the store's error.
func (a *admission) request(ctx context.Context, c *run.Call, arguments []byte) (req tool.Request, problem, err error) {
	spec, def, ok := a.Setup.Tool(c.Tool)
	if !ok {
		return req, a.noSuchTool(c.Tool), nil
	}
	kind, ok := a.Kinds[spec.Type]
	if !ok {
		return req, fmt.Errorf("this stack cannot run tools of type %s", spec.Type), nil
	}
	if problem := cmp.Or(a.load.check(), checkArguments(def, arguments)); problem != nil {
		return req, problem, nil
	}
	defer func() {
		if fault := recover(); fault != nil {
			problem = fmt.Errorf("the tool could not prepare it: %v", fault)
		}
	}()
	var loaded [][]byte
	req, problem = kind.Prepare(tool.Input{
		Spec: spec, Definition: def, Arguments: arguments, Network: a.Network,
		Key: a.Run.ID + "-" + c.ID, SecretOrigin: a.Setup.SecretOrigins[spec.Name],
		Artifact: func(id string) (artifact tool.Artifact, problem error) {
			artifact, problem, err = a.artifact(ctx, id)
			loaded = append(loaded, artifact.Data)
			return artifact, errors.Join(problem, err)
		},
	})
	if size := len(req.URL) + len(run.JSON(req.Headers)); problem == nil && size > maxHead {
		problem = fmt.Errorf("the URL and headers come to %d bytes, over the limit of %d: send the data as the body", size, maxHead)
	}
	if problem != nil {
		for _, data := range loaded {
			a.load.add(data) // a call that fails costs as much to prepare
		}
	}
	return req, problem, err
}

func (a *admission) noSuchTool(name string) error {
	if len(a.Setup.Definitions) == 0 {
		return errors.New("you have no tools: answer without one")
	}
	var names []string
	for _, def := range a.Setup.Definitions {
		names = append(names, def.Name)
	}
	return fmt.Errorf("there is no tool named %q: use one of %s", text.Cut(name, 80), strings.Join(names, ", "))
}

func checkArguments(def tool.Definition, arguments []byte) error {
	if err := schema.CheckJSON(arguments); err != nil {
		return fmt.Errorf("the arguments must be one JSON object: %w", err)
	}
	if arguments[0] != '{' {
		return errors.New(`the arguments must be a JSON object, such as {"name": "value"}`)
	}
	compiled, err := schema.Compile(def.Schema)
	if err != nil {
		return fmt.Errorf("the tool's schema cannot be used: %w", err)
	}
	if err := compiled.Validate(arguments); err != nil {
		return fmt.Errorf("the arguments do not fit the tool's schema: %w", err)
	}
	return checkNames(arguments)
}

func (a *admission) artifact(ctx context.Context, id string) (artifact tool.Artifact, problem, err error) {
	stored, problem, err := a.Ledger.Artifact(ctx, a.Run.ID, id)
	if stored == nil {
		return artifact, problem, err
	}
	artifact.MediaType = stored.MediaType
	artifact.Data, err = a.Ledger.Load(ctx, stored.Value)
	return artifact, nil, err
}

// inspect parses a request for the rules, if there is room for it.
func (a *admission) inspect(ctx context.Context, req tool.Request) (rules.Facts, error) {
	before := a.load.values
	a.load.add(req.Body)
	if err := a.load.check(); err != nil {
		return rules.Facts{}, err
	}
	if err := budget.Take(ctx, (a.load.values-before)*budget.PerValue); err != nil {
		return rules.Facts{}, err
	}
	return rules.Inspect(req)
}

// Planned returns the writes that a dry run previewed, as the drafts of its apply.
func Planned(calls []*run.Call, except []string) (drafts []Draft) {
	for _, planned := range calls {
		if planned.Effect != tool.Write || planned.Status != run.CallPreviewed {
			continue
		}
		c := run.Call{ID: planned.ID, Turn: planned.Turn, Tool: planned.Tool, Effect: planned.Effect, Status: run.CallPending, Prepared: planned.Prepared}
		if slices.Contains(except, c.ID) {
			c.Status, c.Reason, c.Verdict = run.CallSkipped, "Not sent: it was left out when the plan was applied.", nil
		}
		drafts = append(drafts, Draft{Call: c})
	}
	return drafts
}
