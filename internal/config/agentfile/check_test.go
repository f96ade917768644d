package agentfile

import (
	"strings"
	"testing"
)

const (
	head = "name: a\nmodel: {provider: openai, name: m}\n"

	// What follows api is on line 7, and what follows model is on line 5.
	api   = head + "tools:\n  - type: api_call\n    name: p\n    base_url: https://pay.example.com\n    "
	model = "name: a\nmodel:\n  provider: openai\n  name: m\n  "
)

func oneTool(entry string) string { return head + "tools: [" + entry + "]" }

var refusals = []struct{ file, want string }{
	{"- a", "a.yaml:1: an agent file is a map"},
	{"name: a", "a.yaml:1: model: is missing"},
	{"model: {provider: script}", "name: is missing"},
	{"name: my agent\nmodel: {provider: script}", `name: "my agent" is not a valid name`},
	{"name: " + strings.Repeat("a", 65) + "\nmodel: {provider: script}", "not a valid name"},
	{head + "max_turn: 3", `a.yaml:3: unknown key "max_turn": did you mean "max_turns"?`},
	{head + "safeMode: false", `did you mean "safe_mode"?`},
	{head + "system_prompt: x", `did you mean "instructions"?`},
	{head + "unsafe_allow: ['127.0.0.1:80']", `unknown key "unsafe_allow"`},
	{"{\"name\": \"a\",\n\"modell\": {}}", `a.yaml:2: unknown key "modell": did you mean "model"?`},
	{head + "safe_mode: true\nsafe_mode: false", "a.yaml:4: duplicate key"},
	{head + "safe_mode: 0", "safe_mode: must be true or false"},
	{head + "max_turns: 0", "a.yaml:3: max_turns: is 0, but must be from 1 to 32"},
	{head + "max_turns: 33", "from 1 to 32"},
	{head + "max_turns: 2.5", "write a whole number"},
	{head + "max_turns: 010", "leading zero"},
	{head + "max_turns: 18446744073709551624", "too large"},
	{head + "budget: {tokens: '200,000'}", "must be a number"},
	{head + "budget: {tokens: 0}", "more than 0"},
	{head + "budget: {usd: 1}", "budget.usd: needs model.price"},
	{head + "output_schema: {type: objct}", "output_schema: is not a valid JSON Schema"},
	{head + "budget:\n  usd:", "a.yaml:4: budget.usd: has no value"},
	{model + "base_url:", "model.base_url: has no value"},
	{api + "rules:", "tools[0].rules: has no value"},
	{head + "output_schema: schema.json", "must be a JSON Schema"},
	{head + "success: call.size() > 0", "a.yaml:3: success: at character 1"},
	{head + "instructions: {a: b}", "must be text"},
	{head + "instructions: Use ${secret:KEY}", "instructions: ${secret:KEY} is not filled in here"},

	{"name: a\nmodel: gpt", "model: must be a map"},
	{"name: a\nmodel: {provider: antropic, name: m}", `did you mean "anthropic"?`},
	{"name: a\nmodel: {provider: ollama, name: m}", "write provider: openai"},
	{"name: a\nmodel: {provider: openai}", "model.name: is missing"},
	{"name: a\nmodel: {provider: script, api_key: x}", "does not apply to the script provider"},
	{model + "script: [{answer: a}]", "a.yaml:5: model.script: does not apply to the openai provider"},
	{model + "timeout: 15m", "from 1ms to 14m"},
	{model + "timeout: 30", "a number and a unit"},
	{model + "price: {input: 3}", "model.price.output: must be 0 or more"},
	{model + "api_key: ${OPENAI_API_KEY}", "only ${secret:NAME} is filled in"},
	{model + "api_key: $OPENAI_API_KEY", "only ${secret:NAME} is filled in"},
	{model + "api_key: ${secret:my-key}", "only ${secret:NAME} is filled in"},
	{model + "api_key: sk-ant-" + strings.Repeat("hush", 12), "holds a live credential"},
	{model + "base_url: ${secret:URL}", "nothing is filled in here"},
	{model + "base_url: https://x.example.com/v1/chat/completions", "adds /chat/completions"},

	{head + "tools: {type: browser}", "tools: must be a list"},
	{oneTool("~"), "tools[0]: is empty"},
	{oneTool("{type: http}"), "must be code_execution, api_call, connector, mcp or browser"},
	{oneTool("{type: code_execution}, {type: code_execution}"), "already the name on line 3"},
	{oneTool("{type: code_execution, rules: []}"), "rules: does not apply to a tool of type code_execution"},
	{oneTool("{type: code_execution, javascript: {timeout: 6s}}"), "from 1ms to 5s"},
	{oneTool("{type: code_execution, javascript: {memory_mb: 65}}"), "to 64"},
	{oneTool("{type: code_execution, python: {timeout: 61s}}"), "to 1m"},
	{oneTool("{type: code_execution, python: {memory_mb: 1025}}"), "to 1024"},
	{oneTool("{type: code_execution, secrets: {A: b}}"), "must be a list of names"},
	{oneTool("{type: code_execution, secrets: ['${secret:A}']}"), "just a secret's name"},
	{oneTool("{type: api_call, name: p}"), "can reach nothing"},
	{oneTool("{type: api_call, name: p, hosts: [a.example], headers: {A: b}}"), "never to hosts"},
	{oneTool("{type: api_call, name: p, base_url: pay.example.com}"), "not a valid URL"},
	{oneTool("{type: api_call, name: p, base_url: 'https://u:hush@pay.example.com'}"), "user name or a password"},
	{oneTool("{type: api_call, name: p, base_url: 'https://${secret:A}.example.com'}"), "part of the host"},
	{oneTool("{type: api_call, name: p, base_url: 'https://a.example${secret:A}'}"), "part of the host"},
	{oneTool("{type: mcp, name: m}"), "url: is missing"},
	{oneTool("{type: mcp, name: m, url: 'https://a.example', tools: []}"), "tools: is empty"},
	{oneTool("{type: mcp, name: m, url: 'https://a.example', tools: [a], read_only: [b]}"), `"b" is not among tools`},
	{oneTool("{type: mcp, name: m, url: 'https://a.example', fixed: {k: '${secret:A}'}}"), "fixed.k: ${secret:A} is not filled in"},
	{oneTool("{type: connector, name: c}"), "openapi: is missing"},
	{oneTool("{type: connector, name: c, openapi: 'https://a.example/o.json'}"), "does not fetch"},
	{oneTool("{type: connector, name: c, read_only: [a], writes: [a]}"), "also in read_only"},
	{oneTool("{type: browser}"), "hosts: is missing"},
	{oneTool("{type: browser, hosts: [a.example], secrets: [A]}"), "where each secret may be typed"},
	{oneTool("{type: browser, hosts: [a.example], secrets: {A: b.example}}"), "add it to hosts"},
	{oneTool("{type: browser, hosts: ['*.a.example'], secrets: {A: '*.a.example'}}"), "the one host"},
	{api + "read_only: [x]", "a.yaml:7: tools[0].read_only: does not apply"},
	{api + "hosts:\n      - a.example\n      - https://b.example", "a.yaml:9: tools[0].hosts[1]: host"},
	{api + "approval: no", "must be required or never"},
	{api + "headers: {Host: x}", "Host itself"},
	{api + "headers: {X-HTTP-Method-Override: DELETE}", "hide the real method"},
	{api + "headers: {A: \"x\\r\\nB: hush\"}", "line break"},
	{api + "headers: {X-A: x, x-a: y}", "already set by tools[0].headers.X-A"},
	{api + "headers: ['Authorization: hush']", "must be a map"},
	{api + "headers: {Authorization: x}\n    auth: {type: basic, username: u}", "already set by auth"},
	{api + "auth: {type: basic, username: u, value: v}", "does not apply to basic auth"},
	{api + "auth: {type: oauth2, client_id: a, client_secret: b}", "token_url: is missing"},
	{api + "rules:\n      - then: allow\n        when: request.methd == 'GET'", "a.yaml:9: tools[0].rules[0].when: at character 8"},
	{api + "rules: [{when: 'true'}]", "then: is missing"},
	{api + "rules: [{then: allow}]", "when: is missing"},
	{api + "rules:\n      - when: ! has(request.data.a)\n        then: deny", "a.yaml:8: YAML would drop this !"},

	{head + "approvals: {expires_in: 8d}", "is 8d, but must be from 1s to 7d"},
	{head + "approvals: {expires_in: 0s}", "from 1s to 7d"},
	{head + "approvals:\n  approvers:\n", "approvers: is empty"},
	{head + "approvals: {notify: [{type: teams, url: '${secret:A}'}]}", "must be slack"},
	{head + "approvals: {notify: [{type: slack, url: 'https://hooks.slack.com/services/T1/B1/" + strings.Repeat("hush", 6) + "'}]}", "live credential"},
	{head + "webhooks: [{url: 'https://a.example'}]", "secret: is missing"},
	{head + "webhooks: [{url: 'https://a.example', secret: '${secret:A}', events: [run.finish]}]", `did you mean "run.finished"?`},
	{head + "webhooks: [" + strings.Repeat("{url: '${secret:A}', secret: '${secret:A}'},", 9) + "]", "the limit is 8"},
	{head + "schedules: [{name: n, cron: '61 * * * *', prompt: p}]", "schedules[0].cron: "},
	{head + "schedules: [{name: n, cron: '@daily', timezone: Mars/Base, prompt: p}]", "schedules[0].timezone: "},
	{head + "schedules: [{name: n, cron: '@daily'}]", "prompt: is missing"},
	{head + "schedules: [{name: n, cron: '@daily', prompt: p}, {name: n, cron: '@daily', prompt: p}]", "already the name"},
}

