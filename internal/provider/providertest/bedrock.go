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

type converse struct{}

var (
	conversePath = regexp.MustCompile(`^/model/(.+)/converse$`)
	converseID   = regexp.MustCompile(`^[A-Za-z0-9_.:-]{1,64}$`)
)

type converseRequest struct {
	InferenceConfig struct{ MaxTokens int }
	System          []converseBlock
	ToolConfig      *struct {
		Tools []struct {
			ToolSpec struct {
				Name        string
				Description *string
				InputSchema struct{ JSON json.RawMessage }
			}
		}
	}
	Messages []struct {
		Role    string
		Content []converseBlock
	}
}

type converseBlock struct {
	Text       *string
	CachePoint *struct{ Type string }
	ToolUse    *struct {
		ToolUseID, Name string
		Input           json.RawMessage
	}
	ToolResult *struct {
		ToolUseID, Status string
		Content           []struct{ Text string }
	}
	ReasoningContent struct {
		RedactedContent string
		ReasoningText   *struct {
			Text      *string
			Signature string
		}
	}
}

func (converse) authorized(r *http.Request) bool {
	authorization := r.Header.Get("Authorization")
	return authorization == "Bearer "+Key || r.Header.Get("X-Amz-Security-Token") == Key &&
		strings.HasPrefix(authorization, "AWS4-HMAC-SHA256 ") && strings.Contains(authorization, "/bedrock/aws4_request")
}

func (converse) parse(r *http.Request, body []byte) (conversation, error) {
	path := conversePath.FindStringSubmatch(r.URL.Path)
	if path == nil {
		return conversation{}, fmt.Errorf("no such path: %s", r.URL.Path)
	}
	var req converseRequest
	if err := decodeStrictly(body, &req); err != nil {
		return conversation{}, err
	}
	c := conversation{Model: path[1], MaxTokens: req.InferenceConfig.MaxTokens, validID: converseID, thought: signedAndRedacted}
	if req.ToolConfig != nil {
		if len(req.ToolConfig.Tools) == 0 {
			return c, errors.New("toolConfig needs at least one tool")
		}
		for _, tool := range req.ToolConfig.Tools {
			parsed := provider.Tool{Name: tool.ToolSpec.Name, Schema: tool.ToolSpec.InputSchema.JSON}
			if description := tool.ToolSpec.Description; description != nil {
				if parsed.Description = *description; blank(*description) {
					return c, errors.New("a description may not be blank")
				}
			}
			c.Tools = append(c.Tools, parsed)
		}
	}
	system, err := c.converseMessage("system", req.System)
	if err != nil {
		return c, err
	}
	c.System = system.Texts
	for _, m := range req.Messages {
		parsed, err := c.converseMessage(m.Role, m.Content)
		if err != nil {
			return c, err
		}
		c.Messages = append(c.Messages, parsed)
	}
	return c, nil
}

func (c *conversation) converseMessage(role string, blocks []converseBlock) (message, error) {
	claude, nova := strings.Contains(c.Model, "claude"), strings.Contains(c.Model, "nova")
	m := message{Role: role}
	for _, b := range blocks {
		reasoning := b.ReasoningContent.ReasoningText
		switch {
		case b.Text != nil:
			m.Texts = append(m.Texts, *b.Text)
		case b.CachePoint != nil && b.CachePoint.Type == "default" && (claude || nova && len(m.Results) == 0):
			c.cacheMarks++
		case reasoning != nil && reasoning.Text != nil:
			m.Thinking = append(m.Thinking, "signed "+*reasoning.Text+reasoning.Signature)
		case b.ReasoningContent.RedactedContent != "":
			m.Thinking = append(m.Thinking, "redacted "+b.ReasoningContent.RedactedContent)
		case b.ToolUse != nil:
			m.Calls = append(m.Calls, provider.ToolUse{ID: b.ToolUse.ToolUseID, Name: b.ToolUse.Name, Arguments: string(b.ToolUse.Input)})
		case b.ToolResult != nil && len(b.ToolResult.Content) == 1 && (b.ToolResult.Status == "" || claude || nova):
			m.Results = append(m.Results, provider.Result{CallID: b.ToolResult.ToolUseID, Text: b.ToolResult.Content[0].Text, IsError: b.ToolResult.Status == "error"})
		default:
			return m, fmt.Errorf("a block of the %s is empty, incomplete, or not supported by %s", role, c.Model)
		}
	}
	if strings.Contains(c.Model, "meta.") && len(m.Texts) > 0 && len(m.Calls) > 0 {
		return m, errors.New("text and tool use may not be in the same turn")
	}
	return m, nil
}

func (converse) reply(reply Reply, signature string) object {
	content := []object{}
	if reply.Thinking {
		content = append(content,
			object{"reasoningContent": object{"reasoningText": object{"text": "", "signature": signature}}},
			object{"reasoningContent": object{"redactedContent": signature}})
	}
	if reply.Text != "" {
		content = append(content, object{"text": reply.Text})
	}
	stops := map[provider.Stop]string{provider.Complete: "end_turn", provider.Truncated: "max_tokens", provider.Refused: "guardrail_intervened", provider.Malformed: "malformed_tool_use"}
	for _, call := range reply.Calls {
		content = append(content, object{"toolUse": withInput(object{"toolUseId": call.ID, "name": call.Name}, call.Arguments)})
		stops[provider.Complete] = "tool_use"
	}
	return object{
		"output":     object{"message": object{"role": "assistant", "content": content}},
		"stopReason": stops[reply.Stop],
		"metrics":    object{"latencyMs": 1},
		"usage": object{
			"inputTokens": 1, "cacheWriteInputTokens": Usage.Input - Usage.CacheRead - 1, "cacheReadInputTokens": Usage.CacheRead,
			"outputTokens": Usage.Output, "totalTokens": Usage.Input + Usage.Output,
		},
	}
}

func (converse) failure(message string) object { return object{"message": message} }
