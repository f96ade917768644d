// Package sqlite keeps items and blobs in one SQLite file that many processes
// may use at once. It is never linked into a Lambda function.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/cordon/cordon/internal/store"
)

const (
	// Schema 2 has the tables of schema 1, and may cut a blob into several rows.
	schemaVersion = 2

	// busyTimeout bounds the wait for another process's transaction.
	busyTimeout = 30 * time.Second

	maxReaders = 4
)

const schema = `
CREATE TABLE IF NOT EXISTS items (
	part    TEXT NOT NULL,
	sort    TEXT NOT NULL,
	version INTEGER NOT NULL,
	expires INTEGER,
	data    BLOB,
	PRIMARY KEY (part, sort)
) STRICT;
CREATE INDEX IF NOT EXISTS items_by_expiry ON items (expires) WHERE expires IS NOT NULL;
CREATE TABLE IF NOT EXISTS blobs (name TEXT PRIMARY KEY, data BLOB) STRICT;`

// Store is a store.Store and a store.Blobs.
type Store struct {
	path           string
	reader, writer *statements

	writing    chan struct{} // held while a transaction is open
	durability durability    // as the writer was last set. A new connection starts synced.
	mu         sync.Mutex
	queue      []*change
}

// Open opens the database at path, and creates it, readable only by its owner,
// if there is none.
func Open(path string) (*Store, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := createPrivate(path); err != nil {
		return nil, fmt.Errorf("create the database: %w", err)
	}
	s := &Store{path: path, writing: make(chan struct{}, 1)}
	// fullfsync is for macOS, whose plain fsync leaves data in the drive's cache.
	s.writer, err = connect(path, 1, "synchronous(FULL)", "fullfsync(ON)", "journal_size_limit(16777216)")
	if err != nil {
		return nil, s.explain("open", err)
	}
	if s.reader, err = connect(path, maxReaders, "query_only(ON)"); err != nil {
		return nil, errors.Join(s.explain("open", err), s.writer.db.Close())
	}
	if err := s.migrate(); err != nil {
		return nil, errors.Join(s.explain("open", err), s.Close())
	}
	return s, nil
}

// Close waits for the queries that have started, and closes the database.
func (s *Store) Close() error { return errors.Join(s.reader.db.Close(), s.writer.db.Close()) }

// creating keeps Open from connecting while another Open still has the new file
// open: closing any descriptor of a file drops all of a process's locks on it.
var creating sync.Mutex

// createPrivate sets the mode that SQLite then copies to the log files.
func createPrivate(path string) error {
	creating.Lock()
	defer creating.Unlock()
	f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return f.Close()
}

func connect(path string, connections int, pragmas ...string) (*statements, error) {
	query := url.Values{"_pragma": append(pragmas, fmt.Sprintf("busy_timeout(%d)", busyTimeout.Milliseconds())), "_txlock": {"immediate"}}
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: query.Encode()}
	db, err := sql.Open("sqlite", uri.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return &statements{db: db}, nil
}

func (s *Store) migrate() error {
	// SQLite does not wait for a lock while it changes the journal mode.
	for deadline := time.Now().Add(busyTimeout); ; time.Sleep(5 * time.Millisecond) {
		if err := s.tryMigrate(); code(err) != codes.SQLITE_BUSY || time.Now().After(deadline) {
			return err
		}
	}
}

func (s *Store) tryMigrate() error {
	db := s.writer.db
	current, err := isCurrent(db.QueryRow("PRAGMA user_version"))
	if err != nil {
		return err
	}
	// A backup made with VACUUM INTO has the schema, but not the journal mode.
	if _, err := db.Exec("PRAGMA journal_mode = WAL"); current || err != nil {
		return err
	}
	return s.transact(func(tx *sql.Tx) error {
		if current, err := isCurrent(tx.QueryRow("PRAGMA user_version")); current || err != nil {
			return err
		}
		_, err := tx.Exec(fmt.Sprintf("%s PRAGMA user_version = %d", schema, schemaVersion))
		return err
	})
}

func isCurrent(row *sql.Row) (bool, error) {
	var version int
	if err := row.Scan(&version); err != nil {
		return false, err
	}
	if version > schemaVersion {
		return false, fmt.Errorf("it has schema version %d and this release reads up to %d: upgrade cordon", version, schemaVersion)
	}
	return version == schemaVersion, nil
}

func code(err error) int {
	if e, ok := errors.AsType[*driver.Error](err); ok {
		return e.Code() & 0xff
	}
	return codes.SQLITE_OK
}

// explain adds what an operator can do about err.
func (s *Store) explain(operation string, err error) error {
	if err == nil {
		return nil
	}
	switch code(err) {
	case codes.SQLITE_FULL:
		err = fmt.Errorf("%w; what was stored before is whole, so free some space and try again: %w", store.ErrFull, err)
	case codes.SQLITE_IOERR:
		err = fmt.Errorf("%w, over a quota or failing; check it and try again: %w", store.ErrFull, err)
	case codes.SQLITE_BUSY:
		err = fmt.Errorf("another process has held it for %v; resume or stop that process: %w", busyTimeout, err)
	case codes.SQLITE_CORRUPT, codes.SQLITE_NOTADB:
		err = fmt.Errorf("it is damaged; restore a backup: %w", err)
	}
	return fmt.Errorf("%s %s: %w", operation, s.path, err)
}

// statements compiles each query once.
type statements struct {
	db       *sql.DB
	prepared sync.Map
}

func (s *statements) prepare(query string) (*sql.Stmt, error) {
	if stmt, ok := s.prepared.Load(query); ok {
		return stmt.(*sql.Stmt), nil
	}
	stmt, err := s.db.PrepareContext(context.Background(), query)
	if err != nil {
		return nil, err
	}
	s.prepared.Store(query, stmt)
	return stmt, nil
}