func TestRefusals(t *testing.T) {
	for _, tt := range refusals {
		_, _, err := Parse("a.yaml", []byte(tt.file))
		if err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%q:\n got %v\nwant %s", tt.file, err, tt.want)
		} else if strings.Contains(err.Error(), "hush") {
			t.Errorf("the message repeats a credential: %v", err)
		}
	}
}

func TestSizeLimits(t *testing.T) {
	for _, file := range []string{
		head + "instructions: " + strings.Repeat("a", MaxBytes),
		head + "instructions: &a " + strings.Repeat("a", MaxBytes/2) + "\ntools: [{type: code_execution, description: *a}]",
	} {
		if _, _, err := Parse("a.yaml", []byte(file)); err == nil || !strings.Contains(err.Error(), "1 MB") {
			t.Errorf("got %v, want the limit", err)
		}
	}
	file := head + "output_schema: {title: " + strings.Repeat("a", maxOutputSchemaBytes) + "}"
	if _, _, err := Parse("a.yaml", []byte(file)); err == nil || !strings.Contains(err.Error(), "limit is 128 KB") {
		t.Errorf("got %v, want the schema's limit", err)
	}
}

func TestEveryFaultIsReportedInOrder(t *testing.T) {
	_, _, err := Parse("a.yaml", []byte("max_turns: 99\nname: a b\nmodel: {provider: openai}"))
	if err == nil {
		t.Fatal("no error")
	}
	lines := strings.Split(err.Error(), "\n")
	if len(lines) != 3 || !strings.HasPrefix(lines[0], "a.yaml:1: max_turns") || !strings.HasPrefix(lines[2], "a.yaml:3: model.name") {
		t.Errorf("got:\n%v", err)
	}
}

