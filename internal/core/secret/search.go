package secret

// A searcher finds many needles in one pass, whatever the text, by the method
// of Aho and Corasick. A form turns + into a space and back, so here the two
// are one character.
type searcher struct {
	states []state // a tree of the needles' prefixes; 0 is the empty one
	starts [256]int32
	pairs  [256][4]uint64 // the first two bytes of each needle, to pass quickly over other text
}

type state struct {
	char           byte
	child, sibling int32
	fallback       int32 // the longest suffix that is also a state
	found          int32 // the length of the longest needle that ends here
}

func plusAsSpace(c byte) byte {
	if c == '+' {
		return ' '
	}
	return c
}

func newSearcher(needles []string) *searcher {
	s := &searcher{states: make([]state, 1)}
	for _, needle := range needles {
		s.add(needle)
	}
	for queue := []int32{0}; len(queue) > 0; queue = queue[1:] {
		parent := queue[0]
		for at := s.states[parent].child; at != 0; at = s.states[at].sibling {
			if here := &s.states[at]; parent != 0 {
				here.fallback = s.step(s.states[parent].fallback, here.char)
				here.found = max(here.found, s.states[here.fallback].found)
			}
			queue = append(queue, at)
		}
	}
	return s
}

//nolint:gosec // a secret is far shorter than 2 GB
func (s *searcher) add(needle string) {
	var at int32
	for i := range len(needle) {
		c := plusAsSpace(needle[i])
		next := s.child(at, c)
		if next == 0 {
			next = int32(len(s.states))
			s.states = append(s.states, state{char: c, sibling: s.states[at].child})
			s.states[at].child = next
		}
		if at = next; i == 0 {
			s.starts[c] = at
		}
	}
	s.states[at].found = int32(len(needle))
	for second := range 256 {
		if len(needle) == 1 || plusAsSpace(byte(second)) == plusAsSpace(needle[1]) {
			s.pairs[plusAsSpace(needle[0])][second/64] |= 1 << (second % 64)
		}
	}
}

func (s *searcher) child(of int32, c byte) int32 {
	at := s.states[of].child
	for at != 0 && s.states[at].char != c {
		at = s.states[at].sibling
	}
	return at
}

func (s *searcher) step(at int32, c byte) int32 {
	for ; at != 0; at = s.states[at].fallback {
		if next := s.child(at, c); next != 0 {
			return next
		}
	}
	return s.starts[c]
}

func (s *searcher) search(data []byte) marks {
	found := marks{size: len(data)}
	var at int32
	var run span // the latest marks, which need not be made again
	for i, c := range data {
		c = plusAsSpace(c)
		if at == 0 && i+1 < len(data) && s.pairs[c][data[i+1]/64]&(1<<(data[i+1]%64)) == 0 {
			continue
		}
		at = s.step(at, c)
		if start := i + 1 - int(s.states[at].found); start <= i {
			if start > run.end {
				run = span{start, start}
			}
			found.add(start, run.start)
			found.add(run.end, i+1)
			run = span{min(start, run.start), i + 1}
		}
	}
	return found
}
