package cli

import (
	"context"
	"net/http"
	"os"
	"time"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/client"
	"github.com/cordon/cordon/internal/stack/local"
	"github.com/cordon/cordon/sandbox"
)

// connect returns a client of the server at CORDON_URL, or else of the local stack.
func (a *app) connect() (*client.Client, error) {
	base := os.Getenv("CORDON_URL")
	var transport http.RoundTripper
	if base == "" {
		if err := a.openLocal(); err != nil {
			return nil, err
		}
		base, transport = local.URL, a.local.Client().Transport
	}
	api, err := client.New(base, os.Getenv("CORDON_API_KEY"), transport)
	if err != nil {
		return nil, badUsage("%v", err)
	}
	return api, nil
}

// connected adapts a command that reads no file before it needs the stack.
func (a *app) connected(do func(context.Context, *client.Client, []string) error) func(context.Context, []string) error {
	return func(ctx context.Context, args []string) error {
		api, err := a.connect()
		if err != nil {
			return err
		}
		return do(ctx, api, args)
	}
}

func (a *app) openLocal() (err error) {
	for _, variable := range []string{"CORDON_UNSAFE_ALLOW", "CORDON_MODEL_ALLOW"} {
		if _, err := exceptions(variable); err != nil {
			return err
		}
	}
	a.local, err = local.Open(local.Config{OnCompile: a.compiling})
	return err
}

func (a *app) compiling(language sandbox.Language) {
	name := map[sandbox.Language]string{sandbox.JavaScript: "JavaScript", sandbox.Python: "Python"}[language]
	a.stderr.print("%s\n", faint("Compiling the "+name+" sandbox. This takes some seconds, once."))
}

func (a *app) close(ctx context.Context) error {
	if a.local == nil {
		return nil
	}
	if ctx.Err() != nil {
		notice := time.AfterFunc(time.Second, func() {
			a.stderr.print("Waiting for work in flight, so that its outcome is known. Ctrl-C again quits now.\n")
		})
		defer notice.Stop()
	}
	return a.local.Close(ctx)
}

// settle returns a run once it has ended or waits for a person, and passes each
// change to seen. With an error, it returns the run as it last saw it.
func (a *app) settle(ctx context.Context, api *client.Client, r *run.Record, seen func(*run.Record)) (*run.Record, error) {
	seen(r)
	watch := func(ctx context.Context) error {
		for {
			next, err := api.Next(ctx, r)
			if err != nil {
				return err
			}
			r = next
			if seen(r); r.Status != run.Running {
				return nil
			}
			// Each call changes the record, and each answer is all of it. So
			// the longer it grows, the less often it is fetched.
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(min(time.Duration(len(r.Calls))*2*time.Millisecond, 500*time.Millisecond)):
			}
		}
	}
	if a.local == nil {
		err := watch(ctx)
		return r, err
	}
	// Locally, nothing moves a run unless some process drives it.
	for id := r.ID; ; time.Sleep(50 * time.Millisecond) {
		driving, stop := context.WithCancel(ctx)
		driven := make(chan error, 1)
		go func() {
			defer stop()
			driven <- a.local.Follow(ctx, id)
		}()
		_ = watch(driving) // only for progress: the read below decides
		if err := <-driven; err != nil {
			return r, err
		}
		now, err := api.Run(ctx, id)
		if err != nil {
			return r, err
		}
		r = now
		if seen(r); r.Status != run.Running {
			return r, nil
		}
	}
}
