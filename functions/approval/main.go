// The approval function parks a run until a person decides, by storing its task token.
package main

import (
	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/loop"
	"github.com/cordon/cordon/internal/stack/cloud"
	"github.com/cordon/cordon/internal/stack/cloud/stepfn"
	"github.com/cordon/cordon/internal/store/bucket"
	"github.com/cordon/cordon/internal/store/dynamo"
)

func main() {
	config := cloud.Config()
	tasks := &loop.Tasks{
		Ledger: &ledger.Ledger{Store: dynamo.New(config, cloud.Table()), Blobs: bucket.New(config, cloud.Bucket())},
		Engine: stepfn.New(config, cloud.AgentMachine(), cloud.DeliverMachine()),
	}
	cloud.Start(tasks.Handle)
}
