// Package script plays a model's turns from a list, so that an agent's tools
// and rules can be tested without a model.
package script

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/provider"
)

// bytesPerToken is a rough figure for English and JSON. It lets a script test a budget.
const bytesPerToken = 4

type script []agent.ScriptTurn

// Open implements [provider.Open].
func Open(_ context.Context, model agent.Model, _ provider.Env) (provider.Provider, error) {
	return script(model.Script), nil
}

func (s script) Complete(_ context.Context, req provider.Request) (provider.Reply, error) {
	index := len(req.Turns)
	if index >= len(s) {
		return provider.Reply{}, &provider.Error{
			Kind:    provider.Rejected,
			Message: fmt.Sprintf("the run needs turn %d, but the script has only %d: end the script with an {answer: TEXT} entry", index+1, len(s)),
		}
	}
	turn := s[index]
	if err := provider.CheckCalls(len(turn.Calls)); err != nil {
		return provider.Reply{}, err
	}
	message, err := json.Marshal(turn)
	if err != nil {
		return provider.Reply{}, &provider.Error{Kind: provider.Rejected, Message: fmt.Sprintf("script turn %d: %v", index+1, err)}
	}
	if err := provider.CheckSize(message); err != nil {
		return provider.Reply{}, err
	}
	reply := provider.Reply{
		Message: message,
		Stop:    provider.Complete,
		Usage:   provider.Usage{Input: tokens(size(req)), Output: tokens(len(message))},
	}
	if turn.Answer != nil {
		reply.Text = *turn.Answer
	}
	for i, call := range turn.Calls {
		reply.Calls = append(reply.Calls, provider.ToolUse{
			ID:        fmt.Sprintf("t%dc%d", index+1, i+1),
			Name:      call.Tool,
			Arguments: string(call.Arguments),
		})
	}
	return reply, nil
}

func tokens(bytes int) int64 { return int64(bytes/bytesPerToken + 1) }

func size(req provider.Request) int {
	n := len(req.System) + len(req.Prompt)
	for _, tool := range req.Tools {
		n += len(tool.Name) + len(tool.Description) + len(tool.Schema)
	}
	for _, turn := range req.Turns {
		n += len(turn.Message) + len(turn.Feedback)
		for _, result := range turn.Results {
			n += len(result.Text)
		}
	}
	return n
}
