package service

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/loop/engine"
	"github.com/cordon/cordon/internal/store"
)

// MaxWait keeps a held reply within API Gateway's 30 seconds.
const MaxWait = 25 * time.Second

// head returns a run that the caller may use in that role. Another agent's run
// looks like none at all.
func (s *Service) head(ctx context.Context, caller Caller, role, id string) (*run.Run, error) {
	if err := caller.Need(role); err != nil {
		return nil, err
	}
	if run.ValidID(id) {
		r, err := s.Ledger.Run(ctx, id)
		if err == nil && caller.covers(r.Agent) || err != nil && !errors.Is(err, store.ErrNotFound) {
			return r, err
		}
	}
	return nil, notFound("there is no run %.80q: `cordon runs` lists them", id)
}

// approvers returns who may decide for a run now. Someone who was taken off a
// stored agent's list must not go on deciding what already waits.
func (s *Service) approvers(ctx context.Context, r *run.Run) ([]string, error) {
	v, err := s.Ledger.AgentOf(ctx, r)
	if v == nil {
		return r.Approvers, err
	}
	return v.Agent.Approvals.Approvers, nil
}

func (s *Service) record(ctx context.Context, caller Caller, id string) (*run.Record, error) {
	record, err := s.Ledger.Record(ctx, id, caller.linkBase())
	if err == nil && (record.Status == run.Paused || record.DryRun && record.AppliedAs == "") {
		record.Approvers, err = s.approvers(ctx, &run.Run{Agent: record.Agent, AgentVersion: record.AgentVersion, Approvers: record.Approvers})
	}
	return record, err
}

// Run returns a run's record.
func (s *Service) Run(ctx context.Context, caller Caller, id string) (*run.Record, error) {
	return s.WaitRun(ctx, caller, id, 0, 0)
}

// WaitRun is Run, held for up to wait until the run ends or waits for a
// person, or else, if since is not 0, until its revision is another.
func (s *Service) WaitRun(ctx context.Context, caller Caller, id string, wait time.Duration, since int64) (*run.Record, error) {
	const longestPoll = 500 * time.Millisecond
	giveUp := time.Now().Add(min(wait, MaxWait))
	halted, stop := s.Ledger.Watch(id)
	defer stop()
	for poll := 10 * time.Millisecond; ; poll = min(poll*5/4, longestPoll) {
		r, err := s.head(ctx, caller, RoleRead, id)
		if err != nil {
			return nil, err
		}
		if r.Status.Ended() || r.Waits(s.Ledger.Now()) || since != 0 && r.Revision != since || !time.Now().Before(giveUp) {
			return s.record(ctx, caller, id)
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-halted:
		case <-s.Closing:
			giveUp = time.Now()
		case <-time.After(min(poll, time.Until(giveUp))):
		}
	}
}

// Runs lists runs, newest first.
func (s *Service) Runs(ctx context.Context, caller Caller, f Filter) (Page[run.Record], error) {
	if err := caller.Need(RoleRead); err != nil {
		return Page[run.Record]{}, err
	}
	if f.Agent == "" && len(caller.Agents) == 1 {
		f.Agent = caller.Agents[0]
	}
	return pageOf(ctx, s.Ledger, caller, ledger.Runs(f.Agent, f.Status), f, func(id string) (*run.Record, error) {
		r, err := s.Ledger.Run(ctx, id)
		if err != nil {
			return nil, err
		}
		return new(r.Summary()), nil
	})
}

// Cancel stops a run, which then ends through its state machine. A run that
// has ended stays as it is.
func (s *Service) Cancel(ctx context.Context, caller Caller, id string) (*run.Record, error) {
	if _, err := s.head(ctx, caller, RoleRun, id); err != nil {
		return nil, err
	}
	if err := s.Ledger.Cancel(ctx, id, caller.Name, caller.KeyID); err != nil {
		return nil, err
	}
	s.wake(ctx, id)
	return s.record(ctx, caller, id)
}

// wake never fails the request: what was asked is stored, and the sweep
// repeats a callback that is lost.
func (s *Service) wake(ctx context.Context, id string) {
	if err := engine.WakeDue(context.WithoutCancel(ctx), s.Engine, s.Ledger, id); err != nil {
		slog.WarnContext(ctx, "run not woken yet", "run", id, "error", err)
	}
}

// Audit returns a run's evidence as JSON Lines, with the seal last.
func (s *Service) Audit(ctx context.Context, caller Caller, id string) ([]byte, error) {
	r, err := s.head(ctx, caller, RoleRead, id)
	if err != nil {
		return nil, err
	}
	if !r.Status.Ended() {
		return nil, conflict("run %s is %s, and its evidence is signed when it ends: wait for it, or cancel it", id, r.Status)
	}
	lines, err := s.Ledger.EventLines(ctx, id)
	if err != nil {
		return nil, err
	}
	if !r.Sealed() || len(lines) != r.Seal.Events {
		return nil, conflict("run %s has events that are not signed yet, such as a late outcome: try again after the next sweep, within five minutes", id)
	}
	return []byte(strings.Join(lines, "\n") + "\n" + string(r.Seal.Line()) + "\n"), nil
}

// AuditKey is the key that checks a stack's evidence.
type AuditKey struct {
	Algorithm string `json:"algorithm"`
	PublicKey string `json:"public_key"` // PEM
}

// AuditKey returns the stack's public key.
func (s *Service) AuditKey(ctx context.Context, caller Caller) (*AuditKey, error) {
	if err := caller.Need(RoleRead); err != nil {
		return nil, err
	}
	pem, err := s.Ledger.PublicKey(ctx)
	if errors.Is(err, store.ErrNotFound) {
		return nil, notFound("the stack has not published its key yet: it does when a run first ends, or at its first sweep")
	}
	return &AuditKey{Algorithm: "ed25519", PublicKey: pem}, err
}
