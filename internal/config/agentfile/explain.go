package agentfile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/secret"
)

// Explain says in plain words what a checked agent can reach, what needs
// approval, and where each secret goes.
func Explain(a *agent.Agent) string {
	e := &explanation{agent: a}
	e.summary()
	for i := range a.Tools {
		e.tool(&a.Tools[i])
	}
	e.approvals()
	e.automation()
	e.heading("Secrets")
	if len(e.secrets) == 0 {
		e.line("It names none.")
	}
	for _, use := range slices.Compact(slices.Sorted(slices.Values(e.secrets))) {
		e.line("%s", use)
	}
	return strings.TrimPrefix(e.String(), "\n")
}

type explanation struct {
	strings.Builder
	agent   *agent.Agent
	secrets []string // a sentence for each use of a secret
}

// A file's text stays on its line, so that it cannot pose as the explanation.
func (e *explanation) heading(format string, args ...any) {
	e.WriteString("\n" + text.Line(fmt.Sprintf(format, args...)) + "\n")
}

func (e *explanation) line(format string, args ...any) {
	e.WriteString("  " + text.Line(fmt.Sprintf(format, args...)) + "\n")
}

func (e *explanation) uses(use string, templates ...string) {
	for _, name := range secret.Names(templates...) {
		e.secrets = append(e.secrets, name+" "+use+".")
	}
}

// address shows a URL, and notes its secrets.
func (e *explanation) address(url, owner string) string {
	e.uses("is in the URL of "+owner, url)
	if names := secret.Names(url); len(names) == 1 && url == "${secret:"+names[0]+"}" {
		return "the URL in the secret " + names[0]
	}
	return url
}

var providerNames = map[string]string{agent.Bedrock: "Amazon Bedrock", agent.Anthropic: "api.anthropic.com", agent.OpenAI: "api.openai.com"}

func (e *explanation) summary() {
	a := e.agent
	e.heading("Agent %s", a.Name)
	if a.Model.Provider == agent.Script {
		e.line("A script plays the model's turns. No model is called.")
	} else {
		where := cmp.Or(a.Model.BaseURL, providerNames[a.Model.Provider])
		e.line("The prompt, the input and every tool result go to the model %s at %s.", a.Model.Name, where)
		e.uses("is sent to "+where+" as the model's key", a.Model.APIKey)
	}
	limits := []string{fmt.Sprintf("turn %d", a.MaxTurns)}
	if a.Budget.Tokens > 0 {
		limits = append(limits, fmt.Sprintf("%d tokens", a.Budget.Tokens))
	}
	if a.Budget.USD > 0 {
		limits = append(limits, fmt.Sprintf("%v US dollars", a.Budget.USD))
	}
	e.line("A run stops after %s.", join(limits, "or"))
	if len(a.Tools) > 0 {
		e.line("It may make %d calls in a run.", a.CallLimit())
	}

	var unattended []string
	for _, t := range a.Tools {
		if t.Approval == "never" || slices.ContainsFunc(t.Rules, func(r agent.Rule) bool { return allowsWrites(&t, r) }) {
			unattended = append(unattended, t.Name)
		}
	}
	switch {
	case !leavesSandbox(a):
		e.line("It has no tool that reaches the network.")
	case a.Safe():
		e.line("Safe Mode is on: no write is sent until a person approves it.")
	case unattended == nil:
		e.line("Safe Mode is off, but no tool lets a write through without approval.")
	default:
		e.line("Safe Mode is OFF: %s can write without approval.", join(unattended, "and"))
	}
	if a.OutputSchema != nil {
		e.line("Its answer must be JSON that fits output_schema.")
	}
	if a.Success != "" {
		e.line("A run fails unless %s", oneLine(a.Success))
	}
}

func leavesSandbox(a *agent.Agent) bool {
	return slices.ContainsFunc(a.Tools, func(t agent.Tool) bool { return t.Type != agent.CodeExecution })
}

