// Package gate turns a call into its final request, once, and puts that to the
// policy. The model's calls and an approver's edits both pass through it.
package gate

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/base/budget"
	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/core/rules"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/core/schema"
	"github.com/cordon/cordon/internal/tool"
)

// maxHead bounds a request's URL and headers, which are always shown whole.
// Common servers refuse more.
const maxHead = 8 << 10

// Gate prepares calls.
type Gate struct {
	Ledger    *ledger.Ledger
	Preparers map[string]tool.PrepareFunc // by type of tool
	Network   egress.Policy
}

// Pass judges some of one run's calls, in order.
type Pass struct {
	*Gate
	run   *run.Run
	setup *run.Setup

	// earlier is the calls before the next one to be judged, if any rule can see them.
	earlier []*run.Call
	facts   map[string]rules.Facts
	load    load
	stored  int // bytes of large requests
}

// Begin starts a Pass at a turn's first call.
func (g *Gate) Begin(ctx context.Context, r *run.Run, setup *run.Setup, turn int) (*Pass, error) {
	p := &Pass{Gate: g, run: r, setup: setup, facts: map[string]rules.Facts{}}
	for _, spec := range setup.Agent.Tools {
		if len(spec.Rules) == 0 || len(r.Writes) == 0 {
			continue
		}
		calls, err := g.Ledger.Calls(ctx, r.ID)
		for _, c := range calls {
			if c.Turn < turn {
				p.Passed(c)
			}
		}
		return p, err
	}
	return p, nil
}

// Passed moves the Pass beyond a call, so that later rules see it.
func (p *Pass) Passed(c *run.Call) { p.earlier = append(p.earlier, c) }

// Prepare fills in a call from its arguments. The call is then pending, with
// the gate's word on it, or invalid or denied. An error is the store's.
func (p *Pass) Prepare(ctx context.Context, c *run.Call, arguments []byte) (err error) {
	if arguments = bytes.TrimSpace(arguments); len(arguments) == 0 {
		arguments = []byte("{}")
	}
	c.Effect, c.Status, c.Reason, c.Prepared = tool.None, run.CallPending, "", run.Prepared{}
	if c.Arguments, err = p.Ledger.SaveValue(ctx, p.run.ID, arguments, run.ArgumentsForm(arguments)); err != nil {
		return err
	}

	if err := budget.TakeParsed(ctx, arguments); err != nil {
		return err
	}
	req, problem, err := p.request(ctx, c, arguments)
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
	case req.Type == agent.CodeExecution:
		return nil
	}

	stored := run.JSON(req)
	facts, problem := p.read(ctx, req)
	if problem = cmp.Or(problem, p.run.CheckRoom(p.stored+len(stored))); problem != nil {
		c.Status, c.Reason = run.CallInvalid, "Not run: "+problem.Error()
		return nil //nolint:nilerr // likewise
	}
	if c.Effect != tool.Read {
		c.Effect = tool.Write
	}
	if len(stored) > run.MaxInline {
		p.stored += len(stored)
	}
	if c.Request, err = p.Ledger.SaveValue(ctx, p.run.ID, stored, run.BytesForm); err != nil {
		return err
	}
	c.Shown, c.Fingerprint, c.Idempotent = run.ShowRequest(req, false), facts.Fingerprint(), req.Idempotent
	p.facts[c.Digest()] = facts
	if c.Verdict, err = p.Judge(ctx, c); err != nil {
		return err
	}
	if !c.Verdict.Allows() && !c.Verdict.Asks() {
		c.Status, c.Reason = run.CallDenied, "Not sent: the gate denied it. "+c.Verdict.Reason
	}
	return nil
}

