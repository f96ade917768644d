// Package local is the one-machine stack: the state machines, handlers and API
// that run on AWS, here in one process on SQLite. Any number of processes may
// open one home at once.
package local

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/base/budget"
	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/evidence"
	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
	"github.com/cordon/cordon/internal/loop"
	"github.com/cordon/cordon/internal/stack/local/asl"
	"github.com/cordon/cordon/internal/store/sqlite"
	"github.com/cordon/cordon/internal/tool/code/worker"
	"github.com/cordon/cordon/sandbox"
	"github.com/cordon/cordon/statemachine"
)

// Config configures a Stack. Every field is optional.
type Config struct {
	// Home is the folder of local data. The default is CORDON_HOME, or else
	// cordon in the user's configuration folder.
	Home string

	// Environ holds secrets, model keys and the guard's exceptions. If it is
	// nil, the process's environment is used.
	Environ []string

	// OnCompile is called before a language is compiled, which takes seconds.
	OnCompile func(sandbox.Language)

	// Visit is told of each state that an execution enters.
	Visit func(execution, state string)
}

// Stack is an open home. It is safe for concurrent use.
type Stack struct {
	home    home
	store   *sqlite.Store
	driver  *driver
	tasks   *loop.Tasks
	code    *worker.Worker
	service *service.Service
	budget  *budget.Budget
}

// Open opens a home, creating it if need be. The Stack drives the runs that it
// starts or wakes; others it leaves alone until Follow or Serve is called.
func Open(config Config) (*Stack, error) {
	if config.Environ == nil {
		config.Environ = os.Environ()
	}
	env := parseEnvironment(config.Environ)
	network, err := env.network("CORDON_UNSAFE_ALLOW")
	modelNetwork, modelErr := env.network("CORDON_MODEL_ALLOW")
	if err := cmp.Or(err, modelErr); err != nil {
		return nil, err
	}
	pool := new(egress.Pool)
	network.Pool, modelNetwork.Pool = pool, pool
	h, err := openHome(cmp.Or(config.Home, env.get("CORDON_HOME")))
	if err != nil {
		return nil, err
	}
	db, err := sqlite.Open(h.path(databaseFile))
	if err != nil {
		return nil, err
	}
	records := &ledger.Ledger{Store: db, Blobs: db}
	key, err := h.signingKey(func() (bool, error) { return records.HasSigned(context.Background()) })
	if err == nil {
		err = records.PublishKey(context.Background(), evidence.FormatKey(key.Public().(ed25519.PublicKey)))
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}

	s := &Stack{home: h, store: db, budget: budget.New(budget.ForMachine(), string(h))}
	// Any task may run twice, and the sweep repeats a lost start or callback, so
	// only the ledger, which has the claims and decisions, waits for the disk.
	s.driver = newDriver(h, asl.Config{Store: db.Unsynced(), Handler: s.handle, Visit: config.Visit}, s.ready)
	s.driver.agentOf = s.agentOf
	secrets := secrets{h, env}
	s.code = &worker.Worker{Blobs: db, Secrets: secrets, Sandbox: NewSandbox(config.OnCompile)}
	s.tasks = &loop.Tasks{
		Ledger: records, Engine: s.driver.engine, Secrets: secrets, Network: network,
		Providers: providers, ModelNetwork: modelNetwork, Getenv: env.get,
		Kinds: tools(network), Alone: true, SigningKey: key,
	}
	s.service = &service.Service{
		Ledger: records, Engine: s.driver.engine, Secrets: secrets, Network: network,
		Kinds: s.tasks.Kinds, CheckModel: s.tasks.CheckModel,
	}
	return s, nil
}

// NewSandbox returns a sandbox that keeps compiled code in the user's cache
// folder, if there is one.
func NewSandbox(onCompile func(sandbox.Language)) *sandbox.Sandbox {
	config := sandbox.Config{OnCompile: onCompile}
	if cache, err := os.UserCacheDir(); err == nil {
		config.CacheDir = filepath.Join(cache, "cordon")
	}
	return sandbox.New(config)
}

func (s *Stack) handle(ctx context.Context, task statemachine.Task) (any, error) {
	if ctx = s.budget.In(ctx); task.Name == "code" {
		return s.code.Handle(ctx, task)
	}
	return s.tasks.Handle(ctx, task)
}

// ready refuses an execution whose secrets this process lacks. Driving it would
// fail calls that another process can still make.
func (s *Stack) ready(ctx context.Context, status asl.Status) error {
	var in statemachine.DeliveryInput // a run's input has the same "run"
	if err := json.Unmarshal(status.Input, &in); err != nil {
		return err
	}
	if in.Delivery != "" {
		return s.service.ReadyToDeliver(ctx, in.Run)
	}
	return s.service.Ready(ctx, in.Run)
}

// agentOf names the agent of a delivery. Those whose run cannot be read count as one agent's.
func (s *Stack) agentOf(ctx context.Context, delivery string) string {
	r, err := s.tasks.Ledger.Run(ctx, run.OfDelivery(delivery))
	if err != nil {
		return "?"
	}
	return r.Agent
}

// Follow returns once a run has ended or waits for a person, or at once if there
// is no such run. It drives the run whenever no other process does, which
// resumes it after a crash. If this process lacks the run's secrets and no
// other takes it, the error is a *service.Error that names them.
func (s *Stack) Follow(ctx context.Context, run string) error {
	// The first pass repeats a start or a callback that a crash lost. The second
	// settles a run whose execution has just ended without it.
	for range 2 {
		err := s.tasks.Reconcile(ctx, run)
		if err == nil {
			err = s.driver.follow(ctx, asl.RunName(run))
		}
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			return fmt.Errorf("%w\nThe run is saved: once that is fixed, `cordon wait %s` carries on", err, text.Line(run))
		}
	}
	return nil
}

// Close lets this process's runs reach their next wait, and gives its webhooks a
// few seconds for one attempt. Once ctx is done it interrupts them instead, and
// they stay resumable; only a write in flight is still waited for, so that its
// outcome is known.
func (s *Stack) Close(ctx context.Context) error {
	s.driver.close(ctx)
	s.tasks.Network.Pool.Close()
	return errors.Join(s.code.Sandbox.Close(), s.store.Close())
}
