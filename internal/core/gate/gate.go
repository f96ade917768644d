// Package gate is the one way in for calls, whether they come from a model's
// reply, a program, a plan or an approver's edit. It turns each into its final request, once,
// and puts that to the rules.
//
// It reads and evaluates, and changes no run: its caller commits what it returns.
package gate

import (
	"context"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/core/rules"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/tool"
)

// Gate admits calls.
type Gate struct {
	Ledger  *ledger.Ledger
	Kinds   tool.Kinds
	Network egress.Policy
}

// Origin is where a batch stands in its run.
type Origin struct {
	Run   *run.Run
	Setup *run.Setup
	Turn  int

	// Before is the calls that come before the batch, but for those of Run's earlier turns.
	Before []*run.Call
}

// Draft is a call on its way in. If it has ended already, it stays so.
type Draft struct {
	run.Call

	// Written, unless it is nil, is the arguments to make a request of. Otherwise
	// the call keeps the request that it has, and is only judged.
	Written []byte
}

// Admit returns the calls in order, each ended or else with a verdict that allows
// or asks. An error is the store's.
func (g *Gate) Admit(ctx context.Context, origin Origin, drafts []Draft) ([]*run.Call, error) {
	a := &admission{Gate: g, Origin: origin, readsWrites: map[string]bool{}, facts: map[string]rules.Facts{}}
	if err := a.recall(ctx); err != nil {
		return nil, err
	}
	calls := make([]*run.Call, len(drafts))
	for i, draft := range drafts {
		c := &draft.Call
		if calls[i] = c; draft.Written != nil {
			status, reason := c.Status, c.Reason
			if err := a.prepare(ctx, c, draft.Written); err != nil {
				return nil, err
			}
			if status.Ended() { // it was prepared only so that the record says what it was
				c.Status, c.Reason, c.Verdict = status, reason, nil
			}
		}
		if !c.Status.Ended() && c.Effect != tool.None {
			if err := a.judge(ctx, c); err != nil {
				return nil, err
			}
		}
		a.pass(c)
	}
	return calls, nil
}

// admission is one call of Admit.
type admission struct {
	*Gate
	Origin

	readsWrites map[string]bool        // the tools whose rules do
	barred      map[string]bool        // fingerprints
	writes      []*run.Call            // so far, as rules see them
	facts       map[string]rules.Facts // by digest
	load        load
	stored      int // bytes of large requests
}

// recall reads what the run has done, as far as any verdict can depend on it.
func (a *admission) recall(ctx context.Context) (err error) {
	if a.barred, err = a.Ledger.Barred(ctx, a.Run); err != nil {
		return err
	}
	if err := a.barFormat1(ctx); err != nil {
		return err
	}
	for _, spec := range a.Setup.Agent.Tools {
		if rules.ReadsWrites(spec) {
			a.readsWrites[spec.Name] = true
		}
	}
	if len(a.Run.Writes) > 0 && len(a.readsWrites) > 0 {
		calls, err := a.Ledger.Calls(ctx, a.Run.ID, ledger.AllTurns)
		if err != nil {
			return err
		}
		for _, c := range calls {
			if c.Turn < a.Turn {
				a.pass(c)
			}
		}
	}
	for _, c := range a.Before {
		a.pass(c)
	}
	return nil
}

// barFormat1 fingerprints again the barred writes that the first release prepared.
// It took JSON inside a string as it was spelt, so its fingerprints can differ.
func (a *admission) barFormat1(ctx context.Context) error {
	for turn := 1; turn < a.Run.FirstTurn && len(a.barred) > 0; turn++ {
		calls, err := a.Ledger.Calls(ctx, a.Run.ID, turn)
		if err != nil {
			return err
		}
		for _, c := range calls {
			if !a.barred[c.Fingerprint] {
				continue
			}
			req, err := a.Ledger.Request(ctx, &c.Prepared)
			if err != nil {
				return err
			}
			// A request that can no longer be read cannot be made again either.
			if facts, problem := rules.Inspect(req); problem == nil {
				a.barred[facts.Fingerprint()] = true
			}
		}
	}
	return nil
}

// pass lets later rules see a call.
func (a *admission) pass(c *run.Call) {
	if c.Counted() {
		a.writes = append(a.writes, c)
	}
}

// judge gives a prepared call its verdict, and ends it unless it may go on.
func (a *admission) judge(ctx context.Context, c *run.Call) error {
	spec, _, _ := a.Setup.Tool(c.Tool)
	seen := []*run.Call{c}
	if a.readsWrites[spec.Name] {
		seen = append(seen, a.writes...)
	}
	facts, problem, err := a.factsOf(ctx, seen)
	switch {
	case err != nil:
		return err
	case problem != nil:
		c.Verdict = &run.Verdict{Ruling: run.Deny, Rule: "earlier writes", Reason: problem.Error(), Error: problem.Error()}
	default:
		c.Verdict = rules.Judge(rules.Question{
			Tool: spec, Request: facts[0], Writes: facts[1:], SafeMode: a.Run.SafeMode, Input: a.Setup.Input, Barred: a.barred[c.Fingerprint],
		}).Brief()
	}
	switch r := a.Run; {
	case !c.Verdict.Allows() && !c.Verdict.Asks():
		c.Status, c.Reason = run.CallDenied, "Not sent: the gate denied it. "+c.Verdict.Reason
	case r.DryRun && (c.Effect != tool.Read || !r.AllowReads || !c.Verdict.Allows()):
		c.Status, c.Reason = run.CallPreviewed, run.PreviewReason
	}
	return nil
}

// factsOf returns the calls' requests as rules see them. Each is parsed once.
func (a *admission) factsOf(ctx context.Context, calls []*run.Call) (facts []rules.Facts, problem, err error) {
	for _, c := range calls {
		if _, known := a.facts[c.Digest()]; !known {
			req, err := a.Ledger.Request(ctx, &c.Prepared)
			if err != nil {
				return nil, nil, err
			}
			read, problem := a.inspect(ctx, req)
			if problem != nil {
				return nil, problem, ctx.Err()
			}
			a.facts[c.Digest()] = read
		}
		facts = append(facts, a.facts[c.Digest()])
	}
	return facts, nil, nil
}
