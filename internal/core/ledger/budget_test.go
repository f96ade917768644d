package ledger

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cordon/cordon/internal/base/budget"
	"github.com/cordon/cordon/internal/core/run"
)

// Reads that run side by side hold their results' memory while they wait for their
// handle. If the one that has the handle waited for that memory, none would ever go on.
func TestAHandleNeverWaitsForMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t)
		b.change(b.fresh(), addWrites(512)) // which go to a blob
		ctx, cancel := context.WithTimeout(budget.New(1<<20, t.TempDir()).In(t.Context()), time.Hour)
		defer cancel()
		for _, held := range []int{1, 800 << 10} {
			other, end := budget.Begin(ctx)
			defer end()
			b.check(budget.Take(other, held))
		}
		ctx, end := budget.Begin(ctx)
		defer end()
		b.check(b.fresh().Update(ctx, func(s *run.State) error { s.Cancel("admin", ""); return nil }))
	})
}
