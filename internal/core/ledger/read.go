package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/store"
	"github.com/cordon/cordon/internal/tool"
)

func runKey(id, sort string) store.Key { return store.Key{Partition: "run/" + id, Sort: sort} }

func turnSort(kind string, turn int) string { return fmt.Sprintf("%s/%02d", kind, turn) }

// Run returns a run's head.
func (l *Ledger) Run(ctx context.Context, id string) (*run.Run, error) {
	r, version, err := get[run.Run](ctx, l, runKey(id, "head"))
	if err != nil {
		return nil, err
	}
	r.Revision = version
	upgrade(r)
	return r, nil
}

// Setup returns what a run began with.
func (l *Ledger) Setup(ctx context.Context, id string) (*run.Setup, error) {
	item, err := l.Store.Get(ctx, runKey(id, "setup"))
	if err != nil {
		return nil, fmt.Errorf("reading the setup of run %s: %w", id, err)
	}
	return decodeShared[run.Setup](ctx, l, item)
}

// Files returns a run's files as they now stand.
func (l *Ledger) Files(ctx context.Context, runID string) ([]run.Artifact, error) {
	setup, err := l.Setup(ctx, runID)
	if err != nil {
		return nil, err
	}
	calls, err := l.Calls(ctx, runID, AllTurns)
	return run.Files(setup, calls), err
}

func (l *Ledger) file(ctx context.Context, runID, name string) (_ *run.Artifact, problem, err error) {
	files, err := l.Files(ctx, runID)
	var names []string
	for _, f := range files {
		if names = append(names, f.Field); f.Field == name {
			return &f, nil, nil
		}
	}
	if err != nil {
		return nil, nil, err
	}
	return nil, fmt.Errorf("%.80q is neither a call's id, such as t1c1, nor one of the run's files, which are %.80q", name, names[:min(len(names), 20)]), nil
}

// Artifact returns what a file's name or an id such as t1c1 stands for, or else the problem in words for the model.
func (l *Ledger) Artifact(ctx context.Context, runID, id string) (artifact *run.Artifact, problem, err error) {
	turn, callID, field := run.ParseArtifactID(id)
	if turn == 0 {
		return l.file(ctx, runID, id)
	}
	c, err := l.Call(ctx, runID, callID)
	switch {
	case errors.Is(err, store.ErrNotFound), err == nil && !c.Status.Ended():
		return nil, fmt.Errorf("%.80q is not a call that has ended: use an id that a result gave you", id), nil
	case err != nil:
		return nil, nil, err
	}
	if artifact = c.Result.Member(field); artifact == nil {
		problem = fmt.Errorf("call %s ended %s, and left no artifact %.80q", callID, c.Status, id)
	}
	return artifact, problem, nil
}

// Transcript returns the conversation with the model.
func (l *Ledger) Transcript(ctx context.Context, id string) ([]*run.Exchange, error) {
	return listWith(ctx, l, "run/"+id, "exchange/", decodeShared[run.Exchange])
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

// Record returns a run as the API shows it. Approval links are left out unless
// linkBase is set.
func (l *Ledger) Record(ctx context.Context, id, linkBase string) (*run.Record, error) {
	s, err := l.read(ctx, id, func(*run.Run) []int { return []int{AllTurns} })
	if err != nil {
		return nil, err
	}
	r, record := s.Run, s.Run.Summary()
	setup, err := l.Setup(ctx, id)
	if err != nil {
		return nil, err
	}
	turns, err := list[run.Turn](ctx, l, "run/"+id, "turn/")
	if err == nil && r.Status.Ended() {
		err = l.AddOutput(ctx, &record, r.Ending)
	}
	if err == nil {
		record.Deliveries, err = l.Deliveries(ctx, r)
	}
	if err != nil {
		return nil, err
	}
	for _, turn := range turns {
		if turn.Number <= r.Turn { // a later one is newer than the head
			record.Replies = append(record.Replies, *turn)
		}
	}
	record.Prompt, record.Input, record.OutputJSON = setup.Prompt, run.Shallow(setup.Input), run.Shallow(record.OutputJSON)
	record.Files = run.FileRecords(run.Files(setup, s.Calls))
	record.AddCalls(s.Calls, linkBase)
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
