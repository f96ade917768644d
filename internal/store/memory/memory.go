// Package memory is a store for tests. It enforces the limits of the real ones.
package memory

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/cordon/cordon/internal/store"
)

// Store is a store.Store and a store.Blobs. It never drops an expired item.
type Store struct {
	mu         sync.RWMutex
	partitions map[string]map[string]store.Item
	blobs      map[string][]byte
}

// New returns an empty Store.
func New() *Store {
	return &Store{partitions: map[string]map[string]store.Item{}, blobs: map[string][]byte{}}
}

// Get implements store.Store.
func (s *Store) Get(ctx context.Context, key store.Key) (store.Item, error) {
	if err := ctx.Err(); err != nil {
		return store.Item{}, err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	item, ok := s.partitions[key.Partition][key.Sort]
	if !ok {
		return store.Item{}, store.ErrNotFound
	}
	item.Data = bytes.Clone(item.Data)
	return item, nil
}

// Query implements store.Store.
func (s *Store) Query(ctx context.Context, q store.Query) ([]store.Item, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	direction := 1
	if q.Descending {
		direction = -1
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	var items []store.Item
	for sort, item := range s.partitions[q.Partition] {
		if strings.HasPrefix(sort, q.Prefix) && (q.After == "" || strings.Compare(sort, q.After) == direction) {
			items = append(items, item)
		}
	}
	slices.SortFunc(items, func(a, b store.Item) int { return direction * strings.Compare(a.Sort, b.Sort) })
	if q.Limit > 0 && len(items) > q.Limit {
		items = items[:q.Limit]
	}
	for i := range items {
		items[i].Data = bytes.Clone(items[i].Data)
	}
	return items, nil
}

// Commit implements store.Store.
func (s *Store) Commit(ctx context.Context, writes ...store.Write) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := store.CheckCommit(writes); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range writes {
		if !w.Unconditional && s.partitions[w.Partition][w.Sort].Version != w.Version {
			return store.ErrConflict
		}
	}
	for _, w := range writes {
		if w.Delete {
			delete(s.partitions[w.Partition], w.Sort)
			continue
		}
		item := store.Item{Key: w.Key, Version: w.Version + 1, Data: bytes.Clone(w.Data)}
		if w.Unconditional {
			item.Version = 1
		}
		if s.partitions[w.Partition] == nil {
			s.partitions[w.Partition] = map[string]store.Item{}
		}
		s.partitions[w.Partition][w.Sort] = item
	}
	return nil
}

// PutBlob implements store.Blobs.
func (s *Store) PutBlob(ctx context.Context, name string, data []byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := store.CheckBlobName(name); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.blobs[name] = bytes.Clone(data)
	return nil
}

// OpenBlob implements store.Blobs.
func (s *Store) OpenBlob(ctx context.Context, name string) (io.ReadCloser, int, error) {
	if err := cmp.Or(ctx.Err(), store.CheckBlobName(name)); err != nil {
		return nil, 0, err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	data, ok := s.blobs[name]
	if !ok {
		return nil, 0, store.ErrNotFound
	}
	return io.NopCloser(bytes.NewReader(data)), len(data), nil
}

// DeleteBlob implements store.Blobs.
func (s *Store) DeleteBlob(_ context.Context, name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.blobs, name)
	return store.CheckBlobName(name)
}

// Contents returns every key, item and blob, so that a test can look for what
// must never be stored.
func (s *Store) Contents() []byte {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var all [][]byte
	for _, partition := range s.partitions {
		for _, item := range partition {
			all = append(all, []byte(item.Partition), []byte(item.Sort), item.Data)
		}
	}
	for name, data := range s.blobs {
		all = append(all, []byte(name), data)
	}
	return bytes.Join(all, []byte("\n"))
}