func TestWarnings(t *testing.T) {
	rule := func(when string) string { return api + `rules: [{when: "` + when + `", then: allow}]` }
	for _, tt := range []struct{ file, want string }{
		{api + "approval: never", "a.yaml:7: tools[0].approval: is never, but Safe Mode"},
		{api + "approval: never\nsafe_mode: false", ""},
		{rule("request.data.amount < 5"), "may allow a write, but Safe Mode"},
		{rule("request.method == 'GET' && true || true"), "may allow a write"},
		{rule("request.method == 'GET' && request.port == 443"), ""},
		{api + "rules: [{when: true, then: ask}, {when: true, then: deny}]", "rules[1]: is never reached"},
		{api + "headers: {Authorization: Bearer test}", "is not a secret"},
		{api + "headers: {Accept: text/csv}", ""},
		{head + "instructions: Post to #finance, and never refund", "a.yaml:3: instructions: YAML drops the #"},
		{head + "instructions: Post it. # briefly\nmax_turns: 3 #few\nbudget: null", ""},
		{head + "instructions: |\n  Post to #finance", ""},
		{model + "api_key: ollama", "model.api_key: is not a secret"},
		{"name: a\nmodel: {provider: script}", "there is no script"},
		{oneTool("{type: api_call, name: p, base_url: 'https://a.example/bot${secret:A}'}"), ""},
	} {
		_, warnings, err := Parse("a.yaml", []byte(tt.file))
		if got := strings.Join(warnings, "\n"); err != nil || !strings.Contains(got, tt.want) || tt.want == "" && got != "" {
			t.Errorf("%q: got %q, %v; want %q", tt.file, got, err, tt.want)
		}
	}
}
