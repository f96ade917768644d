package loop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/cordon/cordon/internal/base/budget"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/provider"
)

const (
	// Waiting costs no turn. With no Retry-After, these come to about 30 s and 7 s.
	rateLimitAttempts   = 6
	unavailableAttempts = 4

	// maxRetryAfter is the longest wait worth holding a function open for.
	maxRetryAfter = 2 * time.Minute

	// saveMargin is kept back from a function's deadline to store what happened.
	saveMargin = 20 * time.Second
)

// CheckModel says what must be set before the model can be asked. It opens no socket.
func (t *Tasks) CheckModel(ctx context.Context, model agent.Model) error {
	vault := secret.NewVault(t.Secrets)
	key, err := t.modelKey(ctx, model, vault)
	if err == nil {
		_, err = t.openModel(ctx, model, key)
	}
	return err
}

func (t *Tasks) modelKey(ctx context.Context, model agent.Model, vault *secret.Vault) (key string, err error) {
	key, err = vault.Expand(ctx, model.APIKey)
	if variable := provider.UsualKeyVariable(model); model.APIKey == "" && variable != "" && t.Getenv != nil {
		key = t.Getenv(variable)
		vault.Remember(key)
	}
	return key, err
}

func (t *Tasks) openModel(ctx context.Context, model agent.Model, key string) (provider.Provider, error) {
	open, ok := t.Providers[model.Provider]
	if !ok {
		return nil, fmt.Errorf("this stack has no provider named %q", model.Provider)
	}
	return open(ctx, model, provider.Env{Network: t.ModelNetwork, Key: key})
}

// ask returns the model's reply, or the run's ending if there will be none.
// An error means that the task should be run again.
func (t *Tasks) ask(task context.Context, runID string, model agent.Model, request provider.Request) (provider.Reply, *run.Ending, error) {
	vault := secret.NewVault(t.Secrets)
	key, err := t.modelKey(task, model, vault)
	if _, missing := errors.AsType[*secret.MissingError](err); err != nil && !missing {
		return provider.Reply{}, nil, err
	}
	var client provider.Provider
	if err == nil {
		client, err = t.openModel(task, model, key)
	}
	if err != nil {
		return provider.Reply{}, run.Failure("model_not_configured", vault.ScrubString(err.Error())), nil
	}

	ctx, stop := t.untilCancelled(task, runID)
	defer stop()
	for attempt := 1; ; attempt++ {
		reply, failure := complete(ctx, client, cmp.Or(model.Timeout.Duration, 5*time.Minute), request)
		if failure == nil {
			return reply, nil, nil
		}
		if wait, ok := retryDelay(failure, attempt); ok && ctx.Err() == nil {
			slog.WarnContext(ctx, "model will be asked again", "run", runID, "cause", failure.Kind, "wait", wait.String())
			if t.sleep(ctx, wait) == nil {
				continue
			}
		}
		if task.Err() != nil {
			return provider.Reply{}, nil, task.Err()
		}
		return provider.Reply{}, run.Failure(string(failure.Kind), vault.ScrubString(describe(failure, attempt))), nil
	}
}

func complete(ctx context.Context, client provider.Provider, timeout time.Duration, request provider.Request) (reply provider.Reply, failure *provider.Error) {
	ctx, stop := budget.WithTimeout(ctx, timeout)
	defer stop()
	defer func() {
		if fault := recover(); fault != nil {
			failure = &provider.Error{Kind: provider.Unavailable, Message: fmt.Sprintf("its reply could not be read: %v", fault)}
		}
	}()
	reply, err := client.Complete(ctx, request)
	if err == nil {
		return reply, nil
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return reply, &provider.Error{Kind: provider.Unavailable, Message: fmt.Sprintf("no reply within model.timeout (%s)", timeout)}
	}
	if !errors.As(err, &failure) {
		failure = &provider.Error{Kind: provider.Rejected, Message: err.Error()}
	}
	return reply, failure
}

func retryDelay(failure *provider.Error, attempt int) (time.Duration, bool) {
	again := failure.Kind == provider.RateLimited && attempt < rateLimitAttempts ||
		failure.Kind == provider.Unavailable && attempt < unavailableAttempts
	if failure.RetryAfter > 0 {
		return failure.RetryAfter, again && failure.RetryAfter <= maxRetryAfter
	}
	backoff := time.Second << (attempt - 1)
	return backoff*3/4 + rand.N(backoff/2), again
}

func describe(failure *provider.Error, attempts int) string {
	switch failure.Kind {
	case provider.RateLimited:
		return fmt.Sprintf("The model's rate limit held through %d attempts: %s", attempts, failure.Message)
	case provider.Unavailable:
		return fmt.Sprintf("The model gave no usable reply in %d attempts: %s", attempts, failure.Message)
	default:
		return "The model call failed: " + failure.Message
	}
}

// untilCancelled returns a context that ends when the run is cancelled, or
// shortly before the function would be killed.
func (t *Tasks) untilCancelled(parent context.Context, runID string) (context.Context, func()) {
	var ctx context.Context
	var cancel context.CancelFunc
	if deadline, ok := parent.Deadline(); ok && time.Until(deadline) > 2*saveMargin {
		ctx, cancel = context.WithDeadline(parent, deadline.Add(-saveMargin))
	} else {
		ctx, cancel = context.WithCancel(parent)
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		for tick := time.Tick(time.Second); ; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
				if r, err := t.Ledger.Run(ctx, runID); err == nil && r.Stopping() {
					cancel()
				}
			}
		}
	}()
	return ctx, func() { cancel(); <-done }
}
