// Package rules judges a prepared request: it goes in, and allow, ask or
// deny comes out. It does no I/O.
//
// The model chooses how a request is spelt, and servers forgive spellings that
// a comparison does not. So wherever a rule and a server could read a request
// differently, the request is invalid or the rule fails, and a rule that fails
// denies.
package rules

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/tool"
)

// Question is all that the rules know of a call.
type Question struct {
	Tool     agent.Tool
	Request  Facts
	SafeMode bool
	Input    json.RawMessage

	// Writes are the run's earlier allowed or asked writes, of every tool.
	Writes []Facts

	// Barred says that the request equals a write that ended rejected or unknown.
	Barred bool
}

// Judge says whether a call may be sent.
func Judge(q Question) run.Verdict {
	if q.Request.Effect == tool.None {
		return run.Verdict{Ruling: run.Allow, Rule: "default"}
	}
	write := q.Request.Effect != tool.Read
	if write && q.Barred {
		return run.Verdict{Ruling: run.Deny, Rule: "repeated write",
			Reason: "the same write was rejected earlier in this run, or its outcome is unknown; do not try it again"}
	}

	verdict, matched := firstMatch(q)
	switch {
	case matched:
	case !write:
		verdict = run.Verdict{Ruling: run.Allow, Rule: "default"}
	case q.Tool.Approval == "never":
		verdict = run.Verdict{Ruling: run.Allow, Rule: "approval: never"}
	default:
		verdict = run.Verdict{Ruling: run.Ask, Rule: "default", Reason: "a write needs approval"}
	}

	if write && q.SafeMode && verdict.Ruling == run.Allow {
		return run.Verdict{Ruling: run.Ask, Rule: "safe_mode", Reason: "in Safe Mode every write needs approval"}
	}
	return verdict
}

func firstMatch(q Question) (run.Verdict, bool) {
	if len(q.Tool.Rules) == 0 {
		return run.Verdict{}, false
	}
	m := newMeter()
	variables := ruleVariables(m, q)
	for i, rule := range q.Tool.Rules {
		name := fmt.Sprintf("rule %d: %s", i+1, text.Cut(strings.Join(strings.Fields(rule.When), " "), 200))
		matched, err := ruleScope.evaluate(m, rule.When, variables)
		decision := run.Ruling(rule.Then)
		if decision != run.Allow && decision != run.Ask && decision != run.Deny {
			err = fmt.Errorf("then is %q, not allow, ask or deny", rule.Then)
		}
		if err != nil {
			reason := fmt.Sprintf("rule %d could not be evaluated: %v", i+1, err)
			return run.Verdict{Ruling: run.Deny, Rule: name, Reason: reason, Error: err.Error()}, true
		}
		if !matched {
			continue
		}
		if decision == run.Deny && rule.Reason == "" {
			rule.Reason = fmt.Sprintf("rule %d denies this request", i+1)
		}
		return run.Verdict{Ruling: decision, Rule: name, Reason: rule.Reason}, true
	}
	return run.Verdict{}, false
}

// ToolSucceeded evaluates a tool's success expression on a call's result.
func ToolSucceeded(expr string, request Facts, response json.RawMessage) (bool, error) {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(response, &members); err != nil {
		return false, err
	}
	// Each member is read apart, so that a body too large to parse fails only an expression that reads it.
	m, parts := newMeter(), map[string]any{}
	for name, member := range members {
		parts[name] = boundedValue(m, name, member)
	}
	return toolScope.evaluate(m, expr, map[string]any{"request": request.value(m), "response": record(parts)})
}

// RunSucceeded evaluates an agent's success expression on the run record.
func RunSucceeded(expr string, record json.RawMessage) (bool, error) {
	m := newMeter()
	variables, err := recordVariables(m, record)
	if err != nil {
		return false, err
	}
	return runScope.evaluate(m, expr, variables)
}

// CheckRule reports what is wrong with a rule's condition.
func CheckRule(expr string) error { return ruleScope.check(expr) }

// CheckToolSuccess reports what is wrong with a tool's success expression.
func CheckToolSuccess(expr string) error { return toolScope.check(expr) }

// CheckRunSuccess reports what is wrong with an agent's success expression.
func CheckRunSuccess(expr string) error { return runScope.check(expr) }

var runInput, anyRun = regexp.MustCompile(`\brun\.input\b`), regexp.MustCompile(`\brun\b`)

// ReadsWrites reports whether a tool's rules could see run.writes, which costs
// more with each write. Any mention of run but run.input counts.
func ReadsWrites(spec agent.Tool) bool {
	return slices.ContainsFunc(spec.Rules, func(rule agent.Rule) bool {
		return len(anyRun.FindAllStringIndex(rule.When, -1)) > len(runInput.FindAllStringIndex(rule.When, -1))
	})
}
