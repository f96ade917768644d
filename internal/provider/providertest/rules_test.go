package providertest

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/agent"
)

type complaints struct {
	testing.TB
	said string
}

func (c *complaints) Errorf(format string, args ...any) { c.said = fmt.Sprintf(format, args...) }

var valid = map[string]struct{ path, body string }{
	agent.Anthropic: {"/v1/messages", `{"model":"m","max_tokens":9,"tools":[{"name":"f","input_schema":{"type":"object"}}],"messages":[
		{"role":"user","content":[{"type":"text","text":"Hi"}]},
		{"role":"assistant","content":[{"type":"tool_use","id":"a","name":"f","input":{}}]},
		{"role":"user","content":[{"type":"tool_result","tool_use_id":"a","content":[{"type":"text","text":"R"}]}]}]}`},
	agent.OpenAI: {"/v1/chat/completions", `{"model":"m","max_tokens":9,"tools":[{"type":"function","function":{"name":"f","parameters":{"type":"object"}}}],"messages":[
		{"role":"user","content":"Hi"},
		{"role":"assistant","tool_calls":[{"id":"a","type":"function","function":{"name":"f","arguments":"{}"}}]},
		{"role":"tool","tool_call_id":"a","content":"R"}]}`},
	agent.Bedrock: {"/model/m/converse", `{"inferenceConfig":{"maxTokens":9},"toolConfig":{"tools":[{"toolSpec":{"name":"f","inputSchema":{"json":{"type":"object"}}}}]},"messages":[
		{"role":"user","content":[{"text":"Hi"}]},
		{"role":"assistant","content":[{"toolUse":{"toolUseId":"a","name":"f","input":{}}}]},
		{"role":"user","content":[{"toolResult":{"toolUseId":"a","content":[{"text":"R"}]}}]}]}`},
}

func TestMocksRefuseWhatTheServicesRefuse(t *testing.T) {
	tests := []struct{ only, old, replacement, says string }{
		{"", "Hi", "Hi", ""},
		{"", `"Hi"`, `"\n"`, "blank"},
		{"", `"R"`, `""`, "one result"},
		{"", `"a"`, `"b"`, "one result"},
		{"", `"a"`, `"a b"`, "call id"},
		{"", `"f"`, `"f.g"`, "name is malformed"},
		{"", `{}`, `[]`, "not a JSON object"},
		{"", `"object"`, `"object","oneOf":[]`, "top level"},
		{"", `"messages"`, `"temperature":0,"messages"`, "temperature"},
		{"", `"assistant"`, `"user"`, "alternate"},
		{agent.Anthropic, `{"type":"tool_use"`, `{"type":"thinking","thinking":"","signature":"s"},{"type":"tool_use"`, "different conversation"},
		{agent.OpenAI, `"m"`, `"o3"`, "max_completion_tokens"},
		{agent.Bedrock, `{"text":"Hi"}`, `{"text":"Hi"},{"cachePoint":{"type":"default"}}`, "not supported"},
		{agent.Bedrock, `"toolConfig":{"tools":[{"toolSpec":{"name":"f","inputSchema":{"json":{"type":"object"}}}}]},`, ``, "tools must be defined"},
	}
	for name, request := range valid {
		heard := &complaints{TB: t}
		s := Start(heard, name)
		for _, test := range tests {
			if test.only != "" && test.only != name {
				continue
			}
			heard.said = ""
			r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, request.path, strings.NewReader(strings.Replace(request.body, test.old, test.replacement, 1)))
			r.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + Key}, "Anthropic-Version": {anthropicVersion}}
			w := httptest.NewRecorder()
			s.serve(w, r)
			refused := w.Code == http.StatusBadRequest && heard.said != ""
			if refused != (test.says != "") || !strings.Contains(w.Body.String(), test.says) {
				t.Errorf("%s with %s: got %d %s, want …%s…", name, test.replacement, w.Code, w.Body, test.says)
			}
		}
	}
}
