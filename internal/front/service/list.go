package service

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/store"
)

const (
	defaultPage = 50
	maxPage     = 100

	// maxScans bounds the work of one page when most rows are filtered out.
	maxScans = 20
)

var cursorForm = regexp.MustCompile(`^[a-z0-9_.]{0,64}$`)

// Page is part of a list. Only an empty NextCursor means the end.
type Page[T any] struct {
	Items      []T    `json:"items"`
	NextCursor string `json:"next_cursor,omitempty"`
}

// Filter selects part of a list, newest first. Status is for runs only, and Batches for approvals.
type Filter struct {
	Agent   string
	Status  run.Status
	Batches bool
	Cursor  string
	Limit   int
}

func (f Filter) check() error {
	switch {
	case f.Agent != "" && !agentName.MatchString(f.Agent):
		return invalid("%.80q cannot name an agent: use the name from its file", f.Agent)
	case f.Status != "" && !slices.Contains(run.Statuses, f.Status):
		return invalid("%.80q is not a status: choose from %v", f.Status, run.Statuses)
	case f.Limit < 0 || f.Limit > maxPage:
		return invalid("limit is %d: it must be 1 to %d", f.Limit, maxPage)
	case !cursorForm.MatchString(f.Cursor):
		return invalid("%.80q is not a cursor: use next_cursor from the page before", f.Cursor)
	}
	return nil
}

// pageOf reads a page of an index. load returns nil to leave a row out.
func pageOf[T any](ctx context.Context, l *ledger.Ledger, caller Caller, index ledger.Index, f Filter, load func(id string) (*T, error)) (Page[T], error) {
	page := Page[T]{Items: []T{}, NextCursor: f.Cursor}
	if err := f.check(); err != nil {
		return page, err
	}
	limit := cmp.Or(f.Limit, defaultPage)
	for scan := 0; scan < maxScans && len(page.Items) < limit; scan++ {
		room := limit - len(page.Items)
		rows, err := l.Rows(ctx, index, page.NextCursor, room+1)
		if err != nil {
			return page, err
		}
		more := len(rows) > room
		rows = rows[:min(len(rows), room)]
		loaded := make([]*T, len(rows))
		var group errgroup.Group
		group.SetLimit(8)
		for i, row := range rows {
			if caller.covers(row.Agent) && cmp.Or(f.Agent, row.Agent) == row.Agent {
				group.Go(func() (err error) {
					// Rows and runs expire together, but are not dropped together.
					if loaded[i], err = load(row.ID); errors.Is(err, store.ErrNotFound) {
						return nil
					}
					return err
				})
			}
		}
		if err := group.Wait(); err != nil {
			return page, err
		}
		for _, item := range loaded {
			if item != nil {
				page.Items = append(page.Items, *item)
			}
		}
		if !more {
			page.NextCursor = ""
			break
		}
		page.NextCursor = rows[room-1].ID
	}
	return page, nil
}
