package rewrite_test

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"

	"github.com/cordon/cordon/sandbox/internal/rewrite"
	"github.com/cordon/cordon/sandbox/internal/wasmtest"
)

var errNoFuel = errors.New("no more fuel")

// execute calls wasm's export "run", and gives it fuel once. The stubs for the
// other host functions do nothing. A module that does not load has ok false.
func execute(t testing.TB, wasm []byte, fuel uint32) (result uint64, ok bool, err error) {
	ctx := context.Background()
	runtime := wazero.NewRuntimeWithConfig(ctx, wazero.NewRuntimeConfigInterpreter().WithMemoryLimitPages(16))
	defer runtime.Close(ctx)
	host := runtime.NewHostModuleBuilder("cordon")
	for name, f := range map[string]any{
		"tick": func() (given uint32) {
			if fuel == 0 {
				panic(errNoFuel)
			}
			given, fuel = fuel, 0
			return given
		},
		"clock": func(uint32) uint64 { return 0 }, "sleep": func(uint64) {}, "random": func(_, _ uint32) {},
		"size": func(uint32) uint32 { return 0 }, "read": func(_, _, _, _ uint32) {}, "write": func(_, _, _ uint32) {}, "exit": func() {},
	} {
		host.NewFunctionBuilder().WithFunc(f).Export(name)
	}
	if _, err := host.Instantiate(ctx); err != nil {
		t.Fatal(err)
	}
	instance, err := runtime.InstantiateWithConfig(ctx, wasm, wazero.NewModuleConfig().WithStartFunctions())
	if err != nil || instance.ExportedFunction("run") == nil {
		return 0, false, err
	}
	results, err := instance.ExportedFunction("run").Call(ctx)
	if len(results) > 0 {
		result = results[0]
	}
	return result, true, err
}

var (
	zero = wasmtest.Const(0)
	fill = append(wasmtest.Const(0, 1, 6400), 0xfc, 11, 0)
	move = append(wasmtest.Const(0, 1, 6400), 0xfc, 10, 0, 0)
)

// countTo is: do local++ while (local < n); return local.
func countTo(n int32) []byte {
	return slices.Concat([]byte{0x03, 0x40, 0x20, 0, 0x41, 1, 0x6a, 0x22, 0}, wasmtest.Const(n), []byte{0x48, 0x0d, 0, 0x0b, 0x20, 0})
}

// recurse is: if (++global < n) run(); return global.
func recurse(n int32) []byte {
	return slices.Concat([]byte{0x23, 0, 0x41, 1, 0x6a, 0x24, 0, 0x23, 0}, wasmtest.Const(n), []byte{0x48, 0x04, 0x40, 0x10, wasmtest.Run, 0x1a, 0x0b, 0x23, 0})
}

func TestWorkThatCanRepeatSpendsFuel(t *testing.T) {
	for name, c := range map[string]struct {
		wasm []byte
		want uint64
	}{
		"loop":        {wasmtest.Guest(countTo(300)), 300},
		"recursion":   {wasmtest.Guest(recurse(300)), 300},
		"memory.fill": {wasmtest.Guest(fill, fill, fill, zero), 0},
		"memory.copy": {wasmtest.Guest(move, move, move, zero), 0},
	} {
		t.Run(name, func(t *testing.T) {
			code, _, err := rewrite.Module(c.wasm)
			if err != nil {
				t.Fatal(err)
			}
			if got, _, err := execute(t, code, 300); err != nil || got != c.want {
				t.Errorf("with enough fuel: got %d, %v; want %d", got, err, c.want)
			}
			if _, _, err := execute(t, code, 150); !errors.Is(err, errNoFuel) {
				t.Errorf("with half the fuel: got %v, want it stopped", err)
			}
		})
	}
}

func TestDataIsTakenOut(t *testing.T) {
	code, memory, err := rewrite.Module(wasmtest.Guest(zero, []byte{0x2d, 0, 0})) // i32.load8_u
	if err != nil || string(memory) != wasmtest.Data {
		t.Fatalf("got %q, %v", memory, err)
	}
	if got, _, err := execute(t, code, 1); got != 0 || err != nil {
		t.Errorf("instantiation wrote %d to memory (%v)", got, err)
	}
}

