// Package ledger keeps runs, agents and keys in a store. The rules for what
// changes together are written here once, for every back end.
//
//	partition                 sort             holds
//	run/ID                    head             run.Run, whose version guards the rest
//	                          setup            run.Setup
//	                          turn/TT          run.Turn
//	                          exchange/TT      run.Exchange
//	                          calls/TT/REVISION the calls of a turn that one transaction changed
//	                          event/NNNNNN     one transaction's lines of evidence
//	                          barred/REVISION  one transaction's writes that may not be repeated
//	                          delivery/, session/, token/
//	runs/AGENT/STATUS         run id           an index; either part may be *
//	open                      run id           an index of runs with work left
//	approvals                 apr_RUN          an index of runs with undecided approvals
//	start/DIGEST              run              the run that an idempotency key started
//	uploads                   OWNER/ID         a file that no run has taken yet
//	agents, keys              name
//	key/DIGEST, tools/DIGEST  value            a key by its hash; an MCP server's tools
//	stack                     public-key
package ledger

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/store"
)

// Format is the version of every record that this release writes.
const Format = 2

// spillBytes is the size past which a record moves to a blob. A transaction's
// few records then always fit one commit.
const spillBytes = 128 << 10

// Ledger reads and changes what is stored. Getters return an error that wraps
// store.ErrNotFound for what does not exist.
type Ledger struct {
	Store store.Store
	Blobs store.Blobs

	// Clock defaults to time.Now.
	Clock func() time.Time

	memo     memo
	watchers watchers
}

// Now is the time as it is stored: UTC, in milliseconds.
func (l *Ledger) Now() time.Time {
	now := time.Now
	if l.Clock != nil {
		now = l.Clock
	}
	return now().UTC().Truncate(time.Millisecond)
}

type record[T any] struct {
	Format int    `json:"format"`
	Blob   string `json:"blob,omitempty"`
	Data   *T     `json:"data,omitempty"`
}

func encode[T any](v *T) []byte { return run.JSON(record[T]{Format: Format, Data: v}) }

// put returns the write that stores data, which goes to a blob in folder if it is large.
func (l *Ledger) put(ctx context.Context, key store.Key, data []byte, folder string) (store.Write, error) {
	if len(data) > spillBytes {
		name := folder + "/" + run.Digest(data)
		if err := l.Blobs.PutBlob(ctx, name, data); err != nil {
			return store.Write{}, fmt.Errorf("storing %s %s: %w", key.Partition, key.Sort, err)
		}
		data = run.JSON(record[struct{}]{Format: Format, Blob: name})
	}
	return store.Write{Key: key, Data: data, Unconditional: true}, nil
}

func decode[T any](ctx context.Context, l *Ledger, item store.Item) (*T, error) {
	var r record[T]
	// A newer record may not fit T, but a type error leaves Format decoded.
	err := json.Unmarshal(item.Data, &r)
	switch {
	case r.Format > Format:
		return nil, fmt.Errorf("%s %s has format %d, and this release reads up to %d: upgrade Cordon", item.Partition, item.Sort, r.Format, Format)
	case err != nil:
		return nil, fmt.Errorf("%s %s is damaged: %w", item.Partition, item.Sort, err)
	case r.Data != nil:
		return r.Data, nil
	}
	data, err := store.ReadBlob(ctx, l.Blobs, r.Blob)
	if err != nil || !strings.HasSuffix(r.Blob, run.Digest(data)) {
		return nil, blobError(r.Blob, err)
	}
	item.Data = data
	return decode[T](ctx, l, item)
}

// blobError never wraps store.ErrNotFound: a record without its blob is
// damaged, which callers must not mistake for absent.
func blobError(name string, err error) error {
	if err != nil {
		return fmt.Errorf("reading blob %s: %s", name, err.Error())
	}
	return fmt.Errorf("blob %s does not match its digest: it was damaged or changed", name)
}

func get[T any](ctx context.Context, l *Ledger, key store.Key) (*T, int64, error) {
	item, err := l.Store.Get(ctx, key)
	if err != nil {
		return nil, 0, fmt.Errorf("reading %s %s: %w", key.Partition, key.Sort, err)
	}
	v, err := decode[T](ctx, l, item)
	return v, item.Version, err
}

func list[T any](ctx context.Context, l *Ledger, partition, prefix string) ([]*T, error) {
	return listWith(ctx, l, partition, prefix, decode[T])
}

func listWith[T any](ctx context.Context, l *Ledger, partition, prefix string, decode func(context.Context, *Ledger, store.Item) (*T, error)) ([]*T, error) {
	items, err := l.Store.Query(ctx, store.Query{Partition: partition, Prefix: prefix})
	if err != nil {
		return nil, fmt.Errorf("reading %s %s: %w", partition, prefix, err)
	}
	values := make([]*T, len(items))
	for i, item := range items {
		if values[i], err = decode(ctx, l, item); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// SaveValue stores bytes that belong to a run.
func (l *Ledger) SaveValue(ctx context.Context, runID string, data []byte, form run.Form) (run.Value, error) {
	return l.save(ctx, "values/"+runID, data, form)
}

// SaveArtifact is SaveValue for bytes that the code function may read.
func (l *Ledger) SaveArtifact(ctx context.Context, runID string, data []byte, form run.Form) (run.Value, error) {
	return l.save(ctx, "artifacts/"+runID, data, form)
}

// SaveFile stores one of a run's files.
func (l *Ledger) SaveFile(ctx context.Context, runID, name string, data []byte) (run.Artifact, error) {
	form := run.TextOrBytes(data)
	value, err := l.SaveArtifact(ctx, runID, data, form)
	return run.Artifact{Value: value, MediaType: run.FileType(name, form), Field: name, Form: form}, err
}

func (l *Ledger) save(ctx context.Context, folder string, data []byte, form run.Form) (run.Value, error) {
	v := run.NewValue(data, form)
	if v.Size <= run.MaxInline {
		return v, nil
	}
	v.Blob = folder + "/" + v.SHA256
	if err := l.Blobs.PutBlob(ctx, v.Blob, data); err != nil {
		return run.Value{}, fmt.Errorf("storing %d bytes: %w", v.Size, err)
	}
	return v, nil
}

// Load returns a value's bytes, checked against its digest.
func (l *Ledger) Load(ctx context.Context, v run.Value) (data []byte, err error) {
	if v.IsZero() {
		return nil, nil
	}
	if data = v.Inline; v.Blob != "" {
		data, err = store.ReadBlob(ctx, l.Blobs, v.Blob)
	}
	if err != nil || run.Digest(data) != v.SHA256 {
		return nil, blobError(v.Blob, err)
	}
	return data, nil
}

// Copy writes a value's bytes to w, a piece at a time. An error may come after
// all of them, since only then can they be checked against the digest.
func (l *Ledger) Copy(ctx context.Context, w io.Writer, v run.Value) error {
	var data io.Reader = bytes.NewReader(v.Inline)
	if v.Blob != "" {
		blob, _, err := l.Blobs.OpenBlob(ctx, v.Blob)
		if err != nil {
			return blobError(v.Blob, err)
		}
		defer blob.Close()
		data = blob
	}
	sum := sha256.New()
	_, err := io.CopyBuffer(io.MultiWriter(w, sum), data, make([]byte, min(v.Size+1, 256<<10)))
	if err == nil && hex.EncodeToString(sum.Sum(nil)) != v.SHA256 {
		err = blobError(v.Blob, nil)
	}
	return err
}
