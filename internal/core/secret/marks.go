package secret

import (
	"iter"
	"math/bits"
)

// span is the bytes from start up to end.
type span struct{ start, end int }

// marks has a bit for each byte of a text, so that its size does not depend on
// how much is marked. It takes no memory until something is.
type marks struct {
	size  int
	words []uint64
}

func (m *marks) empty() bool { return m.words == nil }

func (m *marks) has(i int) bool { return i>>6 < len(m.words) && m.words[i>>6]>>(i&63)&1 != 0 }

func (m *marks) add(start, end int) {
	for start < end {
		if m.words == nil {
			m.words = make([]uint64, m.size/64+1)
		}
		n := min(end-start, 64-start&63)
		m.words[start>>6] |= ^uint64(0) >> (64 - n) << (start & 63)
		start += n
	}
}

// next returns the first position from i on that is marked, or that is not.
// If there is none, it returns the size.
func (m *marks) next(i int, marked bool) int {
	for ; i>>6 < len(m.words); i = (i | 63) + 1 {
		word := m.words[i>>6]
		if !marked {
			word = ^word
		}
		if word >>= i & 63; word != 0 {
			return i + bits.TrailingZeros64(word)
		}
	}
	if marked {
		return m.size
	}
	return i
}

// spans yields each run of marks. Secrets that overlap are one run, so that
// removing one leaves no piece of the other.
func (m *marks) spans() iter.Seq[span] {
	return func(yield func(span) bool) {
		for start := m.next(0, true); start < m.size; {
			end := m.next(start, false)
			if !yield(span{start, end}) {
				return
			}
			start = m.next(end, true)
		}
	}
}
