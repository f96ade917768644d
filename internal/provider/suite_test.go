package provider_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/provider"
	"github.com/cordon/cordon/internal/provider/anthropic"
	"github.com/cordon/cordon/internal/provider/bedrock"
	"github.com/cordon/cordon/internal/provider/openai"
	"github.com/cordon/cordon/internal/provider/providertest"
)

var openers = map[string]provider.Open{agent.Bedrock: bedrock.Open, agent.Anthropic: anthropic.Open, agent.OpenAI: openai.Open}

var lookup = provider.ToolUse{ID: "call_1", Name: "lookup", Arguments: `{"z":18446744073709551617,"a":"é"}`}

func forEachProvider(t *testing.T, test func(t *testing.T, name string)) {
	setAWSEnvironment(t)
	for _, name := range providertest.Providers {
		t.Run(name, func(t *testing.T) { test(t, name) })
	}
}

func setAWSEnvironment(t *testing.T) {
	for name, value := range providertest.AWSEnvironment(t) {
		t.Setenv(name, value)
	}
}

func newRequest() provider.Request {
	return provider.Request{
		System: "Be exact.",
		Prompt: "Look it up.",
		Tools: []provider.Tool{
			{Name: "lookup", Description: "Looks up.", Schema: json.RawMessage(`{"type":"object","properties":{"z":{},"a":{}}}`)},
			{Name: "undescribed", Schema: json.RawMessage(`{"type":"object","properties":{}}`)},
		},
	}
}

// attempt opens the provider anew, as a run that resumes in another process does.
func attempt(t *testing.T, model agent.Model, env provider.Env, req provider.Request) (provider.Reply, error) {
	t.Helper()
	p, err := openers[model.Provider](t.Context(), model, env)
	if err != nil {
		t.Fatal(err)
	}
	return p.Complete(t.Context(), req)
}

func complete(t *testing.T, s *providertest.Server, req provider.Request) provider.Reply {
	t.Helper()
	reply, err := attempt(t, s.Model(), s.Env(), req)
	if err != nil {
		t.Fatal(err)
	}
	return reply
}

// answered extends req as the turn loop does, with a message that has been stored.
func answered(t *testing.T, req provider.Request, reply provider.Reply) provider.Request {
	t.Helper()
	stored, err := json.Marshal(reply.Message)
	if err != nil {
		t.Fatalf("the reply cannot be stored: %v", err)
	}
	turn := provider.Turn{Message: stored}
	for i, call := range reply.Calls {
		turn.Results = append(turn.Results, provider.Result{CallID: call.ID, Text: fmt.Sprint("result ", i), IsError: i == 1})
	}
	if len(reply.Calls) == 0 {
		turn.Feedback = "Try again."
	}
	req.Turns = append(slices.Clone(req.Turns), turn)
	return req
}

func body(text string) providertest.Reply {
	return providertest.Reply{Handler: func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, text)
	}}
}

func TestConversation(t *testing.T) {
	forEachProvider(t, func(t *testing.T, name string) {
		calls := []provider.ToolUse{lookup, {ID: "call_2", Name: "undescribed", Arguments: "{}"}}
		s := providertest.Start(t, name, providertest.Reply{Text: "Looking.", Calls: calls}, providertest.Reply{Text: "It is 7."})
		first := complete(t, s, newRequest())
		want := provider.Reply{Message: first.Message, Text: "Looking.", Calls: calls, Stop: provider.Complete, Usage: providertest.Usage}
		if diff := cmp.Diff(want, first); diff != "" {
			t.Error(diff)
		}
		if second := complete(t, s, answered(t, newRequest(), first)); second.Text != "It is 7." || len(second.Calls) > 0 {
			t.Errorf("second reply: %+v", second)
		}

		got, sent := s.Requests()[1], newRequest()
		sent.Turns = []provider.Turn{{Results: []provider.Result{{CallID: "call_1", Text: "result 0"}, {CallID: "call_2", Text: "Error: result 1", IsError: true}}}}
		if name == agent.Anthropic {
			sent.Turns[0].Results[1].Text = "result 1"
		}
		if diff := cmp.Diff(sent, got.Request); diff != "" {
			t.Error(diff)
		}
		if got.Model != s.Model().Name || got.MaxTokens != s.Model().MaxTokens {
			t.Errorf("model %q, max tokens %d", got.Model, got.MaxTokens)
		}
		if plain := strings.ReplaceAll(string(got.Body), `\"`, `"`); !strings.Contains(plain, lookup.Arguments) {
			t.Errorf("the arguments did not go back as they came:\n%s", got.Body)
		}
	})
}

