package rewrite

// wazero allocates for each element of the function table in each instance. An interpreter
// has thousands, and a short call uses few. So the table starts empty, and an indirect call
// that finds its slot empty first calls one added function, fill, which sets it.

const (
	opTableGet  = 0x25
	opTableSet  = 0x26
	opRefIsNull = 0xd1
	opRefFunc   = 0xd2

	segmentActive   = 0
	segmentDeclared = 3 // its functions may be named by ref.func, and it sets nothing
)

// extend returns a vector with one more item.
func extend(vector, item []byte) []byte {
	r := &reader{rest: vector}
	out := appendUint(nil, r.uint()+1)
	return append(append(out, r.rest...), item...)
}

// fillIndex is just past the module's own functions.
func (m *module) fillIndex() uint32 { return m.imports + uint32(len(m.functions)) }

// deferElements takes the one segment that a linker writes, and returns a section that only declares it.
func (m *module) deferElements(r *reader) []byte {
	if r.uint() != 1 || r.uint() != segmentActive {
		r.failf("unsupported elements")
	}
	m.firstSlot = uint32(r.constant())
	mark := r.rest
	r.each(func() { m.slots = append(m.slots, m.functionIndex(r)) })
	return append([]byte{1, segmentDeclared, 0}, r.since(mark)...)
}

func (m *module) functionIndex(r *reader) uint32 {
	index := r.uint()
	if index >= m.fillIndex() {
		r.failf("function %d does not exist", index)
	}
	return index
}

// ensureSlot appends, for the slot on the stack: if table[slot] == null { fill(slot) }.
func (m *module) ensureSlot(code []byte, scratch uint32) []byte {
	code = append(appendUint(append(code, opLocalTee), scratch), opTableGet, 0, opRefIsNull, opIf, typeEmpty)
	code = appendUint(append(code, opLocalGet), scratch)
	code = append(appendUint(append(code, opCall), m.fillIndex()), opEnd)
	return appendUint(append(code, opLocalGet), scratch)
}

// fillBody returns a switch with one case for each slot. It leaves any other slot empty, so that the call traps.
func (m *module) fillBody() []byte {
	code := []byte{0} // no locals
	for range m.slots {
		code = append(code, opBlock, typeEmpty)
	}
	first := m.firstSlot
	code = append(code, opLocalGet, 0, opI32Const, byte(first)|0x80, byte(first>>7)|0x80, byte(first>>14)|0x80, byte(first>>21)|0x80, byte(int32(first)>>28)&0x7f)
	code = appendUint(append(code, opI32Sub, opBrTable), uint32(len(m.slots)))
	for depth := range len(m.slots) + 1 {
		code = appendUint(code, uint32(depth))
	}
	for _, function := range m.slots {
		code = appendUint(append(code, opEnd, opLocalGet, 0, opRefFunc), function)
		code = append(code, opTableSet, 0, opReturn)
	}
	return append(code, opEnd)
}
