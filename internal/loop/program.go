package loop

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/gate"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/code"
)

// answerBytes is what a call adds to a journal at the least, beside its arguments.
const answerBytes = 256

// callable names the tools that a code call's entry lists, as the model knows them.
func (s *sender) callable(c *run.Call) (names []string) {
	spec, _, _ := s.setup.Tool(c.Tool)
	for _, def := range s.setup.Definitions {
		if slices.Contains(spec.Tools, def.Tool) {
			names = append(names, def.Name)
		}
	}
	return names
}

// turn returns copies of the head and of the calls, as they were last read or changed.
func (s *sender) turn(ctx context.Context) (head run.Run, calls []*run.Call, err error) {
	err = s.handle.Look(ctx, func(state *run.State) {
		head = *state.Run
		for _, c := range state.Calls {
			calls = append(calls, new(*c))
		}
	})
	return head, calls, err
}

func journalBytes(made []*run.Call) (size int) {
	for _, c := range made {
		size += answerBytes + c.Written().Size + len(c.Reason) + c.Result.Envelope.Size
		for _, member := range c.Result.Members() {
			size += member.Size
		}
	}
	return size
}

// addJournal makes a job a program's: it adds the results of its rounds so far.
func (s *sender) addJournal(ctx context.Context, job *code.Job, program *run.Call) (problem string, err error) {
	_, calls, err := s.turn(ctx)
	made := run.CallsOf(calls, program.ID)
	if problem = s.checkJournal(program, job.Language, journalBytes(made)); problem != "" || err != nil {
		return problem, err
	}
	job.Seed, job.Start, job.Journal = program.Program.Seed, program.StartedAt, make([]code.Round, program.Rounds())
	for _, c := range made {
		answer := code.Answer{ID: c.ID, Tool: c.Tool, Status: string(c.Status), Reason: c.Reason, Members: c.Result.Members()}
		if !c.Scrubbed {
			answer.Arguments, err = s.Ledger.Load(ctx, c.Written())
		}
		if err == nil {
			answer.Envelope, err = s.Ledger.Load(ctx, c.Result.Envelope)
		}
		if err != nil {
			return "", err
		}
		round := &job.Journal[c.Round-1]
		if round.Answers = append(round.Answers, answer); c.EndedAt.After(round.Time) {
			round.Time = c.EndedAt
		}
	}
	return "", nil
}

func (s *sender) checkJournal(program *run.Call, language string, size int) (problem string) {
	_, def, _ := s.setup.Tool(program.Tool)
	if most := code.JournalBytes(def, language); size > most {
		return fmt.Sprintf("Its calls and their results come to %d bytes, and a %s program can hold %d. Ask for less, or split the work between programs.", size, language, most)
	}
	return ""
}

// addFiles keeps what a program has saved since its last round, which its next calls may name.
func (s *sender) addFiles(ctx context.Context, program *run.Call, files []tool.File) (problem string, err error) {
	if len(files) == 0 {
		return "", nil
	}
	if bad := checkNames(files); bad != nil {
		return "Its files were not saved, and its latest calls not sent: " + bad.Error() + ".", nil //nolint:nilerr // the problem is the program's
	}
	outcome := s.withinQuota(true, tool.Outcome{Status: tool.Succeeded, Files: files})
	if outcome.Status != tool.Succeeded {
		return outcome.Reason + " None of its latest calls was sent.", nil
	}
	kept, err := s.keep(ctx, outcome)
	if err != nil {
		return "", err
	}
	return "", s.handle.Update(ctx, func(state *run.State) error {
		state.AddFiles(state.Call(program.ID), program.Rounds(), kept.Result.Files)
		return nil
	})
}

var errMovedOn = errors.New("a call of the turn was edited meanwhile")

