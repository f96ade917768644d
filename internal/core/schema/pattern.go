package schema

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode/utf8"
)

// Seven bytes, x{1000}, compile to a thousand states of some 150 bytes each.
const (
	maxPatternStates = 50_000
	maxSchemaStates  = 250_000 // of all its patterns
)

var (
	errLargePattern = fmt.Errorf("the pattern has more than the limit of %d states: shorten it, or use + in place of counts such as {1,1000}", maxPatternStates)
	errManyPatterns = fmt.Errorf("its patterns have more than the limit of %d states together: use maxLength in place of counts such as {1,1000}", maxSchemaStates)
)

// Pattern is a regular expression that says what its work will cost before
// doing it, in units of about one state at one character. To stop the work,
// spend panics. It is not safe for concurrent use.
type Pattern struct {
	source string
	states int
	spend  func(units int)

	compiled *regexp.Regexp // built on first use, as is program
	program  *syntax.Prog
}

// CheckPattern says why [CompilePattern] would refuse a pattern, or returns nil.
func CheckPattern(source string) error {
	_, err := CompilePattern(source, func(int) {})
	return err
}

// CompilePattern reads a regular expression in Go's syntax.
func CompilePattern(source string, spend func(units int)) (*Pattern, error) {
	const perByte, perState, perWideRange, statesPerTable = 3000, 400, 1_000_000, 100
	// To ignore case, the parser visits each character of a range.
	wideRanges := 0
	if strings.Contains(source, "(?") && (strings.Contains(source, `\x{`) || utf8.RuneCountInString(source) < len(source)) {
		wideRanges = strings.Count(source, "-")
	}
	spend(perByte*len(source) + perWideRange*wideRanges)
	// Those, and Unicode's classes, cost the parser itself as much as many states.
	reading := len(source) + statesPerTable*(wideRanges+strings.Count(source, `\p`)+strings.Count(source, `\P`))
	if reading > maxPatternStates {
		return nil, errLargePattern
	}
	parsed, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return nil, err
	}
	p := &Pattern{source: source, states: max(reading, statesOf(parsed)), spend: spend}
	if p.states > maxPatternStates {
		return nil, errLargePattern
	}
	spend(perState * p.states)
	return p, nil
}

// statesOf is about the length of re's program. The parser keeps nested counts within 1,000.
func statesOf(re *syntax.Regexp) int {
	inside := 0
	for _, sub := range re.Sub {
		inside += statesOf(sub)
	}
	switch re.Op {
	case syntax.OpLiteral:
		return len(re.Rune)
	case syntax.OpRepeat:
		return max(re.Min, re.Max, 1)*inside + max(re.Max-re.Min, 1)
	default:
		return inside + len(re.Sub) + 1
	}
}

func (p *Pattern) String() string { return p.source }

func (p *Pattern) compile() {
	parsed, _ := syntax.Parse(p.source, syntax.Perl) // CompilePattern has read it
	p.program, _ = syntax.Compile(parsed.Simplify()) // which never fails
	p.compiled = regexp.MustCompile(p.source)
}

// MatchString reports whether s holds a match.
func (p *Pattern) MatchString(s string) bool {
	if p.compiled == nil {
		p.compile()
	}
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
