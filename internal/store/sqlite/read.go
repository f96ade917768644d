package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"errors"

	"github.com/cordon/cordon/internal/store"
)

// Get implements store.Store.
func (s *Store) Get(ctx context.Context, key store.Key) (store.Item, error) {
	item := store.Item{Key: key}
	err := s.readRow(ctx, "SELECT version, data FROM items WHERE part = ? AND sort = ?",
		[]any{key.Partition, key.Sort}, &item.Version, &item.Data)
	if err != nil {
		return store.Item{}, err
	}
	return item, nil
}

// readRow checks ctx only at the start: a read is quick, and making it
// interruptible would cost a goroutine.
func (s *Store) readRow(ctx context.Context, query string, args []any, into ...any) error {
	stmt, err := s.reader.prepare(query)
	if err = cmp.Or(ctx.Err(), err); err == nil {
		err = stmt.QueryRow(args...).Scan(into...)
	}
	if errors.Is(err, sql.ErrNoRows) {
		return store.ErrNotFound
	}
	return s.explain("read", err)
}

// Query implements store.Store.
func (s *Store) Query(ctx context.Context, q store.Query) ([]store.Item, error) {
	items, err := s.query(ctx, q)
	return items, s.explain("read", err)
}

func (s *Store) query(ctx context.Context, q store.Query) ([]store.Item, error) {
	// Keys are UTF-8, which never has the byte 0xff.
	from, below, order := q.Prefix, q.Prefix+"\xff", "ASC"
	switch {
	case q.Descending:
		below, order = min(below, cmp.Or(q.After, below)), "DESC"
	case q.After != "":
		from = max(from, q.After+"\x00")
	}
	stmt, err := s.reader.prepare("SELECT sort, version, data FROM items WHERE part = ? AND sort >= ? AND sort < ? ORDER BY sort " + order)
	if err = cmp.Or(ctx.Err(), err); err != nil {
		return nil, err
	}
	rows, err := stmt.Query(q.Partition, from, below)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var items []store.Item
	for (q.Limit <= 0 || len(items) < q.Limit) && rows.Next() {
		item := store.Item{Key: store.Key{Partition: q.Partition}}
		if err := rows.Scan(&item.Sort, &item.Version, &item.Data); err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, rows.Err()
}
