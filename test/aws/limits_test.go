//go:build aws

package aws

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/test/aws/rig"
)

// longestTimeout is the most that an agent file may give a tool.
const longestTimeout = 10 * time.Minute

// testShortOfTime holds that a task leaves a call that it could be stopped in
// the middle of, and that a new task has the time for any call.
func (s *stack) testShortOfTime(t *testing.T) {
	slow := func(timeout time.Duration) object {
		return withPayments(s.world.agent("slow", turn(get("/charges"))), object{"timeout": timeout.String()})
	}
	s.api.send(t, 4, "PUT", "/v1/agents/slow", "application/json", run.JSON(slow(longestTimeout+time.Second)))

	var shortened atomic.Bool
	defer s.replaceLambda(func(ctx context.Context, function string, event []byte) ([]byte, error) {
		if function == "RequestFunction" && !shortened.Swap(true) {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, longestTimeout)
			defer cancel()
		}
		return s.lambda.Invoke(ctx, function, event)
	})()
	s.world.forget()
	id := s.api.start(t, slow(longestTimeout), nil)
	s.api.expect(t, id, "succeeded: succeeded")
	wantReceived(t, s.world, "/v1/charges", "")
	s.api.wantPath(t, id, "Begin", thinkStates, "NextStep Send Route", "NextTurn", thinkStates, "Finish")
}

// testMemory reads as much at once as a run may keep, in results of the largest size.
func (s *stack) testMemory(t *testing.T) {
	const reads = run.MaxStored/tool.MaxResultBytes - 1
	defer s.lose("PutObject", "RequestFunction")() // they would only slow moto down
	definition := withPayments(s.world.agent("memory", slices.Repeat(turn(get("/largest")), reads)), object{"concurrency": reads, "timeout": "5m"})
	s.api.expect(t, s.api.start(t, definition, nil), "succeeded:"+strings.Repeat(" succeeded", reads))

	peak, limit := s.lambda.PeakMemory("RequestFunction")>>20, rig.Properties[rig.Function](s.Template, "RequestFunction").MemorySize
	t.Logf("%d reads took %d MB of %d", reads, peak, limit)
	if peak == 0 || peak >= limit {
		t.Error("Lambda would have killed the request function")
	}
}
