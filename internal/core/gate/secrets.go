package gate

import (
	"maps"
	"slices"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/tool/outbound"
)

// Secrets names those that a tool's requests carry. Guest secrets are not among them.
func Secrets(spec agent.Tool) []string {
	return append(outbound.Secrets(spec), slices.Sorted(maps.Keys(spec.Secrets.Hosts))...)
}
