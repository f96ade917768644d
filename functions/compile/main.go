// The compile function runs at each deploy, as a custom resource. It compiles
// the interpreters for Lambda's own processors, so that the code function need
// not, and need never load native code that it could have written itself.
package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-lambda-go/cfn"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/stack/cloud"
	"github.com/cordon/cordon/internal/store/bucket"
	"github.com/cordon/cordon/sandbox"
)

func main() {
	cloud.Start(cfn.LambdaWrap(func(ctx context.Context, event cfn.Event) (string, map[string]any, error) {
		// The id never changes, or CloudFormation would delete the old one after an update.
		const id = "compiled-guests"
		if event.RequestType == cfn.RequestDelete {
			return id, nil, nil
		}
		if err := checkExceptions(event.ResourceProperties); err != nil {
			return id, nil, err
		}
		return id, nil, compile(ctx)
	}))
}

// checkExceptions fails the deploy over a parameter that would stop the other functions.
func checkExceptions(properties map[string]any) error {
	for _, parameter := range []string{"UnsafeAllow", "ModelAllow"} {
		value, _ := properties[parameter].(string)
		if _, err := egress.ParseExceptions(value); err != nil {
			return fmt.Errorf("parameter %s: %w", parameter, err)
		}
	}
	return nil
}

func compile(ctx context.Context) (err error) {
	blobs := bucket.New(cloud.Config(), cloud.Bucket())
	box := sandbox.New(sandbox.Config{})
	defer func() { err = errors.Join(err, box.Close()) }()

	for _, language := range []sandbox.Language{sandbox.JavaScript, sandbox.Python} {
		name, archive, err := box.Export(ctx, language)
		if err != nil {
			return err
		}
		if err := blobs.PutBlob(ctx, "compiled/"+name, archive); err != nil {
			return err
		}
	}
	return nil
}