// request returns the final request, or the problem with the call, or the store's error.
func (p *Pass) request(ctx context.Context, c *run.Call, arguments []byte) (req tool.Request, problem, err error) {
	spec, def, ok := p.setup.Tool(c.Tool)
	if !ok {
		return req, p.noSuchTool(c.Tool), nil
	}
	prepare, ok := p.Preparers[spec.Type]
	if !ok {
		return req, fmt.Errorf("this stack cannot run tools of type %s", spec.Type), nil
	}
	if problem := cmp.Or(p.load.check(), checkArguments(def, arguments)); problem != nil {
		return req, problem, nil
	}
	defer func() {
		if fault := recover(); fault != nil {
			problem = fmt.Errorf("the tool could not prepare it: %v", fault)
		}
	}()
	var loaded []byte
	req, problem = prepare(tool.Input{
		Spec: spec, Definition: def, Arguments: arguments, Network: p.Network,
		Key: p.run.ID + "-" + c.ID, SecretOrigin: p.setup.SecretOrigins[spec.Name],
		Artifact: func(id string) (artifact tool.Artifact, problem error) {
			artifact, problem, err = p.artifact(ctx, id, c.Turn)
			loaded = artifact.Data
			return artifact, errors.Join(problem, err)
		},
	})
	if size := len(req.URL) + len(run.JSON(req.Headers)); problem == nil && size > maxHead {
		problem = fmt.Errorf("the URL and headers come to %d bytes, over the limit of %d: send the data as the body", size, maxHead)
	}
	if problem != nil {
		p.load.add(loaded) // a call that fails costs as much to prepare
	}
	return req, problem, err
}

func (p *Pass) noSuchTool(name string) error {
	if len(p.setup.Definitions) == 0 {
		return errors.New("you have no tools: answer without one")
	}
	var names []string
	for _, def := range p.setup.Definitions {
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

func (p *Pass) artifact(ctx context.Context, id string, before int) (artifact tool.Artifact, problem, err error) {
	if turn, _, _ := run.ParseArtifactID(id); turn == 0 || turn >= before {
		return artifact, fmt.Errorf("%q is not the id of a call from an earlier turn: use an id that a result gave you, such as t1c1", text.Cut(id, 80)), nil
	}
	stored, problem, err := p.Ledger.Artifact(ctx, p.run.ID, id)
	if stored == nil {
		return artifact, problem, err
	}
	artifact.MediaType = stored.MediaType
	artifact.Data, err = p.Ledger.Load(ctx, stored.Value)
	return artifact, nil, err
}

// Judge returns the policy's word on a prepared call.
func (p *Pass) Judge(ctx context.Context, c *run.Call) (*run.Verdict, error) {
	spec, _, _ := p.setup.Tool(c.Tool)
	_, barred := p.run.Barred[c.Fingerprint]
	question := rules.Question{Tool: spec, SafeMode: p.run.SafeMode, Input: p.setup.Input, Barred: barred && c.Effect == tool.Write}
	judged := []*run.Call{c}
	for _, earlier := range p.earlier {
		if len(spec.Rules) > 0 && earlier.Counted() {
			judged = append(judged, earlier)
		}
	}
	facts := make([]rules.Facts, len(judged))
	for i, call := range judged {
		if _, known := p.facts[call.Digest()]; !known {
			req, err := p.Ledger.Request(ctx, &call.Prepared)
			if err != nil {
				return nil, err
			}
			read, problem := p.read(ctx, req)
			if problem != nil {
				return &run.Verdict{Ruling: run.Deny, Rule: "earlier writes", Reason: problem.Error(), Error: problem.Error()}, nil //nolint:nilerr // a denial
			}
			p.facts[call.Digest()] = read
		}
		facts[i] = p.facts[call.Digest()]
	}
	question.Request, question.Writes = facts[0], facts[1:]
	v := rules.Judge(question)
	return &run.Verdict{Ruling: v.Ruling, Rule: text.Cut(v.Rule, 1000), Reason: text.Cut(v.Reason, 1000), Error: text.Cut(v.Error, 1000)}, nil
}

// read parses a request for the rules, if there is room for it.
func (p *Pass) read(ctx context.Context, req tool.Request) (rules.Facts, error) {
	before := p.load.values
	p.load.add(req.Body)
	if err := p.load.check(); err != nil {
		return rules.Facts{}, err
	}
	if err := budget.Take(ctx, (p.load.values-before)*budget.PerValue); err != nil {
		return rules.Facts{}, err
	}
	return rules.Inspect(req)
}
