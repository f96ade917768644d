package anthropic

import (
	"encoding/json"
	"regexp"

	"github.com/cordon/cordon/internal/provider"
	"github.com/cordon/cordon/internal/provider/wire"
)

var validID = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// A request has no sampling, thinking or tool_choice options: recent models refuse them.
type request struct {
	Model     string        `json:"model"`
	MaxTokens int           `json:"max_tokens"`
	Tools     []tool        `json:"tools,omitempty"`
	System    []wire.Object `json:"system,omitempty"`
	Messages  []message     `json:"messages"`
}

type tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	InputSchema json.RawMessage `json:"input_schema"`
}

type message struct {
	Role    string        `json:"role"`
	Content []wire.Object `json:"content"`
}

func (m model) request(req provider.Request) request {
	r := request{
		Model:     m.endpoint.Model.Name,
		MaxTokens: m.endpoint.MaxTokens(),
		Messages:  []message{{"user", []wire.Object{textBlock(wire.Prompt(req))}}},
	}
	for _, t := range req.Tools {
		r.Tools = append(r.Tools, tool{t.Name, t.Description, t.Schema})
	}
	if !wire.Blank(req.System) {
		r.System = []wire.Object{textBlock(req.System)}
		cacheThrough(r.System)
	}
	history := wire.NewHistory(req, validID)
	for _, turn := range req.Turns {
		blocks := wire.ParseObject(turn.Message).Objects("content")
		repaired := history.Repair(turn, calls(blocks))
		r.Messages = append(r.Messages, message{"assistant", replay(blocks, repaired.Calls)}, message{"user", answer(repaired)})
	}
	// The service looks only 20 blocks back for a cached prefix, and a turn can
	// have more, so the end of the previous request is marked too.
	for i := max(0, len(r.Messages)-3); i < len(r.Messages); i += 2 {
		cacheThrough(r.Messages[i].Content)
	}
	return r
}

// replay returns a reply's blocks, less those that the service would refuse.
func replay(blocks []wire.Object, calls []provider.ToolUse) []wire.Object {
	var kept []wire.Object
	for _, block := range blocks {
		switch block.String("type") {
		case "":
			continue
		case "text":
			if wire.Blank(block.String("text")) {
				continue
			}
			block = textBlock(block.String("text"))
		case "thinking":
			if block.String("signature") == "" {
				continue
			}
		case "tool_use":
			if len(calls) == 0 {
				continue
			}
			block.Set("id", calls[0].ID)
			block.Set("name", calls[0].Name)
			block["input"] = json.RawMessage(calls[0].Arguments)
			calls = calls[1:]
		}
		kept = append(kept, block)
	}
	if len(kept) == 0 || isThinking(kept[len(kept)-1]) {
		kept = append(kept, textBlock(wire.NoReply))
	}
	return kept
}

func isThinking(block wire.Object) bool {
	kind := block.String("type")
	return kind == "thinking" || kind == "redacted_thinking"
}

func answer(turn wire.Repaired) []wire.Object {
	if len(turn.Results) == 0 {
		return []wire.Object{textBlock(turn.Feedback)}
	}
	var blocks []wire.Object
	for _, result := range turn.Results {
		block := wire.Object{}
		block.Set("type", "tool_result")
		block.Set("tool_use_id", result.CallID)
		block.SetObjects("content", textBlock(result.Text))
		if result.IsError {
			block["is_error"] = json.RawMessage("true")
		}
		blocks = append(blocks, block)
	}
	return blocks
}

func textBlock(text string) wire.Object {
	block := wire.Object{}
	block.Set("type", "text")
	block.Set("text", text)
	return block
}

// cacheThrough asks the service to cache everything up to the last of blocks.
func cacheThrough(blocks []wire.Object) {
	blocks[len(blocks)-1]["cache_control"] = json.RawMessage(`{"type":"ephemeral"}`)
}
