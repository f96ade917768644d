package asl

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/store"
)

const (
	format = 1

	// keepEnded is how long Step Functions remembers an execution's name.
	keepEnded = 90 * 24 * time.Hour

	executions  = "asl#executions"  // by name
	definitions = "asl#definitions" // by digest
	dueIndex    = "asl#due"         // the executions that have not ended, by due time and name
)

func (e *Engine) load(ctx context.Context, name string) (*execution, error) {
	item, err := e.config.Store.Get(ctx, store.Key{Partition: executions, Sort: name})
	if err != nil {
		return nil, err
	}
	x := &execution{name: name, version: item.Version}
	err = decode(item.Data, x)
	if x.Format > format {
		return nil, fmt.Errorf("execution %s has format %d and this release reads up to %d: upgrade cordon", name, x.Format, format)
	}
	if err == nil {
		x.machine, err = e.definition(ctx, x.Definition)
	}
	if err != nil {
		return nil, fmt.Errorf("read execution %s: %w", name, err)
	}
	x.indexed = x.indexKey()
	return x, nil
}

// save returns store.ErrConflict if x has changed since it was loaded.
func (e *Engine) save(ctx context.Context, x *execution) error {
	data, err := encode(x)
	if len(data) > store.MaxItemBytes {
		x.end(fail(errDataLimit, "the execution's %d bytes are over the limit of %d", len(data), store.MaxItemBytes))
		data, err = encode(x)
	}
	if err != nil {
		return err
	}
	writes := []store.Write{{Key: store.Key{Partition: executions, Sort: x.name}, Version: x.version, Data: data}}
	if x.Ended {
		writes[0].ExpiresAt = e.config.Now().Add(keepEnded)
	}
	key := x.indexKey()
	if key != x.indexed && x.indexed != "" {
		writes = append(writes, store.Write{Key: store.Key{Partition: dueIndex, Sort: x.indexed}, Unconditional: true, Delete: true})
	}
	if key != x.indexed && key != "" {
		writes = append(writes, store.Write{Key: store.Key{Partition: dueIndex, Sort: key}, Unconditional: true})
	}
	if err := e.config.Store.Commit(ctx, writes...); err != nil {
		return err
	}
	for _, state := range x.visited {
		e.config.Visit(x.name, state)
	}
	x.version, x.indexed, x.visited = x.version+1, key, nil
	return nil
}

// sortable is a time layout of fixed width.
const sortable = "2006-01-02T15:04:05.000000000Z"

func (x *execution) indexKey() string {
	if x.Ended {
		return ""
	}
	return x.due().UTC().Format(sortable) + " " + x.name
}

// Due names the executions that have something to do now, including those that
// are being driven. Its cost does not depend on how many are waiting.
func (e *Engine) Due(ctx context.Context) ([]string, error) {
	after := e.config.Now().Add(time.Nanosecond).UTC().Format(sortable)
	items, err := e.config.Store.Query(ctx, store.Query{Partition: dueIndex, Descending: true, After: after})
	var names []string
	for _, item := range slices.Backward(items) {
		_, name, _ := strings.Cut(item.Sort, " ")
		names = append(names, name)
	}
	return names, err
}

func (e *Engine) nextDue(ctx context.Context) (time.Time, error) {
	items, err := e.config.Store.Query(ctx, store.Query{Partition: dueIndex, Limit: 1})
	if len(items) == 0 {
		return time.Time{}, err
	}
	text, _, _ := strings.Cut(items[0].Sort, " ")
	due, err := time.Parse(sortable, text)
	if now := e.config.Now(); due.Before(now) {
		due = now
	}
	return due, err
}

// definition returns the machine that an execution began with, which may be an
// earlier release's.
func (e *Engine) definition(ctx context.Context, digest string) (*machine, error) {
	if m, ok := e.stored.Load(digest); ok {
		return m.(*machine), nil
	}
	item, err := e.config.Store.Get(ctx, store.Key{Partition: definitions, Sort: digest})
	if errors.Is(err, store.ErrNotFound) {
		return nil, fmt.Errorf("its definition, %s, is missing: restore a backup", digest)
	} else if err != nil {
		return nil, err
	}
	m, err := parse(string(item.Data))
	if err != nil {
		return nil, fmt.Errorf("%w: upgrade cordon", err)
	}
	e.stored.Store(digest, m)
	return m, nil
}

// start saves a new execution, unless one of that name exists.
func (e *Engine) start(ctx context.Context, m *machine, name string, input any) error {
	if _, ok := e.stored.Load(m.digest); !ok {
		key := store.Key{Partition: definitions, Sort: m.digest}
		if err := e.config.Store.Commit(ctx, store.Write{Key: key, Data: []byte(m.source), Unconditional: true}); err != nil {
			return err
		}
		e.stored.Store(m.digest, m)
	}
	data, err := json.Marshal(input)
	if err != nil {
		return err
	}
	for {
		x := &execution{Format: format, Definition: m.digest, Input: data, name: name, machine: m}
		if err := decode(data, &x.Data); err != nil {
			return err
		}
		x.advance(m.start, e.config.Now())
		if err = e.save(ctx, x); errors.Is(err, store.ErrConflict) {
			_, err = e.load(ctx, name)
		}
		if !errors.Is(err, store.ErrNotFound) {
			return err
		}
	}
}
