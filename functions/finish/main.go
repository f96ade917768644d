// The finish function ends a run and signs its evidence, and sweeps for runs
// that were left hanging. No other function can read the signing key.
package main

import (
	"context"

	"github.com/cordon/cordon/internal/core/evidence"
	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/loop"
	"github.com/cordon/cordon/internal/stack/cloud"
	"github.com/cordon/cordon/internal/stack/cloud/secrets"
	"github.com/cordon/cordon/internal/stack/cloud/stepfn"
	"github.com/cordon/cordon/internal/store/bucket"
	"github.com/cordon/cordon/internal/store/dynamo"
	"github.com/cordon/cordon/statemachine"
)

func main() {
	config, seedARN := cloud.Config(), cloud.Setting("CORDON_SIGNING_SEED_ARN")
	vault := secrets.New(config, cloud.SecretPrefix())
	tasks := &loop.Tasks{
		Ledger: &ledger.Ledger{Store: dynamo.New(config, cloud.Table()), Blobs: bucket.New(config, cloud.Bucket())},
		Engine: stepfn.New(config, cloud.AgentMachine(), cloud.DeliverMachine()),
	}
	cloud.Start(func(ctx context.Context, task statemachine.Task) (any, error) {
		if tasks.SigningKey == nil {
			seed, err := vault.Generated(ctx, seedARN)
			if err != nil {
				return nil, err
			}
			tasks.SigningKey = evidence.KeyFromSeed([]byte(seed))
		}
		return tasks.Handle(ctx, task)
	})
}
