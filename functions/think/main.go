// The think function takes one turn: it asks the model, and admits its calls.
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
	"github.com/cordon/cordon/internal/tool/kinds"
)

func main() {
	config := cloud.Config()
	tasks := &loop.Tasks{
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
		Kinds: kinds.All(kinds.Browser{}),
	}
	cloud.Start(tasks.Handle)
}
