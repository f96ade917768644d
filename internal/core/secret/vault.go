package secret

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
)

// Redacted stands where a secret was.
const Redacted = "[redacted]"

// Vault hands out secrets for one piece of work, and remembers them so that it
// can scrub whatever comes back. It is safe for concurrent use.
type Vault struct {
	source Source

	mu       sync.Mutex
	values   []string
	spelt    int // how many of values have their needles, which are worked out on first use
	needles  []string
	searcher *searcher // of needles; built on first use
}

// NewVault returns a Vault that reads from source.
func NewVault(source Source) *Vault { return &Vault{source: source} }

// Get returns one secret.
func (v *Vault) Get(ctx context.Context, name string) (string, error) {
	value, err := v.source.Get(ctx, name)
	v.Remember(value)
	return value, err
}

// Expand fills in each ${secret:NAME}. The template must be the operator's
// text, never the model's.
func (v *Vault) Expand(ctx context.Context, template string) (string, error) {
	var failure error
	filled := reference.ReplaceAllStringFunc(template, func(ref string) string {
		value, err := v.Get(ctx, Names(ref)[0])
		if failure == nil {
			failure = err
		}
		return value
	})
	if failure != nil {
		return "", failure
	}
	return filled, nil
}

// Remember adds a value to scrub, such as a token that a secret was traded for.
func (v *Vault) Remember(value string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if value != "" && !slices.Contains(v.values, value) {
		v.values = append(v.values, value)
	}
}

// spell brings needles up to date. The lock is held.
func (v *Vault) spell() {
	for ; v.spelt < len(v.values); v.spelt++ {
		for _, part := range secretParts(v.values[v.spelt]) {
			for _, needle := range spellings(part) {
				if !slices.Contains(v.needles, needle) {
					v.needles, v.searcher = append(v.needles, needle), nil
				}
			}
		}
	}
}

// Longest returns the length of the longest form that Scrub looks for.
func (v *Vault) Longest() (length int) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.spell()
	for _, needle := range v.needles {
		length = max(length, len(needle))
	}
	return length
}

// Scrub removes every remembered value from data: raw, in hex or in base64, and
// any of those under JSON, URL and HTML escapes. It never changes data itself.
// Scrub before cutting text short, since half of a secret is not recognised.
func (v *Vault) Scrub(data []byte) []byte { return redact(data, v.find(data)) }

// ScrubString is Scrub for text.
func (v *Vault) ScrubString(s string) string { return string(v.Scrub([]byte(s))) }

// ScrubJSON is Scrub for a JSON value, which stays valid. A number that holds a
// secret becomes a string.
func (v *Vault) ScrubJSON(data []byte) []byte {
	found := v.find(data)
	if !found.empty() && json.Valid(data) {
		return redactJSON(data, found)
	}
	return redact(data, found)
}

func (v *Vault) find(data []byte) marks {
	v.mu.Lock()
	if v.spell(); v.searcher == nil && len(v.needles) > 0 {
		v.searcher = newSearcher(v.needles)
	}
	needles := v.searcher
	v.mu.Unlock()
	if needles == nil {
		return marks{}
	}
	return find(data, needles, maxLayers, nil)
}
