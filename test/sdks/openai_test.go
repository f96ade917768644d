package sdks

import (
	"testing"

	sdk "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/provider"
	"github.com/cordon/cordon/internal/provider/openai"
	"github.com/cordon/cordon/internal/provider/providertest"
)

func TestOpenAI(t *testing.T) {
	s := providertest.Start(t, agent.OpenAI, providertest.Reply{Text: "Hm.", Calls: []provider.ToolUse{{ID: "a", Name: "f", Arguments: `{"n":1}`}}})
	chat := sdk.NewChatCompletionService(option.WithBaseURL(s.Model().BaseURL), option.WithHTTPClient(s.Client()), option.WithAPIKey(providertest.Key))
	params := sdk.ChatCompletionNewParams{
		Model: "mock-model", MaxTokens: sdk.Int(1024),
		Tools: []sdk.ChatCompletionToolUnionParam{sdk.ChatCompletionFunctionTool(sdk.FunctionDefinitionParam{
			Name: "f", Description: sdk.String("D"), Parameters: sdk.FunctionParameters{"type": "object", "properties": map[string]any{}},
		})},
		Messages: []sdk.ChatCompletionMessageParamUnion{sdk.SystemMessage("S"), sdk.UserMessage("P")},
	}
	completion, err := chat.New(t.Context(), params)
	if err != nil {
		t.Fatal(err)
	}
	if u := completion.Usage; u.PromptTokens != providertest.Usage.Input || u.PromptTokensDetails.CachedTokens != providertest.Usage.CacheRead {
		t.Errorf("the SDK read %+v", u)
	}
	params.Messages = append(params.Messages, completion.Choices[0].Message.ToParam(), sdk.ToolMessage("Error: R", "a"))
	if _, err := chat.New(t.Context(), params); err != nil {
		t.Fatal(err)
	}

	compare(t, s, openai.Open)
}
