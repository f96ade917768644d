package providertest

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/cordon/cordon/internal/provider"
)

type chatCompletions struct{}

var (
	openAIID       = regexp.MustCompile(`^\S+$`)
	reasoningModel = regexp.MustCompile(`^(o\d|gpt-5)`)
)

type chatRequest struct {
	Model               string
	MaxTokens           int `json:"max_tokens"`
	MaxCompletionTokens int `json:"max_completion_tokens"`
	Tools               []struct {
		Type     string
		Function struct {
			Name, Description string
			Parameters        json.RawMessage
		}
	}
	Messages []chatMessage
}

type chatMessage struct {
	Role       string
	Content    *string
	Reasoning  string `json:"reasoning_content"`
	ToolCallID string `json:"tool_call_id"`
	ToolCalls  []struct {
		ID, Type string
		Function struct{ Name, Arguments string }
	} `json:"tool_calls"`
}

func (chatCompletions) authorized(r *http.Request) bool {
	return r.Header.Get("Authorization") == "Bearer "+Key
}

func (chatCompletions) parse(r *http.Request, body []byte) (conversation, error) {
	var req chatRequest
	if err := decodeStrictly(body, &req); err != nil {
		return conversation{}, err
	}
	switch {
	case r.URL.Path != "/v1/chat/completions":
		return conversation{}, fmt.Errorf("no such path: %s", r.URL.Path)
	case req.MaxTokens != 0 && (req.MaxCompletionTokens != 0 || reasoningModel.MatchString(req.Model)):
		return conversation{}, errors.New("max_tokens is not supported: use max_completion_tokens")
	case req.Tools != nil && len(req.Tools) == 0:
		return conversation{}, errors.New("tools may not be empty")
	}
	c := conversation{
		Model: req.Model, MaxTokens: req.MaxTokens + req.MaxCompletionTokens, validID: openAIID,
		thought: func(signature string) []string { return []string{signature} },
	}
	for _, tool := range req.Tools {
		if tool.Type != "function" {
			return c, fmt.Errorf("no such type of tool: %q", tool.Type)
		}
		c.Tools = append(c.Tools, provider.Tool{Name: tool.Function.Name, Description: tool.Function.Description, Schema: tool.Function.Parameters})
	}
	for _, m := range req.Messages {
		if err := c.addChatMessage(m); err != nil {
			return c, err
		}
	}
	return c, nil
}

func (c *conversation) addChatMessage(in chatMessage) error {
	m := message{Role: in.Role}
	if len(in.ToolCalls) == 0 && (in.Content == nil || in.ToolCalls != nil) {
		return errors.New("a message needs content or tool_calls, which may not be empty")
	}
	if in.Content != nil {
		m.Texts = []string{*in.Content}
	}
	if in.Reasoning != "" {
		m.Thinking = []string{in.Reasoning}
	}
	for _, call := range in.ToolCalls {
		if call.Type != "function" {
			return fmt.Errorf("no such type of call: %q", call.Type)
		}
		m.Calls = append(m.Calls, provider.ToolUse{ID: call.ID, Name: call.Function.Name, Arguments: call.Function.Arguments})
	}
	switch {
	case in.Role == "system" && len(c.Messages) == 0:
		c.System = append(c.System, m.Texts...)
	case in.Role == "tool" && len(c.Messages) > 0:
		if len(c.Messages[len(c.Messages)-1].Results) == 0 {
			c.Messages = append(c.Messages, message{Role: "user"})
		}
		text, last := strings.Join(m.Texts, ""), &c.Messages[len(c.Messages)-1]
		last.Results = append(last.Results, provider.Result{CallID: in.ToolCallID, Text: text, IsError: strings.HasPrefix(text, "Error: ")})
	default:
		c.Messages = append(c.Messages, m)
	}
	return nil
}

func (chatCompletions) reply(reply Reply, signature string) object {
	message := object{"role": "assistant", "content": nil, "refusal": nil, "annotations": []object{}}
	if reply.Text != "" {
		message["content"] = reply.Text
	}
	if reply.Thinking {
		message["reasoning_content"] = signature
	}
	stops := map[provider.Stop]string{provider.Complete: "stop", provider.Truncated: "length", provider.Refused: "content_filter", provider.Malformed: "error"}
	calls := []object{}
	for i, call := range reply.Calls {
		calls = append(calls, object{"index": i, "id": call.ID, "type": "function", "function": object{"name": call.Name, "arguments": call.Arguments}})
		stops[provider.Complete] = "tool_calls"
	}
	message["tool_calls"] = calls
	return object{
		"id": "chatcmpl-mock", "object": "chat.completion", "created": 1, "model": "mock-model",
		"choices": []object{{"index": 0, "message": message, "finish_reason": stops[reply.Stop]}},
		"usage": object{
			"prompt_tokens": Usage.Input, "completion_tokens": Usage.Output, "total_tokens": Usage.Input + Usage.Output,
			"prompt_tokens_details": object{"cached_tokens": Usage.CacheRead},
		},
	}
}

func (chatCompletions) failure(message string) object {
	return object{"error": object{"type": "server_error", "message": message, "param": nil, "code": nil}}
}
