package provider_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/provider"
	"github.com/cordon/cordon/internal/provider/providertest"
	"github.com/cordon/cordon/internal/provider/script"
)

// rawReply is half a sentence and some calls in a provider's own form, with a reason and a usage given as JSON.
func rawReply(name, reason string, calls int, usage string) providertest.Reply {
	form := map[string]struct{ reply, call string }{
		agent.OpenAI: {
			`{"choices":[{"message":{"content":"I have ref","tool_calls":[null%s]},"finish_reason":%s}],"usage":%s}`,
			`,{"function":{"name":"lookup"}}`,
		},
		agent.Anthropic: {
			`{"content":[{"type":"text","text":"I have ref"}%s],"stop_reason":%s,"usage":%s}`,
			`,{"type":"tool_use","name":"lookup"}`,
		},
		agent.Bedrock: {
			`{"output":{"message":{"content":[{"text":"I have ref"}%s]}},"stopReason":%s,"usage":%s}`,
			`,{"toolUse":{"name":"lookup"}}`,
		},
	}[name]
	return body(fmt.Sprintf(form.reply, strings.Repeat(form.call, calls), reason, usage))
}

func TestOnlyAKnownReasonCompletesAReply(t *testing.T) {
	reasons := map[provider.Stop][]string{
		provider.Complete:  {`"stop"`, `"STOP"`, `"end_turn"`, `"stop_sequence"`, `"eos"`, `"eos_token"`, `"end"`, `"COMPLETE"`},
		provider.Truncated: {`"length"`, `"MAX_TOKENS"`, `"model_context_window_exceeded"`, `"abort"`},
		provider.Refused:   {`"content_filter: PROHIBITED_CONTENT"`, `"content_filter"`, `"SAFETY"`, `"refusal"`, `"guardrail_intervened"`},
		provider.Malformed: {`"function_call_filter: MALFORMED_FUNCTION_CALL"`, `"unheard_of"`, `"stop: ERROR"`, `"stopped"`, `""`, `null`, `7`},
	}
	forEachProvider(t, func(t *testing.T, name string) {
		check := func(reason string, calls int, want provider.Stop) {
			s := providertest.Start(t, name, rawReply(name, reason, calls, "{}"))
			if got := complete(t, s, newRequest()).Stop; got != want {
				t.Errorf("%s with %d calls is %s, want %s", reason, calls, got, want)
			}
		}
		for want, reasons := range reasons {
			for _, reason := range reasons {
				check(reason, 0, want)
				check(reason, 1, want)
			}
		}
		for _, reason := range []string{`"tool_calls"`, `"tool_call"`, `"tool_use"`, `"function_call"`} {
			check(reason, 0, provider.Malformed)
			check(reason, 1, provider.Complete)
		}
	})
}

func TestEveryTokenCounts(t *testing.T) {
	forms := map[string]string{
		agent.OpenAI:    `{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d}`,
		agent.Anthropic: `{"input_tokens":%d,"output_tokens":%d,"total_tokens":%d}`,
		agent.Bedrock:   `{"inputTokens":%d,"outputTokens":%d,"totalTokens":%d}`,
	}
	details := map[string]map[string]provider.Usage{
		agent.OpenAI: {
			`{"prompt_tokens":100,"completion_tokens":10,"completion_tokens_details":{"reasoning_tokens":3000}}`:                     {Input: 100, Output: 3010},
			`{"prompt_tokens":100,"completion_tokens":10,"completion_tokens_details":{"reasoning_tokens":3000},"total_tokens":3110}`: {Input: 100, Output: 3010},
			`{"prompt_tokens":100,"completion_tokens":10,"completion_tokens_details":{"reasoning_tokens":10}}`:                       {Input: 100, Output: 10},
			`{"prompt_tokens":100,"completion_tokens":10,"prompt_tokens_details":{"cached_tokens":3000},"total_tokens":3110}`:        {Input: 3100, Output: 10, CacheRead: 3000},
		},
		agent.Anthropic: {`{"input_tokens":100,"output_tokens":10,"output_tokens_details":{"thinking_tokens":3000}}`: {Input: 100, Output: 3010}},
		agent.Bedrock:   {`{"inputTokens":100,"outputTokens":10,"cacheReadInputTokens":3000,"totalTokens":3110}`: {Input: 3100, Output: 10, CacheRead: 3000}},
	}
	forEachProvider(t, func(t *testing.T, name string) {
		read := func(usage string) provider.Usage {
			return complete(t, providertest.Start(t, name, rawReply(name, `"end_turn"`, 0, usage)), newRequest()).Usage
		}
		counts := func(input, output, total int) string { return fmt.Sprintf(forms[name], input, output, total) }
		tests := details[name]
		tests[counts(100, 10, 3110)] = provider.Usage{Input: 100, Output: 3010}
		tests[counts(100, 10, 50)] = provider.Usage{Input: 100, Output: 10}
		tests[counts(0, 10, 15)] = provider.Usage{Input: 5, Output: 10}
		for usage, want := range tests {
			if got := read(usage); got != want {
				t.Errorf("%s: got %+v, want %+v", usage, got, want)
			}
		}
		if got := read(counts(0, 0, 3110)); got.Input+got.Output != 3110 {
			t.Errorf("a total of 3110 alone: got %+v", got)
		}
		for _, usage := range []string{counts(100, 0, 0), counts(0, 10, 0)} {
			if got := read(usage); got.Input < 10 || got.Output < 1 {
				t.Errorf("%s: a budget would not hold with %+v", usage, got)
			}
		}
	})
}

func TestAReplyIsBounded(t *testing.T) {
	list := func(values int) string { return `{"a":[` + strings.Repeat("0,", values) + `0]}` }
	nest := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	tests := []struct {
		calls         int
		padding, says string
	}{
		{provider.MaxCalls, "{}", ""},
		{provider.MaxCalls + 1, "{}", "513 tool calls, and the limit is 512"},
		{100_000, "{}", "tool calls"},
		{1, list(provider.MaxReplyValues - 100), ""},
		{1, list(provider.MaxReplyValues), "200000 JSON values"},
		{1, nest(provider.MaxReplyDepth - 10), ""},
		{1, nest(provider.MaxReplyDepth), "500 levels"},
		{1, `"` + strings.Repeat("x", provider.MaxReplyBytes) + `"`, "8 MB"},
	}
	check := func(t *testing.T, ask func(calls int, padding string) (provider.Reply, error)) {
		for i, test := range tests {
			reply, err := ask(test.calls, test.padding)
			if test.says != "" {
				wantFailure(t, err, provider.Rejected, test.says)
			} else if err != nil || len(reply.Calls) != test.calls {
				t.Errorf("case %d: %d calls, %v", i, len(reply.Calls), err)
			}
		}
	}
	forEachProvider(t, func(t *testing.T, name string) {
		check(t, func(calls int, padding string) (provider.Reply, error) {
			s := providertest.Start(t, name, rawReply(name, `"tool_use"`, calls, padding))
			return attempt(t, s.Model(), s.Env(), newRequest())
		})
	})
	t.Run(agent.Script, func(t *testing.T) {
		check(t, func(calls int, padding string) (provider.Reply, error) {
			turn := agent.ScriptTurn{Calls: slices.Repeat([]agent.ScriptCall{{Tool: "lookup", Arguments: json.RawMessage(padding)}}, calls)}
			p, err := script.Open(t.Context(), agent.Model{Script: []agent.ScriptTurn{turn}}, provider.Env{})
			if err != nil {
				t.Fatal(err)
			}
			return p.Complete(t.Context(), newRequest())
		})
	})
}
