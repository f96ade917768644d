//go:build aws

package aws

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/store"
)

// These count what docs/cost.md prices. Run them with -v to see the counts.

func (s *stack) testTypicalRun(t *testing.T) {
	id, _ := s.count(t, typicalAgent(s.world), 3)
	s.api.wantPath(t, id, "Begin", thinkStates, "NextTurn", thinkStates, codeStates, "NextTurn", thinkStates, waitStates, "NextTurn", thinkStates, "Finish")
}

func (s *stack) testTypicalBatch(t *testing.T) {
	few, _ := refunds(largeBatch / 10)
	many, _ := refunds(largeBatch)
	_, small := s.count(t, s.world.agent("batch", few), len(few))
	_, large := s.count(t, s.world.agent("batch", many), len(many))
	for name, growth := range map[string]int{"states entered": 1, "lambda InvokeFunction": 1, "dynamodb write units": 10, "stored bytes": 10} {
		if large[name] > growth*small[name] {
			t.Errorf("%s: %d for %d writes, and %d for %d", name, small[name], len(few), large[name], len(many))
		}
	}
}

// count starts a run, reads it once it waits, approves its batch, and reads it again.
func (s *stack) count(t *testing.T, definition object, calls int) (id string, counts map[string]int) {
	s.api.push(t, definition)
	before := len(s.Calls())
	id = decode[run.Record](t, s.api.do(t, "POST", "/v1/agents/"+definition["name"].(string)+"/runs", object{"prompt": "Refund the duplicate charge."})).ID
	s.parked(t, id)
	s.api.do(t, "POST", "/v1/approvals/"+s.api.get(t, id).Batch.ID, approve)
	s.ended(t, id)
	s.api.expect(t, id, "succeeded:"+strings.Repeat(" succeeded", calls))

	counts = map[string]int{"states entered": len(s.states(t, id))}
	for _, call := range s.Calls()[before:] {
		counts[call.Service+" "+call.Operation]++
		switch call.Operation {
		case "GetItem", "Query":
			counts["dynamodb read units"] += call.Units
		case "PutObject":
			counts["s3 bytes written"] += len(call.Body)
		default:
			counts["dynamodb write units"] += call.Units
		}
	}
	items, err := s.ledger().Store.Query(t.Context(), store.Query{Partition: "run/" + id})
	check(t, err)
	for _, item := range items {
		counts["stored items"]++
		counts["stored bytes"] += len(item.Partition) + len(item.Sort) + len(item.Data)
	}
	t.Logf("a run of %d calls:", calls)
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%7d %s", counts[name], name)
	}
	return id, counts
}
