// Package remotebrowser hands a browser call to the browser function.
package remotebrowser

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/cordon/cordon/internal/tool/browser"
)

// New returns the VisitFunc that invokes function, at most once for each visit.
func New(config aws.Config, function string) browser.VisitFunc {
	// A retry could submit a form a second time.
	client := lambda.NewFromConfig(config, func(o *lambda.Options) { o.Retryer = aws.NopRetryer{} })

	return func(ctx context.Context, visit browser.Visit) (browser.Report, error) {
		if function == "" {
			return browser.Report{Problem: "this stack has no browser: deploy it with BrowserLayerArn"}, nil
		}
		payload, err := json.Marshal(visit)
		if err != nil {
			return browser.Report{}, err
		}
		out, err := client.Invoke(ctx, &lambda.InvokeInput{FunctionName: &function, Payload: payload})
		if reply, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && refused(reply.HTTPStatusCode()) {
			return browser.Report{Problem: fmt.Sprintf("nothing was sent: Lambda did not start the browser (status %d)", reply.HTTPStatusCode())}, nil
		}
		if err != nil {
			return browser.Report{}, err
		}
		if out.FunctionError != nil {
			return browser.Report{}, fmt.Errorf("its function failed: %.500s", out.Payload)
		}
		var report browser.Report
		err = json.Unmarshal(out.Payload, &report)
		return report, err
	}
}

// refused reports whether a status means that the function surely did not run.
func refused(status int) bool {
	return status == http.StatusForbidden || status == http.StatusNotFound || status == http.StatusTooManyRequests
}
