// Package anthropic speaks the Messages API.
package anthropic

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/provider"
	"github.com/cordon/cordon/internal/provider/wire"
)

// version names the form of the requests and replies. `make test-sdks` compares it with the SDK's.
const version = "2026-10-21"

type model struct {
	endpoint wire.Endpoint
}

// Open implements [provider.Open].
func Open(_ context.Context, m agent.Model, env provider.Env) (provider.Provider, error) {
	baseURL := strings.TrimRight(cmp.Or(m.BaseURL, "https://api.anthropic.com"), "/")
	baseURL = strings.TrimSuffix(strings.TrimSuffix(baseURL, "/v1/messages"), "/v1")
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
	body, err := m.endpoint.Post(ctx, "v1/messages", http.Header{"Anthropic-Version": {version}}, request)
	if err != nil {
		return provider.Reply{}, err
	}
	return parseReply(request, body)
}

func parseReply(request, body []byte) (provider.Reply, error) {
	message := wire.ParseObject(body)
	if message["content"] == nil {
		return provider.Reply{}, wire.Unreadable(body)
	}
	blocks, usage := message.Objects("content"), message.Object("usage")
	asked := calls(blocks)
	if err := provider.CheckCalls(len(asked)); err != nil {
		return provider.Reply{}, err
	}
	reply := provider.Reply{
		Message: body,
		Calls:   asked,
		Stop:    wire.Stop(message.String("stop_reason"), len(asked)),
		Usage: wire.Counts{
			Input:     usage.Count("input_tokens") + usage.Count("cache_creation_input_tokens") + usage.Count("cache_read_input_tokens"),
			Output:    usage.Count("output_tokens"),
			CacheRead: usage.Count("cache_read_input_tokens"),
			Reasoning: usage.Object("output_tokens_details").Count("thinking_tokens"),
			Total:     usage.Count("total_tokens"), // only gateways give it
		}.Usage(request, body),
	}
	var text strings.Builder
	for _, block := range blocks {
		if block.String("type") == "text" {
			text.WriteString(block.String("text"))
		}
	}
	reply.Text = text.String()
	return reply, nil
}

func calls(blocks []wire.Object) []provider.ToolUse {
	var found []provider.ToolUse
	for _, block := range blocks {
		if block.String("type") == "tool_use" {
			found = append(found, provider.ToolUse{ID: block.String("id"), Name: block.String("name"), Arguments: string(block["input"])})
		}
	}
	return found
}
