package schema

import (
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode/utf8"
)

// Pattern is a regular expression that says what its work will cost before
// doing it, in units of about one state at one character. To stop the work,
// spend panics.
type Pattern struct {
	compiled *regexp.Regexp
	program  *syntax.Prog
	spend    func(units int)
}

// CompilePattern reads a regular expression in Go's syntax.
func CompilePattern(source string, spend func(units int)) (*Pattern, error) {
	// Seven bytes, x{1000}, make a thousand states.
	const perByte = 3000
	spend(perByte * len(source))
	// To ignore case, the parser visits each character of a range.
	const perWideRange = 1_000_000
	if strings.Contains(source, "(?") && (strings.Contains(source, `\x{`) || utf8.RuneCountInString(source) < len(source)) {
		spend(perWideRange * strings.Count(source, "-"))
	}
	parsed, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return nil, err
	}
	p := &Pattern{spend: spend}
	if p.program, err = syntax.Compile(parsed.Simplify()); err != nil {
		return nil, err
	}
	p.compiled, err = regexp.Compile(source)
	return p, err
}

func (p *Pattern) String() string { return p.compiled.String() }

// MatchString reports whether s holds a match.
func (p *Pattern) MatchString(s string) bool {
	const small = 512
	if worst := (len(s) + 1) * len(p.program.Inst); worst <= small {
		p.spend(worst)
	} else {
		p.rehearse(s)
	}
	return p.compiled.MatchString(s)
}

// rehearse pays for each state that matching can reach. To assume that it
// reaches them all would refuse ^.{1,1000}$, which is in few at a time.
func (p *Pattern) rehearse(s string) {
	const perState = 3 // once here, and then in a matcher that does more
	p.spend(len(p.program.Inst) / 4)
	anchored := p.program.StartCond()&syntax.EmptyBeginText != 0
	seenAt := make([]int, len(p.program.Inst))
	var now, next []uint32
	for i, r := range s {
		if i == 0 || !anchored {
			now = append(now, uint32(p.program.Start)) //nolint:gosec // an index
		}
		if len(now) == 0 {
			return
		}
		for j := 0; j < len(now); j++ {
			if seenAt[now[j]] == i+1 {
				continue
			}
			seenAt[now[j]] = i + 1
			switch state := &p.program.Inst[now[j]]; state.Op {
			case syntax.InstMatch, syntax.InstFail:
			case syntax.InstAlt, syntax.InstAltMatch:
				now = append(now, state.Out, state.Arg)
			case syntax.InstCapture, syntax.InstEmptyWidth, syntax.InstNop:
				now = append(now, state.Out)
			default:
				if state.MatchRune(r) {
					next = append(next, state.Out)
				}
			}
		}
		p.spend(perState * len(now))
		now, next = next, now[:0]
	}
}
