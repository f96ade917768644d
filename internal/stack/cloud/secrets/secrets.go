// Package secrets keeps Cordon's secrets in Secrets Manager, each as
// PREFIX/tool/NAME or PREFIX/guest/NAME. The code function's role reaches only
// the second.
package secrets

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager/types"

	"github.com/cordon/cordon/internal/core/secret"
)

// cacheTime is how long a function may go on using a secret that has been
// changed or removed. That a secret is missing is never cached.
const cacheTime = 30 * time.Second

// Store is a [secret.Store] on Secrets Manager. It is safe for concurrent use.
type Store struct {
	// KMSKey encrypts the secrets that Put creates. The default is the account's own.
	KMSKey string

	client *secretsmanager.Client
	prefix string
	now    func() time.Time

	mu    sync.Mutex
	cache map[string]cached // by name or ARN in Secrets Manager
}

type cached struct {
	value   string
	expires time.Time
}

// New returns the Store for the secrets below prefix. It makes no request.
func New(config aws.Config, prefix string) *Store {
	return &Store{client: secretsmanager.NewFromConfig(config), prefix: prefix, now: time.Now, cache: map[string]cached{}}
}

func (s *Store) id(name string, guest bool) string {
	if guest {
		return s.prefix + "/guest/" + name
	}
	return s.prefix + "/tool/" + name
}

// Get implements [secret.Source].
func (s *Store) Get(ctx context.Context, name string) (string, error) {
	return s.find(ctx, &secret.MissingError{Name: name}, s.id(name, false), s.id(name, true))
}

// GetGuest implements [secret.Source].
func (s *Store) GetGuest(ctx context.Context, name string) (string, error) {
	return s.find(ctx, &secret.MissingError{Name: name, Guest: true}, s.id(name, true))
}

// Generated returns one of the secrets that the stack made for itself. They lie
// outside the prefix, where no agent file can name them.
func (s *Store) Generated(ctx context.Context, arn string) (string, error) {
	value, found, err := s.read(ctx, arn)
	if err == nil && !found {
		err = fmt.Errorf("secret %s has been deleted: restore it in Secrets Manager", arn)
	}
	return value, err
}

func (s *Store) find(ctx context.Context, missing *secret.MissingError, ids ...string) (string, error) {
	if !secret.ValidName(missing.Name) {
		return "", missing
	}
	value, found, err := s.read(ctx, ids...)
	if err == nil && !found {
		return "", missing
	}
	return value, err
}

// read returns the value of the first id that has one.
func (s *Store) read(ctx context.Context, ids ...string) (value string, found bool, err error) {
	if value, ok := s.recall(ids); ok {
		return value, true, nil
	}
	for _, id := range ids {
		out, err := s.client.GetSecretValue(ctx, &secretsmanager.GetSecretValueInput{SecretId: &id})
		// The second is the answer for a secret that waits to be deleted.
		if is[*types.ResourceNotFoundException](err) || is[*types.InvalidRequestException](err) {
			continue
		}
		if err != nil {
			return "", false, fmt.Errorf("read secret %s: %w", id, err)
		}
		if out.SecretString == nil {
			return "", false, fmt.Errorf("read secret %s: it is binary; store it as text", id)
		}
		s.mu.Lock()
		s.cache[id] = cached{*out.SecretString, s.now().Add(cacheTime)}
		s.mu.Unlock()
		return *out.SecretString, true, nil
	}
	return "", false, nil
}

func (s *Store) recall(ids []string) (string, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range ids {
		if entry, ok := s.cache[id]; ok && s.now().Before(entry.expires) {
			return entry.value, true
		}
	}
	return "", false
}

func (s *Store) forget(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.cache, s.id(name, false))
	delete(s.cache, s.id(name, true))
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
