package console

import (
	"bytes"
	"encoding/json"
	"fmt"
	"html/template"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/base/text"
)

// show is how all text that Cordon did not write enters a page: escaped, and
// with each invisible or direction-changing character spelled out.
func show(s string) template.HTML {
	shown, _ := showWithin(s, math.MaxInt)
	return shown
}

// showWithin is show for at most about limit bytes of HTML. whole says that
// nothing was left out.
func showWithin(s string, limit int) (shown template.HTML, whole bool) {
	var b strings.Builder
	whole = true
	for _, r := range s {
		if b.Len() >= limit {
			b.WriteString("…")
			whole = false
			break
		}
		switch {
		case strings.ContainsRune(`<>&'"`, r):
			b.WriteString(template.HTMLEscapeString(string(r)))
		case text.Hidden(r):
			fmt.Fprintf(&b, "<mark>&lt;U+%04X&gt;</mark>", r)
		default:
			b.WriteRune(r)
		}
	}
	return template.HTML(b.String()), whole // every character was escaped above
}

// indented lays JSON out on lines, changing none of its values. Anything else,
// or JSON so deep that it would swell, stays as it is.
func indented(data []byte) string {
	const maxIndented = 1 << 20
	var b bytes.Buffer
	if len(data) > maxIndented || !shallow(data) || json.Indent(&b, data, "", "  ") != nil {
		return string(data)
	}
	return b.String()
}

func shallow(data []byte) bool {
	const maxDepth = 32
	decoder, depth := json.NewDecoder(bytes.NewReader(data)), 0
	decoder.UseNumber()
	for depth <= maxDepth {
		switch token, err := decoder.Token(); {
		case err != nil:
			return true
		case token == json.Delim('{') || token == json.Delim('['):
			depth++
		case token == json.Delim('}') || token == json.Delim(']'):
			depth--
		}
	}
	return false
}

// span writes a duration to the precision that a person wants of it.
func span(d time.Duration) string {
	switch {
	case d < time.Millisecond:
		return "<1 ms"
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	case d < 10*time.Second:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case d < time.Minute:
		return fmt.Sprintf("%d s", int(d.Seconds()))
	case d < time.Hour:
		return fmt.Sprintf("%d min", int(d.Minutes()))
	case d < 48*time.Hour:
		return fmt.Sprintf("%d h %d min", int(d.Hours()), int(d.Minutes())%60)
	}
	return fmt.Sprintf("%d days", int(d.Hours())/24)
}

func milliseconds(ms float64) string { return span(time.Duration(ms * float64(time.Millisecond))) }

func ago(d time.Duration) string {
	if d < time.Minute {
		return "just now"
	}
	return span(d) + " ago"
}

func utc(t time.Time) string { return t.UTC().Format("2 Jan 2006, 15:04:05 UTC") }

func thousands(n int64) string {
	s := strconv.FormatInt(n, 10)
	for i := len(s) - 3; i > 0; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

func size(n int) string {
	switch {
	case n < 1<<10:
		return plural(n, "byte")
	case n < 1<<20:
		return fmt.Sprintf("%.1f KB", float64(n)/(1<<10))
	}
	return fmt.Sprintf("%.1f MB", float64(n)/(1<<20))
}

func dollars(usd float64) string {
	if usd < 1 {
		return fmt.Sprintf("$%.4f", usd)
	}
	return fmt.Sprintf("$%.2f", usd)
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// badge is a status in words, and the class that colours it.
type badge struct{ Label, Tone string }

var badges = map[string]badge{
	"running":           {"Running", "info"},
	"pending":           {"Pending", "info"},
	"approval_required": {"Needs approval", "warn"},
	"succeeded":         {"Succeeded", "good"},
	"failed":            {"Failed", "bad"},
	"unknown":           {"Outcome unknown", "bad"},
	"turn_limit":        {"Turn limit", "bad"},
	"budget_exceeded":   {"Over budget", "bad"},
	"cancelled":         {"Cancelled", "plain"},
	"invalid":           {"Invalid", "bad"},
	"denied":            {"Denied", "bad"},
	"rejected":          {"Rejected", "bad"},
	"expired":           {"Expired", "plain"},
	"previewed":         {"Previewed", "info"},
	"skipped":           {"Skipped", "plain"},
}

// badgeOf takes the status of a run or of a call.
func badgeOf(status any) badge {
	name := fmt.Sprint(status)
	if known, ok := badges[name]; ok {
		return known
	}
	return badge{name, "plain"}
}
