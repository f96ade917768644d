package ledger

import (
	"bytes"
	"context"
	"sync"

	"github.com/cordon/cordon/internal/store"
)

// Every task reads its run's setup, and every turn all the exchanges before it.
// Decoding those again and again was a fifth of a turn's time.
const (
	memoBytes     = 8 << 20
	memoItemBytes = 64 << 10
)

// memo remembers what some items decoded to. An entry counts only while the
// stored bytes are the same, so it is never stale.
type memo struct {
	mu      sync.Mutex
	bytes   int
	entries map[store.Key]memoEntry
}

type memoEntry struct {
	stored []byte
	value  any
}

// decodeShared is decode for a value whose parts the caller will not change.
func decodeShared[T any](ctx context.Context, l *Ledger, item store.Item) (*T, error) {
	m := &l.memo
	m.mu.Lock()
	entry := m.entries[item.Key]
	m.mu.Unlock()
	if value, ok := entry.value.(T); ok && bytes.Equal(entry.stored, item.Data) {
		return &value, nil
	}
	value, err := decode[T](ctx, l, item)
	if err != nil || len(item.Data) > memoItemBytes || bytes.Contains(item.Data[:min(len(item.Data), 32)], []byte(`"blob"`)) {
		return value, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.bytes += len(item.Data); m.entries == nil || m.bytes > memoBytes {
		m.entries, m.bytes = map[store.Key]memoEntry{}, len(item.Data)
	}
	m.entries[item.Key] = memoEntry{item.Data, *value}
	return value, nil
}
