package ledger

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/store"
)

// Index names a list. Its rows change in the transaction that changes the run,
// so it is never behind.
type Index string

// The lists that take no filter.
const (
	OpenRuns  Index = "open"
	Approvals Index = "approvals"
)

// Runs is the list of an agent's runs with a status. Either may be empty.
func Runs(agent string, status run.Status) Index {
	return Index("runs/" + cmp.Or(agent, "*") + "/" + cmp.Or(string(status), "*"))
}

func indexRows(s *run.State) map[store.Key]bool {
	r := s.Run
	rows := map[store.Key]bool{}
	add := func(index Index, id string) { rows[store.Key{Partition: string(index), Sort: id}] = true }
	for _, agent := range []string{"", r.Agent} {
		add(Runs(agent, ""), r.ID)
		add(Runs(agent, r.Status), r.ID)
	}
	if r.Open() {
		add(OpenRuns, r.ID)
	}
	for _, c := range s.Rest() {
		if c.Status == run.CallWaiting && r.CallSaves == 0 {
			add(Approvals, strings.TrimSuffix(run.ApprovalID(r.ID, ""), "_"))
			break
		} else if c.Status == run.CallWaiting { // format 1 has a row for each
			add(Approvals, run.ApprovalID(r.ID, c.ID))
		}
	}
	return rows
}

func indexChanges(r *run.Run, before, after map[store.Key]bool) []store.Write {
	var writes []store.Write
	for key := range before {
		if !after[key] {
			writes = append(writes, store.Write{Key: key, Delete: true, Unconditional: true})
		}
	}
	for key := range after {
		if !before[key] {
			writes = append(writes, store.Write{Key: key, Data: []byte(r.Agent), Unconditional: true, ExpiresAt: r.KeepUntil})
		}
	}
	return writes
}

// Row is an entry of an index: a run or an approval, and its agent.
type Row struct{ ID, Agent string }

// Rows returns up to limit rows past the id after, newest first.
func (l *Ledger) Rows(ctx context.Context, index Index, after string, limit int) ([]Row, error) {
	items, err := l.Store.Query(ctx, store.Query{Partition: string(index), After: after, Descending: true, Limit: limit})
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", index, err)
	}
	rows := make([]Row, len(items))
	for i, item := range items {
		rows[i] = Row{ID: item.Sort, Agent: string(item.Data)}
	}
	return rows, nil
}

// HasSigned reports whether any run has ended, and so has signed evidence.
func (l *Ledger) HasSigned(ctx context.Context) (bool, error) {
	for _, status := range run.Statuses {
		if rows, err := l.Rows(ctx, Runs("", status), "", 1); err != nil || len(rows) > 0 && status.Ended() {
			return err == nil, err
		}
	}
	return false, nil
}
