package run

import (
	"crypto/rand"
	"slices"

	"github.com/cordon/cordon/internal/tool"
)

// A program is code that calls tools. It never waits for them: it hands back the
// calls that it needs, those are admitted as a batch, and once they have ended it
// is run again from its start with their results. Each such batch is a round.
const (
	// Every round replays those before it, and every wait is a person's time.
	MaxRounds = 200
	MaxWaits  = 8

	// MaxRunRounds leaves some of the state machine's steps for waits.
	MaxRunRounds = 1000
)

// Program is what a code call keeps from one round to the next.
type Program struct {
	Seed   []byte `json:"seed"` // of all its random numbers
	Rounds int    `json:"rounds,omitempty"`
	Waits  int    `json:"waits,omitempty"` // rounds that asked a person
}

// BeginProgram fixes a program's seed and the time at which it starts.
func (s *State) BeginProgram(c *Call) {
	if c.Program == nil && !c.Status.Ended() {
		c.Program, c.StartedAt = &Program{Seed: make([]byte, 32)}, s.Now
		rand.Read(c.Program.Seed)
		s.touch(c)
	}
}

// Runs reports whether c is code whose next run comes after that many rounds. So a
// late task, which holds the output of an earlier run, changes nothing.
func (s *State) Runs(c *Call, rounds int) bool {
	return c == s.Next() && c.Effect == tool.None && c.Rounds() == rounds
}

// Rounds is how many a call has had.
func (c *Call) Rounds() int {
	if c.Program == nil {
		return 0
	}
	return c.Program.Rounds
}

// AddRound puts the calls that a program waits for before it, so that it goes on once they have ended.
func (s *State) AddRound(program *Call, admitted []*Call) {
	at, calls := slices.Index(s.Calls, program), s.pending(admitted)
	s.Calls, s.place = slices.Insert(s.Calls, at, calls...), nil
	s.admit(calls, admitted)
	s.touch(program)
	s.Run.Rounds++
	program.Program = &Program{program.Program.Seed, program.Program.Rounds + 1, program.Program.Waits}
	if len(BatchOf(calls, calls[0])) > 0 {
		program.Program.Waits++
	}
}

// AddFiles records what a program has saved before it ends.
func (s *State) AddFiles(program *Call, rounds int, saved []Artifact) {
	if s.Runs(program, rounds) {
		program.Result.Files = withFiles(program.Result.Files, saved)
		s.Run.Stored += (&Result{Files: saved}).size()
		s.touch(program)
	}
}

// CallsOf returns those of calls that a program made.
func CallsOf(calls []*Call, program string) []*Call {
	return slices.DeleteFunc(slices.Clone(calls), func(c *Call) bool { return c.Parent != program })
}
