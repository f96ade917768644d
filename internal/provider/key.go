package provider

import (
	"net/url"
	"strings"

	"github.com/cordon/cordon/internal/core/agent"
)

// services are the providers that take a key, and where each is by default.
var services = map[string]struct{ host, keyVariable string }{
	agent.Anthropic: {"api.anthropic.com", "ANTHROPIC_API_KEY"},
	agent.OpenAI:    {"api.openai.com", "OPENAI_API_KEY"},
}

// UsualKeyVariable names the environment variable that holds the model's key by
// custom. It is empty unless the endpoint is the provider's own, so that an
// agent file cannot have that key sent anywhere else.
func UsualKeyVariable(model agent.Model) string {
	service := services[model.Provider]
	if model.BaseURL == "" {
		return service.keyVariable
	}
	u, err := url.Parse(model.BaseURL)
	if err != nil || u.Scheme != "https" || u.User != nil || strings.TrimSuffix(strings.ToLower(u.Host), ":443") != service.host {
		return ""
	}
	return service.keyVariable
}