func TestRefusals(t *testing.T) {
	header, plain := []byte("\x00asm\x01\x00\x00\x00"), wasmtest.Guest(zero)
	for want, wasm := range map[string][]byte{
		"not a WebAssembly module":    []byte("MZ"),
		"unexpected end":              plain[:len(plain)-1],
		"global 1 does not exist":     wasmtest.Guest(zero, []byte{0x24, 1}, zero),      // would set the fuel
		"unsupported opcode 0x12":     wasmtest.Guest([]byte{0x12, wasmtest.Run}),       // a tail call repeats without a loop
		"function 10 does not exist":  wasmtest.Guest(wasmtest.Call(wasmtest.Run+1, 1)), // the one that fills the table
		"unsupported opcode 0x26":     wasmtest.Guest([]byte{0x26, 0}),                  // table.set
		"unsupported opcode 0xfc 17":  wasmtest.Guest([]byte{0xfc, 17, 0}),              // table.fill has a length
		"unsupported opcode 0xfe":     wasmtest.Guest([]byte{0xfe, 1, 2, 0}),            // an atomic wait blocks
		"unsupported block type":      wasmtest.Guest([]byte{0x03, 0, 0x0b}),
		"section 8: unsupported":      append(slices.Clone(header), 8, 1, 0), // a start function runs before the snapshot is in place
		"appears twice":               slices.Concat(plain, wasmtest.Section(6)),
		"needs an import cordon.tick": slices.Concat(header, wasmtest.Section(6), wasmtest.Section(10)),
		"is not a function":           slices.Concat(header, wasmtest.Section(2, []byte{1, 'a', 1, 'b', 3, 0x7f, 1})),
		"outside the first":           slices.Concat(header, wasmtest.Section(11, slices.Concat([]byte{0}, wasmtest.Const(1<<30), []byte{0x0b, 1, 1}))),
	} {
		if _, _, err := rewrite.Module(wasm); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

var seeds = [][]byte{
	zero, countTo(50), recurse(50), slices.Concat(fill, move, zero),
	slices.Concat([]byte{0x03, 0x40, 0x0c, 0, 0x0b}, zero),                                   // loop: br 0
	slices.Concat([]byte{0x02, 0x40, 0x03, 0x40}, zero, []byte{0x0e, 1, 0, 1, 11, 11}, zero), // br_table
	{0x44, 3, 3, 3, 3, 3, 3, 3, 3, 0xfc, 2, 0x42, 0x83, 0x03, 0xa7, 0x6a},                    // operands that look like loops
}

// checkRewrite holds for any input: the rewriter does not panic; what it accepts of a
// valid module is valid, comes to a stop, and if it returns has the original's result.
func checkRewrite(t *testing.T, wasm []byte) {
	code, _, err := rewrite.Module(wasm)
	if err != nil {
		return
	}
	// Both run without data, which the rewriter takes out.
	data := wasmtest.Section(11, append([]byte{0, 0x41, 0, 0x0b, byte(len(wasmtest.Data))}, wasmtest.Data...))
	original := []byte(strings.TrimSuffix(string(wasm), string(data)))
	got, valid, err := execute(t, code, 500)
	if err != nil && valid {
		return // stopped, or trapped
	}
	want, wasValid, wantErr := execute(t, original, 500)
	if wasValid && (!valid || wantErr != nil || got != want) {
		t.Errorf("%x: got %d, %v; the original gives %d, %v", wasm, got, err, want, wantErr)
	}
}

// FuzzFunction varies one function's code, and runs it.
func FuzzFunction(f *testing.F) {
	for _, code := range seeds {
		f.Add(code)
	}
	f.Fuzz(func(t *testing.T, code []byte) {
		if strings.Contains(string(code), "\x10\x00") || strings.Contains(string(code), "\x10\x80") {
			return // the program's own call of tick shows how much fuel was taken
		}
		checkRewrite(t, wasmtest.Guest(code))
	})
}

var ownAdditions = regexp.MustCompile(`locals|unsupported elements|unsupported opcode 0x25`)

// FuzzModule varies the whole file. Nothing is run, since a table's size is not the rewriter's to bound.
func FuzzModule(f *testing.F) {
	for _, code := range seeds {
		f.Add(wasmtest.Guest(code))
	}
	f.Fuzz(func(t *testing.T, wasm []byte) {
		code, _, err := rewrite.Module(wasm)
		if err != nil {
			return
		}
		// The output may have too many locals, or what only the rewriter may write about the table.
		if _, memory, err := rewrite.Module(code); len(memory) > 0 || (err != nil && !ownAdditions.MatchString(err.Error())) {
			t.Errorf("the output cannot be read back: %d bytes of data, %v", len(memory), err)
		}
	})
}

func TestMutatedFunctions(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		code := slices.Clone(seeds[random.IntN(len(seeds))])
		code[random.IntN(len(code))] = byte(1 + random.IntN(255))
		checkRewrite(t, wasmtest.Guest(code))
	}
}

func callSlot(slot int32) []byte { return append(wasmtest.Const(slot), 0x11, wasmtest.Tick, 0) }

func TestTheTableIsFilledAsItIsUsed(t *testing.T) {
	// Slot 1 gives 0, slot 2 has another type, and the rest are empty or absent.
	for slot, traps := range map[int32]bool{-1: true, 0: true, 1: false, 2: true, 3: true, 4: true} {
		wasm := wasmtest.Guest(callSlot(slot), callSlot(slot), []byte{0x6a}, wasmtest.Const(7), []byte{0x6a})
		code, _, err := rewrite.Module(wasm)
		if err != nil {
			t.Fatal(err)
		}
		if got, valid, err := execute(t, code, 500); !valid || (err != nil) != traps || (!traps && got != 7) {
			t.Errorf("slot %d: got %d, %v", slot, got, err)
		}
	}
}

// Without this, a cache would keep serving the output of an older rewriter.
func TestVersionFollowsTheOutput(t *testing.T) {
	code, _, err := rewrite.Module(wasmtest.Guest(fill, countTo(1), recurse(1), callSlot(1)))
	if got := fmt.Sprintf("%d %08x", rewrite.Version, crc32.ChecksumIEEE(code)); err != nil || got != "2 771a69f1" {
		t.Errorf("got %q, %v; if the output changed, raise Version and record both here", got, err)
	}
}
