package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/store"
	"github.com/cordon/cordon/internal/tool"
)

func runKey(id, sort string) store.Key { return store.Key{Partition: "run/" + id, Sort: sort} }

func turnSort(kind string, turn int) string { return fmt.Sprintf("%s/%02d", kind, turn) }

func callSort(id string) string {
	turn, position, _ := run.ParseCallID(id)
	return fmt.Sprintf("call/%02d/%02d", turn, position)
}

// Run returns a run's head.
func (l *Ledger) Run(ctx context.Context, id string) (*run.Run, error) {
	r, version, err := get[run.Run](ctx, l, runKey(id, "head"))
	if err != nil {
		return nil, err
	}
	r.Revision = version
	return r, nil
}

// Setup returns what a run began with.
func (l *Ledger) Setup(ctx context.Context, id string) (*run.Setup, error) {
	setup, _, err := get[run.Setup](ctx, l, runKey(id, "setup"))
	return setup, err
}

// Call returns one call.
func (l *Ledger) Call(ctx context.Context, id, call string) (*run.Call, error) {
	c, _, err := get[run.Call](ctx, l, runKey(id, callSort(call)))
	return c, err
}

// Artifact returns what an id such as t1c1 names, or else the problem in words for the model.
func (l *Ledger) Artifact(ctx context.Context, runID, id string) (artifact *run.Artifact, problem, err error) {
	_, callID, field := run.ParseArtifactID(id)
	c, err := l.Call(ctx, runID, callID)
	switch {
	case errors.Is(err, store.ErrNotFound), err == nil && !c.Status.Ended():
		return nil, fmt.Errorf("%.80q is not an earlier call: use an id that a result gave you", id), nil
	case err != nil:
		return nil, nil, err
	}
	if artifact = c.Result.Member(field); artifact == nil {
		problem = fmt.Errorf("call %s ended %s, and left no artifact %.80q", callID, c.Status, id)
	}
	return artifact, problem, nil
}

// Calls returns a run's calls in order.
func (l *Ledger) Calls(ctx context.Context, id string) ([]*run.Call, error) {
	return list[run.Call](ctx, l, "run/"+id, "call/")
}

// TurnCalls returns one turn's calls in order.
func (l *Ledger) TurnCalls(ctx context.Context, id string, turn int) ([]*run.Call, error) {
	if turn == 0 {
		return nil, nil
	}
	return list[run.Call](ctx, l, "run/"+id, turnSort("call", turn))
}

// Turn returns one model reply.
func (l *Ledger) Turn(ctx context.Context, id string, turn int) (*run.Turn, error) {
	t, _, err := get[run.Turn](ctx, l, runKey(id, turnSort("turn", turn)))
	return t, err
}

// Transcript returns the conversation with the model.
func (l *Ledger) Transcript(ctx context.Context, id string) ([]*run.Exchange, error) {
	return list[run.Exchange](ctx, l, "run/"+id, "exchange/")
}

// EventLines returns a run's evidence, without its seal.
func (l *Ledger) EventLines(ctx context.Context, id string) ([]string, error) {
	batches, err := list[[]string](ctx, l, "run/"+id, "event/")
	var lines []string
	for _, batch := range batches {
		lines = append(lines, *batch...)
	}
	return lines, err
}

// Request returns a call's prepared request, checked against its digest.
func (l *Ledger) Request(ctx context.Context, p *run.Prepared) (tool.Request, error) {
	var req tool.Request
	data, err := l.Load(ctx, p.Request)
	if err != nil {
		return req, err
	}
	return req, json.Unmarshal(data, &req)
}

// State returns a run with its latest turn's calls, and any others named.
func (l *Ledger) State(ctx context.Context, id string, also ...string) (*run.State, error) {
	s, err := l.latest(ctx, id)
	if err != nil {
		return nil, err
	}
	for _, call := range also {
		if s.Call(call) == nil {
			c, err := l.Call(ctx, id, call)
			if err != nil {
				return nil, err
			}
			s.Calls = slices.Insert(s.Calls, 0, c)
		}
	}
	s.Now = l.Now()
	return s, nil
}

// latest reads the head and the latest turn's calls until they belong together.
func (l *Ledger) latest(ctx context.Context, id string) (*run.State, error) {
	for try := 1; try <= maxConflicts; try++ {
		r, err := l.Run(ctx, id)
		if err != nil {
			return nil, err
		}
		s := &run.State{Run: r}
		if s.Calls, err = l.TurnCalls(ctx, id, r.Turn); err != nil {
			return nil, err
		}
		if callSaves(s) == r.CallSaves {
			return s, nil
		}
		pause(try)
	}
	return nil, fmt.Errorf("reading run %s: its calls do not match its head: the record is damaged", id)
}

// Record returns a run as the API shows it. Approval links are left out unless
// linkBase is set.
func (l *Ledger) Record(ctx context.Context, id, linkBase string) (*run.Record, error) {
	// The parts are separate reads. If the head is the same after them, they
	// belong together. A run that never stands still is shown as it was read.
	const rereads = 5
	r, err := l.Run(ctx, id)
	for try := 0; err == nil; try++ {
		var record *run.Record
		if record, err = l.assemble(ctx, r, linkBase); err != nil {
			break
		}
		if r, err = l.Run(ctx, id); err == nil && (r.Revision == record.Revision || try == rereads) {
			record.Input, record.OutputJSON = run.Shallow(record.Input), run.Shallow(record.OutputJSON)
			return record, nil
		}
	}
	return nil, err
}

func (l *Ledger) assemble(ctx context.Context, r *run.Run, linkBase string) (*run.Record, error) {
	record := r.Summary()
	setup, err := l.Setup(ctx, r.ID)
	if err != nil {
		return nil, err
	}
	record.Prompt, record.Input = setup.Prompt, setup.Input
	if r.Status.Ended() {
		if err := l.AddOutput(ctx, &record, r.Ending); err != nil {
			return nil, err
		}
	}
	turns, err := list[run.Turn](ctx, l, "run/"+r.ID, "turn/")
	if err != nil {
		return nil, err
	}
	calls, err := l.Calls(ctx, r.ID)
	if err != nil {
		return nil, err
	}
	record.AddCalls(turns, calls, linkBase)
	return &record, nil
}

// AddOutput puts the whole answer on a record.
func (l *Ledger) AddOutput(ctx context.Context, record *run.Record, ending *run.Ending) error {
	output, err := l.Load(ctx, ending.Output)
	if err != nil {
		return err
	}
	record.Output = string(output)
	record.OutputJSON, err = l.Load(ctx, ending.OutputJSON)
	return err
}
