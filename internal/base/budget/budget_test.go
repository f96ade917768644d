package budget

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// hold takes n bytes for a piece of work of its own, and keeps them for d.
func hold(t *testing.T, b *Budget, n int, d time.Duration) {
	ctx, end := Begin(b.In(t.Context()))
	if err := Take(ctx, n); err != nil {
		t.Error(err)
	}
	time.AfterFunc(d, end)
}

// Work takes its memory in several steps, which is how a plain semaphore deadlocks.
func TestAllWorkEndsWithinTheLimitAndOnePiece(t *testing.T) {
	const limit, steps, largest = 1000, 4, 400
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			b := New(limit, "")
			var work sync.WaitGroup
			for i := range uint64(50) {
				work.Go(func() {
					random := rand.New(rand.NewPCG(seed, i))
					ctx, end := Begin(b.In(t.Context()))
					defer end()
					for range steps {
						err := Take(ctx, random.IntN(largest))
						b.mu.Lock()
						if err != nil || b.used > limit+steps*largest {
							t.Errorf("%d bytes are in use: %v", b.used, err)
						}
						b.mu.Unlock()
						time.Sleep(time.Duration(random.IntN(10)) * time.Second)
					}
				})
			}
			if work.Wait(); b.used != 0 || b.leases.Len() != 0 {
				t.Errorf("%d bytes and %d leases are left", b.used, b.leases.Len())
			}
		})
	}
}

func TestSmallWorkDoesNotQueueBehindLarge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(1000, "")
		for range 20 {
			go hold(t, b, 125, time.Second)
		}
		synctest.Wait()
		began := time.Now()
		if hold(t, b, 10, 0); time.Since(began) > 0 {
			t.Errorf("it waited for %v", time.Since(began))
		}
		time.Sleep(time.Minute)
	})
}

func TestWaitingUsesNoneOfATimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, began := New(1000, ""), time.Now()
		hold(t, b, 1, time.Hour)
		ctx, end := Begin(b.In(t.Context()))
		defer end()
		ctx, cancel := WithTimeout(ctx, time.Minute)
		defer cancel()
		if err := Take(ctx, 5000); err != nil || time.Since(began) != time.Hour {
			t.Fatalf("got %v after %v", err, time.Since(began))
		}
		if <-ctx.Done(); !errors.Is(ctx.Err(), context.DeadlineExceeded) || time.Since(began) != 61*time.Minute {
			t.Errorf("got %v after %v", ctx.Err(), time.Since(began))
		}
	})
}

func TestASpoolIsWholeAndUnreadableOnDisk(t *testing.T) {
	const secret = "a secret that is not scrubbed yet. "
	dir := t.TempDir()
	ctx := New(1, dir).In(t.Context())
	for _, size := range []int{0, spoolBytes, spoolBytes + 1, 5*spoolBytes + 7} {
		data := []byte(strings.Repeat(secret, size/len(secret)+1)[:size])
		if got, err := ReadAll(ctx, bytes.NewReader(data), size); err != nil || !bytes.Equal(got, data) {
			t.Errorf("%d bytes came back as %d: %v", size, len(got), err)
		}
		if _, err := ReadAll(ctx, bytes.NewReader(append(data, 'x')), size); !errors.Is(err, ErrTooLarge) {
			t.Errorf("a byte past %d gave %v", size, err)
		}
	}
	s := NewSpool(ctx)
	_, _ = io.WriteString(s, strings.Repeat(secret, spoolBytes))
	stored, _ := io.ReadAll(io.NewSectionReader(s.file, 0, 1<<20))
	s.Close()
	if left, _ := os.ReadDir(dir); len(stored) == 0 || bytes.Contains(stored, []byte(secret)) || len(left) > 0 {
		t.Errorf("the disk held %.40q, and %d files are left", stored, len(left))
	}
}

// stalled is a client that reads nothing until it is closed.
type stalled struct {
	*httptest.ResponseRecorder
	reads chan struct{}
}

func (s stalled) Write(p []byte) (int, error) {
	<-s.reads
	return s.ResponseRecorder.Write(p)
}

func TestAClientThatDoesNotReadHoldsNoMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, reply := New(1000, t.TempDir()), strings.Repeat("x", 3*spoolBytes)
		client := stalled{httptest.NewRecorder(), make(chan struct{})}
		go b.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_ = Take(r.Context(), len(reply))
			_, _ = io.WriteString(w, reply)
			_ = Stream(w, func(w io.Writer) error { _, err := io.WriteString(w, "end"); return err })
		})).ServeHTTP(client, httptest.NewRequest("GET", "/", nil))
		if synctest.Wait(); b.used != 0 {
			t.Errorf("%d bytes are held", b.used)
		}
		close(client.reads)
		if synctest.Wait(); client.Body.String() != reply+"end" {
			t.Errorf("the client got %d bytes", client.Body.Len())
		}
	})
}
