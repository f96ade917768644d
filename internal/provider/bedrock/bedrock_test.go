package bedrock

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/document"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"
	"github.com/google/go-cmp/cmp"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/provider"
	"github.com/cordon/cordon/internal/provider/providertest"
)

// start stands the mock in for AWS's own endpoint.
func start(t *testing.T, replies ...providertest.Reply) (*providertest.Server, agent.Model) {
	s := providertest.Start(t, agent.Bedrock, replies...)
	for name, value := range providertest.AWSEnvironment(t) {
		t.Setenv(name, value)
	}
	t.Setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", s.URL)
	m := s.Model()
	m.BaseURL = ""
	return s, m
}

func mustOpen(t *testing.T, m agent.Model, env provider.Env) model {
	t.Helper()
	p, err := Open(t.Context(), m, env)
	if err != nil {
		t.Fatal(err)
	}
	return p.(model)
}

// The SDK's types are the reference for the mock's reply and for our request.
func TestWireFormatIsTheSDKs(t *testing.T) {
	s, m := start(t, providertest.Reply{Thinking: true, Text: "Hm.", Calls: []provider.ToolUse{{ID: "a", Name: "f", Arguments: `{"n":"1"}`}}})
	p := mustOpen(t, m, provider.Env{})
	point := types.CachePointBlock{Type: types.CachePointTypeDefault}
	input := &bedrockruntime.ConverseInput{
		ModelId:         &m.Name,
		InferenceConfig: &types.InferenceConfiguration{MaxTokens: aws.Int32(1024)},
		System:          []types.SystemContentBlock{&types.SystemContentBlockMemberText{Value: "S"}, &types.SystemContentBlockMemberCachePoint{Value: point}},
		ToolConfig: &types.ToolConfiguration{Tools: []types.Tool{&types.ToolMemberToolSpec{Value: types.ToolSpecification{
			Name: aws.String("f"), Description: aws.String("D"),
			InputSchema: &types.ToolInputSchemaMemberJson{Value: document.NewLazyDocument(map[string]any{"type": "object"})},
		}}}},
		Messages: []types.Message{{Role: "user", Content: []types.ContentBlock{&types.ContentBlockMemberText{Value: "P"}, &types.ContentBlockMemberCachePoint{Value: point}}}},
	}
	output, err := p.client.Converse(t.Context(), input)
	if err != nil {
		t.Fatal(err)
	}
	if u := output.Usage; int64(*u.InputTokens+*u.CacheReadInputTokens+*u.CacheWriteInputTokens) != providertest.Usage.Input || output.StopReason != types.StopReasonToolUse {
		t.Errorf("the SDK read %+v", output)
	}
	input.Messages = append(input.Messages, output.Output.(*types.ConverseOutputMemberMessage).Value, types.Message{Role: "user", Content: []types.ContentBlock{
		&types.ContentBlockMemberToolResult{Value: types.ToolResultBlock{
			ToolUseId: aws.String("a"), Status: types.ToolResultStatusError,
			Content: []types.ToolResultContentBlock{&types.ToolResultContentBlockMemberText{Value: "Error: R"}},
		}},
		&types.ContentBlockMemberCachePoint{Value: point},
	}})
	if _, err := p.client.Converse(t.Context(), input); err != nil {
		t.Fatal(err)
	}

	req := provider.Request{System: "S", Prompt: "P", Tools: []provider.Tool{{Name: "f", Description: "D", Schema: json.RawMessage(`{"type":"object"}`)}}}
	reply, err := p.Complete(t.Context(), req)
	if err != nil {
		t.Fatal(err)
	}
	req.Turns = []provider.Turn{{Message: reply.Message, Results: []provider.Result{{Text: "R", IsError: true}}}}
	if _, err := p.Complete(t.Context(), req); err != nil {
		t.Fatal(err)
	}
	var theirs, ours any
	_, _ = json.Unmarshal(s.Requests()[1].Body, &theirs), json.Unmarshal(s.Requests()[3].Body, &ours)
	if diff := cmp.Diff(theirs, ours); diff != "" || ours == nil {
		t.Error(diff)
	}
}

func TestSignatureCoversTheBodyThatIsSent(t *testing.T) {
	s, m := start(t)
	if _, err := mustOpen(t, m, provider.Env{}).Complete(t.Context(), provider.Request{Prompt: "P"}); err != nil {
		t.Fatal(err)
	}
	got := s.Requests()[0]
	again, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, s.URL+"/model/"+strings.ReplaceAll(m.Name, ":", "%3A")+"/converse", bytes.NewReader(got.Body))
	for name, values := range got.Header {
		if strings.Contains(got.Header.Get("Authorization"), strings.ToLower(name)) && name != "Content-Length" {
			again.Header[name] = values
		}
	}
	at, _ := time.Parse("20060102T150405Z", got.Header.Get("X-Amz-Date"))
	credentials := aws.Credentials{AccessKeyID: "AKIDMOCK", SecretAccessKey: "mock", SessionToken: providertest.Key}
	if err := v4.NewSigner().SignHTTP(t.Context(), credentials, again, fmt.Sprintf("%x", sha256.Sum256(got.Body)), "bedrock", "us-east-1", at); err != nil {
		t.Fatal(err)
	}
	if sent, want := got.Header.Get("Authorization"), again.Header.Get("Authorization"); sent != want {
		t.Errorf("signed\n%s, want\n%s", sent, want)
	}
}

func TestAPIKey(t *testing.T) {
	s, m := start(t)
	secure := httptest.NewTLSServer(s.Config.Handler)
	defer secure.Close()
	env := s.Env()
	env.Key, env.Network.RootCAs = providertest.Key, secure.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	env.Network.UnsafeAllow, _ = egress.ParseExceptions(secure.Listener.Addr().String())
	m.BaseURL = secure.URL
	if _, err := mustOpen(t, m, env).Complete(t.Context(), provider.Request{Prompt: "P"}); err != nil {
		t.Fatal(err)
	}
	if got := s.Requests()[0].Header.Get("Authorization"); got != "Bearer "+providertest.Key {
		t.Errorf("Authorization: %s", got)
	}
}

func TestMissingSettingsAreNamed(t *testing.T) {
	_, m := start(t)
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	_, err := mustOpen(t, m, provider.Env{}).Complete(t.Context(), provider.Request{Prompt: "P"})
	if failure, ok := errors.AsType[*provider.Error](err); !ok || failure.Kind != provider.Rejected || !strings.Contains(err.Error(), "AWS_PROFILE") {
		t.Errorf("with no credentials: %v", err)
	}
	t.Setenv("AWS_REGION", "")
	t.Setenv("AWS_DEFAULT_REGION", "")
	if _, err := Open(t.Context(), m, provider.Env{}); err == nil || !strings.Contains(err.Error(), "AWS_REGION") {
		t.Errorf("with no region: %v", err)
	}
}
