package binary

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

// Call is a tool call for a Model to make.
type Call struct{ Tool, Arguments string }

// Model is a Chat Completions endpoint. It is given the prompt's first paragraph,
// since the runtime adds its own, and the turn, from 1. If it returns no calls, it
// answers with the last result that it got.
type Model func(prompt string, turn int) []Call

func (m Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Messages []struct{ Role, Content string }
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	prompt, last, turn := "", "", 1
	for _, message := range request.Messages {
		switch last = message.Content; message.Role {
		case "user":
			if turn == 1 {
				prompt, _, _ = strings.Cut(last, "\n\n")
			}
		case "assistant":
			turn++
		}
	}

	type object = map[string]any
	var calls []object
	for i, c := range m(prompt, turn) {
		calls = append(calls, object{"id": fmt.Sprintf("call_%d_%d", turn, i), "type": "function", "function": object{"name": c.Tool, "arguments": c.Arguments}})
	}
	message := object{"role": "assistant", "tool_calls": calls}
	if calls == nil {
		message = object{"role": "assistant", "content": last}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(object{"choices": []object{{"message": message, "finish_reason": "stop"}}})
}

// Request is a call to the api_call tool named shop.
func Request(method, path string) Call {
	return Call{"shop", fmt.Sprintf(`{"method": %q, "url": %q}`, method, path)}
}
