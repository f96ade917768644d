package sqlite

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/cordon/cordon/internal/store"
)

// SQLite reads a row whole, so a blob is cut into rows: NAME, NAME#000001 and so
// on. No name has a # of its own, and $ is the character after it.
const (
	chunkBytes = 256 << 10

	ofBlob     = " FROM blobs WHERE name >= ?1 AND name < ?1 || '$'"
	deleteBlob = "DELETE" + ofBlob
	putChunk   = "INSERT INTO blobs (name, data) VALUES (?, ?)"
)

func chunkName(blob string, n int) string {
	if n == 0 {
		return blob
	}
	return fmt.Sprintf("%s#%06d", blob, n)
}

// PutBlob implements store.Blobs.
func (s *Store) PutBlob(ctx context.Context, name string, data []byte) error {
	if err := store.CheckBlobName(name); err != nil {
		return err
	}
	return s.write(ctx, synced, func(tx transaction) error {
		_, err := tx[deleteBlob].Exec(name)
		for n := 0; err == nil && (n == 0 || n*chunkBytes < len(data)); n++ {
			_, err = tx[putChunk].Exec(chunkName(name, n), data[n*chunkBytes:min((n+1)*chunkBytes, len(data))])
		}
		return err
	})
}

// DeleteBlob implements store.Blobs.
func (s *Store) DeleteBlob(ctx context.Context, name string) error {
	if err := store.CheckBlobName(name); err != nil {
		return err
	}
	return s.write(ctx, unsynced, func(tx transaction) error {
		_, err := tx[deleteBlob].Exec(name)
		return err
	})
}

// OpenBlob implements store.Blobs. The reader holds no connection between reads.
func (s *Store) OpenBlob(ctx context.Context, name string) (io.ReadCloser, int, error) {
	b := &blob{ctx: ctx, store: s, name: name}
	var rows int
	err := store.CheckBlobName(name)
	if err == nil {
		err = s.readRow(ctx, "SELECT count(*), ifnull(sum(length(data)), 0), ifnull(max(length(data)), 0)"+ofBlob, []any{name}, &rows, &b.size, &b.rowBytes)
	}
	if err != nil || rows == 0 {
		return nil, 0, cmp.Or(err, store.ErrNotFound)
	}
	return io.NopCloser(b), b.size, nil
}

type blob struct {
	ctx          context.Context
	store        *Store
	name         string
	offset, size int
	rowBytes     int // chunkBytes at most, but schema 1 kept each blob in one row
}

func (b *blob) Read(p []byte) (int, error) {
	if b.offset >= b.size {
		return 0, io.EOF
	}
	var piece []byte
	err := b.store.readRow(b.ctx, "SELECT substr(data, ?, ?) FROM blobs WHERE name = ?",
		[]any{b.offset%b.rowBytes + 1, len(p), chunkName(b.name, b.offset/b.rowBytes)}, &piece)
	if err == nil && len(piece) == 0 && len(p) > 0 {
		err = io.ErrUnexpectedEOF
	}
	b.offset += len(piece)
	return copy(p, piece), err
}
