package service

import (
	"context"
	"crypto/rand"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/store"
)

var (
	agentName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)
	keyName   = agentName
)

// Key is an API key as the API shows it. Key itself is set only when it is made.
type Key struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	Roles     []string  `json:"roles"`
	Agents    []string  `json:"agents,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	Key       string    `json:"key,omitempty"`
}

// NewKey asks for a key.
type NewKey struct {
	Name   string   `json:"name"`
	Roles  []string `json:"roles"`
	Agents []string `json:"agents,omitempty"`
}

// CreateKey makes a key, which is never shown again.
func (s *Service) CreateKey(ctx context.Context, caller Caller, k NewKey) (*Key, error) {
	if err := caller.needOwner(); err != nil {
		return nil, err
	}
	if err := k.check(); err != nil {
		return nil, err
	}
	value := "cordon_" + strings.ToLower(rand.Text())
	stored := &ledger.Key{Name: k.Name, Hash: run.Digest([]byte(value)), Roles: k.Roles, Agents: k.Agents, CreatedAt: s.Ledger.Now()}
	if err := s.Ledger.AddKey(ctx, stored); errors.Is(err, store.ErrConflict) {
		return nil, conflict("there is already a key named %s: revoke it first, or choose another name", k.Name)
	} else if err != nil {
		return nil, err
	}
	return &Key{stored.ID(), k.Name, k.Roles, k.Agents, stored.CreatedAt, value}, nil
}

func (k NewKey) check() error {
	const maxAgents = 256
	roles := []string{RoleAdmin, RoleRun, RoleApprove, RoleRead}
	switch {
	case !keyName.MatchString(k.Name):
		return invalid("%.80q cannot name a key: use up to 64 letters, digits, _ and -", k.Name)
	case k.Name == linkHolder:
		return invalid("the name %s stands for whoever had an approval link: choose another", linkHolder)
	case len(k.Roles) == 0 || len(k.Roles) > len(roles):
		return invalid("a key needs one to four roles: choose from %s", strings.Join(roles, ", "))
	case len(k.Agents) > maxAgents:
		return invalid("a key lists %d agents, over the limit of %d: leave the list out to cover all", len(k.Agents), maxAgents)
	}
	for _, role := range k.Roles {
		if !slices.Contains(roles, role) {
			return invalid("%.80q is not a role: choose from %s", role, strings.Join(roles, ", "))
		}
	}
	for _, name := range k.Agents {
		if !agentName.MatchString(name) {
			return invalid("%.80q cannot name an agent: use the name from its file", name)
		}
	}
	return nil
}

// Keys lists the stored keys.
func (s *Service) Keys(ctx context.Context, caller Caller) (Page[Key], error) {
	page := Page[Key]{Items: []Key{}}
	if err := caller.needOwner(); err != nil {
		return page, err
	}
	keys, err := s.Ledger.Keys(ctx)
	for _, k := range keys {
		page.Items = append(page.Items, Key{ID: k.ID(), Name: k.Name, Roles: k.Roles, Agents: k.Agents, CreatedAt: k.CreatedAt})
	}
	return page, err
}

// RevokeKey stops a key from working.
func (s *Service) RevokeKey(ctx context.Context, caller Caller, name string) error {
	if err := caller.needOwner(); err != nil {
		return err
	}
	err := store.ErrNotFound
	if keyName.MatchString(name) {
		err = s.Ledger.DeleteKey(ctx, name)
	}
	if errors.Is(err, store.ErrNotFound) {
		return notFound("there is no key named %.80q: `cordon key list` shows them", name)
	}
	return err
}

// AdoptAdminKey stores value as the key named admin, in place of any other of
// that name. A key that is stored already keeps its name and its roles.
func (s *Service) AdoptAdminKey(ctx context.Context, value string) error {
	hash := run.Digest([]byte(value))
	stored, err := s.Ledger.Key(ctx, hash)
	if err == nil && !slices.Contains(stored.Roles, RoleAdmin) {
		return invalid("CORDON_API_KEY is the key %s, which is not an admin's: unset it, or set an admin key", stored.Name)
	} else if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	admin := Admin()
	if err := s.Ledger.DeleteKey(ctx, admin.Name); err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return s.Ledger.AddKey(ctx, &ledger.Key{Name: admin.Name, Hash: hash, Roles: admin.Roles, CreatedAt: s.Ledger.Now()})
}
