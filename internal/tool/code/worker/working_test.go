package worker

import (
	"context"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/cordon/cordon/internal/store"
	"github.com/cordon/cordon/statemachine"
)

// slowBlobs ends one read for each value on next.
type slowBlobs struct {
	store.Blobs
	begun atomic.Int64
	next  chan struct{}
}

func (b *slowBlobs) OpenBlob(context.Context, string) (io.ReadCloser, int, error) {
	b.begun.Add(1)
	<-b.next
	return nil, 0, store.ErrNotFound
}

func TestAJobPastTheLimitReadsNothingUntilAnotherEnds(t *testing.T) {
	defer func(outside chan struct{}) { working = outside }(working)
	synctest.Test(t, func(t *testing.T) {
		limit := cap(working)
		working = make(chan struct{}, limit) // synctest sees only waits on its own channels
		blobs := &slowBlobs{next: make(chan struct{})}
		defer close(blobs.next)
		for range limit + 2 {
			go func() { _, _ = (&Worker{Blobs: blobs}).Handle(t.Context(), statemachine.Task{}) }()
		}
		for ended := range 2 {
			if synctest.Wait(); int(blobs.begun.Load()) != limit+ended {
				t.Fatalf("%d jobs began and %d ended, with a limit of %d", blobs.begun.Load(), ended, limit)
			}
			blobs.next <- struct{}{}
		}
	})
}
