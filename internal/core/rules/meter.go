package rules

import (
	"fmt"
	"strings"

	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/cordon/cordon/internal/core/schema"
	"github.com/cordon/cordon/internal/tool"
)

// CEL counts most calls as one step, however large their arguments, and counts
// after the call. So work that grows with the data is paid for here, before it
// is done. It is never timed: a verdict must be the same under any load.
//
// A unit is one byte of text, or roughly ten nanoseconds.
const (
	maxWork = 100_000_000

	perComparison = 3
	perItem       = 15
	perError      = 50
	perPlace      = 100
	perTimeZone   = 5000 // it is read from a file
)

var errTooMuchWork = fmt.Errorf("the expression takes more than the limit of %d units of work: give it less data at once", maxWork)

// A meter counts the work of one expression at a time, and keeps what is worth
// working out only once. It is not safe for concurrent use.
type meter struct {
	used, limit int

	patterns    map[string]*schema.Pattern
	keys, names map[string][]tool.FieldPart
}

func newMeter() *meter {
	return &meter{limit: maxWork, patterns: map[string]*schema.Pattern{}, keys: map[string][]tool.FieldPart{}, names: map[string][]tool.FieldPart{}}
}

// spend panics at the limit, since || and && can absorb an error. CEL recovers.
func (m *meter) spend(units int) {
	if m.used += units; m.used > m.limit {
		panic(errTooMuchWork)
	}
}

// payFor pays for a call. Comparisons, searches and lookups also pay as they go.
func (m *meter) payFor(name string, args []ref.Val) {
	for _, arg := range args {
		m.spend(bytesIn(arg))
	}
	textAt := func(i int) string {
		if i >= len(args) {
			return ""
		}
		s, _ := args[i].(types.String)
		return string(s)
	}
	switch name {
	case operators.Add:
		m.spend(size(args[1]))
	case "sum", "unwrapOpt", "optional.unwrap":
		m.spend(perItem * size(args[0]))
	case "indexOf", "lastIndexOf":
		m.spend(len(textAt(0)) * len(textAt(1)) / 8)
	case "split":
		m.spend(perItem * strings.Count(textAt(0), textAt(1)))
	case "replace":
		m.spend(strings.Count(textAt(0), textAt(1)) * (perComparison + len(textAt(2))))
	case "join":
		m.spend(size(args[0]) * len(textAt(1)))
		m.payForAll(args[0], 1)
	case "format":
		m.payForAll(args[1], 8) // text is copied at each level, and a number may be hundreds of digits
	case "timestamp", "duration", "bool", "strings.quote":
		m.spend(4 * len(textAt(0))) // the text is quoted, if only in an error
	default:
		if strings.HasPrefix(name, "get") && textAt(1) != "" {
			m.spend(perTimeZone + 4*len(textAt(1)))
		}
	}
}

// payForAll pays for reading all of v, that many times.
func (m *meter) payForAll(v ref.Val, times int) {
	m.spend(times * (perItem + bytesIn(v)))
	for item := range items(v) {
		m.payForAll(item, times+1)
		if fields, ok := v.(traits.Mapper); ok {
			m.payForAll(fields.Get(item), times+1)
		}
	}
}

func pathCost(p string) int { return 50 + 10*len(p) }

func bytesIn(v ref.Val) int {
	switch v := v.(type) {
	case types.String:
		return len(v)
	case types.Bytes:
		return len(v)
	}
	return 0
}

// size is the length of a list, and otherwise 0.
func size(v ref.Val) int {
	if list, ok := v.(traits.Lister); ok {
		return int(list.Size().(types.Int))
	}
	return 0
}
