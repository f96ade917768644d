package agentfile

import (
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/config/yamljson"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/rules"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/sandbox"
)

const (
	// A call has to end well within a Lambda function's 15 minutes.
	maxCallTime = 10 * time.Minute

	// More at once would look like an attack to most APIs.
	maxConcurrency = 64
)

// toolKeys has the keys that each type enforces, beside type, name and description.
var toolKeys = map[string]string{
	agent.CodeExecution: "secrets tools javascript python",
	agent.APICall:       "base_url hosts headers auth idempotency_header approval rules success timeout concurrency",
	agent.Connector:     "openapi base_url operations fixed read_only writes headers auth idempotency_header approval rules success timeout concurrency",
	agent.MCP:           "url tools fixed read_only headers auth approval rules success timeout concurrency",
	agent.Browser:       "hosts secrets approval rules success timeout concurrency",
}

func checkTool(at place, t *agent.Tool, names map[string]int, safeMode bool) {
	if !oneOf(at.key("type"), &t.Type, agent.CodeExecution, agent.APICall, agent.Connector, agent.MCP, agent.Browser) {
		return
	}
	before := at.file.errors.count
	onlyKeys(at, "a tool of type "+t.Type, strings.Fields("type name description "+toolKeys[t.Type])...)
	if at.file.errors.count > before {
		return
	}
	if !at.key("name").given() && (t.Type == agent.CodeExecution || t.Type == agent.Browser) {
		t.Name = t.Type
	}
	checkName(at.key("name"), t.Name, names)
	if t.Type == agent.CodeExecution {
		checkCode(at, t)
		return
	}

	t.Timeout = withinTime(at.key("timeout"), t.Timeout, time.Second, maxCallTime, 0)
	t.Concurrency = within(at.key("concurrency"), t.Concurrency, 1, maxConcurrency, 0)
	for i, host := range t.Hosts {
		at.key("hosts").entry(i).report(egress.ValidateHost(host))
	}
	if at.key("base_url").given() {
		checkEndpoint(at.key("base_url"), &t.BaseURL)
	}
	checkHeaders(at, t)
	if t.Auth != nil {
		checkAuth(at.key("auth"), t.Auth)
	}
	switch t.Type {
	case agent.APICall:
		checkAPICall(at, t)
	case agent.Connector:
		checkConnector(at, t)
		if at.file.errors.count == before {
			importOpenAPI(at, t)
		}
	case agent.MCP:
		checkMCP(at, t)
	case agent.Browser:
		checkBrowser(at, t)
	}
	checkGate(at, t, safeMode)
}

func checkCode(at place, t *agent.Tool) {
	if at.key("secrets").given() && at.key("secrets").node.Kind == yamljson.Map {
		at.key("secrets").errorf("must be a list of names, such as [SIGNING_KEY]")
	}
	for i, name := range t.Secrets.Names {
		checkSecretName(at.key("secrets").entry(i), name)
	}
	checkLimits(at.key("javascript"), &t.JavaScript, sandbox.JavaScript.Limits())
	checkLimits(at.key("python"), &t.Python, sandbox.Python.Limits())
}

// checkCallable checks the entries that code may call.
func checkCallable(at place, names []string, a *agent.Agent) {
	for i, name := range names {
		if entry, ok := a.Tool(name); !ok {
			at.entry(i).errorf("%s is not the name of one of this agent's tools: list entries by their name", quote(name))
		} else if entry.Type == agent.CodeExecution {
			at.entry(i).errorf("code cannot call code: remove %s", quote(name))
		}
	}
}

func checkLimits(at place, l *agent.Limits, bounds sandbox.Limits) {
	l.Timeout = withinTime(at.key("timeout"), l.Timeout, time.Millisecond, bounds.MaxTimeout, bounds.DefaultTimeout)
	l.MemoryMB = within(at.key("memory_mb"), l.MemoryMB, bounds.MinMemoryMB, bounds.MaxMemoryMB, bounds.DefaultMemoryMB)
}