func TestStopReasons(t *testing.T) {
	forEachProvider(t, func(t *testing.T, name string) {
		for _, stop := range []provider.Stop{provider.Complete, provider.Truncated, provider.Refused, provider.Malformed} {
			s := providertest.Start(t, name, providertest.Reply{Calls: []provider.ToolUse{lookup}, Stop: stop})
			if got := complete(t, s, newRequest()).Stop; got != stop {
				t.Errorf("got %q, want %q", got, stop)
			}
		}
	})
}

// The mock fails the test unless both blocks return in order, after the same conversation.
func TestThinkingGoesBackUnchanged(t *testing.T) {
	forEachProvider(t, func(t *testing.T, name string) {
		s := providertest.Start(t, name, providertest.Reply{Thinking: true, Text: "\n", Calls: []provider.ToolUse{lookup}})
		req := newRequest()
		for range 4 {
			req = answered(t, req, complete(t, s, req))
		}
		complete(t, s, req)
		complete(t, s, req)
		requests := s.Requests()
		if !bytes.Equal(requests[4].Body, requests[5].Body) {
			t.Errorf("one request gave two bodies:\n%s\n%s", requests[4].Body, requests[5].Body)
		}
	})
}

func TestNextRequestIsValidAfterAnyReply(t *testing.T) {
	texts := []string{"", "\n", " \t", "\u00a0", "Fine.", "\xff\x00"}
	ids := []string{"", " ", "a", "a", "t001c0001", "t002c0001", "functions.f:0", "with space", "é", strings.Repeat("x", 200)}
	names := []string{"lookup", "", "no.such/tool", "multi_tool_use.parallel", strings.Repeat("n", 65), "lookup\n"}
	arguments := []string{"", "null", "[]", `{"a":`, `"text"`, "7", `{"a":1,"a":2}`, `{"":1}`, ` {"a": 1} `, `{"a":"\ud800"}`, "{}{}"}
	stops := []provider.Stop{provider.Complete, provider.Truncated, provider.Refused, provider.Malformed}

	forEachProvider(t, func(t *testing.T, name string) {
		random := rand.New(rand.NewPCG(1, 2))
		pick := func(from []string) string { return from[random.IntN(len(from))] }
		for run := range 24 {
			replies := make([]providertest.Reply, 6)
			for i := range replies {
				replies[i] = providertest.Reply{Text: pick(texts), Stop: stops[random.IntN(len(stops))], Thinking: random.IntN(2) == 0}
				for range random.IntN(4) {
					replies[i].Calls = append(replies[i].Calls, provider.ToolUse{ID: pick(ids), Name: pick(names), Arguments: pick(arguments)})
				}
			}
			s, req := providertest.Start(t, name, replies...), newRequest()
			if run%4 == 0 {
				req = provider.Request{System: pick(texts), Prompt: pick(texts)}
			}
			for range replies {
				req = answered(t, req, complete(t, s, req))
				if turn := &req.Turns[len(req.Turns)-1]; random.IntN(4) == 0 {
					turn.Results, turn.Feedback = nil, pick(texts)
				}
			}
		}
	})
}

