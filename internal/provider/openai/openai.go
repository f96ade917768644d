// Package openai speaks Chat Completions, to OpenAI or any compatible server.
package openai

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/provider"
	"github.com/cordon/cordon/internal/provider/wire"
)

type model struct {
	endpoint wire.Endpoint
}

// Open implements [provider.Open].
func Open(_ context.Context, m agent.Model, env provider.Env) (provider.Provider, error) {
	baseURL := strings.TrimRight(cmp.Or(m.BaseURL, "https://api.openai.com/v1"), "/")
	baseURL = strings.TrimSuffix(baseURL, "/chat/completions")
	endpoint, err := wire.Guarded(m, env, baseURL)
	if err != nil {
		return nil, err
	}
	return model{endpoint}, nil
}

func (m model) Complete(ctx context.Context, req provider.Request) (provider.Reply, error) {
	request, err := json.Marshal(m.request(req))
	if err != nil {
		return provider.Reply{}, wire.Unencodable(err)
	}
	body, err := m.endpoint.Post(ctx, "chat/completions", nil, request)
	if err != nil {
		return provider.Reply{}, err
	}
	return parseReply(request, body)
}

func parseReply(request, body []byte) (provider.Reply, error) {
	completion := wire.ParseObject(body)
	choices := completion.Objects("choices")
	if len(choices) == 0 || choices[0].Object("message") == nil {
		return provider.Reply{}, wire.Unreadable(body)
	}
	choice, usage := choices[0], completion.Object("usage")
	message := choice.Object("message")
	asked := calls(message)
	if err := provider.CheckCalls(len(asked)); err != nil {
		return provider.Reply{}, err
	}
	reply := provider.Reply{
		Message: choice["message"],
		Text:    content(message),
		Calls:   asked,
		Stop:    wire.Stop(choice.String("finish_reason"), len(asked)),
		Usage: wire.Counts{
			Input:     usage.Count("prompt_tokens"),
			Output:    usage.Count("completion_tokens"),
			CacheRead: usage.Object("prompt_tokens_details").Count("cached_tokens"),
			Reasoning: usage.Object("completion_tokens_details").Count("reasoning_tokens"),
			Total:     usage.Count("total_tokens"),
		}.Usage(request, choice["message"]),
	}
	if refusal := message.String("refusal"); !wire.Blank(refusal) {
		reply.Text, reply.Stop = refusal, provider.Refused
	}
	return reply, nil
}

// content returns a message's text, which some servers give as a list of parts.
func content(message wire.Object) string {
	var text strings.Builder
	text.WriteString(message.String("content"))
	for _, part := range message.Objects("content") {
		if part.String("type") == "text" {
			text.WriteString(part.String("text"))
		}
	}
	return text.String()
}

func calls(message wire.Object) []provider.ToolUse {
	var found []provider.ToolUse
	for _, call := range message.Objects("tool_calls") {
		function := call.Object("function")
		arguments := function.String("arguments")
		// Some servers give the value itself, not a string that holds it.
		var value bytes.Buffer
		if json.Compact(&value, function["arguments"]) == nil && value.Bytes()[0] != '"' {
			arguments = value.String()
		}
		found = append(found, provider.ToolUse{ID: call.String("id"), Name: function.String("name"), Arguments: arguments})
	}
	return found
}
