package sdks

import (
	"testing"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/provider"
	"github.com/cordon/cordon/internal/provider/anthropic"
	"github.com/cordon/cordon/internal/provider/providertest"
)

func TestAnthropic(t *testing.T) {
	s := providertest.Start(t, agent.Anthropic, providertest.Reply{Thinking: true, Text: "Hm.", Calls: []provider.ToolUse{{ID: "a", Name: "f", Arguments: `{"n":1}`}}})
	messages := sdk.NewMessageService(option.WithBaseURL(s.URL), option.WithHTTPClient(s.Client()), option.WithAPIKey(providertest.Key))
	cache := sdk.NewCacheControlEphemeralParam()
	prompt, result := sdk.NewTextBlock("P"), sdk.NewToolResultBlock("a", "R", true)
	prompt.OfText.CacheControl, result.OfToolResult.CacheControl = cache, cache
	params := sdk.MessageNewParams{
		Model: "mock-model", MaxTokens: 1024,
		System:   []sdk.TextBlockParam{{Text: "S", CacheControl: cache}},
		Tools:    []sdk.ToolUnionParam{{OfTool: &sdk.ToolParam{Name: "f", Description: sdk.String("D"), InputSchema: sdk.ToolInputSchemaParam{Properties: map[string]any{}}}}},
		Messages: []sdk.MessageParam{sdk.NewUserMessage(prompt)},
	}
	message, err := messages.New(t.Context(), params)
	if err != nil {
		t.Fatal(err)
	}
	if u := message.Usage; u.InputTokens+u.CacheReadInputTokens+u.CacheCreationInputTokens != providertest.Usage.Input || message.StopReason != sdk.StopReasonToolUse {
		t.Errorf("the SDK read %+v", message)
	}
	params.Messages = append(params.Messages, message.ToParam(), sdk.NewUserMessage(result))
	if _, err := messages.New(t.Context(), params); err != nil {
		t.Fatal(err)
	}

	compare(t, s, anthropic.Open)
}
