package cli

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/cordon/cordon/internal/base/text"
)

// screen is stdout or stderr. It trusts only format strings: in every value it
// spells out what could command the terminal or mislead the reader. It does so
// for a pipe too, which often ends in a terminal or a log.
type screen struct {
	file     *os.File
	terminal bool
	fancy    bool // it may be sent colours, and a line that is later erased

	mu      sync.Mutex
	erasing bool
	err     error // the first failure to write, unless the reader had just left
}

func newScreen(file *os.File) *screen {
	s := &screen{file: file, terminal: term.IsTerminal(int(file.Fd()))}
	legacyConsole := runtime.GOOS == "windows" && os.Getenv("WT_SESSION") == ""
	s.fancy = s.terminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && !legacyConsole
	return s
}

// styled is a value with a colour or a weight.
type styled struct {
	code  string
	value any
}

func bold(v any) styled   { return styled{"1", v} }
func faint(v any) styled  { return styled{"2", v} }
func red(v any) styled    { return styled{"31", v} }
func green(v any) styled  { return styled{"32", v} }
func yellow(v any) styled { return styled{"33", v} }

// Write passes on bytes that are safe already.
func (s *screen) Write(p []byte) (int, error) {
	s.put(string(p), false)
	return len(p), nil
}

func (s *screen) put(safe string, transient bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.erasing {
		safe = "\r\x1b[K" + safe
	}
	s.erasing = transient
	if _, err := s.file.WriteString(safe); err != nil && s.err == nil && !errors.Is(err, syscall.EPIPE) {
		s.err = err
	}
}

func (s *screen) render(value any) string {
	v, ok := value.(styled)
	switch {
	case !ok:
		return text.Line(fmt.Sprint(value))
	case s.fancy:
		return "\x1b[" + v.code + "m" + s.render(v.value) + "\x1b[0m"
	default:
		return s.render(v.value)
	}
}

// print fills in each %s of layout with a value, which cannot leave its line.
func (s *screen) print(layout string, values ...any) {
	safe := make([]any, len(values))
	for i, value := range values {
		safe[i] = s.render(value)
	}
	s.put(fmt.Sprintf(layout, safe...), false)
}

// status shows what is going on, until the next thing is printed.
func (s *screen) status(doing string) {
	if s.fancy {
		s.put(s.render(faint(doing)), true)
	}
}

// block prints lines behind a margin, so that none can pass for Cordon's own.
func (s *screen) block(margin, lines string) {
	var b strings.Builder
	margin = s.render(faint(margin))
	for line := range strings.Lines(text.Visible(lines)) {
		b.WriteString(margin + strings.TrimSuffix(line, "\n") + "\n")
	}
	s.put(b.String(), false)
}

// labelled prints a message of one line or more after a label.
func (s *screen) labelled(label any, message string) {
	first, rest, _ := strings.Cut(strings.TrimSpace(message), "\n")
	s.print("%s %s\n", label, first)
	s.block("  ", rest)
}

// prose prints text that is read and not judged, such as an answer. It keeps
// wide spaces and the marks that join emoji and some scripts' letters.
func (s *screen) prose(words string) {
	var b strings.Builder
	var previous rune
	for _, r := range strings.ReplaceAll(words, "\r\n", "\n") {
		joins := (r == '\u200c' || r == '\u200d' || r == '\ufe0f') && previous >= utf8.RuneSelf && !text.Hidden(previous)
		if text.Hidden(r) && !joins && !unicode.Is(unicode.Zs, r) {
			b.WriteString(text.Visible(string(r)))
		} else {
			b.WriteRune(r)
		}
		previous = r
	}
	if words != "" && previous != '\n' {
		b.WriteByte('\n')
	}
	s.put(b.String(), false)
}

// table prints rows in columns, under headings if there are any.
func (s *screen) table(margin string, headings []string, rows [][]any) {
	if headings != nil {
		top := make([]any, len(headings))
		for i, heading := range headings {
			top[i] = faint(heading)
		}
		rows = append([][]any{top}, rows...)
	}
	width := func(cell any) int { return utf8.RuneCountInString(new(screen).render(cell)) }
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], width(cell))
		}
	}
	var b strings.Builder
	for _, row := range rows {
		line := margin
		for i, cell := range row {
			line += s.render(cell) + strings.Repeat(" ", widths[i]-width(cell)+2)
		}
		b.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	s.put(b.String(), false)
}

func (a *app) warn(warnings ...string) {
	for _, warning := range warnings {
		a.stderr.labelled(yellow("Warning:"), warning)
	}
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// span rounds a duration to what a person would say.
func span(d time.Duration) string {
	switch {
	case d < time.Second:
		return fmt.Sprintf("%d ms", max(d, 0).Milliseconds())
	case d < 10*time.Second:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case d < 2*time.Minute:
		return fmt.Sprintf("%.0f s", d.Seconds())
	case d < 2*time.Hour:
		return fmt.Sprintf("%.0f min", d.Minutes())
	case d < 48*time.Hour:
		return fmt.Sprintf("%.0f h", d.Hours())
	default:
		return fmt.Sprintf("%.0f days", d.Hours()/24)
	}
}

func clock(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05") }
