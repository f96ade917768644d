// Package sandbox runs untrusted JavaScript and Python.
//
// Each call gets a new WebAssembly instance of a real interpreter, which starts from
// a snapshot and is thrown away afterwards. It has no way to reach the host's files,
// network, processes or environment, and cannot catch or outlast its limits on time,
// memory and output.
//
// A program may still call tools, which the caller runs: see [Program.Tools].
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// Config configures a Sandbox. The zero value works, but compiles again in each process.
//
// Compiled code is machine code that runs outside the sandbox's checks: whoever can
// write to one of its sources below can run code in this process. A source that is
// missing or damaged is passed over, and the last resort is to compile.
type Config struct {
	// CacheDir is where compiled code is kept between processes. Empty keeps none.
	CacheDir string

	// FetchCompiled returns the archive that [Sandbox.Export] made under name. It is
	// tried after CacheDir, when a language is first used.
	FetchCompiled func(ctx context.Context, name string) ([]byte, error)

	// OnCompile is called before a language is compiled, which takes seconds.
	OnCompile func(Language)

	// MaxMemoryMB bounds the total of the memory limits of the programs that run at
	// once. The default is 2048. Further ones wait, in order, as do any past four for
	// each processor.
	MaxMemoryMB int
}

const (
	defaultMaxMemoryMB = 2048

	// Time limits are wall-clock, so a crowd would make sound programs time out.
	// This also bounds the call stacks, which lie outside a guest's memory.
	programsPerProcessor = 4
)

var errClosed = errors.New("the sandbox is closed")

// A Sandbox runs programs. It is safe for concurrent use, and meant to be shared.
type Sandbox struct {
	config Config
	guests map[Language]guest
	places *semaphore.Weighted // in programs
	budget *semaphore.Weighted // in megabytes

	open  context.Context // ends at Close
	close context.CancelFunc
	busy  sync.WaitGroup // calls and loads

	mu    sync.Mutex
	loads map[Language]*load
}

// A load is the work of making one language ready, shared by all who wait for it.
type load struct {
	done        chan struct{}
	interpreter *interpreter
	err         error
}

// New returns a Sandbox. Nothing is compiled or loaded until a language is first used.
func New(config Config) *Sandbox {
	if config.MaxMemoryMB <= 0 {
		config.MaxMemoryMB = defaultMaxMemoryMB
	}
	s := &Sandbox{
		config: config,
		guests: shippedGuests,
		places: semaphore.NewWeighted(int64(programsPerProcessor * runtime.GOMAXPROCS(0))),
		budget: semaphore.NewWeighted(int64(config.MaxMemoryMB)),
		loads:  map[Language]*load{},
	}
	s.open, s.close = context.WithCancel(context.Background())
	return s
}

// Run runs p in a new instance. A failure of the guest's code is in [Result.Error].
// The error is for a bad Program, the end of ctx, or a fault of the host.
func (s *Sandbox) Run(ctx context.Context, p Program) (result Result, err error) {
	err = s.do(ctx, func(ctx context.Context) (err error) {
		if p, err = p.withDefaults(); err == nil {
			result, err = s.run(ctx, p)
		}
		return err
	})
	return result, err
}

func (s *Sandbox) run(ctx context.Context, p Program) (Result, error) {
	if p.MemoryMB > s.config.MaxMemoryMB {
		return Result{}, fmt.Errorf("the memory limit is %d MB, and all programs together may have %d MB; lower it or raise MaxMemoryMB", p.MemoryMB, s.config.MaxMemoryMB)
	}
	in, err := s.interpreter(ctx, p.Language)
	if err != nil {
		return Result{}, err
	}
	if err := s.places.Acquire(ctx, 1); err != nil {
		return Result{}, err
	}
	defer s.places.Release(1)
	if err := s.budget.Acquire(ctx, int64(p.MemoryMB)); err != nil {
		return Result{}, err
	}
	defer s.budget.Release(int64(p.MemoryMB))

	job, err := p.job(in.library)
	if err != nil {
		return Result{}, err
	}
	start := time.Now()
	out, err := in.module.Run(ctx, in.snapshot, job)
	if err != nil {
		return Result{}, err
	}
	return newResult(p, out, time.Since(start)), nil
}

// Compile makes a language ready now instead of at its first use, and fills the cache.
func (s *Sandbox) Compile(ctx context.Context, l Language) error {
	return s.do(ctx, func(ctx context.Context) error {
		_, err := s.interpreter(ctx, l)
		return err
	})
}

// Export compiles a language afresh and returns the code for [Config.FetchCompiled].
// The name differs between releases, systems and kinds of processor, so call it on
// a machine like the ones that will fetch.
func (s *Sandbox) Export(ctx context.Context, l Language) (name string, archive []byte, err error) {
	err = s.do(ctx, func(ctx context.Context) error {
		g, ok := s.guests[l]
		if !ok {
			return unknownLanguage(l)
		}
		name = g.cacheName()
		archive, err = s.config.export(ctx, g)
		return err
	})
	return name, archive, err
}

// Close stops the programs that are running or waiting, and releases compiled code.
func (s *Sandbox) Close() error {
	s.mu.Lock()
	s.close()
	s.mu.Unlock()
	s.busy.Wait()

	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	for _, l := range s.loads {
		err = errors.Join(err, l.interpreter.close())
	}
	clear(s.loads)
	return err
}

// do runs work that Close cancels and waits for.
func (s *Sandbox) do(ctx context.Context, work func(context.Context) error) error {
	s.mu.Lock()
	if s.open.Err() != nil {
		s.mu.Unlock()
		return fmt.Errorf("sandbox: %w", errClosed)
	}
	s.busy.Add(1)
	s.mu.Unlock()
	defer s.busy.Done()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.open, cancel)()

	err := work(ctx)
	if err == nil {
		return nil
	}
	if s.open.Err() != nil {
		err = errClosed
	}
	return fmt.Errorf("sandbox: %w", err)
}

// interpreter returns a language once it is ready. The load outlives a caller who
// gives up, so that the next one does not start again. A failed load is retried.
func (s *Sandbox) interpreter(ctx context.Context, language Language) (*interpreter, error) {
	g, ok := s.guests[language]
	if !ok {
		return nil, unknownLanguage(language)
	}
	s.mu.Lock()
	l := s.loads[language]
	if l == nil {
		l = &load{done: make(chan struct{})}
		s.loads[language] = l
		s.busy.Go(func() {
			defer close(l.done)
			if l.interpreter, l.err = s.config.load(s.open, g); l.err != nil {
				l.err = fmt.Errorf("prepare %s: %w", language, l.err)
				s.mu.Lock()
				delete(s.loads, language)
				s.mu.Unlock()
			}
		})
	}
	s.mu.Unlock()

	select {
	case <-l.done:
		return l.interpreter, l.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
