package cli

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/client"
)

// busyRun is a server whose run of 1,000 calls has always just changed.
type busyRun struct{ fetches int }

func (b *busyRun) RoundTrip(*http.Request) (*http.Response, error) {
	r := run.Record{Status: run.Running, Calls: make([]run.CallRecord, 1000)}
	if b.fetches++; b.fetches == 9 {
		r.Status = run.Succeeded
	}
	w := httptest.NewRecorder()
	_, err := w.Write(run.JSON(r))
	return w.Result(), err
}

func TestALongRunIsFetchedAFewTimesASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api, err := client.New("https://cordon.test", "key", new(busyRun))
		if err != nil {
			t.Fatal(err)
		}
		start := time.Now() // on synctest's clock
		if _, err := new(app).settle(t.Context(), api, &run.Record{}, func(*run.Record) {}); err != nil || time.Since(start) < 2*time.Second {
			t.Errorf("9 fetches took %s: %v", time.Since(start), err)
		}
	})
}
