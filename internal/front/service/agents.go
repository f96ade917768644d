package service

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/store"
	"github.com/cordon/cordon/internal/tool"
)

// listTimeout keeps a push within API Gateway's 30 seconds.
const listTimeout = 25 * time.Second

// AgentRecord is a stored agent as the API shows it. Lists leave out Agent.
type AgentRecord struct {
	Name     string       `json:"name"`
	Version  int          `json:"version"`
	Digest   string       `json:"digest"`
	PushedBy string       `json:"pushed_by"`
	PushedAt time.Time    `json:"pushed_at"`
	Tools    []string     `json:"tools"` // as the model sees them
	Warnings []string     `json:"warnings,omitempty"`
	Agent    *agent.Agent `json:"agent,omitempty"`
}

func agentRecord(v *ledger.Version) *AgentRecord {
	record := &AgentRecord{
		Name: v.Agent.Name, Version: v.Number, Digest: v.Digest(), PushedBy: v.PushedBy, PushedAt: v.PushedAt,
		Tools: []string{}, Warnings: v.Catalog.Warnings, Agent: &v.Agent,
	}
	for _, def := range v.Catalog.Definitions {
		record.Tools = append(record.Tools, def.Name)
	}
	return record
}

// PushAgent stores a checked agent as its next version. Runs that have begun keep theirs.
func (s *Service) PushAgent(ctx context.Context, caller Caller, a *agent.Agent) (*AgentRecord, error) {
	if err := caller.needFor(RoleAdmin, a.Name); err != nil {
		return nil, err
	}
	if err := s.checkNoNewSecrets(ctx, caller, a); err != nil {
		return nil, err
	}
	catalog, err := s.catalog(ctx, a, listAfresh)
	if err != nil {
		return nil, err
	}
	v := &ledger.Version{Agent: *a, Catalog: catalog, PushedBy: caller.Name, PushedAt: s.Ledger.Now(), BaseURL: caller.BaseURL}
	if err := s.Ledger.PutAgent(ctx, v); err != nil {
		return nil, err
	}
	if s.Scheduler != nil {
		if err := s.Scheduler.Sync(ctx, a.Name, a.Schedules); err != nil {
			return nil, refuse(http.StatusBadGateway, "schedules", "version %d is stored, but its schedules are not all set: %v: push it again", v.Number, err)
		}
	}
	return agentRecord(v), nil
}

// DeleteAgent removes an agent and its schedules. Its runs stay, and go on.
func (s *Service) DeleteAgent(ctx context.Context, caller Caller, name string) error {
	if _, err := s.version(ctx, caller, RoleAdmin, name); err != nil {
		return err
	}
	if s.Scheduler != nil {
		if err := s.Scheduler.Sync(ctx, name, nil); err != nil {
			return fmt.Errorf("removing the schedules of %s: %w", name, err)
		}
	}
	return s.Ledger.DeleteAgent(ctx, name)
}

// Agent returns an agent's latest version.
func (s *Service) Agent(ctx context.Context, caller Caller, name string) (*AgentRecord, error) {
	v, err := s.version(ctx, caller, RoleRead, name)
	if err != nil {
		return nil, err
	}
	return agentRecord(v), nil
}

// Agents lists the agents that the caller may see.
func (s *Service) Agents(ctx context.Context, caller Caller) (Page[AgentRecord], error) {
	page := Page[AgentRecord]{Items: []AgentRecord{}}
	if err := caller.Need(RoleRead); err != nil {
		return page, err
	}
	versions, err := s.Ledger.Agents(ctx)
	for _, v := range versions {
		if caller.covers(v.Agent.Name) {
			record := agentRecord(v)
			record.Agent = nil
			page.Items = append(page.Items, *record)
		}
	}
	return page, err
}

func (s *Service) version(ctx context.Context, caller Caller, role, name string) (v *ledger.Version, err error) {
	if err := caller.needFor(role, name); err != nil {
		return nil, err
	}
	if agentName.MatchString(name) {
		if v, err = s.Ledger.Agent(ctx, name); !errors.Is(err, store.ErrNotFound) {
			return v, err
		}
	}
	return nil, notFound("there is no agent named %.80q: store one with `cordon push FILE`, or give the path of its file", name)
}

// listing says when an MCP server may be asked for its tools.
type listing int

const (
	listNever listing = iota
	listIfNew
	listAfresh
)

func (s *Service) catalog(ctx context.Context, a *agent.Agent, when listing) (all tool.Catalog, err error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	owners := map[string]string{}
	for _, spec := range a.Tools {
		part, err := s.toolCatalog(ctx, a.Name, spec, when)
		if err != nil {
			return all, err
		}
		for _, def := range part.Definitions {
			if owner, taken := owners[def.Name]; taken {
				return all, invalid("tools %s and %s both offer %s: rename one of them", owner, spec.Name, def.Name)
			}
			owners[def.Name] = spec.Name
		}
		all.Definitions = append(all.Definitions, part.Definitions...)
		all.Warnings = append(all.Warnings, part.Warnings...)
	}
	return all, nil
}

func (s *Service) toolCatalog(ctx context.Context, agentName string, spec agent.Tool, when listing) (*tool.Catalog, error) {
	kind, ok := s.Kinds[spec.Type]
	if !ok {
		return nil, notConfigured(fmt.Errorf("tool %s: this stack cannot run tools of type %s", spec.Name, spec.Type))
	}
	if kind.Remote && when != listAfresh {
		stored, err := s.Ledger.Tools(ctx, agentName, spec)
		if !errors.Is(err, store.ErrNotFound) {
			return stored, err
		}
		if when == listNever {
			return nil, notConfigured(fmt.Errorf("a dry run contacts nobody, and the tools of MCP server %s are not stored yet: run `cordon push` on the file first", spec.Name))
		}
	}
	vault := secret.NewVault(s.Secrets)
	catalog, err := kind.Define(ctx, spec, tool.Env{Network: s.Network, Secrets: vault})
	if err != nil {
		return nil, notConfigured(fmt.Errorf("tool %s: %s", spec.Name, vault.ScrubString(err.Error())))
	}
	if !kind.Remote {
		return &catalog, nil
	}
	// A server can echo its key in a description, which the model would read.
	for i, def := range catalog.Definitions {
		catalog.Definitions[i].Description, catalog.Definitions[i].Schema = vault.ScrubString(def.Description), vault.ScrubJSON(def.Schema)
	}
	for i, warning := range catalog.Warnings {
		catalog.Warnings[i] = vault.ScrubString(warning)
	}
	return &catalog, s.Ledger.PutTools(ctx, agentName, spec, &catalog)
}
