package service

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/core/schema"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/store"
	"github.com/cordon/cordon/internal/tool/outbound"
	"github.com/cordon/cordon/statemachine"
)

// MaxPrompt bounds a prompt with its input.
const MaxPrompt = 1 << 20

// Options is what any caller may say of a new run.
type Options struct {
	Prompt     string          `json:"prompt"`
	Input      json.RawMessage `json:"input,omitempty"`
	Files      []NewFile       `json:"files,omitempty"`
	DryRun     bool            `json:"dry_run,omitempty"`
	AllowReads bool            `json:"allow_reads,omitempty"`
	SafeMode   *bool           `json:"safe_mode,omitempty"`
}

// NewRun asks for a run of the stored agent Name, or of Inline.
type NewRun struct {
	Options
	Name           string
	Inline         *agent.Agent
	Script         []agent.ScriptTurn // if set, plays the model
	IdempotencyKey string
}

// StartRun starts a run and returns its record. The same idempotency key from
// the same caller returns the same run.
func (s *Service) StartRun(ctx context.Context, caller Caller, n NewRun) (*run.Record, error) {
	if n.Inline != nil || n.Script != nil {
		if err := caller.needOwner(); err != nil {
			return nil, err
		}
	} else if err := caller.needFor(RoleRun, n.Name); err != nil {
		return nil, err
	}
	if err := n.check(); err != nil {
		return nil, err
	}
	var origin ledger.Origin
	if n.IdempotencyKey != "" {
		origin = ledger.Origin{StartKey: "key\n" + caller.Name + "\n" + n.IdempotencyKey, Fingerprint: n.fingerprint()}
	}
	var used []*ledger.Upload
	id, err := s.startOnce(ctx, origin, func() (*run.Run, *run.Setup, error) {
		v, err := s.versionToRun(ctx, caller, n)
		if err != nil {
			return nil, nil, err
		}
		if n.SafeMode != nil && !*n.SafeMode && v.Agent.Safe() {
			return nil, nil, invalid("a request can turn Safe Mode on, never off: leave safe_mode out, or change the agent's file")
		}
		r, setup := s.draft(v, n.Options, caller)
		if err = s.equip(ctx, r, setup); err == nil {
			used, err = s.takeFiles(ctx, caller, r, setup, n.Files)
		}
		return r, setup, err
	})
	if err != nil {
		return nil, err
	}
	s.dropUploads(ctx, used)
	return s.record(ctx, caller, id)
}

func (n *NewRun) check() error {
	const maxIdempotencyKey = 256
	if string(n.Input) == "null" {
		n.Input = nil
	}
	switch size := len(n.Prompt) + len(n.Input); {
	case strings.TrimSpace(n.Prompt) == "":
		return invalid("the prompt is empty: say what the agent should do")
	case size > MaxPrompt:
		return refuse(http.StatusRequestEntityTooLarge, "too_large", "the prompt and its input come to %d bytes, over the limit of 1 MB: let the agent fetch large data with a tool", size)
	case dataBytes(n.Files) > MaxDataBytes:
		return tooLarge("the files come to %d bytes, over the limit of %d MB in a start itself: use `cordon run --file`, or POST /v1/uploads", dataBytes(n.Files), MaxDataBytes>>20)
	case n.AllowReads && !n.DryRun:
		return invalid("allow_reads is for a dry run: add dry_run, or leave it out")
	case len(n.IdempotencyKey) > maxIdempotencyKey:
		return invalid("the Idempotency-Key has %d bytes, over the limit of %d: use a UUID", len(n.IdempotencyKey), maxIdempotencyKey)
	case n.Input != nil:
		if err := schema.CheckJSON(n.Input); err != nil {
			return invalid("the input cannot be used: %v", err)
		}
		n.Input = run.JSON(n.Input)
	}
	return CheckFiles(n.Files)
}

func (s *Service) versionToRun(ctx context.Context, caller Caller, n NewRun) (v *ledger.Version, err error) {
	if n.Inline == nil {
		v, err = s.version(ctx, caller, RoleRun, n.Name)
	} else {
		when := listIfNew
		if n.DryRun {
			when = listNever
		}
		v = &ledger.Version{Agent: *n.Inline}
		v.Catalog, err = s.catalog(ctx, n.Inline, when)
	}
	if err == nil && n.Script != nil {
		v.Agent.Model = agent.Model{Provider: agent.Script, Script: n.Script, Price: v.Agent.Model.Price}
	}
	return v, err
}

// Fire starts the run of one firing of a schedule, once however often it is
// asked. A schedule that has been removed starts nothing.
func (s *Service) Fire(ctx context.Context, agentName, scheduleName string, scheduled time.Time) error {
	v, err := s.Ledger.Agent(ctx, agentName)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	i := slices.IndexFunc(v.Agent.Schedules, func(entry agent.Schedule) bool { return entry.Name == scheduleName })
	if i < 0 {
		return nil
	}
	entry := v.Agent.Schedules[i]
	key := fmt.Sprintf("schedule\n%s\n%s\n%d", agentName, scheduleName, scheduled.Unix())
	_, err = s.startOnce(ctx, ledger.Origin{StartKey: key}, func() (*run.Run, *run.Setup, error) {
		prompt := strings.TrimSpace(entry.Prompt) + "\n\n" + scheduledTime(scheduled, entry.Timezone)
		r, setup := s.draft(v, Options{Prompt: prompt, Input: entry.Input}, Caller{Name: "schedule:" + scheduleName, BaseURL: v.BaseURL})
		// Nobody is there to read a refusal, so it becomes a failed run.
		err := s.equip(ctx, r, setup)
		if refusal, ok := errors.AsType[*Error](err); ok {
			r.Ending, err = run.Failure(refusal.Code, refusal.Message), nil
		}
		return r, setup, err
	})
	return err
}

