package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/cordon/cordon/internal/store"
)

// maxBatch bounds how long one transaction keeps other processes waiting.
const maxBatch = 128

const (
	selectVersion = "SELECT version FROM items WHERE part = ? AND sort = ?"
	deleteItem    = "DELETE FROM items WHERE part = ? AND sort = ?"
	putItem       = `INSERT INTO items (part, sort, version, expires, data) VALUES (?, ?, ?, ?, ?)
		ON CONFLICT DO UPDATE SET version = excluded.version, expires = excluded.expires, data = excluded.data`
	deleteExpired = "DELETE FROM items WHERE rowid IN (SELECT rowid FROM items WHERE expires <= ? LIMIT 1000)"
)

// Commit implements store.Store.
func (s *Store) Commit(ctx context.Context, writes ...store.Write) error {
	return s.commit(ctx, synced, writes)
}

// Unsynced returns the same items, with commits that do not wait for the disk.
// They outlast the process, but a power cut can undo those that came after the
// last synced one. It is for progress that is safe to repeat.
func (s *Store) Unsynced() store.Store { return unsyncedStore{s} }

type unsyncedStore struct{ *Store }

func (s unsyncedStore) Commit(ctx context.Context, writes ...store.Write) error {
	return s.commit(ctx, unsynced, writes)
}

// durability is a value of SQLite's synchronous setting.
type durability int

const unsynced, synced durability = 1, 2

func (s *Store) commit(ctx context.Context, d durability, writes []store.Write) error {
	if err := store.CheckCommit(writes); err != nil {
		return err
	}
	return s.write(ctx, d, func(tx transaction) error {
		for _, w := range writes {
			if err := tx.check(w); err != nil {
				return err
			}
		}
		for _, w := range writes {
			if err := tx.apply(w); err != nil {
				return err
			}
		}
		return nil
	})
}

// DropExpired deletes the items whose ExpiresAt is not after now.
func (s *Store) DropExpired(ctx context.Context, now time.Time) error {
	for dropped := int64(1); dropped > 0; {
		err := s.write(ctx, unsynced, func(tx transaction) error {
			result, err := tx[deleteExpired].Exec(now.Unix())
			if err == nil {
				dropped, err = result.RowsAffected()
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// A change is one caller's share of a transaction. If apply returns
// store.ErrConflict, it has written nothing.
type change struct {
	apply      func(transaction) error
	durability durability
	done       chan error
}

// write returns once apply's changes are committed. Callers that arrive while
// a transaction is being synced share the next one, and its one sync.
func (s *Store) write(ctx context.Context, d durability, apply func(transaction) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c := &change{apply, d, make(chan error, 1)}
	s.mu.Lock()
	s.queue = append(s.queue, c)
	s.mu.Unlock()
	for {
		select {
		case err := <-c.done:
			return err
		case s.writing <- struct{}{}:
			s.writeBatch()
			<-s.writing
		}
	}
}

func (s *Store) writeBatch() {
	s.mu.Lock()
	batch := s.queue[:min(len(s.queue), maxBatch)]
	s.queue = append([]*change(nil), s.queue[len(batch):]...)
	s.mu.Unlock()
	if len(batch) == 0 {
		return
	}
	results := make([]error, len(batch))
	err := s.explain("write", s.applyAll(batch, results))
	for i, c := range batch {
		c.done <- cmp.Or(err, results[i])
	}
}

func (s *Store) applyAll(batch []*change, results []error) (err error) {
	strictest := unsynced
	for _, c := range batch {
		strictest = max(strictest, c.durability)
	}
	if strictest != s.durability {
		if _, err := s.writer.db.Exec(fmt.Sprint("PRAGMA synchronous = ", strictest)); err != nil {
			return err
		}
		s.durability = strictest
	}
	stmts := transaction{}
	for _, query := range []string{selectVersion, deleteItem, putItem, putChunk, deleteBlob, deleteExpired} {
		if stmts[query], err = s.writer.prepare(query); err != nil {
			return err
		}
	}
	return s.transact(func(tx *sql.Tx) error {
		for query, stmt := range stmts {
			stmts[query] = tx.Stmt(stmt)
		}
		for i, c := range batch {
			if results[i] = c.apply(stmts); results[i] != nil && !errors.Is(results[i], store.ErrConflict) {
				return results[i]
			}
		}
		return nil
	})
}

func (s *Store) transact(do func(*sql.Tx) error) error {
	tx, err := s.writer.db.Begin()
	if err != nil {
		return err
	}
	if err := do(tx); err != nil {
		_ = tx.Rollback() // after some errors, SQLite has already done so
		return err
	}
	return tx.Commit()
}

// transaction holds the write statements, by their text.
type transaction map[string]*sql.Stmt

func (tx transaction) check(w store.Write) error {
	if w.Unconditional {
		return nil
	}
	var version int64
	if err := tx[selectVersion].QueryRow(w.Partition, w.Sort).Scan(&version); err != nil && !errors.Is(err, sql.ErrNoRows) {
		return err
	}
	if version != w.Version {
		return store.ErrConflict
	}
	return nil
}

func (tx transaction) apply(w store.Write) (err error) {
	if w.Delete {
		_, err = tx[deleteItem].Exec(w.Partition, w.Sort)
		return err
	}
	version := w.Version + 1
	if w.Unconditional {
		version = 1
	}
	expires := sql.NullInt64{Int64: w.ExpiresAt.Unix(), Valid: !w.ExpiresAt.IsZero()}
	_, err = tx[putItem].Exec(w.Partition, w.Sort, version, expires, w.Data)
	return err
}
