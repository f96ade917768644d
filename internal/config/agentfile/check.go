package agentfile

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/config/schedule"
	"github.com/cordon/cordon/internal/config/yamljson"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/rules"
	"github.com/cordon/cordon/internal/core/schema"
)

const (
	defaultTurns = 8
	maxTurns     = 32

	defaultReplyTokens = 4096
	maxReplyTokens     = 1_000_000

	// A model call has to end within a Lambda function's 15 minutes.
	defaultModelTimeout = 5 * time.Minute
	maxModelTimeout     = 14 * time.Minute

	defaultExpiry = 24 * time.Hour
	maxExpiry     = 7 * 24 * time.Hour

	// A run's record lists every call, and has to stay readable.
	maxCalls = 5000

	// The schema is part of every prompt, and compiling takes time quadratic in its size.
	maxOutputSchemaBytes = 128 << 10

	// Checking takes up to a second for each 100 KB.
	maxExpressionBytes = 128 << 10

	// Each can be told of every call that waits.
	maxReceivers = 8

	// A push creates an agent's schedules within one HTTP request.
	maxSchedules = 32
)

func checkAgent(at place, a *agent.Agent) {
	checkName(at.key("name"), a.Name, nil)
	if n := expressionBytes(a); n > maxExpressionBytes {
		at.key("tools").errorf("the rules and success conditions have %d bytes together, and the limit is %d KB: shorten them, or split the agent", n, maxExpressionBytes>>10)
		return
	}
	checkModel(at.key("model"), &a.Model)
	a.MaxTurns = within(at.key("max_turns"), a.MaxTurns, 1, maxTurns, defaultTurns)
	a.MaxCalls = within(at.key("max_calls"), a.MaxCalls, 1, maxCalls, 0)
	a.SafeMode = new(a.Safe())
	checkBudget(at.key("budget"), a)
	if a.OutputSchema != nil {
		checkOutputSchema(at.key("output_schema"), a)
	}
	if at.key("success").node != nil {
		checkExpression(at.key("success"), a.Success, rules.CheckRunSuccess)
	}
	names := map[string]int{}
	for i := range a.Tools {
		checkTool(at.key("tools").entry(i), &a.Tools[i], names, a.Safe())
	}
	for i, t := range a.Tools {
		if t.Type == agent.CodeExecution {
			checkCallable(at.key("tools").entry(i).key("tools"), t.Tools, a)
		}
	}
	checkApprovals(at.key("approvals"), &a.Approvals)
	for i := range a.Webhooks {
		checkWebhook(at.key("webhooks").entry(i), &a.Webhooks[i])
	}
	if n := len(a.Webhooks) + len(a.Approvals.Notify); n > maxReceivers {
		at.key("webhooks").errorf("there are %d webhooks and notifications together, and the limit is %d: remove some", n, maxReceivers)
	}
	checkSchedules(at.key("schedules"), a.Schedules)
	checkStraySecrets(at, a)
}

