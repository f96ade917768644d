package loop

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/provider"
	"github.com/cordon/cordon/internal/tool/code"
)

// inRounds is a program for replay: its code is the list of what each round asks.
func inRounds(rounds ...[]provider.ToolUse) provider.ToolUse {
	asked := make([][]code.Asked, len(rounds))
	for i, round := range rounds {
		for _, c := range round {
			asked[i] = append(asked[i], code.Asked{Tool: c.Name, Arguments: json.RawMessage(c.Arguments)})
		}
	}
	return javascript(string(run.JSON(asked)))
}

func together(list ...provider.ToolUse) []provider.ToolUse { return list }

// replay is as strict as the sandbox: the journal must hold what was asked, even
// after an edit, and how each call ended.
func (tr *trial) replay(data []byte) code.Output {
	var job code.Job
	var rounds [][]code.Asked
	ended := code.Output{Result: json.RawMessage("11")}
	if json.Unmarshal(data, &job) != nil || json.Unmarshal([]byte(job.Code), &rounds) != nil {
		return ended // a script
	}
	for i, round := range job.Journal {
		if i >= len(rounds) || len(round.Answers) != len(rounds[i]) {
			tr.Errorf("round %d of the journal has %d answers", i+1, len(round.Answers))
			return ended
		}
		for j, a := range round.Answers {
			c, err := tr.ledger.Call(ctx, tr.id, a.ID)
			if err != nil || !c.Status.Ended() || a.Status != string(c.Status) || !bytes.Equal(a.Arguments, rounds[i][j].Arguments) {
				tr.Errorf("the journal has %s as %s, with %s: %v", a.ID, a.Status, a.Arguments, err)
			}
		}
	}
	if len(job.Journal) == len(rounds) {
		return ended
	}
	return code.Output{Calls: rounds[len(job.Journal)]}
}

var programScenarios = []scenario{{
	name: "a program that reads, and waits twice",
	turns: [][]provider.ToolUse{{inRounds(
		together(get("/t1c1.1"), get("/t1c1.2")),
		together(pays("t1c1.3", 1, 0), pays("t1c1.4", 1, 0), paysKeyed("t1c1.5")),
		together(pays("t1c1.6", 1, 0)),
	), get("/t1c2")}},
	moves: []move{
		{on: "t1c1.5", decision: run.Approve},
		{on: "t1c1r2", round: []string{"t1c1.3", "t1c1.4", "t1c1.5"}, decision: run.Approve, except: []string{"t1c1.4"}},
	},
	calm: "succeeded succeeded succeeded succeeded rejected succeeded expired succeeded",
}, {
	// The second round fits the limit only if the model's write has not been edited.
	name: "rounds that race edits",
	turns: [][]provider.ToolUse{{
		inRounds(together(pays("t1c1.1", 100, 0)), together(pays("t1c1.2", 400, 0))),
		pays("t1c2", 100, 0),
	}},
	moves: []move{
		{on: "t1c1.1", decision: run.Approve, edit: 200},
		{on: "t1c1r2", round: []string{"t1c1.2"}, decision: run.Approve},
		{on: "t1c2", decision: run.Approve, edit: 700},
	},
	quiet: true,
}}

// tryProgram is try for an agent whose code may call its tools. Format 1 has no programs.
func (r rig) tryProgram(t *testing.T, s scenario, seed uint64, test func(*trial)) {
	r.try(t, current, s, seed, func(tr *trial) {
		more := crashAgent
		if s.quiet {
			more = append(more[:3:3], "approvals: {expires_in: 1h}")
		}
		tr.pushCallable("payments, keyed", more...)
		test(tr)
	})
}

func TestOneFaultAtEachPointOfAProgram(t *testing.T) {
	rig, tried := newRig(t), 0
	for _, s := range programScenarios {
		points := 0
		rig.tryProgram(t, s, 0, func(tr *trial) { points = tr.playCalm(current) })
		for n := range points * int(faultKinds-1) {
			point, f := 1+n/int(faultKinds-1), fails+fault(n)%(faultKinds-1)
			if !*everyPoint && n%101 != 50 {
				continue
			}
			tried++
			rig.tryProgram(t, s, 0, func(tr *trial) {
				tr.choose = func(at int) fault {
					if at == point {
						return f
					}
					return none
				}
				if r := tr.play(); r.Status != run.Succeeded || r.Calls[0].Status != run.CallSucceeded {
					tr.Errorf("fault %d at point %d ended the run %s, and its program %s", f, point, r.Status, r.Calls[0].Status)
				}
			})
		}
	}
	t.Logf("%d schedules with one fault", tried)
}

func TestFaultsAtRandomInAProgram(t *testing.T) {
	rig, endings := newRig(t), map[run.CallStatus]int{}
	for seed := range *schedules / 4 {
		rig.tryProgram(t, programScenarios[seed%len(programScenarios)], uint64(seed), func(tr *trial) {
			tr.cancels = seed%5 == 4
			tr.atRate(0.02 + 0.2*tr.random.Float64())
			if r := tr.play(); len(r.Calls) > 0 {
				endings[r.Calls[0].Status]++
			}
		})
	}
	t.Logf("%d random schedules; programs %v", *schedules/4, endings)
}
