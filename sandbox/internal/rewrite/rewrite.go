// Package rewrite makes a WebAssembly module stoppable and ready for snapshots.
//
// Compiled WebAssembly cannot be interrupted, and wazero's own checks slow an
// interpreter several times over. So Module adds a fuel counter, which the
// module's own instructions cannot name, and spends it wherever work can repeat.
// When it runs out the module calls its import cordon.tick, which returns more
// fuel or ends the call.
//
// It also puts off filling the function table, which would slow each instantiation.
//
// It knows only the instructions that the guests use, and refuses all others.
package rewrite

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
)

// Version is part of the name of cached code. Raise it when the output changes.
const Version = 2

const (
	header = "\x00asm\x01\x00\x00\x00"

	// maxData bounds the memory image that a module's data may describe.
	maxData = 32 << 20
)

const (
	sectionCustom    = 0
	sectionType      = 1
	sectionImport    = 2
	sectionFunction  = 3
	sectionTable     = 4
	sectionMemory    = 5
	sectionGlobal    = 6
	sectionExport    = 7
	sectionElement   = 9
	sectionCode      = 10
	sectionData      = 11
	sectionDataCount = 12
)

// module is what the earlier sections say about the code section.
type module struct {
	params    []uint32 // the number of parameters of each type
	functions []uint32 // the number of parameters of each defined function
	imports   uint32
	firstSlot uint32   // of the table
	slots     []uint32 // the function in each slot from there on
	tick      uint32   // function index
	hasTick   bool
	fuel      uint32 // global index, just past the module's own
	hasFuel   bool
	memory    []byte
}

// Module returns wasm with the fuel counter added and its data taken out, and
// the memory that the data described. Left in, the data would overwrite a
// snapshot at each instantiation.
func Module(wasm []byte) (code, memory []byte, err error) {
	body, ok := bytes.CutPrefix(wasm, []byte(header))
	if !ok {
		return nil, nil, errors.New("rewrite: not a WebAssembly module")
	}
	var m module
	var seen [256]bool
	code = append(make([]byte, 0, len(wasm)+len(wasm)/4), header...)
	for r := (&reader{rest: body}); r.more(); {
		id, content := r.byte(), r.sized()
		s := &reader{rest: content, err: r.err}
		if seen[id] && id != sectionCustom {
			s.failf("it appears twice")
		}
		seen[id] = true
		content = m.section(id, s)
		if s.err != nil {
			return nil, nil, fmt.Errorf("rewrite: section %d: %w", id, s.err)
		}
		if content != nil {
			code = appendSized(append(code, id), content)
		}
	}
	return code, m.memory, nil
}

// section returns a section's new content, or nil to drop it.
func (m *module) section(id byte, r *reader) []byte {
	content := r.rest
	switch id {
	case sectionCustom, sectionDataCount:
		return nil
	case sectionTable, sectionMemory, sectionExport:
		return content
	case sectionType:
		r.each(func() { m.readType(r) })
		content = extend(content, []byte{typeFunction, 1, typeI32, 0}) // fill's
	case sectionImport:
		m.readImports(r)
	case sectionFunction:
		r.each(func() { m.readFunction(r) })
		content = extend(content, appendUint(nil, uint32(len(m.params))))
	case sectionElement:
		content = m.deferElements(r)
	case sectionGlobal:
		content = m.addFuel(r)
	case sectionCode:
		content = m.meterAll(r)
	case sectionData:
		r.each(func() { m.readData(r) })
		content = nil
	default:
		r.failf("unsupported section")
	}
	if r.more() {
		r.failf("%d bytes are left over", len(r.rest))
	}
	return content
}

func (m *module) readType(r *reader) {
	if form := r.byte(); form != typeFunction {
		r.failf("unsupported type %#x", form)
	}
	var params uint32
	r.each(func() { r.numberType(); params++ })
	r.each(r.numberType)
	m.params = append(m.params, params)
}

func (m *module) readImports(r *reader) {
	r.each(func() {
		from, name := string(r.sized()), string(r.sized())
		if kind := r.byte(); kind != 0 {
			r.failf("import %q is not a function", name)
		}
		r.uint()
		if from == "cordon" && name == "tick" {
			m.tick, m.hasTick = m.imports, true
		}
		m.imports++
	})
}

func (m *module) readFunction(r *reader) {
	index := r.uint()
	if uint64(index) >= uint64(len(m.params)) {
		r.failf("type %d does not exist", index)
		return
	}
	m.functions = append(m.functions, m.params[index])
}

func (m *module) addFuel(r *reader) []byte {
	var globals []byte
	r.each(func() {
		mark := r.rest
		r.numberType()
		r.byte() // mutability
		r.constant()
		globals = append(globals, r.since(mark)...)
		m.fuel++
	})
	m.hasFuel = true
	out := append(appendUint(nil, m.fuel+1), globals...)
	return append(out, typeI32, 1, opI32Const, 0, opEnd)
}

func (m *module) meterAll(r *reader) []byte {
	if !m.hasTick || !m.hasFuel {
		r.failf("the module needs an import cordon.tick and a global section")
	}
	if n := r.uint(); uint64(n) != uint64(len(m.functions)) {
		r.failf("%d bodies for %d functions", n, len(m.functions))
	}
	out := appendUint(nil, uint32(len(m.functions))+1)
	for i, params := range m.functions {
		body := &reader{rest: r.sized()}
		out = appendSized(out, m.meter(body, params))
		if body.err != nil {
			r.failf("function %d: %w", i, body.err)
			break
		}
	}
	return appendSized(out, m.fillBody())
}

func (m *module) readData(r *reader) {
	if mode := r.uint(); mode != 0 {
		r.failf("unsupported data mode %d", mode)
	}
	offset, data := r.constant(), r.sized()
	if offset < 0 || offset > maxData-int64(len(data)) {
		r.failf("data at %d is outside the first %d bytes", offset, maxData)
		return
	}
	if missing := int(offset) + len(data) - len(m.memory); missing > 0 {
		m.memory = append(m.memory, make([]byte, missing)...)
	}
	copy(m.memory[offset:], data)
}

func appendUint(b []byte, n uint32) []byte { return binary.AppendUvarint(b, uint64(n)) }

func appendSized(b, content []byte) []byte {
	return append(appendUint(b, uint32(len(content))), content...)
}
