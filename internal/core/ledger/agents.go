package ledger

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/store"
	"github.com/cordon/cordon/internal/tool"
)

// Version is a pushed agent with the tools that it offered then. Only the
// latest is kept here; each run keeps the one that it began with.
type Version struct {
	Number   int          `json:"number"`
	Agent    agent.Agent  `json:"agent"`
	Catalog  tool.Catalog `json:"catalog"`
	PushedBy string       `json:"pushed_by"`
	PushedAt time.Time    `json:"pushed_at"`

	// BaseURL is for the approval links of scheduled runs, which have no
	// request to take it from.
	BaseURL string `json:"base_url,omitempty"`

	// Removed marks what is left of a removed agent: its last number, so that no
	// number is used twice. Earlier is that number, once the name is pushed again.
	Removed bool `json:"removed,omitempty"`
	Earlier int  `json:"earlier,omitempty"`
}

// Digest identifies the agent and its tools.
func (v *Version) Digest() string {
	return run.Digest(run.JSON([]any{v.Agent, v.Catalog.Definitions}))
}

func agentKey(name string) store.Key { return store.Key{Partition: "agents", Sort: name} }

// Agent returns an agent's latest version.
func (l *Ledger) Agent(ctx context.Context, name string) (*Version, error) {
	v, _, err := get[Version](ctx, l, agentKey(name))
	if err == nil && v.Removed {
		return nil, store.ErrNotFound
	}
	return v, err
}

// AgentOf returns the latest version of a run's agent, or nil if that was a file
// or has been removed. Another agent that was later given its name does not count.
func (l *Ledger) AgentOf(ctx context.Context, r *run.Run) (*Version, error) {
	if r.AgentVersion == 0 {
		return nil, nil
	}
	v, err := l.Agent(ctx, r.Agent)
	if errors.Is(err, store.ErrNotFound) || err == nil && (r.AgentVersion <= v.Earlier || r.AgentVersion > v.Number) {
		return nil, nil
	}
	return v, err
}

// Agents returns every agent's latest version, by name.
func (l *Ledger) Agents(ctx context.Context) ([]*Version, error) {
	all, err := list[Version](ctx, l, "agents", "")
	return slices.DeleteFunc(all, func(v *Version) bool { return v.Removed }), err
}

// PutAgent stores v as the next version, and sets its Number.
func (l *Ledger) PutAgent(ctx context.Context, v *Version) error {
	return l.replaceAgent(ctx, v.Agent.Name, func(last *Version) *Version {
		v.Number, v.Earlier = last.Number+1, last.Earlier
		return v
	})
}

// DeleteAgent removes an agent. Its runs stay.
func (l *Ledger) DeleteAgent(ctx context.Context, name string) error {
	return l.replaceAgent(ctx, name, func(last *Version) *Version {
		return &Version{Number: last.Number, Earlier: last.Number, Removed: true}
	})
}

func (l *Ledger) replaceAgent(ctx context.Context, name string, next func(last *Version) *Version) error {
	key := agentKey(name)
	for try := 1; ; try++ {
		last, revision, err := get[Version](ctx, l, key)
		if errors.Is(err, store.ErrNotFound) {
			last = &Version{}
		} else if err != nil {
			return err
		}
		write, err := l.put(ctx, key, encode(next(last)), "agents")
		if err != nil {
			return err
		}
		write.Unconditional, write.Version = false, revision
		if err := l.Store.Commit(ctx, write); !errors.Is(err, store.ErrConflict) || try == maxConflicts {
			return err
		}
	}
}

// toolsKey leaves out what cannot change the server's list, so that editing a
// rule does not call for another push before a dry run.
func toolsKey(agentName string, spec agent.Tool) store.Key {
	spec.Rules, spec.Approval, spec.Success, spec.Timeout, spec.Concurrency = nil, "", "", agent.Duration{}, 0
	return store.Key{Partition: "tools/" + run.Digest(run.JSON([]any{agentName, spec})), Sort: "value"}
}

// Tools returns what an agent's MCP server last listed.
func (l *Ledger) Tools(ctx context.Context, agentName string, spec agent.Tool) (*tool.Catalog, error) {
	catalog, _, err := get[tool.Catalog](ctx, l, toolsKey(agentName, spec))
	return catalog, err
}

// PutTools stores what an agent's MCP server lists.
func (l *Ledger) PutTools(ctx context.Context, agentName string, spec agent.Tool, catalog *tool.Catalog) error {
	write, err := l.put(ctx, toolsKey(agentName, spec), encode(catalog), "agents")
	if err != nil {
		return err
	}
	return l.Store.Commit(ctx, write)
}
