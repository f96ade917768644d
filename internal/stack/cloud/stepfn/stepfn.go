// Package stepfn runs Cordon's state machines on Step Functions.
package stepfn

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/sfn"
	"github.com/aws/aws-sdk-go-v2/service/sfn/types"
	"github.com/aws/smithy-go"

	"github.com/cordon/cordon/internal/loop/engine"
	"github.com/cordon/cordon/statemachine"
)

// Engine is an [engine.Engine] on two Standard state machines.
type Engine struct {
	client         *sfn.Client
	agent, deliver string
}

// New returns the Engine for the machines with these ARNs. It makes no request.
func New(config aws.Config, agentMachine, deliverMachine string) *Engine {
	client := sfn.NewFromConfig(config, func(o *sfn.Options) {
		o.Retryer = retry.NewStandard(func(o *retry.StandardOptions) {
			o.Retryables = slices.Insert(o.Retryables, 0, retry.IsErrorRetryable(retry.IsErrorRetryableFunc(finalToken)))
		})
	})
	return &Engine{client: client, agent: agentMachine, deliver: deliverMachine}
}

// finalToken stops the SDK from taking a bad task token for stale credentials.
func finalToken(err error) aws.Ternary {
	if hasCode(err, "InvalidToken") {
		return aws.FalseTernary
	}
	return aws.UnknownTernary
}

// StartRun implements [engine.Engine].
func (e *Engine) StartRun(ctx context.Context, in statemachine.RunInput) error {
	return e.start(ctx, e.agent, in.Run, in)
}

// StartDelivery implements [engine.Engine].
func (e *Engine) StartDelivery(ctx context.Context, in statemachine.DeliveryInput) error {
	return e.start(ctx, e.deliver, in.Delivery, in)
}

func (e *Engine) start(ctx context.Context, machine, name string, input any) error {
	encoded, err := json.Marshal(input)
	if err != nil {
		return err
	}
	_, err = e.client.StartExecution(ctx, &sfn.StartExecutionInput{
		StateMachineArn: &machine, Name: &name, Input: aws.String(string(encoded)),
	})
	if err != nil && !hasCode(err, "ExecutionAlreadyExists") {
		return fmt.Errorf("start execution %s: %w", name, err)
	}
	return nil
}

// Wake implements [engine.Engine].
func (e *Engine) Wake(ctx context.Context, token string) error {
	_, err := e.client.SendTaskSuccess(ctx, &sfn.SendTaskSuccessInput{TaskToken: &token, Output: aws.String("{}")})
	if err != nil && !hasCode(err, "TaskTimedOut", "TaskDoesNotExist", "InvalidToken") {
		return fmt.Errorf("wake a waiting run: %w", err)
	}
	return nil
}

// RunState implements [engine.Engine].
func (e *Engine) RunState(ctx context.Context, run string) (engine.State, error) {
	return e.state(ctx, e.agent, run)
}

// DeliveryState implements [engine.Engine].
func (e *Engine) DeliveryState(ctx context.Context, delivery string) (engine.State, error) {
	return e.state(ctx, e.deliver, delivery)
}

func (e *Engine) state(ctx context.Context, machine, name string) (engine.State, error) {
	out, err := e.client.DescribeExecution(ctx, &sfn.DescribeExecutionInput{
		ExecutionArn: aws.String(strings.Replace(machine, ":stateMachine:", ":execution:", 1) + ":" + name),
	})
	switch {
	case hasCode(err, "ExecutionDoesNotExist"):
		return engine.Missing, nil
	case err != nil:
		return "", fmt.Errorf("describe execution %s: %w", name, err)
	case out.Status == types.ExecutionStatusRunning:
		return engine.Running, nil
	}
	return engine.Ended, nil
}

func hasCode(err error, codes ...string) bool {
	refusal, ok := errors.AsType[smithy.APIError](err)
	return ok && slices.Contains(codes, refusal.ErrorCode())
}