// addRound admits the calls that a program waits for, or says why it must end
// instead. They are the guest's word: whatever it was told it may do is checked here.
func (s *sender) addRound(ctx context.Context, program *run.Call, asked []code.Asked) (problem string, err error) {
	head, calls, err := s.turn(ctx)
	if err != nil {
		return "", err
	}
	arguments, err := s.codeArguments(ctx, program)
	if err != nil {
		return "", err
	}
	made, callable := run.CallsOf(calls, program.ID), s.callable(program)
	written := 0
	for _, a := range asked {
		written += len(a.Arguments)
	}
	switch left := s.setup.Agent.CallLimit() - head.CallsMade; {
	case program.Program == nil:
		return "This code may call no tools.", nil
	case program.Rounds() >= run.MaxRounds:
		return fmt.Sprintf("It has waited for results %d times, which is the limit. Start calls together, or ask for larger pages.", run.MaxRounds), nil
	case len(asked) > left:
		return fmt.Sprintf("It started %d calls, and the run has %d left (max_calls). None of those was sent.", len(asked), max(left, 0)), nil
	case head.Rounds >= run.MaxRunRounds:
		return "", s.handle.Update(ctx, func(state *run.State) error {
			state.Stop(run.Failure("step_limit", fmt.Sprintf("Its programs have waited for results %d times, which is the limit. Ask for less.", run.MaxRunRounds)))
			return nil
		})
	}
	if problem := s.checkJournal(program, arguments.Language, journalBytes(made)+len(asked)*answerBytes+written); problem != "" {
		return problem + " None of its latest calls was sent.", nil
	}
	// The gate stores arguments even if it refuses their call.
	if full := head.CheckRoom(written, 0); full != nil {
		return "None of its latest calls was sent: " + full.Error() + ".", nil //nolint:nilerr // the problem is the program's
	}

	drafts := make([]gate.Draft, len(asked))
	for i, a := range asked {
		c := run.Call{
			ID: run.ChildID(program.ID, len(made)+i+1), Turn: program.Turn, Parent: program.ID, Round: program.Rounds() + 1,
			Tool: text.Cut(a.Tool, 128), Effect: tool.None, Status: run.CallPending, Scrubbed: a.Scrubbed,
		}
		if !slices.Contains(callable, a.Tool) {
			c.Status, c.Reason = run.CallInvalid, "Not run: code may not call this tool."
		} else if a.Scrubbed {
			c.Status, c.Reason = run.CallInvalid, "Not run: its arguments hold one of the code's secrets, which must not leave the sandbox."
		}
		drafts[i] = gate.Draft{Call: c, Written: append([]byte{}, a.Arguments...)}
	}
	// Rules see all of the turn: the model's later calls were admitted before these.
	admitted, err := s.gate().Admit(ctx, gate.Origin{Run: &head, Setup: s.setup, Turn: program.Turn, Before: calls}, drafts)
	if err != nil {
		return "", err
	}
	if program.Program.Waits >= run.MaxWaits && slices.ContainsFunc(admitted, func(c *run.Call) bool { return !c.Status.Ended() && c.Verdict.Asks() }) {
		return fmt.Sprintf("It has waited for a person %d times, which is the limit, and its latest calls were not sent. "+
			"Start the writes together, with Promise.all or asyncio.gather, so that they are approved at once.", run.MaxWaits), nil
	}
	judgedOn := run.DigestOf(calls)
	err = s.handle.Update(ctx, func(state *run.State) error {
		if c := state.Call(program.ID); !state.Runs(c, program.Rounds()) {
			return nil
		} else if run.DigestOf(state.Calls) != judgedOn {
			return errMovedOn
		} else {
			state.AddRound(c, admitted)
		}
		return nil
	})
	if errors.Is(err, errMovedOn) {
		return s.addRound(ctx, program, asked) // each call can be edited only once
	}
	return "", err
}

// tally is the runtime's own account of a program's calls, which code cannot hide from the model.
type tally struct {
	Reads        map[run.CallStatus]int `json:"reads,omitempty"`
	Writes       map[run.CallStatus]int `json:"writes,omitempty"`
	Edited       []string               `json:"edited_by_the_approver,omitempty"`
	NotSucceeded []string               `json:"first_that_did_not_succeed,omitempty"`
}

func tallyOf(made []*run.Call) *tally {
	const listed = 5
	if len(made) == 0 {
		return nil
	}
	t := &tally{Reads: map[run.CallStatus]int{}, Writes: map[run.CallStatus]int{}}
	for _, c := range made {
		if c.Effect == tool.Read {
			t.Reads[c.Status]++
		} else {
			t.Writes[c.Status]++ // and whatever could not be told from one
		}
		if c.Approval != nil && c.Approval.Replaced != "" && len(t.Edited) < listed {
			t.Edited = append(t.Edited, text.Cut(fmt.Sprintf("%s became %s %s %s", c.ID, c.Shown.Method, c.Shown.URL, c.Shown.Body), 1000))
		}
		if c.Status != run.CallSucceeded && c.Status != run.CallPreviewed && len(t.NotSucceeded) < listed {
			t.NotSucceeded = append(t.NotSucceeded, text.Cut(fmt.Sprintf("%s %s %s: %s", c.ID, c.Tool, c.Status, c.Reason), 500))
		}
	}
	return t
}