func checkModel(at place, m *agent.Model) {
	if !at.given() {
		at.errorf("is missing: add model: {provider: anthropic, name: MODEL}, or bedrock, openai or script as the provider")
		return
	}
	if slices.Contains([]string{"ollama", "vllm", "azure", "openrouter", "groq", "gemini"}, strings.ToLower(m.Provider)) {
		at.key("provider").errorf("for %s, write provider: openai and set base_url to its OpenAI-compatible endpoint", m.Provider)
		return
	}
	if !oneOf(at.key("provider"), &m.Provider, agent.Bedrock, agent.Anthropic, agent.OpenAI, agent.Script) {
		return
	}
	if m.Price != nil {
		checkPrice(at.key("price").key("input"), m.Price.Input)
		checkPrice(at.key("price").key("output"), m.Price.Output)
	}
	if m.Provider == agent.Script {
		onlyKeys(at, "the script provider", "provider", "name", "price", "script")
		if m.Script == nil {
			at.warnf("there is no script: add one, or run with --script FILE")
		}
		return
	}
	onlyKeys(at, "the "+m.Provider+" provider", "provider", "name", "base_url", "api_key", "max_tokens", "timeout", "price")
	m.Name = strings.TrimSpace(m.Name)
	need(at.key("name"), m.Name, "the model's name, as its provider lists it")
	if at.key("base_url").given() {
		checkBaseURL(at.key("base_url"), &m.BaseURL)
		if strings.HasSuffix(strings.TrimRight(m.BaseURL, "/"), "/chat/completions") {
			at.key("base_url").errorf("Cordon adds /chat/completions itself: remove it")
		}
	}
	checkCredential(at.key("api_key"), m.APIKey)
	m.MaxTokens = within(at.key("max_tokens"), m.MaxTokens, 1, maxReplyTokens, defaultReplyTokens)
	m.Timeout = withinTime(at.key("timeout"), m.Timeout, time.Millisecond, maxModelTimeout, defaultModelTimeout)
}

func checkPrice(at place, price float64) {
	if !at.given() || price < 0 {
		at.errorf("must be 0 or more: give the price in US dollars a million tokens")
	}
}

func checkBudget(at place, a *agent.Agent) {
	if at.key("tokens").given() && a.Budget.Tokens <= 0 {
		at.key("tokens").errorf("must be more than 0: leave it out for no limit")
	}
	switch usd := at.key("usd"); {
	case !usd.given():
	case a.Budget.USD <= 0:
		usd.errorf("must be more than 0: leave it out for no limit")
	case a.Model.Price == nil:
		usd.errorf("needs model.price: add price: {input: 3.00, output: 15.00} to model, with your model's US dollars a million tokens")
	}
}

func checkOutputSchema(at place, a *agent.Agent) {
	if at.node.Kind != yamljson.Map {
		at.errorf("must be a JSON Schema, such as {type: object}, not %s", describe(at.node))
	} else if len(a.OutputSchema) > maxOutputSchemaBytes {
		at.errorf("has %d bytes, and the limit is %d KB: shorten it", len(a.OutputSchema), maxOutputSchemaBytes>>10)
	} else if _, err := schema.Compile(a.OutputSchema); err != nil {
		at.errorf("is not a valid JSON Schema: %v", err)
	}
}

func expressionBytes(a *agent.Agent) int {
	n := len(a.Success)
	for _, t := range a.Tools {
		n += len(t.Success)
		for _, rule := range t.Rules {
			n += len(rule.When)
		}
	}
	return n
}

func checkExpression(at place, expr string, check func(string) error) {
	if need(at, expr, "an expression that is true or false") {
		at.report(check(expr))
	}
}

func checkApprovals(at place, a *agent.Approvals) {
	a.ExpiresIn = withinTime(at.key("expires_in"), a.ExpiresIn, time.Second, maxExpiry, defaultExpiry)
	checkList(at.key("approvers"), a.Approvers, "to let any key with the approve role decide")
	for i := range a.Notify {
		entry, n := at.key("notify").entry(i), &a.Notify[i]
		oneOf(entry.key("type"), &n.Type, "slack")
		if checkSecretURL(entry.key("url"), &n.URL) {
			checkCredential(entry.key("url"), n.URL) // whoever has it can post
		}
	}
}

func checkWebhook(at place, w *agent.Webhook) {
	checkEndpoint(at.key("url"), &w.URL)
	if need(at.key("secret"), w.Secret, `"${secret:NAME}", the key that signs each event`) {
		checkCredential(at.key("secret"), w.Secret)
	}
	checkList(at.key("events"), w.Events, "to get "+agent.RunFinished)
	for i := range w.Events {
		oneOf(at.key("events").entry(i), &w.Events[i], agent.RunFinished, agent.ApprovalRequested, agent.BatchRequested)
	}
	if w.Events == nil {
		w.Events = []string{agent.RunFinished}
	}
}

