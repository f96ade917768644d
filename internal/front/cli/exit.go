package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
)

// exit is an exit code. As an error, it says that the reason has been printed.
type exit int

const (
	exitFailed  exit = 1
	exitUsage   exit = 2
	exitWaiting exit = 3
)

func (e exit) Error() string { return fmt.Sprintf("exit code %d", int(e)) }

func exitOf(r *run.Record) error {
	switch r.Status {
	case run.Succeeded:
		return nil
	case run.Paused:
		return exitWaiting
	default:
		return exitFailed
	}
}

// badUsage is the refusal that the API would give, for a fault that is found before asking it.
func badUsage(format string, args ...any) error {
	return &service.Error{Status: http.StatusBadRequest, Code: "invalid", Message: fmt.Sprintf(format, args...)}
}

func badFile(err error) error { return badUsage("%v", err) }

// report prints an error, and returns the exit code.
func (a *app) report(err error) int {
	if code, printed := errors.AsType[exit](err); err == nil || printed {
		return int(code)
	}
	failure, code := run.Error{Code: "failed", Message: err.Error()}, exitFailed
	if refusal, ok := errors.AsType[*service.Error](err); ok {
		failure.Code = refusal.Code
		switch refusal.Status {
		case http.StatusBadRequest, http.StatusNotFound, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
			code = exitUsage
		}
	} else if errors.Is(err, context.Canceled) {
		failure = run.Error{Code: "interrupted", Message: "interrupted"}
	}
	a.stderr.labelled(red("Error:"), failure.Message)
	if a.json && !a.printedJSON {
		a.printJSON(map[string]run.Error{"error": failure})
	}
	return int(code)
}
