package tool

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/secret"
)

// Kind is one type of tool: all that the rest of Cordon knows of it.
type Kind struct {
	Define  DefineFunc // its error refuses the agent
	Prepare PrepareFunc
	Send    SendFunc // nil for code, which sends nothing

	// Remote says that Define asks a server, so what it returns is stored and scrubbed.
	Remote bool

	// The defaults of an entry's timeout and concurrency, if not SendTimeout and 1.
	Timeout     time.Duration
	Concurrency int

	// Memory is what each call draws on the budget before it is claimed.
	Memory int
}

// Kinds is a stack's tools, by type.
type Kinds map[string]Kind

// Timeout bounds one call of an entry.
func (k Kinds) Timeout(spec agent.Tool) time.Duration {
	return cmp.Or(spec.Timeout.Duration, k[spec.Type].Timeout, SendTimeout)
}

// Concurrency is how many of an entry's reads a run may have on their way at once.
func (k Kinds) Concurrency(spec agent.Tool) int {
	return cmp.Or(spec.Concurrency, k[spec.Type].Concurrency, 1)
}

// Secrets names those that an entry's requests carry. Guest secrets are not among them.
func Secrets(spec agent.Tool) []string {
	templates := append(slices.Collect(maps.Values(spec.Headers)), spec.BaseURL, spec.URL)
	if a := spec.Auth; a != nil {
		templates = append(templates, a.Username, a.Password, a.Value, a.TokenURL, a.ClientID, a.ClientSecret, a.Audience)
	}
	names := slices.AppendSeq(secret.Names(templates...), maps.Keys(spec.Secrets.Hosts))
	return slices.Compact(slices.Sorted(slices.Values(names)))
}
