package service

import (
	"context"
	"crypto/subtle"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/store"
)

// The roles of a key. Admin includes the others, and every role includes read.
const (
	RoleAdmin   = "admin"
	RoleRun     = "run"
	RoleApprove = "approve"
	RoleRead    = "read"
)

// Caller is who is asking. The zero Caller may do nothing.
type Caller struct {
	Name   string   `json:"name"`
	KeyID  string   `json:"key_id,omitempty"`
	Roles  []string `json:"roles"`
	Agents []string `json:"agents,omitempty"` // empty means all

	// BaseURL is where this caller reaches Cordon, for approval links. It comes
	// from the stack, never from a header that the caller chose.
	BaseURL string `json:"-"`
}

// Admin returns the stack's owner.
func Admin() Caller { return Caller{Name: "admin", Roles: []string{RoleAdmin}} }

// Has reports whether the caller has a role.
func (c Caller) Has(role string) bool {
	return slices.Contains(c.Roles, role) || slices.Contains(c.Roles, RoleAdmin) || role == RoleRead && len(c.Roles) > 0
}

func (c Caller) covers(agent string) bool {
	return len(c.Agents) == 0 || slices.Contains(c.Agents, agent)
}

// Need is Has, as a refusal.
func (c Caller) Need(role string) error {
	if !c.Has(role) {
		return forbidden("key %s lacks the %s role: use a key made with `cordon key create NAME --role %[2]s`", c.Name, role)
	}
	return nil
}

func (c Caller) needFor(role, agent string) error {
	if err := c.Need(role); err != nil || c.covers(agent) {
		return err
	}
	return forbidden("key %s is limited to %s: use a key that covers this agent", c.Name, strings.Join(c.Agents, ", "))
}

// needOwner guards what reaches past any one agent: keys, secrets and inline agents.
func (c Caller) needOwner() error {
	if err := c.Need(RoleAdmin); err != nil || len(c.Agents) == 0 {
		return err
	}
	return forbidden("key %s is limited to %s: use an admin key with no such limit", c.Name, strings.Join(c.Agents, ", "))
}

// linkBase is empty, which hides approval links, unless the caller may approve.
func (c Caller) linkBase() string {
	if c.Has(RoleApprove) {
		return c.BaseURL
	}
	return ""
}

// Authenticate returns the holder of an API key.
func (s *Service) Authenticate(ctx context.Context, key string) (Caller, error) {
	if key == "" {
		return Caller{}, refuse(http.StatusUnauthorized, "unauthorized", "there is no API key: send `Authorization: Bearer KEY`, or set CORDON_API_KEY")
	}
	hash := run.Digest([]byte(key))
	if s.AdminKey != "" && subtle.ConstantTimeCompare([]byte(hash), []byte(run.Digest([]byte(s.AdminKey)))) == 1 {
		admin := Admin()
		admin.KeyID = "key_" + run.Digest([]byte(hash))[:8] // short, since it comes of the key's value
		return admin, nil
	}
	stored, err := s.Ledger.Key(ctx, hash)
	if errors.Is(err, store.ErrNotFound) {
		return Caller{}, refuse(http.StatusUnauthorized, "unauthorized", "the API key is unknown or was revoked: ask an admin for one from `cordon key create`")
	} else if err != nil {
		return Caller{}, err
	}
	return Caller{Name: stored.Name, KeyID: stored.ID(), Roles: stored.Roles, Agents: stored.Agents}, nil
}
