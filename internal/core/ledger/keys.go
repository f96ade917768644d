package ledger

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"time"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/store"
)

// Key is an API key, kept as its SHA-256.
type Key struct {
	Name      string    `json:"name"`
	Hash      string    `json:"hash"`
	Roles     []string  `json:"roles"`
	Agents    []string  `json:"agents,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	Nonce     string    `json:"nonce,omitempty"` // format 1 has none
}

// ID tells a key from others that had its name. It says nothing of the key's value.
func (k *Key) ID() string {
	return "key_" + run.Digest(run.JSON([]any{k.Name, k.CreatedAt, k.Nonce}))[:16]
}

func keyByName(name string) store.Key { return store.Key{Partition: "keys", Sort: name} }
func keyByHash(hash string) store.Key { return store.Key{Partition: "key/" + hash, Sort: "value"} }

// Key returns the key with that hash.
func (l *Ledger) Key(ctx context.Context, hash string) (*Key, error) {
	key, _, err := get[Key](ctx, l, keyByHash(hash))
	return key, err
}

// Keys returns every key, by name.
func (l *Ledger) Keys(ctx context.Context) ([]*Key, error) { return list[Key](ctx, l, "keys", "") }

// AddKey returns store.ErrConflict if the name or the hash is another key's.
func (l *Ledger) AddKey(ctx context.Context, key *Key) error {
	key.Nonce = rand.Text()
	data := encode(key)
	err := l.Store.Commit(ctx, store.Write{Key: keyByName(key.Name), Data: data}, store.Write{Key: keyByHash(key.Hash), Data: data})
	if errors.Is(err, store.ErrConflict) {
		if stored, _ := l.Key(ctx, key.Hash); stored != nil && stored.Name == key.Name {
			return nil
		}
	}
	return err
}

// DeleteKey revokes a key.
func (l *Ledger) DeleteKey(ctx context.Context, name string) error {
	key, _, err := get[Key](ctx, l, keyByName(name))
	if err != nil {
		return err
	}
	// The condition is on the hash, so a newer key of that name is never orphaned.
	return l.Store.Commit(ctx,
		store.Write{Key: keyByName(name), Delete: true, Unconditional: true},
		store.Write{Key: keyByHash(key.Hash), Delete: true, Version: 1})
}

var publicKeyKey = store.Key{Partition: "stack", Sort: "public-key"}

// PublicKey returns the PEM of the key that checks the stack's evidence.
func (l *Ledger) PublicKey(ctx context.Context) (string, error) {
	pem, _, err := get[string](ctx, l, publicKeyKey)
	if err != nil {
		return "", err
	}
	return *pem, nil
}

// PublishKey stores that PEM, so that the API need not hold the private key.
func (l *Ledger) PublishKey(ctx context.Context, pem string) error {
	stored, err := l.PublicKey(ctx)
	if stored == pem || err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if stored != "" {
		slog.WarnContext(ctx, "the signing seed has changed, so earlier runs' evidence no longer matches the published key", "earlier_key", stored)
	}
	return l.Store.Commit(ctx, store.Write{Key: publicKeyKey, Data: encode(&pem), Unconditional: true})
}
