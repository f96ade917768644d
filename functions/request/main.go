// The request function claims a call and sends it. It also records what the code function left.
package main

import (
	"os"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/loop"
	"github.com/cordon/cordon/internal/stack/cloud"
	"github.com/cordon/cordon/internal/stack/cloud/remotebrowser"
	"github.com/cordon/cordon/internal/stack/cloud/secrets"
	"github.com/cordon/cordon/internal/store/bucket"
	"github.com/cordon/cordon/internal/store/dynamo"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/browser"
	"github.com/cordon/cordon/internal/tool/mcp/session"
	"github.com/cordon/cordon/internal/tool/outbound"
)

func main() {
	config := cloud.Config()
	steps := &loop.Tasks{
		Ledger:  &ledger.Ledger{Store: dynamo.New(config, cloud.Table()), Blobs: bucket.New(config, cloud.Bucket())},
		Secrets: secrets.New(config, cloud.SecretPrefix()),
		Network: cloud.Network("CORDON_UNSAFE_ALLOW"),
		Senders: map[string]tool.SendFunc{
			agent.APICall:   outbound.Send,
			agent.Connector: outbound.Send,
			agent.MCP:       session.Send,
			agent.Browser:   browser.Sender(remotebrowser.New(config, os.Getenv("CORDON_BROWSER_FUNCTION"))),
		},
	}
	cloud.Start(steps.Handle)
}
