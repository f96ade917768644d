// The request function sends a batch, claiming each call first. It also records what the code function left.
package main

import (
	"context"
	"os"

	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/loop"
	"github.com/cordon/cordon/internal/stack/cloud"
	"github.com/cordon/cordon/internal/stack/cloud/remotebrowser"
	"github.com/cordon/cordon/internal/stack/cloud/secrets"
	"github.com/cordon/cordon/internal/store/bucket"
	"github.com/cordon/cordon/internal/store/dynamo"
	"github.com/cordon/cordon/internal/tool/kinds"
	"github.com/cordon/cordon/statemachine"
)

func main() {
	config, memory := cloud.Config(), cloud.LimitMemory()
	tasks := &loop.Tasks{
		Ledger:  &ledger.Ledger{Store: dynamo.New(config, cloud.Table()), Blobs: bucket.New(config, cloud.Bucket())},
		Secrets: secrets.New(config, cloud.SecretPrefix()),
		Network: cloud.Network("CORDON_UNSAFE_ALLOW"),
		Kinds:   kinds.All(kinds.Browser{Visit: remotebrowser.New(config, os.Getenv("CORDON_BROWSER_FUNCTION"))}),
	}
	cloud.Start(func(ctx context.Context, task statemachine.Task) (any, error) {
		return tasks.Handle(memory.In(ctx), task)
	})
}