func scheduledTime(t time.Time, timezone string) string {
	sentence := "This run was scheduled for " + t.UTC().Format(time.RFC3339)
	if zone, err := time.LoadLocation(timezone); err == nil && zone != time.UTC {
		sentence += ", which is " + t.In(zone).Format("Monday 2006-01-02 15:04") + " in " + timezone
	}
	return sentence + "."
}

func (s *Service) draft(v *ledger.Version, o Options, caller Caller) (*run.Run, *run.Setup) {
	a := &v.Agent
	r := s.newRun(caller)
	r.Agent, r.AgentVersion, r.AgentDigest, r.Prompt = a.Name, v.Number, v.Digest(), text.Cut(o.Prompt, 200)
	r.DryRun, r.AllowReads, r.SafeMode = o.DryRun, o.AllowReads, a.Safe() || o.SafeMode != nil && *o.SafeMode
	r.MaxTurns, r.Approvers, r.ApprovalTTL = min(a.MaxTurns, statemachine.MaxTurns), a.Approvals.Approvers, a.Approvals.ExpiresIn
	r.Listeners = run.ListenersOf(a)
	return r, &run.Setup{
		Agent: *a, Definitions: v.Catalog.Definitions, System: systemPrompt(a, o.DryRun),
		Prompt: o.Prompt, Input: o.Input, Opening: opening(a, o.Prompt, o.Input), Briefing: briefing(a, s.Ledger.Now()),
	}
}

func (s *Service) newRun(caller Caller) *run.Run {
	now := s.Ledger.Now()
	r := &run.Run{ID: run.NewID(now), StartedBy: caller.Name, StartedByKey: caller.KeyID, BaseURL: caller.BaseURL}
	if s.Retention > 0 {
		r.KeepUntil = now.Add(s.Retention)
	}
	return r
}

// equip checks that the run's secrets are set, and notes where secret URLs point.
func (s *Service) equip(ctx context.Context, r *run.Run, setup *run.Setup) error {
	if err := s.checkAllSecrets(ctx, r, setup); err != nil {
		return err
	}
	setup.SecretOrigins = map[string]string{}
	for _, spec := range setup.Agent.Tools {
		origin, err := outbound.SecretOrigin(ctx, secret.NewVault(s.Secrets), spec.BaseURL+spec.URL)
		if _, missing := errors.AsType[*secret.MissingError](err); err != nil && !missing {
			return notConfigured(fmt.Errorf("tool %s: %w", spec.Name, err))
		}
		if origin != "" {
			setup.SecretOrigins[spec.Name] = origin
		}
	}
	return nil
}

func (s *Service) checkAllSecrets(ctx context.Context, r *run.Run, setup *run.Setup) error {
	if err := s.checkRunSecrets(ctx, r, setup); err != nil || r.DryRun {
		return err
	}
	return s.checkDeliverySecrets(ctx, setup)
}

// startOnce stores and starts the run that build returns, unless the origin's
// key has started one already.
func (s *Service) startOnce(ctx context.Context, origin ledger.Origin, build func() (*run.Run, *run.Setup, error)) (string, error) {
	if id, err := s.startedBefore(ctx, origin); id != "" || err != nil {
		return id, err
	}
	r, setup, err := build()
	if err == nil {
		err = s.create(ctx, r, setup, origin)
	}
	if err != nil {
		// The same start may have come twice at once, and taken the key or the uploads.
		if id, refusal := s.startedBefore(ctx, origin); id != "" || refusal != nil {
			return id, refusal
		}
		return "", err
	}
	return r.ID, nil
}

func (s *Service) startedBefore(ctx context.Context, origin ledger.Origin) (string, error) {
	if origin.StartKey == "" {
		return "", nil
	}
	started, err := s.Ledger.Started(ctx, origin.StartKey)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return "", nil
	case err != nil:
		return "", err
	case started.Fingerprint != origin.Fingerprint:
		return "", conflict("this Idempotency-Key started run %s with a different request: use a new key for a new run", started.Run)
	}
	return started.Run, nil
}

func (s *Service) create(ctx context.Context, r *run.Run, setup *run.Setup, origin ledger.Origin) error {
	for _, f := range setup.Files {
		r.Stored += f.Size
	}
	for try := 1; ; try++ {
		err := s.Ledger.Create(ctx, new(*r), setup, origin)
		if err == nil {
			break
		}
		// A commit whose answer was lost has still made the run.
		if _, missing := s.Ledger.Run(ctx, r.ID); missing == nil {
			break
		}
		if try == 2 || origin.Plan != nil || !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
	// The run exists now, and the sweep repeats a start that is lost.
	if err := s.Engine.StartRun(context.WithoutCancel(ctx), statemachine.RunInput{Run: r.ID, MaxTurns: r.MaxTurns}); err != nil {
		slog.WarnContext(ctx, "run not started yet", "run", r.ID, "error", err)
	}
	return nil
}
