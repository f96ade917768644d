package local

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
	"github.com/cordon/cordon/internal/store"
)

func TestTheSweepDropsUnusedUploads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := open(t, t.TempDir(), new(payments))
		u, err := c.service.CreateUpload(t.Context(), service.Admin(), service.NewUpload{Size: 1, SHA256: run.Digest([]byte("x"))})
		must(t, err)
		for _, wantGone := range []bool{false, true} {
			ctx, stop := context.WithTimeout(t.Context(), time.Second)
			c.background(ctx)
			stop()
			if _, err := store.ReadBlob(t.Context(), c.store, "uploads/"+u.ID); errors.Is(err, store.ErrNotFound) != wantGone {
				t.Errorf("reading it gives %v", err)
			}
			time.Sleep(time.Hour)
		}
	})
}