func TestOddlyShapedReplies(t *testing.T) {
	setAWSEnvironment(t)
	tests := []struct {
		provider, body, text string
		stop                 provider.Stop
		calls                []provider.ToolUse
	}{
		{agent.OpenAI, `{"choices":[{"finish_reason":"stop","message":{"tool_calls":[null,{"function":{"name":"lookup","arguments":{"a": 1}}}]}}]}`,
			"", provider.Complete, []provider.ToolUse{{Name: "lookup", Arguments: `{"a":1}`}}},
		{agent.OpenAI, `{"choices":[{"message":{"tool_calls":[{"id":7,"function":null}]}}]}`, "", provider.Malformed, []provider.ToolUse{{}}},
		{agent.OpenAI, `{"choices":[{"finish_reason":"eos","message":{"content":[{"type":"thinking"},{"type":"text","text":"Hi"}]}}]}`, "Hi", provider.Complete, nil},
		{agent.OpenAI, `{"choices":[{"finish_reason":"stop","message":{"content":null,"refusal":"No."}}]}`, "No.", provider.Refused, nil},
		{agent.OpenAI, `{"choices":[{"message":{}}],"usage":{"prompt_tokens":-5,"completion_tokens":"x"}}`, "", provider.Malformed, nil},
		{agent.Anthropic, `{"content":[{"type":"thinking","thinking":"cut o"}],"stop_reason":"max_tokens"}`, "", provider.Truncated, nil},
		{agent.Anthropic, `{"content":[7,{},{"type":"tool_use"}],"stop_reason":"tool_use"}`, "", provider.Complete, []provider.ToolUse{{}}},
		{agent.Anthropic, "{\"content\":[{\"type\":\"text\",\"text\":\"\xff\\ud800\"}],\"stop_reason\":\"end_turn\"}", "\uFFFD\uFFFD", provider.Complete, nil},
		{agent.Bedrock, `{"stopReason":"content_filtered"}`, "", provider.Refused, nil},
		{agent.Bedrock, `{"stopReason":"end_turn","output":{"message":{"content":[{"reasoningContent":{"reasoningText":{"text":"unsigned"}}},{"novel":{}},{"text":"Hi"}]}}}`,
			"Hi", provider.Complete, nil},
	}
	for _, test := range tests {
		s := providertest.Start(t, test.provider, body(test.body))
		reply := complete(t, s, newRequest())
		if reply.Text != test.text || reply.Stop != test.stop || !slices.Equal(reply.Calls, test.calls) {
			t.Errorf("%s: got %q, %s, %+v", test.body, reply.Text, reply.Stop, reply.Calls)
		}
		if reply.Usage.Input < 10 || reply.Usage.Output < 1 {
			t.Errorf("%s: a budget would not hold with usage %+v", test.body, reply.Usage)
		}
		complete(t, s, answered(t, newRequest(), reply))
	}
}

func TestEachModelGetsOnlyWhatItTakes(t *testing.T) {
	setAWSEnvironment(t)
	tests := []struct {
		provider, model, member string
		count                   int
	}{
		{agent.Anthropic, "claude-mock", "cache_control", 3},
		{agent.Bedrock, "eu.anthropic.claude-sonnet-4-5-20250929-v1:0", "cachePoint", 3},
		{agent.Bedrock, "anthropic.claude-3-haiku-20240307-v1:0", "cachePoint", 0},
		{agent.Bedrock, "us.amazon.nova-pro-v1:0", "cachePoint", 1},
		{agent.Bedrock, "us.meta.llama3-3-70b-instruct-v1:0", "cachePoint", 0},
		{agent.Bedrock, "arn:aws:bedrock:us-east-1:111122223333:application-inference-profile/abc", "cachePoint", 0},
		{agent.OpenAI, "gpt-5-mini", "max_completion_tokens", 1},
		{agent.OpenAI, "o3", "max_completion_tokens", 1},
		{agent.OpenAI, "qwen3:8b", "max_tokens", 1},
	}
	for _, test := range tests {
		s := providertest.Start(t, test.provider, providertest.Reply{Text: "Looking.", Calls: []provider.ToolUse{lookup, lookup}})
		model, req := s.Model(), newRequest()
		model.Name = test.model
		for range 5 {
			reply, err := attempt(t, model, s.Env(), req)
			if err != nil {
				t.Fatal(err)
			}
			req = answered(t, req, reply)
		}
		last := s.Requests()[4]
		if count := bytes.Count(last.Body, []byte(`"`+test.member+`"`)); count != test.count || last.Model != test.model {
			t.Errorf("%s was asked for as %s with %d of %s, want %d", test.model, last.Model, count, test.member, test.count)
		}
	}
}

func TestBaseURLAsPeopleWriteIt(t *testing.T) {
	setAWSEnvironment(t)
	for name, suffixes := range map[string][]string{
		agent.Anthropic: {"/", "/v1", "/v1/", "/v1/messages"},
		agent.OpenAI:    {"/", "/chat/completions"},
		agent.Bedrock:   {"/"},
	} {
		s := providertest.Start(t, name)
		for _, suffix := range suffixes {
			model := s.Model()
			model.BaseURL += suffix
			if _, err := attempt(t, model, s.Env(), newRequest()); err != nil {
				t.Errorf("%s: %v", model.BaseURL, err)
			}
		}
	}
}
