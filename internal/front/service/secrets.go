package service

import (
	"context"
	"errors"
	"slices"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/loop/notify"
	"github.com/cordon/cordon/internal/store"
	"github.com/cordon/cordon/internal/tool"
)

// maxSecret is Secrets Manager's limit.
const maxSecret = 64 << 10

// NewSecret sets a secret.
type NewSecret struct {
	Value string `json:"value"`
	Guest bool   `json:"guest,omitempty"`
}

func checkSecretName(caller Caller, name string) error {
	if err := caller.needOwner(); err != nil || secret.ValidName(name) {
		return err
	}
	return invalid("%.80q cannot name a secret: use up to 64 letters, digits and _, not starting with a digit", name)
}

// PutSecret stores a secret. Its value is never read back.
func (s *Service) PutSecret(ctx context.Context, caller Caller, name string, value NewSecret) (secret.Info, error) {
	info := secret.Info{Name: name, Guest: value.Guest}
	if err := checkSecretName(caller, name); err != nil {
		return info, err
	}
	if n := len(value.Value); n == 0 || n > maxSecret {
		return info, invalid("the value of %s has %d bytes: it must have 1 to %d", name, n, maxSecret)
	}
	return info, s.Secrets.Put(ctx, name, value.Value, value.Guest)
}

// DeleteSecret removes a secret.
func (s *Service) DeleteSecret(ctx context.Context, caller Caller, name string) error {
	if err := checkSecretName(caller, name); err != nil {
		return err
	}
	err := s.Secrets.Delete(ctx, name)
	if _, missing := errors.AsType[*secret.MissingError](err); missing {
		return notFound("there is no stored secret named %s: `cordon secret list` shows them", name)
	}
	return err
}

// ListSecrets lists the secrets' names.
func (s *Service) ListSecrets(ctx context.Context, caller Caller) (Page[secret.Info], error) {
	if err := caller.needOwner(); err != nil {
		return Page[secret.Info]{}, err
	}
	infos, err := s.Secrets.List(ctx)
	return Page[secret.Info]{Items: append([]secret.Info{}, infos...)}, err
}

// Ready says what this process lacks to take a run further, or returns nil.
// Ending a run needs nothing.
func (s *Service) Ready(ctx context.Context, runID string) error {
	r, err := s.Ledger.Run(ctx, runID)
	if err != nil || r.Stopping() {
		return err
	}
	setup, err := s.Ledger.Setup(ctx, runID)
	if err != nil {
		return err
	}
	return s.checkRunSecrets(ctx, r, setup)
}

// ReadyToDeliver says what this process lacks to make a run's deliveries, or returns nil.
func (s *Service) ReadyToDeliver(ctx context.Context, runID string) error {
	setup, err := s.Ledger.Setup(ctx, runID)
	if err != nil {
		return err
	}
	return s.checkDeliverySecrets(ctx, setup)
}

func (s *Service) checkRunSecrets(ctx context.Context, r *run.Run, setup *run.Setup) error {
	var needed, guest []string
	asksModel := r.Plan == ""
	if asksModel {
		needed = secret.Names(setup.Agent.Model.APIKey)
	}
	for _, spec := range setup.Agent.Tools {
		if !r.DryRun || r.AllowReads {
			needed = append(needed, tool.Secrets(spec)...)
		}
		if !r.DryRun && asksModel {
			guest = append(guest, spec.Secrets.Names...)
		}
	}
	if err := errors.Join(have(ctx, s.Secrets.Get, needed), have(ctx, s.Secrets.GetGuest, guest)); err != nil {
		return ifMissing(err)
	}
	if asksModel && s.CheckModel != nil {
		if err := s.CheckModel(ctx, setup.Agent.Model); err != nil {
			return notConfigured(err)
		}
	}
	return nil
}

func (s *Service) checkDeliverySecrets(ctx context.Context, setup *run.Setup) error {
	var templates []string
	for _, channel := range setup.Agent.Approvals.Notify {
		templates = append(templates, channel.URL)
	}
	for _, hook := range setup.Agent.Webhooks {
		templates = append(templates, hook.URL)
		key, err := secret.NewVault(s.Secrets).Expand(ctx, hook.Secret)
		if err != nil {
			return ifMissing(err)
		}
		if err := notify.CheckKey(key); err != nil {
			return notConfigured(err)
		}
	}
	return ifMissing(have(ctx, s.Secrets.Get, secret.Names(templates...)))
}

// have names every secret that is missing, so that one try tells all.
func have(ctx context.Context, get func(context.Context, string) (string, error), names []string) (failures error) {
	seen := map[string]bool{}
	for _, name := range names {
		if !seen[name] {
			seen[name] = true
			_, err := get(ctx, name)
			failures = errors.Join(failures, err)
		}
	}
	return failures
}

// checkNoNewSecrets keeps a key that is limited to some agents from the
// secrets of others: whoever can push an agent can have its secrets sent anywhere.
func (s *Service) checkNoNewSecrets(ctx context.Context, caller Caller, a *agent.Agent) error {
	if len(caller.Agents) == 0 {
		return nil
	}
	var granted []string
	if stored, err := s.Ledger.Agent(ctx, a.Name); err == nil {
		granted = namedSecrets(&stored.Agent)
	} else if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	for _, name := range namedSecrets(a) {
		if !slices.Contains(granted, name) {
			return forbidden("key %s is limited to some agents, and cannot give %s the secret %s: push this version with an admin key that has no such limit", caller.Name, a.Name, name)
		}
	}
	return nil
}

func namedSecrets(a *agent.Agent) []string {
	names := secret.Names(a.Model.APIKey, string(run.JSON([]any{a.Webhooks, a.Approvals.Notify})))
	for _, spec := range a.Tools {
		names = slices.Concat(names, tool.Secrets(spec), spec.Secrets.Names)
	}
	return names
}