func checkAPICall(at place, t *agent.Tool) {
	switch {
	case at.key("base_url").given():
	case len(t.Hosts) == 0:
		at.errorf("can reach nothing: give it a base_url, hosts or both")
	case t.Headers != nil || t.Auth != nil:
		at.errorf("headers and auth go only to base_url, never to hosts: add a base_url, or remove them")
	}
}

func checkBrowser(at place, t *agent.Tool) {
	if len(t.Hosts) == 0 {
		at.key("hosts").errorf("is missing: list the hosts that the browser may reach, such as [portal.example.com]")
		return
	}
	secrets := at.key("secrets")
	if t.Secrets.Names != nil {
		secrets.errorf("must say where each secret may be typed: write {NAME: host}")
	}
	if t.Secrets.Hosts == nil {
		return
	}
	for i, key := range secrets.node.Keys {
		entry, host := secrets.entry(i), t.Secrets.Hosts[key.Text]
		checkSecretName(entry, key.Text)
		if egress.ValidateHost(host) != nil || strings.Contains(host, "*") {
			entry.errorf("must be the one host where the secret may be typed, such as portal.example.com")
			continue
		}
		err := egress.Policy{Hosts: t.Hosts}.CheckURL(&url.URL{Scheme: "https", Host: host})
		if refusal, ok := errors.AsType[*egress.Refusal](err); ok && refusal.Rule == "host" {
			entry.errorf("the browser cannot reach %s: add it to hosts", quote(host))
		}
	}
}

func checkConnector(at place, t *agent.Tool) {
	checkList(at.key("operations"), t.Operations, "to offer them all")
	if i := slices.IndexFunc(t.Writes, func(name string) bool { return slices.Contains(t.ReadOnly, name) }); i >= 0 {
		at.key("writes").entry(i).errorf("%s is also in read_only: keep it in one", quote(t.Writes[i]))
	}
}

func checkMCP(at place, t *agent.Tool) {
	if need(at.key("url"), t.URL, "the server's URL, such as https://mcp.example.com/mcp") {
		checkEndpoint(at.key("url"), &t.URL)
	}
	checkList(at.key("tools"), t.Tools, "to offer them all")
	if i := slices.IndexFunc(t.ReadOnly, func(name string) bool { return !slices.Contains(t.Tools, name) }); i >= 0 && t.Tools != nil {
		at.key("read_only").entry(i).errorf("%s is not among tools: add it there, or remove it here", quote(t.ReadOnly[i]))
	}
}

func checkHeaders(at place, t *agent.Tool) {
	taken := map[string]string{}
	if t.Auth != nil && !strings.EqualFold(t.Auth.Type, "query") {
		taken["Authorization"] = "auth"
	}
	if headers := at.key("headers"); t.Headers != nil {
		for i, key := range headers.node.Keys {
			entry, value := headers.entry(i), strings.TrimSpace(t.Headers[key.Text])
			t.Headers[key.Text] = value
			checkHeaderName(entry, key.Text, taken)
			if !httpguts.ValidHeaderFieldValue(value) {
				entry.errorf("has a line break or a control character: write it on one line")
			}
			if credentialHeader.MatchString(key.Text) {
				checkCredential(entry, value)
			} else if !checkTemplate(entry, value) {
				refuseKnownCredential(entry, value)
			}
		}
	}
	if header := at.key("idempotency_header"); header.given() {
		checkHeaderName(header, t.IdempotencyHeader, taken)
	}
}

