package bedrock

import (
	"encoding/json"
	"regexp"
	"strings"

	"github.com/cordon/cordon/internal/provider"
	"github.com/cordon/cordon/internal/provider/wire"
)

var (
	validID = regexp.MustCompile(`^[A-Za-z0-9_.:-]{1,64}$`)

	claudeWithoutCache = regexp.MustCompile(`claude-(v2|instant|3-(haiku|sonnet|opus|5-sonnet))`)
)

// family is what a model accepts beyond the plain API. A model that does not
// accept one of these refuses the request, so an unknown model gets none.
type family struct {
	cacheSystem, cacheMessages bool
	resultStatus               bool
	textBesideCalls            bool
}

func familyOf(name string) family {
	switch {
	case strings.Contains(name, "anthropic.claude"):
		cache := !claudeWithoutCache.MatchString(name)
		return family{cacheSystem: cache, cacheMessages: cache, resultStatus: true, textBesideCalls: true}
	case strings.Contains(name, "amazon.nova"):
		return family{cacheSystem: true, resultStatus: true, textBesideCalls: true}
	default:
		return family{textBesideCalls: !strings.Contains(name, "meta.") && !strings.Contains(name, "mistral.")}
	}
}

type request struct {
	InferenceConfig struct {
		// Left unset, the model's maximum is held against the account's quota.
		MaxTokens int `json:"maxTokens"`
	} `json:"inferenceConfig"`
	ToolConfig struct {
		Tools []tool `json:"tools"`
	} `json:"toolConfig,omitzero"`
	System   []block   `json:"system,omitempty"`
	Messages []message `json:"messages"`
}

type tool struct {
	Spec toolSpec `json:"toolSpec"`
}

type toolSpec struct {
	Name        string      `json:"name"`
	Description string      `json:"description,omitempty"`
	InputSchema wire.Object `json:"inputSchema"`
}

type message struct {
	Role    string  `json:"role"`
	Content []block `json:"content"`
}

// A block has exactly one member set.
type block struct {
	Text       string          `json:"text,omitempty"`
	Reasoning  wire.Object     `json:"reasoningContent,omitempty"`
	ToolUse    wire.Object     `json:"toolUse,omitempty"`
	ToolResult *toolResult     `json:"toolResult,omitempty"`
	CachePoint json.RawMessage `json:"cachePoint,omitempty"`
}

type toolResult struct {
	ToolUseID string  `json:"toolUseId"`
	Content   []block `json:"content"`
	Status    string  `json:"status,omitempty"`
}

var cachePoint = block{CachePoint: json.RawMessage(`{"type":"default"}`)}

func (m model) request(req provider.Request) request {
	r := request{Messages: []message{{"user", []block{{Text: wire.Prompt(req)}}}}}
	r.InferenceConfig.MaxTokens = m.endpoint.MaxTokens()
	for _, t := range req.Tools {
		r.ToolConfig.Tools = append(r.ToolConfig.Tools, tool{toolSpec{t.Name, wire.OrElse(t.Description, ""), wire.Object{"json": t.Schema}}})
	}
	if !wire.Blank(req.System) {
		r.System = []block{{Text: req.System}}
		if m.family.cacheSystem {
			r.System = append(r.System, cachePoint)
		}
	}
	history := wire.NewHistory(req, validID)
	for _, turn := range req.Turns {
		blocks := wire.ParseObject(turn.Message).Objects("content")
		repaired := history.Repair(turn, calls(blocks))
		r.Messages = append(r.Messages, message{"assistant", m.replay(blocks, repaired.Calls)}, message{"user", m.answer(repaired)})
	}
	if m.family.cacheMessages {
		// The end of the previous request, to read the cache, and of this one, to write it.
		for i := max(0, len(r.Messages)-3); i < len(r.Messages); i += 2 {
			r.Messages[i].Content = append(r.Messages[i].Content, cachePoint)
		}
	}
	return r
}

// replay returns a reply's blocks, less those that the service would refuse.
func (m model) replay(blocks []wire.Object, calls []provider.ToolUse) []block {
	keepText := m.family.textBesideCalls || len(calls) == 0
	var kept []block
	for _, b := range blocks {
		if use := b.Object("toolUse"); use != nil && len(calls) > 0 {
			use.Set("toolUseId", calls[0].ID)
			use.Set("name", calls[0].Name)
			use["input"] = json.RawMessage(calls[0].Arguments)
			kept, calls = append(kept, block{ToolUse: use}), calls[1:]
		} else if reasoning := signed(b.Object("reasoningContent")); reasoning != nil {
			kept = append(kept, block{Reasoning: reasoning})
		} else if text := b.String("text"); keepText && !wire.Blank(text) {
			kept = append(kept, block{Text: text})
		}
	}
	if len(kept) == 0 || kept[len(kept)-1].Reasoning != nil && keepText {
		kept = append(kept, block{Text: wire.NoReply})
	}
	return kept
}

// signed returns reasoning if the service will take it back, and otherwise nil.
func signed(reasoning wire.Object) wire.Object {
	if reasoning.String("redactedContent") != "" {
		return reasoning
	}
	text := reasoning.Object("reasoningText")
	if text.String("signature") == "" {
		return nil
	}
	text.Set("text", text.String("text")) // required, even where it came absent
	reasoning.SetObject("reasoningText", text)
	return reasoning
}

func (m model) answer(turn wire.Repaired) []block {
	if len(turn.Results) == 0 {
		return []block{{Text: turn.Feedback}}
	}
	var blocks []block
	for _, r := range turn.Results {
		result := &toolResult{ToolUseID: r.CallID, Content: []block{{Text: wire.Flagged(r)}}}
		if r.IsError && m.family.resultStatus {
			result.Status = "error"
		}
		blocks = append(blocks, block{ToolResult: result})
	}
	return blocks
}
