package providertest

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"

	"github.com/cordon/cordon/internal/provider"
)

type messagesAPI struct{}

// anthropicVersion is the one that this mock imitates. An SDK that moves on fails `make test-sdks`.
const anthropicVersion = "2026-10-21"

var anthropicID = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

type anthropicRequest struct {
	Model     string
	MaxTokens int `json:"max_tokens"`
	System    []anthropicBlock
	Tools     []struct {
		Name, Description string
		InputSchema       json.RawMessage `json:"input_schema"`
	}
	Messages []struct {
		Role    string
		Content []anthropicBlock
	}
}

type anthropicBlock struct {
	Type, Text, Signature, Data, ID, Name string

	Content      []struct{ Type, Text string }
	Thinking     *string
	Input        json.RawMessage
	ToolUseID    string                 `json:"tool_use_id"`
	IsError      bool                   `json:"is_error"`
	CacheControl *struct{ Type string } `json:"cache_control"`
}

func (messagesAPI) authorized(r *http.Request) bool {
	return r.Header.Get("Authorization") == "Bearer "+Key
}

func (messagesAPI) parse(r *http.Request, body []byte) (conversation, error) {
	if r.URL.Path != "/v1/messages" || r.Header.Get("Anthropic-Version") != anthropicVersion {
		return conversation{}, errors.New("want /v1/messages, at version " + anthropicVersion)
	}
	var req anthropicRequest
	if err := decodeStrictly(body, &req); err != nil {
		return conversation{}, err
	}
	c := conversation{Model: req.Model, MaxTokens: req.MaxTokens, validID: anthropicID, thought: signedAndRedacted}
	for _, tool := range req.Tools {
		c.Tools = append(c.Tools, provider.Tool{Name: tool.Name, Description: tool.Description, Schema: tool.InputSchema})
	}
	system, err := c.anthropicMessage("system", req.System)
	if err != nil {
		return c, err
	}
	c.System = system.Texts
	for _, m := range req.Messages {
		parsed, err := c.anthropicMessage(m.Role, m.Content)
		if err != nil {
			return c, err
		}
		c.Messages = append(c.Messages, parsed)
	}
	return c, nil
}

func (c *conversation) anthropicMessage(role string, blocks []anthropicBlock) (message, error) {
	m := message{Role: role}
	for i, b := range blocks {
		if b.CacheControl != nil {
			c.cacheMarks++
		}
		last := i == len(blocks)-1
		switch {
		case b.Type == "text":
			m.Texts = append(m.Texts, b.Text)
		case b.Type == "thinking" && b.Thinking != nil && !last:
			m.Thinking = append(m.Thinking, "signed "+*b.Thinking+b.Signature)
		case b.Type == "redacted_thinking" && !last:
			m.Thinking = append(m.Thinking, "redacted "+b.Data)
		case b.Type == "tool_use":
			m.Calls = append(m.Calls, provider.ToolUse{ID: b.ID, Name: b.Name, Arguments: string(b.Input)})
		case b.Type == "tool_result" && len(b.Content) == 1 && b.Content[0].Type == "text":
			m.Results = append(m.Results, provider.Result{CallID: b.ToolUseID, Text: b.Content[0].Text, IsError: b.IsError})
		default:
			return m, fmt.Errorf("a block of type %q is unknown, incomplete, or may not come last", b.Type)
		}
	}
	return m, nil
}

func (messagesAPI) reply(reply Reply, signature string) object {
	content := []object{}
	if reply.Thinking {
		content = append(content, object{"type": "thinking", "thinking": "", "signature": signature}, object{"type": "redacted_thinking", "data": signature})
	}
	if reply.Text != "" {
		content = append(content, object{"type": "text", "text": reply.Text, "citations": nil})
	}
	stops := map[provider.Stop]string{provider.Complete: "end_turn", provider.Truncated: "max_tokens", provider.Refused: "refusal", provider.Malformed: "unheard_of"}
	for _, call := range reply.Calls {
		content = append(content, withInput(object{"type": "tool_use", "id": call.ID, "name": call.Name}, call.Arguments))
		stops[provider.Complete] = "tool_use"
	}
	return object{
		"id": "msg_mock", "type": "message", "role": "assistant", "model": "mock-model", "content": content, "stop_reason": stops[reply.Stop],
		"usage": object{
			"input_tokens": 1, "cache_creation_input_tokens": Usage.Input - Usage.CacheRead - 1,
			"cache_read_input_tokens": Usage.CacheRead, "output_tokens": Usage.Output,
		},
	}
}

func (messagesAPI) failure(message string) object {
	return object{"type": "error", "error": object{"type": "api_error", "message": message}}
}
