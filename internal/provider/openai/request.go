package openai

import (
	"encoding/json"
	"maps"
	"regexp"
	"strings"

	"github.com/cordon/cordon/internal/provider"
	"github.com/cordon/cordon/internal/provider/wire"
)

var (
	// validID is loose, since some servers keep state in their ids.
	validID = regexp.MustCompile(`^[[:graph:]]+$`)

	reasoningModel = regexp.MustCompile(`^(o[1-9]|gpt-[5-9])`)
)

// A request needs nothing for caching, which is automatic for a repeated prefix.
type request struct {
	Model               string        `json:"model"`
	MaxTokens           int           `json:"max_tokens,omitempty"`
	MaxCompletionTokens int           `json:"max_completion_tokens,omitempty"`
	Tools               []tool        `json:"tools,omitempty"`
	Messages            []wire.Object `json:"messages"`
}

type tool struct {
	Type     string   `json:"type"`
	Function function `json:"function"`
}

type function struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters"`
}

func (m model) request(req provider.Request) request {
	r := request{Model: m.endpoint.Model.Name}
	// OpenAI's reasoning models refuse the old name, and Ollama ignores the new one.
	if provider.UsualKeyVariable(m.endpoint.Model) != "" || strings.Contains(m.endpoint.Model.BaseURL, ".azure.com") || reasoningModel.MatchString(r.Model) {
		r.MaxCompletionTokens = m.endpoint.MaxTokens()
	} else {
		r.MaxTokens = m.endpoint.MaxTokens()
	}
	for _, t := range req.Tools {
		r.Tools = append(r.Tools, tool{"function", function{t.Name, t.Description, t.Schema}})
	}
	if !wire.Blank(req.System) {
		r.Messages = append(r.Messages, say("system", req.System))
	}
	r.Messages = append(r.Messages, say("user", wire.Prompt(req)))

	history := wire.NewHistory(req, validID)
	for _, turn := range req.Turns {
		message := wire.ParseObject(turn.Message)
		repaired := history.Repair(turn, calls(message))
		r.Messages = append(r.Messages, replay(message, repaired.Calls))
		for _, result := range repaired.Results {
			answer := say("tool", wire.Flagged(result))
			answer.Set("tool_call_id", result.CallID)
			r.Messages = append(r.Messages, answer)
		}
		if len(repaired.Results) == 0 {
			r.Messages = append(r.Messages, say("user", repaired.Feedback))
		}
	}
	return r
}

// replay returns a reply as a request may hold it. Members that it does not
// know stay: servers need their reasoning and their signatures back.
func replay(message wire.Object, calls []provider.ToolUse) wire.Object {
	text := wire.OrElse(content(message), message.String("refusal"))
	replayed := without(message, "tool_calls", "function_call", "refusal", "annotations", "audio")
	maps.Copy(replayed, say("assistant", wire.OrElse(text, wire.NoReply)))
	if len(calls) == 0 {
		return replayed
	}
	if wire.Blank(text) {
		replayed["content"] = json.RawMessage("null")
	}
	toolCalls := message.Objects("tool_calls")
	for i, call := range calls {
		function := wire.Object{}
		function.Set("name", call.Name)
		function.Set("arguments", call.Arguments)
		toolCalls[i] = without(toolCalls[i], "index")
		toolCalls[i].Set("id", call.ID)
		toolCalls[i].Set("type", "function")
		toolCalls[i].SetObject("function", function)
	}
	replayed.SetObjects("tool_calls", toolCalls...)
	return replayed
}

// without copies an object, less its null members and those named.
func without(object wire.Object, names ...string) wire.Object {
	kept := wire.Object{}
	for name, value := range object {
		if string(value) != "null" {
			kept[name] = value
		}
	}
	for _, name := range names {
		delete(kept, name)
	}
	return kept
}

func say(role, text string) wire.Object {
	message := wire.Object{}
	message.Set("role", role)
	message.Set("content", text)
	return message
}
