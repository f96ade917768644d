// Package isolate runs one export of a rewritten module in a new instance, within limits.
package isolate

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/cordon/cordon/sandbox/internal/memory"
)

const pageSize = 64 << 10

// Guests cannot reach wazero's random source, but its default one takes time to seed.
var instanceConfig = wazero.NewModuleConfig().WithName("").WithStartFunctions().WithRandSource(rand.Reader)

// A Module is compiled code. It holds no state of any guest.
type Module struct {
	runtime  wazero.Runtime
	cache    wazero.CompilationCache
	compiled wazero.CompiledModule
}

// Compile compiles the output of package rewrite. If nativeDir is not empty, it
// takes the machine code from there, or else leaves it there.
func Compile(ctx context.Context, wasm []byte, nativeDir string) (*Module, error) {
	m := &Module{cache: wazero.NewCompilationCache()}
	var err error
	if nativeDir != "" {
		if m.cache, err = wazero.NewCompilationCacheWithDir(nativeDir); err != nil {
			return nil, err
		}
	}
	m.runtime = wazero.NewRuntimeWithConfig(ctx, wazero.NewRuntimeConfig().WithCompilationCache(m.cache).WithDebugInfoEnabled(false))
	if err = instantiateHost(ctx, m.runtime); err == nil {
		m.compiled, err = m.runtime.CompileModule(experimental.WithCompilationWorkers(ctx, runtime.GOMAXPROCS(0)), wasm)
	}
	if err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

// Close releases the code. No call may be running.
func (m *Module) Close() error {
	ctx := context.Background()
	return errors.Join(m.runtime.Close(ctx), m.cache.Close(ctx))
}

// A Job is what one instance gets.
type Job struct {
	Fields  [][]byte // data that the guest may read, by index
	Timeout time.Duration
	Memory  int     // the ceiling in bytes, the image included
	Replay  *Replay // nil for the real clock and real randomness
}

// An Exit is what one instance left. Its bytes and its status are the guest's word.
type Exit struct {
	Stdout, Stderr, Result, Message []byte

	Bytes []byte // a binary result; nil unless the guest wrote one, however short
	Files []File

	Rounds int      // how many of a Replay's rounds it was given
	Calls  [][]byte // what it asked for after those

	Status        uint32 // what the export returned
	Stopped       error  // or why it did not return: one of this package's errors, or a trap
	MemoryRefused bool
}

// Run calls the guest's export "run" in a new instance that starts from image.
// The error is the context's, or a fault of the host.
func (m *Module) Run(ctx context.Context, image *memory.Image, job Job) (Exit, error) {
	return m.invoke(ctx, image, job, "run", func(api.Memory) {})
}

// Snapshot calls the guest's export "boot" on its initial data, and returns its
// memory afterwards. Between calls, a guest has no other state.
func (m *Module) Snapshot(ctx context.Context, data []byte, job Job) ([]byte, error) {
	var snapshot []byte
	out, err := m.invoke(ctx, memory.FromBytes(data), job, "boot", func(mem api.Memory) {
		view, _ := mem.Read(0, mem.Size())
		snapshot = bytes.Clone(view)
	})
	if err == nil && (out.Stopped != nil || out.Status != 0) {
		err = errors.Join(fmt.Errorf("the guest did not boot: %s%s", out.Stderr, out.Message), out.Stopped)
	}
	return snapshot, err
}

func (m *Module) invoke(ctx context.Context, image *memory.Image, job Job, export string, after func(api.Memory)) (Exit, error) {
	c := &call{Job: job, start: time.Now(), replay: newReplayState(job)}
	if job.Memory < image.Size() {
		return Exit{}, fmt.Errorf("the interpreter needs %d bytes of memory, and the ceiling is %d", image.Size(), job.Memory)
	}
	mem, err := image.New(job.Memory)
	if err != nil {
		return Exit{}, err
	}
	defer mem.Free()

	ctx = context.WithValue(ctx, callKey{}, c)
	ctx = experimental.WithMemoryAllocator(ctx, experimental.MemoryAllocatorFunc(func(_, _ uint64) experimental.LinearMemory { return mem }))
	instance, err := m.runtime.InstantiateModule(ctx, m.compiled, instanceConfig)
	if err != nil {
		return Exit{}, err
	}
	defer func() { _ = instance.Close(ctx) }()

	// The instance begins at the module's declared size, and the image may have grown since.
	if missing := image.Size() - int(instance.Memory().Size()); missing > 0 {
		instance.Memory().Grow(uint32(missing / pageSize))
	}

	results, err := instance.ExportedFunction(export).Call(ctx)
	if ctx.Err() != nil {
		return Exit{}, ctx.Err()
	}
	c.Stopped, c.MemoryRefused = err, mem.Refused
	if err == nil {
		c.Status = uint32(results[0])
		after(instance.Memory())
	}
	return c.Exit, nil
}
