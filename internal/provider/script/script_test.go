package script

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/provider"
)

func TestPlaysOneEntryATurn(t *testing.T) {
	p, err := Open(t.Context(), agent.Model{Script: []agent.ScriptTurn{
		{Calls: []agent.ScriptCall{{Tool: "a", Arguments: json.RawMessage(`{"n":1}`)}, {Tool: "b"}}},
		{Answer: new("Done.")},
	}}, provider.Env{})
	if err != nil {
		t.Fatal(err)
	}
	req := provider.Request{Prompt: "Go."}
	first, err := p.Complete(t.Context(), req)
	want := []provider.ToolUse{{ID: "t1c1", Name: "a", Arguments: `{"n":1}`}, {ID: "t1c2", Name: "b"}}
	if err != nil || !slices.Equal(first.Calls, want) || first.Stop != provider.Complete || first.Usage.Output == 0 {
		t.Fatalf("first turn: %+v, %v", first, err)
	}

	req.Turns = []provider.Turn{{Message: first.Message, Results: []provider.Result{{Text: strings.Repeat("x", 4000)}}}}
	second, err := p.Complete(t.Context(), req)
	if err != nil || second.Text != "Done." || second.Usage.Input < first.Usage.Input+1000 {
		t.Fatalf("second turn: %+v, %v", second, err)
	}

	req.Turns = append(req.Turns, provider.Turn{Message: second.Message})
	_, err = p.Complete(t.Context(), req)
	if failure, ok := errors.AsType[*provider.Error](err); !ok || failure.Kind != provider.Rejected || !strings.Contains(err.Error(), "turn 3") {
		t.Errorf("past the end: %v", err)
	}
}
