// The schedule function starts the run of one firing of EventBridge Scheduler.
package main

import (
	"context"

	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/front/service"
	"github.com/cordon/cordon/internal/stack/cloud"
	"github.com/cordon/cordon/internal/stack/cloud/secrets"
	"github.com/cordon/cordon/internal/stack/cloud/stepfn"
	"github.com/cordon/cordon/internal/store/bucket"
	"github.com/cordon/cordon/internal/store/dynamo"
)

func main() {
	config := cloud.Config()
	runs := &service.Service{
		Ledger:    &ledger.Ledger{Store: dynamo.New(config, cloud.Table()), Blobs: bucket.New(config, cloud.Bucket())},
		Engine:    stepfn.New(config, cloud.AgentMachine(), cloud.DeliverMachine()),
		Secrets:   secrets.New(config, cloud.SecretPrefix()),
		Retention: cloud.Retention(),
	}
	cloud.Start(func(ctx context.Context, firing cloud.Firing) (any, error) {
		return nil, runs.Fire(ctx, firing.Agent, firing.Schedule, firing.Time)
	})
}
