// The code function runs one piece of guest code. Its role reaches jobs,
// artifacts and guest secrets, and neither the table nor the state machines.
package main

import (
	"context"
	"log/slog"

	"github.com/cordon/cordon/internal/stack/cloud"
	"github.com/cordon/cordon/internal/stack/cloud/secrets"
	"github.com/cordon/cordon/internal/store"
	"github.com/cordon/cordon/internal/store/bucket"
	"github.com/cordon/cordon/internal/tool/code/worker"
	"github.com/cordon/cordon/sandbox"
)

func main() {
	config := cloud.Config()
	blobs := bucket.New(config, cloud.Bucket())
	code := &worker.Worker{
		Blobs:   blobs,
		Secrets: secrets.New(config, cloud.SecretPrefix()),
		// No cache folder: /tmp outlives a call, and an escape could leave native code there.
		Sandbox: sandbox.New(sandbox.Config{
			FetchCompiled: func(ctx context.Context, name string) ([]byte, error) {
				return store.ReadBlob(ctx, blobs, "compiled/"+name)
			},
			OnCompile: func(language sandbox.Language) {
				slog.Warn("no compiled interpreter fits this machine, so this call is slow", "language", language)
			},
		}),
	}
	cloud.Start(code.Handle)
}
