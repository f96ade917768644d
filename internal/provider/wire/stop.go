package wire

import (
	"log/slog"
	"strings"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/provider"
)

// stops is one table for every API, because a gateway passes on the words of
// the service behind it.
var stops = map[string]provider.Stop{
	"stop":          provider.Complete,
	"end_turn":      provider.Complete,
	"stop_sequence": provider.Complete,
	"eos":           provider.Complete, // Together
	"eos_token":     provider.Complete, // Text Generation Inference
	"end":           provider.Complete,
	"complete":      provider.Complete, // Cohere

	"length":                        provider.Truncated,
	"model_length":                  provider.Truncated,
	"max_tokens":                    provider.Truncated,
	"max_output_tokens":             provider.Truncated,
	"model_context_window_exceeded": provider.Truncated,
	"pause_turn":                    provider.Truncated,
	"abort":                         provider.Truncated,
	"insufficient_system_resource":  provider.Truncated,

	"refusal":              provider.Refused,
	"content_filter":       provider.Refused,
	"content_filtered":     provider.Refused,
	"guardrail_intervened": provider.Refused,
	"safety":               provider.Refused,
	"recitation":           provider.Refused,
	"blocklist":            provider.Refused,
	"prohibited_content":   provider.Refused,
	"spii":                 provider.Refused,
	"sensitive":            provider.Refused,

	"error":                   provider.Malformed,
	"function_call_filter":    provider.Malformed,
	"malformed_function_call": provider.Malformed,
	"malformed_model_output":  provider.Malformed,
	"malformed_tool_use":      provider.Malformed,
}

// Stop reads why a reply with so many calls ended. Half a reply looks like a
// whole one, so a reason that is unknown or missing is never Complete.
func Stop(reason string, calls int) provider.Stop {
	word := strings.ToLower(strings.TrimSpace(reason))
	switch word {
	case "tool_calls", "tool_call", "tool_use", "function_call":
		if calls == 0 {
			return provider.Malformed // the call was lost, and the text before it is no answer
		}
		return provider.Complete
	}
	if stop, known := stops[word]; known {
		return stop
	}
	// Gemini adds a detail, as in "content_filter: PROHIBITED_CONTENT".
	word, _, _ = strings.Cut(word, ":")
	if stop, known := stops[word]; known && stop != provider.Complete {
		return stop
	}
	slog.Warn("the model's reply counts as malformed: its server gave no known reason for its end", "reason", text.Line(text.Cut(reason, maxQuoteBytes)))
	return provider.Malformed
}