func checkSchedules(at place, schedules []agent.Schedule) {
	if len(schedules) > maxSchedules {
		at.errorf("there are %d schedules, and the limit is %d: remove some", len(schedules), maxSchedules)
		return
	}
	names := map[string]int{}
	for i := range schedules {
		entry, s := at.entry(i), &schedules[i]
		checkName(entry.key("name"), s.Name, names)
		need(entry.key("prompt"), s.Prompt, "what to ask the agent each time")
		s.Timezone = cmp.Or(s.Timezone, "UTC")
		if _, err := schedule.Parse("@daily", s.Timezone); err != nil {
			entry.key("timezone").report(err)
		} else if need(entry.key("cron"), s.Cron, `when to run, such as "0 7 * * MON-FRI"`) {
			spec, err := schedule.Parse(s.Cron, s.Timezone)
			if entry.key("cron").report(err); err == nil && spec.Next(time.Now()).IsZero() {
				entry.key("cron").warnf("never fires again: check its day, month and year")
			}
		}
	}
}

// need reports whether a required value is there.
func need(at place, value, what string) bool {
	if strings.TrimSpace(value) == "" {
		at.errorf("is missing: give %s", what)
		return false
	}
	return true
}

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)

// checkName also adds the name to taken, which has the line of each so far.
func checkName(at place, name string, taken map[string]int) {
	const form = "1 to 64 letters, digits, - and _, starting with a letter or a digit"
	switch first, isTaken := taken[name]; {
	case !need(at, name, "a name of "+form):
	case !validName.MatchString(name):
		at.errorf("%s is not a valid name: use %s", quote(name), form)
	case isTaken:
		at.errorf("%q is already the name on line %d: give each its own", name, first)
	case taken != nil:
		taken[name] = at.line
	}
}

// oneOf checks a word from a fixed set, and puts it in lower case.
func oneOf(at place, word *string, choices ...string) bool {
	if !need(at, *word, join(choices, "or")) {
		return false
	}
	if lower := strings.ToLower(strings.TrimSpace(*word)); slices.Contains(choices, lower) {
		*word = lower
		return true
	}
	if best, isSlip := nearest(*word, choices); isSlip && len(choices) > 1 {
		at.errorf("must be %s, not %s: did you mean %q?", join(choices, "or"), quote(*word), best)
	} else {
		at.errorf("must be %s, not %s", join(choices, "or"), quote(*word))
	}
	return false
}

// checkList is for a list that narrows something. An empty one is refused,
// since its author may mean "none" where leaving it out means "all".
func checkList(at place, list []string, leftOut string) {
	if at.node != nil && len(list) == 0 {
		at.errorf("is empty: list at least one, or leave it out %s", leftOut)
	}
	seen := map[string]bool{}
	for i, item := range list {
		if need(at.entry(i), item, "a name") && seen[item] {
			at.entry(i).errorf("%s is listed twice: keep one", quote(item))
		}
		seen[item] = true
	}
}

// onlyKeys refuses the keys that would be accepted and then ignored.
func onlyKeys(at place, owner string, keys ...string) {
	for i, key := range at.node.Keys {
		if !slices.Contains(keys, key.Text) {
			at.entry(i).errorf("does not apply to %s: remove it; the keys that apply are %s", owner, join(keys, "and"))
		}
	}
}

// within returns a number that is in range, or the default if there is none.
func within(at place, n, least, most, usual int) int {
	if !at.given() {
		return usual
	}
	if n < least || n > most {
		at.errorf("is %d, but must be from %d to %d", n, least, most)
	}
	return n
}

func withinTime(at place, d agent.Duration, least, most, usual time.Duration) agent.Duration {
	if !at.given() {
		return agent.Duration{Duration: usual}
	}
	if d.Duration < least || d.Duration > most {
		at.errorf("is %s, but must be from %s to %s", d, agent.Duration{Duration: least}, agent.Duration{Duration: most})
	}
	return d
}
