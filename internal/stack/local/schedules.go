package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cordon/cordon/internal/config/schedule"
	"github.com/cordon/cordon/internal/core/agent"
)

// maxLateness is how late a firing may still start, as on EventBridge Scheduler.
const maxLateness = 24 * time.Hour

// fireSchedules starts scheduled runs until ctx ends. Service.Fire starts one
// run however often it is told of a firing, so servers need not agree on anything.
func (s *Stack) fireSchedules(ctx context.Context) {
	var since time.Time
	repeat(ctx, time.Second, "firing schedules", func() error {
		now := time.Now().Round(0) // the monotonic clock stops while a machine sleeps
		if now.Truncate(time.Minute).Equal(since.Truncate(time.Minute)) {
			return nil // every firing is on a whole minute
		}
		versions, err := s.service.Ledger.Agents(ctx)
		for _, v := range versions {
			// The first pass makes up for the time when no server ran.
			from := cmp.Or(since, v.PushedAt)
			if earliest := now.Add(-maxLateness); from.Before(earliest) {
				from = earliest
			}
			for _, entry := range v.Agent.Schedules {
				if failure := s.fire(ctx, v.Agent.Name, entry, from, now); failure != nil {
					err = errors.Join(err, fmt.Errorf("schedule %s of %s: %w", entry.Name, v.Agent.Name, failure))
				}
			}
		}
		if err == nil {
			since = now
		}
		return err
	})
}

// fire starts only the latest firing after from, so that a server that comes
// back does not run every one that it missed.
func (s *Stack) fire(ctx context.Context, agentName string, entry agent.Schedule, from, now time.Time) error {
	spec, err := schedule.Parse(entry.Cron, entry.Timezone)
	if err != nil {
		return err
	}
	var latest time.Time
	for next := spec.Next(from); !next.IsZero() && !next.After(now); next = spec.Next(next) {
		latest = next
	}
	if latest.IsZero() {
		return nil
	}
	return s.service.Fire(ctx, agentName, entry.Name, latest)
}
