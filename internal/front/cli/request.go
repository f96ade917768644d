package cli

import (
	"encoding/hex"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/run"
)

// requestMargin marks what is the request's own text.
const requestMargin = "    │ "

func target(req *run.RequestRecord) string {
	if req.Type == agent.MCP {
		return req.Operation + " at " + req.URL
	}
	return req.Method + " " + req.URL
}

// printRequest prints all that the record holds of a call's request, and says
// so if that is not all of it.
func printRequest(s *screen, runID string, c run.CallRecord) {
	req := c.Request
	s.print("%s%s\n", faint(requestMargin), bold(target(req)))
	for _, name := range slices.Sorted(maps.Keys(req.Headers)) {
		s.print("%s%s\n", faint(requestMargin), faint(name+": "+req.Headers[name]))
	}
	var asText string
	var other struct {
		run.Summary
		Base64 []byte
	}
	switch parts := partsOf(req); {
	case len(req.Body) == 0:
	case len(parts) > 0:
		printParts(s, runID, c.ID, parts)
	case json.Unmarshal(req.Body, &asText) == nil:
		s.block(requestMargin, "\n"+layOut(asText, req.Headers))
	case json.Unmarshal(req.Body, &other) == nil && other.Base64 != nil:
		s.block(requestMargin, "\n"+hex.Dump(other.Base64))
		s.print("    The body has %s bytes. To save it: cordon show %s %s --part body -o FILE\n", len(other.Base64), runID, c.ID)
	default:
		s.print("    The body has %s bytes. To read it: cordon show %s %s\n", other.Size, runID, c.ID)
	}
}

// layOut gives each field of JSON or of a form its own line. It drops and reorders nothing.
func layOut(body string, headers map[string]string) string {
	for name, value := range headers {
		if strings.EqualFold(name, "Content-Type") && strings.Contains(strings.ToLower(value), "x-www-form-urlencoded") {
			return layOutForm(body)
		}
	}
	return string(indent([]byte(body)))
}

func layOutForm(body string) string {
	var b strings.Builder
	for field := range strings.SplitSeq(body, "&") {
		name, escaped, _ := strings.Cut(field, "=")
		value, err := url.QueryUnescape(escaped)
		if err != nil {
			return body
		}
		// Any other escape stays, so that a name cannot look like a name and a value.
		b.WriteString(strings.NewReplacer("%5B", "[", "%5D", "]").Replace(name) + " = " + strconv.Quote(value) + "\n")
	}
	return b.String()
}
