package local

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/cordon/cordon/internal/loop/engine"
	"github.com/cordon/cordon/internal/store"
)

const (
	// pollInterval is how soon a deadline, or another process's change, is noticed.
	pollInterval = 50 * time.Millisecond

	// retryInterval is how long a server leaves an execution that it could not drive.
	// While the disk is full it doubles, up to maxRetryInterval, since each try
	// may pay for a model's reply that cannot be stored.
	retryInterval    = 5 * time.Second
	maxRetryInterval = 5 * time.Minute

	// handOver is how long a command that cannot drive a run waits for a server to take it.
	handOver = 3 * time.Second

	// serverLock is held, shared, by every server on a home.
	serverLock = "serve"
)

// follow returns once the execution has ended or waits for a token. Until then
// it drives the execution whenever no other process does.
func (d *driver) follow(ctx context.Context, name string) error {
	var stalled time.Time
	for {
		status, err := d.engine.Status(ctx, name)
		if err != nil || status.State != engine.Running || status.AwaitsToken {
			return err
		}
		if j := d.kick(name, false); j != nil {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-j.done:
			}
			switch {
			case j.err == nil && status.Due:
				continue
			case j.err == nil, errors.Is(j.err, errElsewhere):
				stalled = time.Time{}
			case !d.home.hasServer(), !stalled.IsZero() && time.Since(stalled) > handOver:
				return j.err
			case stalled.IsZero():
				stalled = time.Now()
			}
		} else if d.ctx.Err() != nil {
			return errClosed
		}
		if !sleep(ctx, pollInterval) {
			return ctx.Err()
		}
	}
}

func (h home) hasServer() bool {
	lock := h.lock(serverLock)
	defer lock.Close()
	free, err := lock.TryLock()
	return err == nil && !free
}

// poll drives whatever is due until ctx ends: what a crash or another process
// left, and each deadline and retry as its time comes.
func (d *driver) poll(ctx context.Context) {
	d.polling.Store(true)
	defer d.polling.Store(false)
	tried := map[string]attempt{}
	repeat(ctx, pollInterval, "looking for due runs", func() error {
		due, err := d.engine.Due(ctx)
		still := make(map[string]attempt, len(due))
		for _, name := range due {
			// Whoever made it due gets one interval to take it, since that
			// process may have settings that this one lacks.
			a, seen := tried[name]
			if seen {
				a = d.retry(name, a)
			}
			still[name] = a
		}
		tried = still
		return err
	})
}

// attempt is what a poll knows of an execution that stays due.
type attempt struct {
	job       *job
	share     string // kept, so that waiting for room reads nothing
	wait      time.Duration
	notBefore time.Time
	problem   string // as last logged
}

func (d *driver) retry(name string, a attempt) attempt {
	if a.job != nil {
		select {
		case <-a.job.done:
		default:
			return a
		}
		if err := a.job.err; err != nil && !errors.Is(err, errElsewhere) && d.ctx.Err() == nil {
			if err.Error() != a.problem {
				slog.Warn("cannot carry on", "execution", name, "error", err)
			}
			wait := retryInterval
			if errors.Is(err, store.ErrFull) {
				wait = min(max(wait, 2*a.wait), maxRetryInterval)
			}
			return attempt{wait: wait, notBefore: time.Now().Add(wait), problem: err.Error()}
		}
	}
	if time.Now().After(a.notBefore) {
		if a.share == "" {
			a.share = d.shareOf(name)
		}
		a.job = d.kickIn(a.share, name, false)
	}
	return a
}

// repeat calls do at once, and then at intervals until ctx ends. It logs an
// error when it first appears.
func repeat(ctx context.Context, interval time.Duration, what string, do func() error) {
	for logged := ""; ; {
		if err := do(); err == nil {
			logged = ""
		} else if ctx.Err() == nil && err.Error() != logged {
			logged = err.Error()
			slog.Error(what+" failed", "error", err)
		}
		if !sleep(ctx, interval) {
			return
		}
	}
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