func (e *explanation) tool(t *agent.Tool) {
	e.heading("Tool %s (%s)", t.Name, t.Type)
	var where string
	switch t.Type {
	case agent.CodeExecution:
		e.line("Runs the model's code in a sandbox with no network and no host files, without approval.")
		e.line("JavaScript gets %s and %d MB; Python gets %s and %d MB.", t.JavaScript.Timeout, t.JavaScript.MemoryMB, t.Python.Timeout, t.Python.MemoryMB)
		if len(t.Tools) > 0 {
			e.line("The code may call %s. Each such call is judged, approved and recorded as the model's own would be.", join(t.Tools, "and"))
		}
		for _, name := range t.Secrets.Names {
			e.secrets = append(e.secrets, name+" is given to the model's code, which CAN reveal it to the model.")
		}
		return
	case agent.APICall:
		if t.BaseURL != "" {
			where = e.address(t.BaseURL, t.Name)
			e.line("Reaches anything at or below %s.", where)
		}
		if t.Hosts != nil {
			e.line("Reaches any path on %s, without credentials.", join(t.Hosts, "and"))
		}
		e.line("A GET is a read; any other method is a write.")
	case agent.Connector:
		where = e.connector(t)
	case agent.MCP:
		where = e.address(t.URL, t.Name)
		e.line("Calls %s on the MCP server at %s.", cmp.Or(join(t.Tools, "and"), "EVERY tool that is listed at the push"), where)
		if t.ReadOnly == nil {
			e.line("Every call is a write.")
		} else {
			e.line("A call to %s is a read; any other is a write.", join(t.ReadOnly, "or"))
		}
	case agent.Browser:
		e.line("Opens any page on %s.", join(t.Hosts, "and"))
		e.line("Opening a page is a read; a visit with steps is a write.")
		for name, host := range t.Secrets.Hosts {
			e.secrets = append(e.secrets, name+" may be typed into pages of "+host+".")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.Fixed)) {
		e.line("%s is always %s; the model cannot set it.", name, text.Cut(string(t.Fixed[name]), 200))
	}
	e.credentials(t, where)
	e.gate(t)
}

func (e *explanation) credentials(t *agent.Tool, where string) {
	for name, value := range t.Headers {
		e.uses("is sent to "+where+" in the header "+name, value)
	}
	switch auth := t.Auth; {
	case auth == nil:
	case auth.Type == "oauth2":
		issuer := e.address(auth.TokenURL, t.Name+"'s token server")
		e.line("Gets its OAuth token from %s.", issuer)
		e.uses("is sent to "+issuer+" for a token, which goes to "+where, auth.ClientID, auth.ClientSecret, auth.Audience)
	case auth.Type == "query":
		e.uses("is sent to "+where+" in the query parameter "+auth.Name, auth.Value)
	default:
		e.uses("is sent to "+where+" as basic authentication", auth.Username, auth.Password)
	}
}

func (e *explanation) gate(t *agent.Tool) {
	if t.Rules != nil {
		e.line("The first rule that matches decides, and one that cannot be evaluated denies:")
	}
	for i, rule := range t.Rules {
		action := map[string]string{"allow": "send it", "ask": "ask a person", "deny": "deny it"}[rule.Then]
		if e.agent.Safe() && allowsWrites(t, rule) {
			action = "send a read, but ask a person about a write (Safe Mode)"
		}
		if matchesAll(rule) {
			e.line("  %d. In any other case, %s.", i+1, action)
			return
		}
		e.line("  %d. If %s, %s.", i+1, oneLine(rule.When), action)
	}
	opening := "Reads"
	if t.Rules != nil {
		opening = "If none matches, reads"
	}
	if t.Approval == "never" && !e.agent.Safe() {
		e.line("%s and WRITES are sent without approval.", opening)
	} else {
		e.line("%s are sent at once, and writes wait for approval.", opening)
	}
}

func (e *explanation) approvals() {
	a := e.agent.Approvals
	if !leavesSandbox(e.agent) && a.Notify == nil {
		return
	}
	e.heading("Approvals")
	if a.Approvers == nil {
		e.line("Any key with the approve role can decide, and so can anyone who has the approval's link.")
	} else {
		e.line("Only the key %s can decide, and never for a run that it started.", join(a.Approvers, "or"))
	}
	e.line("A request that nobody decides within %s expires, and is not sent.", a.ExpiresIn)
	for _, n := range a.Notify {
		e.line("Each is announced in Slack, through %s.", e.address(n.URL, "a Slack notification"))
	}
}

func (e *explanation) automation() {
	if e.agent.Webhooks != nil {
		e.heading("Webhooks")
	}
	for _, w := range e.agent.Webhooks {
		where := e.address(w.URL, "a webhook")
		e.line("Sends %s to %s.", join(w.Events, "and"), where)
		e.uses("signs the events for "+where+", and is never sent", w.Secret)
	}
	if e.agent.Schedules != nil {
		e.heading("Schedules")
	}
	for _, s := range e.agent.Schedules {
		e.line("%s starts a run at %q (%s) with the prompt %s.", s.Name, s.Cron, s.Timezone, quote(s.Prompt))
	}
}

func oneLine(expr string) string { return strings.ReplaceAll(strings.TrimSpace(expr), "\n", " ") }
