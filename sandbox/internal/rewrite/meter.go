package rewrite

const (
	typeI32      = 0x7f
	typeF64      = 0x7c
	typeFunction = 0x60
	typeEmpty    = 0x40
)

const (
	opUnreachable  = 0x00
	opNop          = 0x01
	opBlock        = 0x02
	opLoop         = 0x03
	opIf           = 0x04
	opElse         = 0x05
	opEnd          = 0x0b
	opBr           = 0x0c
	opBrIf         = 0x0d
	opBrTable      = 0x0e
	opReturn       = 0x0f
	opCall         = 0x10
	opCallIndirect = 0x11
	opDrop         = 0x1a
	opSelect       = 0x1b
	opLocalGet     = 0x20
	opLocalSet     = 0x21
	opLocalTee     = 0x22
	opGlobalGet    = 0x23
	opGlobalSet    = 0x24
	opFirstAccess  = 0x28 // i32.load
	opLastAccess   = 0x3e // i64.store32
	opMemorySize   = 0x3f
	opMemoryGrow   = 0x40
	opI32Const     = 0x41
	opI64Const     = 0x42
	opF32Const     = 0x43
	opF64Const     = 0x44
	opFirstNumeric = 0x45 // i32.eqz
	opI32LtS       = 0x48
	opI32Sub       = 0x6b
	opI32ShrU      = 0x76
	opLastNumeric  = 0xc4 // i64.extend32_s
	opPrefix       = 0xfc

	// After opPrefix.
	opLastTruncSat = 7
	opMemoryCopy   = 10
	opMemoryFill   = 11
)

const (
	// Copying or filling 1<<bulkShift bytes costs as much fuel as one turn of a loop.
	bulkShift = 6

	maxLocals = 50_000
)

// meter returns a function body that spends fuel at the head of each loop, before
// each bulk memory operation and, if it calls any function, on entry.
func (m *module) meter(r *reader, params uint32) []byte {
	// One more local holds the length of a bulk operation, or the slot of an indirect call.
	scratch := uint64(params)
	var groups uint32
	var locals []byte
	r.each(func() {
		mark := r.rest
		scratch += uint64(r.uint())
		r.numberType()
		locals = append(locals, r.since(mark)...)
		groups++
	})
	if scratch > maxLocals {
		r.failf("%d locals, and the limit is %d", scratch, maxLocals)
	}
	head := append(append(appendUint(nil, groups+1), locals...), 1, typeI32)

	one := []byte{opI32Const, 1}
	byLength := append(appendUint([]byte{opLocalGet}, uint32(scratch)), opI32Const, bulkShift, opI32ShrU)

	var code []byte
	var calls bool
	for r.more() {
		mark := r.rest
		op, bulk := m.instruction(r)
		if bulk {
			code = appendUint(append(code, opLocalTee), uint32(scratch))
			code = m.spend(code, byLength)
		}
		if op == opCallIndirect {
			code = m.ensureSlot(code, uint32(scratch))
		}
		code = append(code, r.since(mark)...)
		switch op {
		case opLoop:
			code = m.spend(code, one)
		case opCall, opCallIndirect:
			calls = true
		}
	}
	if calls {
		head = m.spend(head, one)
	}
	return append(head, code...)
}

// spend appends: fuel -= cost; if fuel < 0 { fuel = tick() }.
func (m *module) spend(code, cost []byte) []byte {
	code = appendUint(append(code, opGlobalGet), m.fuel)
	code = append(append(code, cost...), opI32Sub)
	code = appendUint(append(code, opGlobalSet), m.fuel)
	code = appendUint(append(code, opGlobalGet), m.fuel)
	code = append(code, opI32Const, 0, opI32LtS, opIf, typeEmpty)
	code = appendUint(append(code, opCall), m.tick)
	code = appendUint(append(code, opGlobalSet), m.fuel)
	return append(code, opEnd)
}

// instruction consumes one instruction, and says if its work depends on a length.
func (m *module) instruction(r *reader) (op byte, bulk bool) {
	switch op = r.byte(); op {
	case opUnreachable, opNop, opElse, opEnd, opReturn, opDrop, opSelect:
	case opBlock, opLoop, opIf:
		if t := r.byte(); t != typeEmpty && (t < typeF64 || t > typeI32) {
			r.failf("unsupported block type %#x", t)
		}
	case opBr, opBrIf, opLocalGet, opLocalSet, opLocalTee, opMemorySize, opMemoryGrow:
		r.uint()
	case opCall:
		m.functionIndex(r)
	case opBrTable:
		r.each(func() { r.uint() })
		r.uint()
	case opCallIndirect:
		r.uint()
		r.uint()
	case opGlobalGet, opGlobalSet:
		if index := r.uint(); index >= m.fuel {
			r.failf("global %d does not exist", index)
		}
	case opI32Const, opI64Const:
		r.int()
	case opF32Const:
		r.take(4)
	case opF64Const:
		r.take(8)
	case opPrefix:
		return op, prefixed(r)
	default:
		if op >= opFirstAccess && op <= opLastAccess {
			r.uint() // alignment
			r.uint() // offset
		} else if op < opFirstNumeric || op > opLastNumeric {
			r.failf("unsupported opcode %#x", op)
		}
	}
	return op, false
}

func prefixed(r *reader) (bulk bool) {
	switch op := r.uint(); {
	case op == opMemoryCopy:
		r.uint()
		r.uint()
		return true
	case op == opMemoryFill:
		r.uint()
		return true
	case op > opLastTruncSat:
		r.failf("unsupported opcode 0xfc %d", op)
	}
	return false
}
