// Package kinds is the table of the types of tool.
package kinds

import (
	"context"
	"time"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/apicall"
	"github.com/cordon/cordon/internal/tool/browser"
	"github.com/cordon/cordon/internal/tool/code"
	"github.com/cordon/cordon/internal/tool/code/worker"
	"github.com/cordon/cordon/internal/tool/connector"
	"github.com/cordon/cordon/internal/tool/connector/openapi"
	"github.com/cordon/cordon/internal/tool/mcp"
	"github.com/cordon/cordon/internal/tool/mcp/session"
	"github.com/cordon/cordon/internal/tool/outbound"
)

// Browser is the one thing in which stacks differ. Either field may be nil in a
// process that has no use for it.
type Browser struct {
	// Missing says why this stack has no browser, or returns nil.
	Missing func() error
	Visit   browser.VisitFunc
}

// All returns every type of tool.
func All(b Browser) tool.Kinds {
	return tool.Kinds{
		agent.CodeExecution: {Define: worker.Define, Prepare: code.Prepare},
		agent.APICall:       {Define: apicall.Define, Prepare: apicall.Prepare, Send: outbound.Send, Concurrency: 8},
		agent.Connector:     {Define: openapi.Define, Prepare: connector.Prepare, Send: outbound.Send, Concurrency: 8},
		agent.MCP:           {Define: session.Define, Prepare: mcp.Prepare, Send: session.Send, Remote: true},
		agent.Browser:       {Define: b.define, Prepare: browser.Prepare, Send: browser.Sender(b.Visit), Memory: browser.VisitBytes, Timeout: time.Minute}, // to start Chromium too
	}
}

func (b Browser) define(ctx context.Context, spec agent.Tool, env tool.Env) (tool.Catalog, error) {
	if b.Missing != nil {
		if err := b.Missing(); err != nil {
			return tool.Catalog{}, err
		}
	}
	return browser.Define(ctx, spec, env)
}
