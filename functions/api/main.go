// The API function serves the HTTP API, the approval pages and the console.
package main

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"

	"github.com/aws/aws-lambda-go/events"

	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/front/api"
	"github.com/cordon/cordon/internal/front/console"
	"github.com/cordon/cordon/internal/front/service"
	"github.com/cordon/cordon/internal/stack/cloud"
	"github.com/cordon/cordon/internal/stack/cloud/gateway"
	"github.com/cordon/cordon/internal/stack/cloud/scheduler"
	"github.com/cordon/cordon/internal/stack/cloud/secrets"
	"github.com/cordon/cordon/internal/stack/cloud/stepfn"
	"github.com/cordon/cordon/internal/store/bucket"
	"github.com/cordon/cordon/internal/store/dynamo"
	"github.com/cordon/cordon/internal/tool/kinds"
)

func main() {
	config, adminKeyARN := cloud.Config(), cloud.Setting("CORDON_ADMIN_KEY_ARN")
	blobs := bucket.New(config, cloud.Bucket())
	vault := secrets.New(config, cloud.SecretPrefix())
	vault.KMSKey = os.Getenv("CORDON_KMS_KEY")

	operations := &service.Service{
		Ledger:    &ledger.Ledger{Store: dynamo.New(config, cloud.Table()), Blobs: blobs},
		Engine:    stepfn.New(config, cloud.AgentMachine(), cloud.DeliverMachine()),
		Secrets:   vault,
		Network:   cloud.Network("CORDON_UNSAFE_ALLOW"),
		Retention: cloud.Retention(),
		Scheduler: scheduler.New(config, scheduler.Target{
			Group:    cloud.Setting("CORDON_SCHEDULE_GROUP"),
			Function: cloud.Setting("CORDON_SCHEDULE_FUNCTION"),
			Role:     cloud.Setting("CORDON_SCHEDULER_ROLE"),
		}),
		Kinds:       kinds.All(kinds.Browser{Missing: missingBrowser}),
		UploadLinks: blobs,
	}
	handler := api.New(api.Config{Service: operations, BaseURL: baseURL, Pages: console.New(operations, baseURL)})

	cloud.Start(func(ctx context.Context, event events.APIGatewayV2HTTPRequest) (reply events.APIGatewayV2HTTPResponse, err error) {
		// Read through the cache each time, so that a new value soon retires the old.
		if operations.AdminKey, err = vault.Generated(ctx, adminKeyARN); err != nil {
			return reply, err
		}
		return gateway.Gateway{Handler: handler, Downloads: blobs}.Serve(ctx, event)
	})
}

func baseURL(r *http.Request) string { return cmp.Or(os.Getenv("CORDON_BASE_URL"), "https://"+r.Host) }

func missingBrowser() error {
	if os.Getenv("CORDON_BROWSER_FUNCTION") == "" {
		return errors.New("this stack has no browser: deploy it again with the parameter BrowserLayerArn")
	}
	return nil
}
