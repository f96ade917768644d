package local

import (
	"context"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/provider"
	"github.com/cordon/cordon/internal/provider/anthropic"
	"github.com/cordon/cordon/internal/provider/bedrock"
	"github.com/cordon/cordon/internal/provider/openai"
	"github.com/cordon/cordon/internal/provider/script"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/apicall"
	"github.com/cordon/cordon/internal/tool/browser"
	"github.com/cordon/cordon/internal/tool/browser/chromium"
	"github.com/cordon/cordon/internal/tool/code"
	"github.com/cordon/cordon/internal/tool/code/worker"
	"github.com/cordon/cordon/internal/tool/connector"
	"github.com/cordon/cordon/internal/tool/connector/openapi"
	"github.com/cordon/cordon/internal/tool/mcp"
	"github.com/cordon/cordon/internal/tool/mcp/session"
	"github.com/cordon/cordon/internal/tool/outbound"
)

var providers = map[string]provider.Open{
	agent.Bedrock:   bedrock.Open,
	agent.Anthropic: anthropic.Open,
	agent.OpenAI:    openai.Open,
	agent.Script:    script.Open,
}

var definers = map[string]tool.DefineFunc{
	agent.CodeExecution: worker.Define,
	agent.APICall:       apicall.Define,
	agent.Connector:     openapi.Define,
	agent.MCP:           session.Define,
	agent.Browser:       defineBrowser,
}

var preparers = map[string]tool.PrepareFunc{
	agent.CodeExecution: code.Prepare,
	agent.APICall:       apicall.Prepare,
	agent.Connector:     connector.Prepare,
	agent.MCP:           mcp.Prepare,
	agent.Browser:       browser.Prepare,
}

func senders(network egress.Policy) map[string]tool.SendFunc {
	return map[string]tool.SendFunc{
		agent.APICall:   outbound.Send,
		agent.Connector: outbound.Send,
		agent.MCP:       session.Send,
		agent.Browser:   browser.Sender(chromium.Browser{Network: network}.Visit),
	}
}

// defineBrowser refuses the agent on a machine that has no Chromium.
func defineBrowser(ctx context.Context, spec agent.Tool, env tool.Env) (tool.Catalog, error) {
	if _, err := chromium.Find(); err != nil {
		return tool.Catalog{}, err
	}
	return browser.Define(ctx, spec, env)
}
