// Package wasmtest assembles very small guests for tests.
package wasmtest

import (
	"encoding/binary"
	"slices"
)

// The indexes of the functions in a Guest.
const (
	Tick = iota
	Clock
	Sleep
	Random
	Size
	Read
	Write
	Exit
	Boot
	Run
)

// Data is at address 0 of a Guest's one page of memory.
const Data = "42"

// Guest returns a module that imports every host function and has one global. Its table has
// four slots, with Boot in 1 and Exit in 2. Its export "boot" returns 0.
// Its export "run" has one local and the given code, which must leave an i32.
func Guest(code ...[]byte) []byte {
	const i32, i64 = 0x7f, 0x7e
	var types, imports [][]byte
	for i, f := range []struct {
		name            string
		params, results []byte
	}{
		{"tick", nil, []byte{i32}}, {"clock", []byte{i32}, []byte{i64}}, {"sleep", []byte{i64}, nil},
		{"random", []byte{i32, i32}, nil}, {"size", []byte{i32}, []byte{i32}}, {"read", []byte{i32, i32, i32, i32}, nil},
		{"write", []byte{i32, i32, i32}, nil}, {"exit", nil, nil},
	} {
		types = append(types, slices.Concat([]byte{0x60}, sized(f.params), sized(f.results)))
		imports = append(imports, slices.Concat(sized([]byte("cordon")), sized([]byte(f.name)), []byte{0, byte(i)}))
	}
	return slices.Concat(
		[]byte("\x00asm\x01\x00\x00\x00"),
		Section(1, types...),
		Section(2, imports...),
		Section(3, []byte{Tick}, []byte{Tick}), // both have tick's type
		Section(4, []byte{0x70, 0, 4}),
		Section(5, []byte{0, 1}),
		Section(6, []byte{i32, 1, 0x41, 0, 0x0b}),
		Section(7, append(sized([]byte("boot")), 0, Boot), append(sized([]byte("run")), 0, Run)),
		Section(9, []byte{0, 0x41, 1, 0x0b, 2, Boot, Exit}),
		Section(10, sized([]byte{0, 0x41, 0, 0x0b}), sized(slices.Concat([]byte{1, 1, i32}, slices.Concat(code...), []byte{0x0b}))),
		Section(11, append([]byte{0, 0x41, 0, 0x0b}, sized([]byte(Data))...)),
	)
}

// Section returns a section that is a vector of items.
func Section(id byte, items ...[]byte) []byte {
	return append([]byte{id}, sized(append(binary.AppendUvarint(nil, uint64(len(items))), slices.Concat(items...)...))...)
}

// Const returns code that pushes each value as an i32.
func Const(values ...int32) (code []byte) {
	for _, v := range values {
		code = append(code, 0x41, byte(v)|0x80, byte(v>>7)|0x80, byte(v>>14)|0x80, byte(v>>21)|0x80, byte(v>>28)&0x7f)
	}
	return code
}

// Call returns code that calls a function.
func Call(function byte, arguments ...int32) []byte {
	return append(Const(arguments...), 0x10, function)
}

func sized(b []byte) []byte { return append(binary.AppendUvarint(nil, uint64(len(b))), b...) }
