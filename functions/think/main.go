// The think function takes one turn: it asks the model, then prepares and gates its calls.
package main

import (
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/loop"
	"github.com/cordon/cordon/internal/provider"
	"github.com/cordon/cordon/internal/provider/anthropic"
	"github.com/cordon/cordon/internal/provider/bedrock"
	"github.com/cordon/cordon/internal/provider/openai"
	"github.com/cordon/cordon/internal/provider/script"
	"github.com/cordon/cordon/internal/stack/cloud"
	"github.com/cordon/cordon/internal/stack/cloud/secrets"
	"github.com/cordon/cordon/internal/stack/cloud/stepfn"
	"github.com/cordon/cordon/internal/store/bucket"
	"github.com/cordon/cordon/internal/store/dynamo"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/apicall"
	"github.com/cordon/cordon/internal/tool/browser"
	"github.com/cordon/cordon/internal/tool/code"
	"github.com/cordon/cordon/internal/tool/connector"
	"github.com/cordon/cordon/internal/tool/mcp"
)

func main() {
	config := cloud.Config()
	steps := &loop.Tasks{
		Ledger:       &ledger.Ledger{Store: dynamo.New(config, cloud.Table()), Blobs: bucket.New(config, cloud.Bucket())},
		Engine:       stepfn.New(config, cloud.AgentMachine(), cloud.DeliverMachine()),
		Secrets:      secrets.New(config, cloud.SecretPrefix()),
		Network:      cloud.Network("CORDON_UNSAFE_ALLOW"),
		ModelNetwork: cloud.Network("CORDON_MODEL_ALLOW"),
		Providers: map[string]provider.Open{
			agent.Bedrock:   bedrock.Open,
			agent.Anthropic: anthropic.Open,
			agent.OpenAI:    openai.Open,
			agent.Script:    script.Open,
		},
		Preparers: map[string]tool.PrepareFunc{
			agent.CodeExecution: code.Prepare,
			agent.APICall:       apicall.Prepare,
			agent.Connector:     connector.Prepare,
			agent.MCP:           mcp.Prepare,
			agent.Browser:       browser.Prepare,
		},
	}
	cloud.Start(steps.Handle)
}
