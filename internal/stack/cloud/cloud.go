// Package cloud is what every Lambda function shares: its settings, its AWS
// credentials and its log. Each service has a package of its own beneath this
// one, so that a function links only the SDKs that it calls.
package cloud

import (
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/cordon/cordon/statemachine"
)

// deadlineMargin is kept back from Lambda's deadline, at which the process is
// killed, so that a handler that runs late can still say why.
const deadlineMargin = time.Second

// Start serves handler, and never returns. From here on, the log is one JSON
// object a line, which is what the stack's metric filters read.
func Start[In, Out any](handler func(context.Context, In) (Out, error)) {
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil)))
	lambda.Start(func(ctx context.Context, in In) (Out, error) {
		if deadline, ok := ctx.Deadline(); ok {
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, deadline.Add(-deadlineMargin))
			defer cancel()
		}
		out, err := handler(ctx, in)
		if task, ok := any(in).(statemachine.Task); ok && err != nil {
			slog.ErrorContext(ctx, "task failed", "run", task.Run, "task", task.Name, "error", err)
		}
		return out, err
	})
}

// Config returns the function's own region and role. Lambda puts both in the
// environment, so the SDK's search of files, SSO and the metadata service is
// left out of the binary.
func Config() aws.Config {
	credentials := aws.Credentials{
		AccessKeyID:     Setting("AWS_ACCESS_KEY_ID"),
		SecretAccessKey: Setting("AWS_SECRET_ACCESS_KEY"),
		SessionToken:    os.Getenv("AWS_SESSION_TOKEN"),
	}
	config := aws.Config{
		Region: Setting("AWS_REGION"),
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return credentials, nil
		}),
	}
	if endpoint := os.Getenv("AWS_ENDPOINT_URL"); endpoint != "" {
		config.BaseEndpoint = &endpoint
	}
	return config
}
