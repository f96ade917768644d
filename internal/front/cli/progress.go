package cli

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/run"
)

// progress prints each call of a run once, when it has ended. A program's calls come before it.
type progress struct {
	callList
	calls int // how many are behind us
	turn  int // the last whose remarks were printed

	program string // the last whose start was printed
}

func (a *app) newProgress(r *run.Record) *progress {
	printHeading(a.stderr, r)
	return &progress{callList: callList{screen: a.stderr}}
}

// callList prints calls in order. In a long turn or program it prints the first
// few of each kind, and holds the others back to be counted.
type callList struct {
	screen  *screen
	all     bool
	turn    int
	parent  string
	long    bool
	added   int
	printed map[string]int
	held    []run.CallRecord
}

// kindOf keeps writes apart, so that they are not counted among a program's many reads.
func kindOf(c run.CallRecord) string { return fmt.Sprint(c.Status, " ", c.Effect, " ", c.Tool) }

func (l *callList) add(r *run.Record, c run.CallRecord) {
	if c.Turn != l.turn || c.Parent != l.parent {
		l.flush()
		l.turn, l.parent, l.added, l.printed = c.Turn, c.Parent, 0, map[string]int{}
		l.long = len(where(r.Calls, func(other run.CallRecord) bool { return other.Turn == c.Turn && other.Parent == c.Parent })) > maxListed
	}
	l.added++
	l.long = l.long || l.added > maxListed // a program's list grows while it is printed
	if l.printed[kindOf(c)]++; l.long && !l.all && l.printed[kindOf(c)] > maxAlike {
		l.held = append(l.held, c)
	} else {
		printCall(l.screen, c)
	}
}

func (l *callList) flush() {
	for _, kind := range alike(l.held, kindOf) {
		if c := kind[0]; len(kind) == 1 {
			printCall(l.screen, c)
		} else {
			l.screen.print("  %s  %s  %s  %s\n", faint(fmt.Sprint("+ ", len(kind))), inColourOf(c.Status, fmt.Sprintf("%-9s", c.Status)), text.Cut(c.Tool, 80), faint(idRanges(kind)))
		}
	}
	l.held = nil
}

func printHeading(s *screen, r *run.Record) {
	kind, name := "Run", r.Agent
	if r.DryRun {
		kind = "Dry run"
	} else if r.Plan != "" {
		kind = "Apply"
	}
	if r.AgentVersion > 0 {
		name += fmt.Sprintf(" v%d", r.AgentVersion)
	}
	s.print("%s of %s  %s\n", kind, bold(name), faint(r.ID))
}

// asTheyEnd orders calls so that later ones are only ever added after those that have ended.
func asTheyEnd(calls []run.CallRecord) []run.CallRecord {
	return slices.SortedStableFunc(slices.Values(calls), func(a, b run.CallRecord) int { return run.CompareCallIDs(a.ID, b.ID) })
}

// skipTo leaves out the calls that had ended before the first that is named.
func (p *progress) skipTo(r *run.Record, named func(run.CallRecord) bool) {
	for _, c := range asTheyEnd(r.Calls) {
		if p.turn = c.Turn; named(c) || !c.Status.Ended() {
			return
		}
		p.calls++
	}
}

func (p *progress) show(r *run.Record) {
	for calls := asTheyEnd(r.Calls); p.calls < len(calls); p.calls++ {
		c := calls[p.calls]
		if c.Turn > p.turn {
			p.flush()
			p.turn = c.Turn
			p.remarks(r)
		}
		if c.Parent != "" && c.Parent != p.program {
			p.flush()
			p.program = c.Parent
			p.screen.print("  %s  %s  %s\n", faint(c.Parent), yellow("running  "), "a program, which calls:")
		}
		if !c.Status.Ended() {
			if r.Status == run.Running {
				p.screen.status("  " + c.ID + "  running…")
			} else {
				p.flush()
			}
			return
		}
		p.add(r, c)
	}
	p.flush()
	if r.Status == run.Running && r.Plan == "" {
		p.screen.status("  thinking…")
	}
}

// remarks prints what the model said beside a turn's calls.
func (p *progress) remarks(r *run.Record) {
	for _, reply := range r.Replies {
		if words := strings.Join(strings.Fields(reply.Text), " "); reply.Number == p.turn && words != "" {
			p.screen.print("  %s\n", faint("model: "+text.Cut(words, 200)))
		}
	}
}

func printCall(s *screen, c run.CallRecord) {
	s.print("  %s  %s  %s\n", faint(c.ID), inColourOf(c.Status, fmt.Sprintf("%-9s", c.Status)), describe(c))
	if c.Status != run.CallSucceeded && c.Status != run.CallPreviewed && c.Reason != "" {
		s.block(strings.Repeat(" ", len(c.ID)+15), text.Cut(strings.TrimSpace(c.Reason), 1000))
	}
}

func inColourOf[S run.Status | run.CallStatus](status S, value any) styled {
	switch string(status) {
	case string(run.CallSucceeded):
		return green(value)
	case string(run.CallWaiting), string(run.CallPreviewed), string(run.CallPending), string(run.Running):
		return yellow(value)
	case string(run.CallSkipped), string(run.Cancelled):
		return faint(value)
	default:
		return red(value)
	}
}

// describe is a call in a few words: its tool, where it goes and what came back.
func describe(c run.CallRecord) string {
	words := text.Cut(c.Tool, 80)
	if c.Request != nil {
		words += "  " + text.Cut(target(c.Request), 160)
	} else if c.Tool == agent.CodeExecution {
		var arguments struct{ Language string }
		_ = json.Unmarshal(c.Arguments, &arguments) // large arguments are abridged, and give none
		words += "  " + text.Cut(arguments.Language, 20)
	}
	var result struct {
		Status int
		Result json.RawMessage
	}
	_ = json.Unmarshal(c.Result, &result) // a call that was not made has none
	if result.Status != 0 {
		words += fmt.Sprintf(" → %d", result.Status)
	} else if c.Request == nil && c.Status == run.CallSucceeded && result.Result != nil {
		words += " → " + text.Cut(string(result.Result), 60)
	}
	return strings.TrimSpace(words)
}
