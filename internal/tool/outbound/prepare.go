// Package outbound is what the tools that speak HTTP share: URLs that stay
// below base_url, credentials that are attached only as a request leaves, and
// the sending itself.
package outbound

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/tool"
)

// maxURLBytes is twice what common servers accept.
const maxURLBytes = 16 << 10

// Draft is a request as a tool's arguments describe it.
type Draft struct {
	Effect tool.Effect
	Method string

	// URL is a path to append to base_url, or an absolute URL.
	URL string

	// KeepEscapes says that the tool escaped URL's path itself, with [Escape],
	// and that its punctuation is meant.
	KeepEscapes bool

	Query   []Field
	Headers map[string]string
	Body    []byte
}

// Server is the part of a tool.Definition's Detail that this package reads.
type Server struct {
	// BaseURL applies if the agent's entry has none.
	BaseURL string `json:"base_url,omitempty"`
}

// detail is a request's Detail.
type detail struct {
	// BelowSecretURL says that the secret base_url's path goes before the
	// request's, and its query beside the request's.
	BelowSecretURL bool `json:"below_secret_url"`
}

// Prepare turns a draft into the final request, or refuses where it leads.
func Prepare(call tool.Input, draft Draft) (tool.Request, error) {
	spec := call.Spec
	target, own, err := locate(call, draft)
	if err != nil {
		return tool.Request{}, err
	}
	req := tool.Request{
		Type: spec.Type, Tool: spec.Name, Operation: call.Definition.Operation, Effect: draft.Effect,
		Method: draft.Method, Body: draft.Body, Headers: map[string]string{},
	}
	network := call.Network
	network.Hosts = spec.Hosts
	if own {
		network.Hosts = []string{target.host()}
		network.RequireTLS = hasCredentials(spec, spec.BaseURL)
		maps.Copy(req.Headers, ShownHeaders(spec))
	}
	if own && IsSecret(spec.BaseURL) {
		req.Detail = EncodeJSON(detail{BelowSecretURL: true})
	} else {
		target.path = cmp.Or(target.path, "/")
	}
	req.URL = target.String()
	if err := checkURL(network, req.URL); err != nil {
		if !own {
			return tool.Request{}, explainOffLimits(err, call)
		}
		return tool.Request{}, err
	}
	for name, value := range draft.Headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return tool.Request{}, fmt.Errorf("the header %.64q has a line break or a control character: remove it", name)
		}
		req.Headers[http.CanonicalHeaderKey(name)] = strings.TrimSpace(value)
	}
	if own && spec.IdempotencyHeader != "" && draft.Effect != tool.Read && call.Key != "" {
		name := http.CanonicalHeaderKey(spec.IdempotencyHeader)
		if _, taken := req.Headers[name]; taken {
			return tool.Request{}, fmt.Errorf("the header %s cannot also be the idempotency_header: remove one from the agent file", name)
		}
		req.Headers[name], req.Idempotent = call.Key, true
	}
	return req, nil
}

// locate returns where a draft leads, and whether that is below base_url.
func locate(call tool.Input, draft Draft) (target location, own bool, err error) {
	if target, err = parse(draft.URL); err != nil {
		return location{}, false, err
	}
	if draft.KeepEscapes {
		target.path, _, _ = strings.Cut(draft.URL, "?")
	}
	target.query = append(target.query, draft.Query...)
	rawBase, err := baseURL(call.Spec, call.Definition)
	if err != nil {
		return location{}, false, err
	}
	if rawBase == "" {
		if target.origin == "" {
			return location{}, false, errors.New("url must be a full URL that starts with https://, since this tool has no base URL")
		}
		return target, false, nil
	}
	base, err := shownBase(rawBase, call.SecretOrigin)
	if err != nil {
		return location{}, false, err
	}
	if target.origin == "" {
		target.origin, target.path = base.origin, base.join(target.path)
	}
	if !base.contains(target) {
		return target, false, nil
	}
	if auth := call.Spec.Auth; auth != nil && auth.Type == queryAuth {
		// A link to the next page may repeat the key, scrubbed.
		target.query = slices.DeleteFunc(target.query, func(f Field) bool { return tool.SameField(f.Name, auth.Name) })
	}
	target.query, err = base.withQuery(target.query)
	return target, true, err
}

func baseURL(spec agent.Tool, def tool.Definition) (string, error) {
	var server Server
	if spec.BaseURL != "" || len(def.Detail) == 0 {
		return spec.BaseURL, nil
	}
	if err := json.Unmarshal(def.Detail, &server); err != nil {
		return "", fmt.Errorf("reading the definition of %s: %w", def.Name, err)
	}
	if IsSecret(server.BaseURL) {
		return "", errors.New("only the agent file may name a secret: set base_url")
	}
	return server.BaseURL, nil
}

func checkURL(network egress.Policy, rawURL string) error {
	if len(rawURL) > maxURLBytes {
		return fmt.Errorf("the URL has %d bytes, and the limit is %d: shorten it, or send the data as a body", len(rawURL), maxURLBytes)
	}
	u, err := url.Parse(rawURL)
	if err != nil {
		return err
	}
	return network.CheckURL(u)
}

// explainOffLimits tells the model where it may go instead.
func explainOffLimits(err error, call tool.Input) error {
	var refusal *egress.Refusal
	if !errors.As(err, &refusal) || refusal.Rule != "host" && refusal.Rule != "port" {
		return err
	}
	var places []string
	if base, err := Shown(call.Spec.BaseURL, call.SecretOrigin); err == nil {
		places = append(places, "URLs below "+base)
	}
	places = append(places, call.Spec.Hosts...)
	return refuse(refusal.Rule, "this tool may call only %s; %s", strings.Join(places, ", "), refusal.Message)
}
