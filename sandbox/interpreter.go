package sandbox

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"time"

	"github.com/cordon/cordon/sandbox/internal/cache"
	"github.com/cordon/cordon/sandbox/internal/isolate"
	"github.com/cordon/cordon/sandbox/internal/memory"
	"github.com/cordon/cordon/sandbox/internal/rewrite"
)

// An interpreter is a guest that is ready to run: its machine code, and its memory just after it booted.
type interpreter struct {
	module   *isolate.Module
	snapshot *memory.Image
	library  []byte
}

func (in *interpreter) close() error { return errors.Join(in.module.Close(), in.snapshot.Close()) }

// The files of a cache entry, beside wazero's machine code.
const (
	moduleFile   = "module.wasm"
	snapshotFile = "snapshot"
)

// load makes g ready from the first source that has it.
func (c Config) load(ctx context.Context, g guest) (*interpreter, error) {
	entry := filepath.Join(c.CacheDir, g.cacheName())
	if c.CacheDir != "" {
		if in, err := g.open(ctx, entry); err == nil {
			return in, nil
		}
	}
	// Loading leaves much garbage, which a process that then idles would keep.
	defer debug.FreeOSMemory()
	if in, err := c.fetch(ctx, g); err == nil {
		return in, nil
	}
	if c.CacheDir != "" {
		defer cache.Lock(ctx, entry)()
		if in, err := g.open(ctx, entry); err == nil {
			return in, nil // another process made it meanwhile
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}

	if c.OnCompile != nil {
		c.OnCompile(g.language)
	}
	if c.CacheDir != "" {
		if in, err := g.compileUnder(ctx, c.CacheDir, func(dir string) { _ = cache.Install(dir, entry) }); err == nil {
			return in, nil
		}
	}
	// A temporary file still lets the snapshot be mapped instead of copied.
	if in, err := g.compileUnder(ctx, os.TempDir(), func(string) {}); err == nil {
		return in, nil
	}
	return g.compile(ctx, "")
}

// fetch loads g from FetchCompiled. The files are in a new private folder, which
// is gone before any guest code runs.
func (c Config) fetch(ctx context.Context, g guest) (*interpreter, error) {
	if c.FetchCompiled == nil {
		return nil, errors.ErrUnsupported
	}
	// Past this, compiling would have been quicker.
	fetchCtx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	archive, err := c.FetchCompiled(fetchCtx, g.cacheName())
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "cordon-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if err := cache.Unpack(archive, dir); err != nil {
		return nil, err
	}
	return g.open(ctx, dir)
}

func (c Config) export(ctx context.Context, g guest) (archive []byte, packErr error) {
	if c.OnCompile != nil {
		c.OnCompile(g.language)
	}
	in, err := g.compileUnder(ctx, os.TempDir(), func(dir string) { archive, packErr = cache.Pack(dir) })
	if err != nil {
		return nil, err
	}
	return archive, errors.Join(packErr, in.close())
}

// open loads g from a cache entry, and writes nothing.
func (g guest) open(ctx context.Context, dir string) (*interpreter, error) {
	if err := cache.Verify(dir, g.cacheName()); err != nil {
		return nil, err
	}
	wasm, err := os.ReadFile(filepath.Join(dir, moduleFile))
	if err != nil {
		return nil, err
	}
	snapshot, err := memory.Open(filepath.Join(dir, snapshotFile))
	if err != nil {
		return nil, err
	}
	module, err := isolate.Compile(ctx, wasm, dir)
	if err != nil {
		return nil, errors.Join(err, snapshot.Close())
	}
	return &interpreter{module, snapshot, g.library}, nil
}

// compileUnder compiles g into a new folder under root, and shows the folder to keep before removing it.
func (g guest) compileUnder(ctx context.Context, root string, keep func(dir string)) (*interpreter, error) {
	dir, err := os.MkdirTemp(root, g.cacheName()+".")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	in, err := g.compile(ctx, dir)
	if err == nil {
		keep(dir)
	}
	return in, err
}

// compile makes g ready from its source and, unless dir is empty, leaves a cache entry there.
func (g guest) compile(ctx context.Context, dir string) (*interpreter, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	wasm, data, err := rewrite.Module(g.wasm)
	if err != nil {
		return nil, err
	}
	module, err := isolate.Compile(ctx, wasm, dir)
	if err != nil {
		return nil, err
	}
	booted, err := module.Snapshot(ctx, data, g.bootJob())
	snapshot := memory.FromBytes(booted)
	if err == nil && dir != "" {
		snapshot, err = g.save(dir, wasm, booted)
	}
	if err != nil {
		return nil, errors.Join(err, module.Close())
	}
	return &interpreter{module, snapshot, g.library}, nil
}

func (g guest) bootJob() isolate.Job {
	return isolate.Job{
		Fields:  [][]byte{g.library, []byte(strings.Join(g.boot, "\n")), g.bootData},
		Timeout: 5 * time.Minute,
		Memory:  g.language.Limits().MinMemoryMB * megabyte,
		// Every compilation must give the same snapshot, or a replay in another process
		// would see other addresses and another order in Python's sets.
		Replay: &isolate.Replay{Start: time.Unix(0, 0)},
	}
}

func (g guest) save(dir string, wasm, snapshot []byte) (*memory.Image, error) {
	if err := errors.Join(
		os.WriteFile(filepath.Join(dir, moduleFile), wasm, 0o600),
		os.WriteFile(filepath.Join(dir, snapshotFile), snapshot, 0o600),
		cache.Seal(dir, g.cacheName()),
	); err != nil {
		return nil, err
	}
	return memory.Open(filepath.Join(dir, snapshotFile))
}
