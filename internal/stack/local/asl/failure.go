package asl

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/statemachine"
)

const (
	errAll        = "States.ALL"
	errTimeout    = "States.Timeout"
	errRuntime    = "States.Runtime"
	errDataLimit  = "States.DataLimitExceeded"
	errResultPath = "States.ResultPathMatchFailure"

	// maxStateBytes is Step Functions' limit on a state's input and output.
	maxStateBytes = 256 << 10

	// maxMessage keeps a cause, once escaped, within Step Functions' 32,768 characters.
	maxMessage = 4000
)

// failure is an error inside the machine, which Retry and Catch may handle.
type failure = statemachine.Failure

func fail(name, format string, args ...any) *failure {
	return &failure{Error: name, Cause: fmt.Sprintf(format, args...)}
}

// functionFailure gives err the shape that it has when a Go function on Lambda returns it.
func functionFailure(err error) *failure {
	kind := reflect.TypeOf(err)
	if kind.Kind() == reflect.Pointer {
		kind = kind.Elem()
	}
	cause, _ := encode(map[string]string{"errorMessage": fmt.Sprintf("%.*s", maxMessage, err.Error()), "errorType": kind.Name()})
	return &failure{Error: kind.Name(), Cause: string(cause)}
}

func checkSize(what string, value any) *failure {
	data, err := encode(value)
	if err != nil {
		return fail(errRuntime, "%s: %v", what, err)
	}
	if len(data) > maxStateBytes {
		return fail(errDataLimit, "%s of %d bytes is over the limit of %d", what, len(data), maxStateBytes)
	}
	return nil
}

// errorNames is an ErrorEquals.
type errorNames []string

func (e *errorNames) UnmarshalJSON(data []byte) error {
	if err := json.Unmarshal(data, (*[]string)(e)); err != nil {
		return err
	}
	for _, name := range *e {
		if strings.HasPrefix(name, "States.") && name != errAll && name != errTimeout {
			return fmt.Errorf("handling %s is not supported", name)
		}
	}
	return nil
}

// match follows Step Functions, where States.ALL leaves out two errors.
func (e errorNames) match(f *failure) bool {
	if f.Error == errRuntime || f.Error == errDataLimit {
		return false
	}
	return slices.Contains(e, errAll) || slices.Contains(e, f.Error)
}

// delay returns the wait before another attempt, if one is left.
func (r retrier) delay(retried int) (time.Duration, bool) {
	seconds := float64(valueOr(r.IntervalSeconds, 1)) * math.Pow(valueOr(r.BackoffRate, 2), float64(retried))
	return time.Duration(seconds * float64(time.Second)), retried < valueOr(r.MaxAttempts, 3)
}

func valueOr[T any](p *T, fallback T) T {
	if p == nil {
		return fallback
	}
	return *p
}
