// Package bedrock speaks Amazon Bedrock's Converse API.
package bedrock

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/smithy-go/auth/bearer"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/provider"
	"github.com/cordon/cordon/internal/provider/wire"
)

type model struct {
	endpoint wire.Endpoint
	client   *bedrockruntime.Client
	family   family
}

// Open implements [provider.Open]. The region and the credentials come from
// the AWS SDK's usual places, unless model.api_key holds a Bedrock API key.
func Open(ctx context.Context, m agent.Model, env provider.Env) (provider.Provider, error) {
	cfg, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the AWS configuration for Bedrock: %w", err)
	}
	if cfg.Region == "" {
		return nil, errors.New("the bedrock model has no region: set AWS_REGION, or a region in the AWS profile")
	}
	endpoint := wire.Endpoint{Model: m, Key: strings.TrimSpace(env.Key)}
	if m.BaseURL != "" {
		if endpoint, err = wire.Guarded(m, env, m.BaseURL); err != nil {
			return nil, err
		}
		if endpoint.Key == "" && !maySign(m.BaseURL, cfg.Region) {
			return nil, errors.New("AWS credentials go only to Bedrock's own hosts in this region, or to an address in CORDON_MODEL_ALLOW: set model.api_key for another base_url")
		}
	}
	client := bedrockruntime.NewFromConfig(cfg, func(o *bedrockruntime.Options) {
		o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0
		if m.BaseURL != "" {
			o.BaseEndpoint = aws.String(strings.TrimRight(m.BaseURL, "/"))
			// A signature is good only for its host. AWS_BEARER_TOKEN_BEDROCK is good anywhere.
			o.BearerAuthTokenProvider, o.AuthSchemePreference = nil, []string{"sigv4"}
		}
		if endpoint.Key != "" {
			o.BearerAuthTokenProvider = bearer.StaticTokenProvider{Token: bearer.Token{Value: endpoint.Key}}
			o.AuthSchemePreference = []string{"httpBearerAuth"}
		}
	})
	if endpoint.Client == nil {
		endpoint.Client = client.Options().HTTPClient
	}
	return model{endpoint, client, familyOf(m.Name)}, nil
}

// maySign reports whether an endpoint that the guard has passed may see the
// session token of a signed request.
func maySign(baseURL, region string) bool {
	u, err := url.Parse(baseURL)
	if err != nil {
		return false
	}
	host := strings.ToLower(u.Hostname())
	if addr, err := netip.ParseAddr(host); err == nil {
		return !egress.Policy{}.CheckAddr(netip.AddrPortFrom(addr, 443)).Allowed // so it passed as an exception
	}
	own := regexp.MustCompile(`^(vpce-[a-z0-9-]+\.)?bedrock-runtime(-fips)?\.` + regexp.QuoteMeta(region) + `\.((vpce\.)?amazonaws\.com(\.cn)?|api\.aws)$`)
	return host == "localhost" || own.MatchString(host)
}

func (m model) Complete(ctx context.Context, req provider.Request) (provider.Reply, error) {
	request, err := json.Marshal(m.request(req))
	if err != nil {
		return provider.Reply{}, wire.Unencodable(err)
	}
	body, err := m.endpoint.Attempt(ctx, func(ctx context.Context, doer wire.Doer) error {
		input := &bedrockruntime.ConverseInput{ModelId: aws.String(m.endpoint.Model.Name)}
		_, err := m.client.Converse(ctx, input, bedrockruntime.WithAPIOptions(withBody(request)), func(o *bedrockruntime.Options) {
			o.HTTPClient = doer
		})
		return err
	})
	if err != nil {
		return provider.Reply{}, err
	}
	return parseReply(request, body)
}

// withBody has the SDK sign and send body in place of its own, which would
// reorder the keys and round the numbers in the arguments of earlier calls.
func withBody(body []byte) func(*middleware.Stack) error {
	replace := func(ctx context.Context, in middleware.BuildInput, next middleware.BuildHandler) (_ middleware.BuildOutput, _ middleware.Metadata, err error) {
		request, ok := in.Request.(*smithyhttp.Request)
		if !ok {
			return middleware.BuildOutput{}, middleware.Metadata{}, fmt.Errorf("unexpected request type %T", in.Request)
		}
		if request, err = request.SetStream(bytes.NewReader(body)); err != nil {
			return middleware.BuildOutput{}, middleware.Metadata{}, err
		}
		request.ContentLength = int64(len(body))
		request.Header.Set("Content-Type", "application/json")
		in.Request = request
		return next.HandleBuild(ctx, in)
	}
	return func(stack *middleware.Stack) error {
		return stack.Build.Add(middleware.BuildMiddlewareFunc("CordonBody", replace), middleware.Before)
	}
}

func parseReply(request, body []byte) (provider.Reply, error) {
	response := wire.ParseObject(body)
	if response["stopReason"] == nil {
		return provider.Reply{}, wire.Unreadable(body)
	}
	message := response.Object("output")["message"]
	if message == nil {
		message = json.RawMessage("{}")
	}
	blocks, usage := wire.ParseObject(message).Objects("content"), response.Object("usage")
	asked := calls(blocks)
	if err := provider.CheckCalls(len(asked)); err != nil {
		return provider.Reply{}, err
	}
	var text strings.Builder
	for _, block := range blocks {
		text.WriteString(block.String("text"))
	}
	return provider.Reply{
		Message: message,
		Text:    text.String(),
		Calls:   asked,
		Stop:    wire.Stop(response.String("stopReason"), len(asked)),
		Usage: wire.Counts{
			Input:     usage.Count("inputTokens") + usage.Count("cacheWriteInputTokens") + usage.Count("cacheReadInputTokens"),
			Output:    usage.Count("outputTokens"),
			CacheRead: usage.Count("cacheReadInputTokens"),
			Total:     usage.Count("totalTokens"),
		}.Usage(request, message),
	}, nil
}

func calls(blocks []wire.Object) []provider.ToolUse {
	var found []provider.ToolUse
	for _, block := range blocks {
		if use := block.Object("toolUse"); use != nil {
			found = append(found, provider.ToolUse{ID: use.String("toolUseId"), Name: use.String("name"), Arguments: string(use["input"])})
		}
	}
	return found
}
