// The deliver function makes one attempt at a webhook or a notification.
package main

import (
	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/loop"
	"github.com/cordon/cordon/internal/stack/cloud"
	"github.com/cordon/cordon/internal/stack/cloud/secrets"
	"github.com/cordon/cordon/internal/store/bucket"
	"github.com/cordon/cordon/internal/store/dynamo"
)

func main() {
	config := cloud.Config()
	tasks := &loop.Tasks{
		Ledger:  &ledger.Ledger{Store: dynamo.New(config, cloud.Table()), Blobs: bucket.New(config, cloud.Bucket())},
		Secrets: secrets.New(config, cloud.SecretPrefix()),
		Network: cloud.Network("CORDON_UNSAFE_ALLOW"),
	}
	cloud.Start(tasks.Handle)
}
