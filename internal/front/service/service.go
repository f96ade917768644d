// Package service is everything that a person or a program can ask of Cordon.
// It checks the caller's rights itself, so the API and the console cannot differ.
package service

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/gate"
	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/loop/engine"
	"github.com/cordon/cordon/internal/tool"
)

// Service holds what the operations work with.
type Service struct {
	Ledger  *ledger.Ledger
	Engine  engine.Engine
	Secrets secret.Store
	Network egress.Policy
	Kinds   tool.Kinds

	// Scheduler is nil where schedules are read from the stored agents.
	Scheduler Scheduler

	// UploadLinks is nil where uploads come through the API.
	UploadLinks UploadLinks

	// CheckModel, if set, says what must be set before a model can be asked.
	CheckModel func(ctx context.Context, model agent.Model) error

	// AdminKey, if set, is accepted as the key named admin.
	AdminKey string

	// Closing, once it is closed, ends each held reply with the run as it stands.
	Closing <-chan struct{}

	// Retention is how long after its start a run is kept. Zero is for ever.
	Retention time.Duration
}

func (s *Service) gate() *gate.Gate {
	return &gate.Gate{Ledger: s.Ledger, Kinds: s.Kinds, Network: s.Network}
}

// Scheduler keeps an agent's schedules outside Cordon.
type Scheduler interface {
	// Sync makes the agent's schedules exactly these.
	Sync(ctx context.Context, agentName string, schedules []agent.Schedule) error
}

// Error is a refusal that the caller can act on. Any other error is the stack's own.
type Error struct {
	Status  int    // of HTTP
	Code    string // stable, for programs
	Message string
}

func (e *Error) Error() string { return e.Message }

func refuse(status int, code, format string, args ...any) error {
	return &Error{Status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) error {
	return refuse(http.StatusBadRequest, "invalid", format, args...)
}

func notFound(format string, args ...any) error {
	return refuse(http.StatusNotFound, "not_found", format, args...)
}

func forbidden(format string, args ...any) error {
	return refuse(http.StatusForbidden, "forbidden", format, args...)
}

func conflict(format string, args ...any) error {
	return refuse(http.StatusConflict, "conflict", format, args...)
}

func notConfigured(cause error) error {
	return refuse(http.StatusUnprocessableEntity, "not_configured", "%v", cause)
}

// ifMissing turns a missing secret into a refusal, and leaves other errors alone.
func ifMissing(err error) error {
	if _, missing := errors.AsType[*secret.MissingError](err); missing {
		return notConfigured(err)
	}
	return err
}
