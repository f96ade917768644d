package provider_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/agent"
	"github.com/cordon/cordon/internal/provider"
	"github.com/cordon/cordon/internal/provider/providertest"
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
