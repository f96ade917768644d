package ledger

import (
	"context"
	"log/slog"

	"github.com/cordon/cordon/internal/core/run"
)

// The template's metric filters match these messages.
var logMessages = map[string]string{
	run.EventStarted:   "run started",
	run.EventGated:     "call gated",
	run.EventDecided:   "approval decided",
	run.EventCallEnded: "call ended",
	run.EventEnded:     "run ended",
}

// logEvents logs ids and verdicts, and no text from a model, a tool or a person.
func logEvents(ctx context.Context, s *run.State) {
	for _, e := range s.Events {
		message, ok := logMessages[e.Type]
		if !ok {
			continue
		}
		attrs := []slog.Attr{slog.String("run", e.Run), slog.String("agent", s.Run.Agent)}
		decision := string(e.Decision)
		if e.Verdict != nil {
			decision = string(e.Verdict.Ruling)
		}
		for _, field := range [][2]string{{"call", e.Call}, {"effect", string(e.Effect)}, {"decision", decision}, {"by", e.By}, {"status", e.Status}} {
			if field[1] != "" {
				attrs = append(attrs, slog.String(field[0], field[1]))
			}
		}
		slog.LogAttrs(ctx, slog.LevelInfo, message, attrs...)
	}
}
