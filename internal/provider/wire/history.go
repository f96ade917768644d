package wire

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/cordon/cordon/internal/core/schema"
	"github.com/cordon/cordon/internal/provider"
)

// NoReply stands for a reply with nothing in it, which no service takes back.
const NoReply = "(no reply)"

var toolName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// History makes earlier turns fit to send, whatever their replies held. It
// leaves a well-formed turn alone, and its repair of one turn never depends on
// a later one.
type History struct {
	validID  *regexp.Regexp
	hasTools bool
	usedIDs  map[string]bool
	turns    int
}

// NewHistory returns the History for a request, given the service's rule for call ids.
func NewHistory(req provider.Request, validID *regexp.Regexp) *History {
	return &History{validID: validID, hasTools: len(req.Tools) > 0, usedIDs: map[string]bool{}}
}

// Repaired is a turn that every service accepts: either Calls, each with its
// result, or else Feedback.
type Repaired struct {
	Calls    []provider.ToolUse
	Results  []provider.Result
	Feedback string
}

// Repair takes the next turn and the calls that its message holds.
func (h *History) Repair(turn provider.Turn, calls []provider.ToolUse) Repaired {
	h.turns++
	if len(calls) == 0 || !h.hasTools {
		// Bedrock takes no tool blocks from a request that declares no tools.
		var said []string
		for _, result := range turn.Results {
			said = append(said, result.Text)
		}
		return Repaired{Feedback: OrElse(strings.TrimSpace(strings.Join(append(said, turn.Feedback), "\n")), "Continue.")}
	}
	var repaired Repaired
	for i, call := range calls {
		call.ID = h.uniqueID(call.ID, i+1)
		if !toolName.MatchString(call.Name) {
			call.Name = "invalid_tool_name"
		}
		if !strings.HasPrefix(strings.TrimSpace(call.Arguments), "{") || schema.CheckJSON([]byte(call.Arguments)) != nil {
			call.Arguments = "{}"
		}
		result := provider.Result{Text: "This call was not run.", IsError: true}
		if i < len(turn.Results) {
			result = turn.Results[i]
		}
		result.CallID, result.Text = call.ID, OrElse(result.Text, "(no output)")
		if i == len(calls)-1 && !Blank(turn.Feedback) {
			result.Text += "\n" + turn.Feedback
		}
		repaired.Calls = append(repaired.Calls, call)
		repaired.Results = append(repaired.Results, result)
	}
	return repaired
}

func (h *History) uniqueID(id string, position int) string {
	for ; !h.validID.MatchString(id) || h.usedIDs[id]; position++ {
		id = fmt.Sprintf("t%03dc%04d", h.turns, position) // Mistral takes only nine letters and digits
	}
	h.usedIDs[id] = true
	return id
}

// Flagged is a result's text for a service that may have no flag for errors.
func Flagged(result provider.Result) string {
	if result.IsError {
		return "Error: " + result.Text
	}
	return result.Text
}

// Blank reports whether a service would refuse s as a block of text.
func Blank(s string) bool { return strings.TrimSpace(s) == "" }

// OrElse returns s unless it is blank.
func OrElse(s, placeholder string) string {
	if Blank(s) {
		return placeholder
	}
	return s
}

// Prompt is a request's first message, which may not be blank.
func Prompt(req provider.Request) string { return OrElse(req.Prompt, "Begin.") }