func checkHeaderName(at place, name string, taken map[string]string) {
	canonical := http.CanonicalHeaderKey(name)
	switch {
	case !httpguts.ValidHeaderFieldName(name):
		at.errorf("%s is not a header's name: use letters, digits and -, such as X-Api-Key", quote(name))
	case slices.Contains(strings.Fields("Host Content-Length Transfer-Encoding Content-Encoding Connection Upgrade Te Trailer"), canonical):
		at.errorf("Cordon sets or forbids the header %s itself: remove it", canonical)
	case strings.HasPrefix(canonical, "X-Http-Method") || canonical == "X-Method-Override":
		at.errorf("the header %s would hide the real method from rules and approvers: remove it", canonical)
	case taken[canonical] != "":
		at.errorf("the header %s is already set by %s: keep one", canonical, taken[canonical])
	}
	taken[canonical] = at.path
}

func checkAuth(at place, a *agent.Auth) {
	if !oneOf(at.key("type"), &a.Type, "basic", "query", "oauth2") {
		return
	}
	switch a.Type {
	case "basic":
		onlyKeys(at, "basic auth", "type", "username", "password")
		need(at.key("username"), a.Username, "the user's name")
		if !checkTemplate(at.key("username"), a.Username) {
			refuseKnownCredential(at.key("username"), a.Username) // some APIs take their key here
		}
		checkCredential(at.key("password"), a.Password)
	case "query":
		onlyKeys(at, "query auth", "type", "name", "value")
		need(at.key("name"), a.Name, "the name of the query parameter")
		need(at.key("value"), a.Value, `"${secret:NAME}"`)
		checkCredential(at.key("value"), a.Value)
	case "oauth2":
		onlyKeys(at, "oauth2 auth", "type", "token_url", "client_id", "client_secret", "scopes", "audience")
		if need(at.key("token_url"), a.TokenURL, "the URL that issues tokens") {
			checkEndpoint(at.key("token_url"), &a.TokenURL)
		}
		need(at.key("client_id"), a.ClientID, "the client's id")
		need(at.key("client_secret"), a.ClientSecret, `"${secret:NAME}"`)
		checkTemplate(at.key("client_id"), a.ClientID)
		checkTemplate(at.key("audience"), a.Audience)
		checkCredential(at.key("client_secret"), a.ClientSecret)
	}
}

func checkGate(at place, t *agent.Tool, safeMode bool) {
	const override = "but Safe Mode makes every write wait for approval: set safe_mode: false if you mean it"
	if !at.key("approval").given() {
		t.Approval = "required"
	}
	if oneOf(at.key("approval"), &t.Approval, "required", "never") && t.Approval == "never" && safeMode {
		at.key("approval").warnf("is never, %s", override)
	}
	if at.key("success").node != nil {
		checkExpression(at.key("success"), t.Success, rules.CheckToolSuccess)
	}
	for i := range t.Rules {
		entry, rule := at.key("rules").entry(i), &t.Rules[i]
		checkExpression(entry.key("when"), rule.When, rules.CheckRule)
		oneOf(entry.key("then"), &rule.Then, string(run.Allow), string(run.Ask), string(run.Deny))
		if i > 0 && matchesAll(t.Rules[i-1]) {
			entry.warnf("is never reached, since the rule before it matches everything: move it up")
		} else if safeMode && allowsWrites(t, *rule) {
			entry.warnf("may allow a write, %s", override)
		}
	}
}

func matchesAll(rule agent.Rule) bool { return strings.TrimSpace(rule.When) == "true" }

var (
	startsWithGET  = regexp.MustCompile(`^\s*request\.method\s*==\s*['"]GET['"]\s*($|&&)`)
	startsWithRead = regexp.MustCompile(`^\s*request\.effect\s*==\s*['"]read['"]\s*($|&&)`)
	alternative    = regexp.MustCompile(`\|\||\?`)
)

// allowsWrites is false only where the rule plainly allows none.
func allowsWrites(t *agent.Tool, rule agent.Rule) bool {
	onlyReads := startsWithRead.MatchString(rule.When) || startsWithGET.MatchString(rule.When) && len(t.Writes) == 0
	return rule.Then == string(run.Allow) && (!onlyReads || alternative.MatchString(rule.When))
}
