package provider

import (
	"fmt"

	"github.com/cordon/cordon/internal/base/text"
)

// A reply is stored, shown and sent back in every later request, so one past
// these bounds is refused whole. Asking again would pay for the same once more.
const (
	// MaxCalls is well over what a turn may run, so that a model that asks for
	// somewhat too many is told so and can go on.
	MaxCalls = 512

	// MaxReplyBytes is several times the longest reply that any model writes.
	MaxReplyBytes = 8 << 20

	// MaxReplyValues bounds the memory for parsing. Each JSON value costs a
	// model at least a token, and the longest replies have about 128,000.
	MaxReplyValues = 200_000

	// MaxReplyDepth leaves a record that holds the reply within what JSON parsers take.
	MaxReplyDepth = 500
)

// CheckSize returns an *Error for a body that is too large to parse.
func CheckSize(body []byte) error {
	if len(body) > MaxReplyBytes {
		return pastBound("is larger than the limit of %d MB", MaxReplyBytes>>20)
	}
	switch values, depth := text.MeasureJSON(body); {
	case values > MaxReplyValues:
		return pastBound("holds more than the limit of %d JSON values, as too many tool calls would (%d at most)", MaxReplyValues, MaxCalls)
	case depth > MaxReplyDepth:
		return pastBound("is nested deeper than the limit of %d levels", MaxReplyDepth)
	}
	return nil
}

// CheckCalls returns an *Error for a reply with too many calls.
func CheckCalls(count int) error {
	if count > MaxCalls {
		return pastBound("has %d tool calls, and the limit is %d", count, MaxCalls)
	}
	return nil
}

func pastBound(format string, args ...any) error {
	return &Error{Kind: Rejected, Message: "the reply " + fmt.Sprintf(format, args...) + ": ask for less in one turn, or lower model.max_tokens"}
}
