package isolate

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/cordon/cordon/sandbox/internal/memory"
	"github.com/cordon/cordon/sandbox/internal/rewrite"
	"github.com/cordon/cordon/sandbox/internal/wasmtest"
)

// These guests call the host directly, as an interpreter would after its program had corrupted it.
func run(t *testing.T, code ...[]byte) Exit {
	t.Helper()
	wasm, data, err := rewrite.Module(wasmtest.Guest(code...))
	if err != nil {
		t.Fatal(err)
	}
	module, err := Compile(t.Context(), wasm, "")
	if err != nil {
		t.Fatal(err)
	}
	defer module.Close()
	out, err := module.Run(t.Context(), memory.FromBytes(data), Job{Fields: [][]byte{[]byte("abc")}, Timeout: time.Minute, Memory: 3 * pageSize})
	if err != nil {
		t.Fatal(err)
	}
	return out
}

var (
	zero = wasmtest.Const(0)
	drop = []byte{0x1a}
)

func grow(pages int32) []byte { return append(wasmtest.Const(pages), 0x40, 0) }

func TestBadRequestsEndTheCall(t *testing.T) {
	for name, code := range map[string][]byte{
		"an unknown clock":            slices.Concat(wasmtest.Call(wasmtest.Clock, 3), drop),
		"random past memory":          wasmtest.Call(wasmtest.Random, pageSize-1, 2),
		"too much random":             slices.Concat(grow(1), drop, wasmtest.Call(wasmtest.Random, 0, maxRandom+1)),
		"the size of no field":        slices.Concat(wasmtest.Call(wasmtest.Size, 1), drop),
		"a negative field":            wasmtest.Call(wasmtest.Read, -1, 0, 0, 1),
		"a read past the field":       wasmtest.Call(wasmtest.Read, 0, 4, 0, 1),
		"a read into wrapping memory": wasmtest.Call(wasmtest.Read, 0, 0, -1, 2),
		"a write from past memory":    wasmtest.Call(wasmtest.Write, streamResult, 1, pageSize),
		"an unknown stream":           wasmtest.Call(wasmtest.Write, 0, 0, 1),
	} {
		if out := run(t, code, zero); !errors.Is(out.Stopped, errBadRequest) {
			t.Errorf("%s: got %v", name, out.Stopped)
		}
	}
}

func TestALongReadStopsAtTheEndOfItsField(t *testing.T) {
	out := run(t, wasmtest.Call(wasmtest.Read, 0, 1, 2, 100), wasmtest.Call(wasmtest.Write, streamResult, 0, 6), zero)
	if want := wasmtest.Data + "bc\x00\x00"; string(out.Result) != want || out.Stopped != nil {
		t.Errorf("got %q, %v; want %q", out.Result, out.Stopped, want)
	}
}

func TestMemoryGrowsToTheCeilingAndNoFurther(t *testing.T) {
	if out := run(t, grow(2)); out.Status != 1 || out.MemoryRefused {
		t.Errorf("to the ceiling: %+v", out)
	}
	if out := run(t, grow(3)); int32(out.Status) != -1 || !out.MemoryRefused {
		t.Errorf("past the ceiling: %+v", out)
	}
	if out := run(t, wasmtest.Const(pageSize), []byte{0x2d, 0, 0}); out.Stopped == nil {
		t.Error("a load from memory that was reserved but not granted did not trap")
	}
}

func TestAMessageIsCutAtItsLimit(t *testing.T) {
	if out := run(t, wasmtest.Call(wasmtest.Write, streamMessage, 0, pageSize), zero); len(out.Message) != maxMessage || out.Stopped != nil {
		t.Errorf("got %d bytes, %v", len(out.Message), out.Stopped)
	}
}
