// Package schedule reads schedule expressions, says when they fire, and writes
// them for EventBridge Scheduler. Where cron programs differ, it does what
// Scheduler does, so that an agent runs at the same times in both places.
package schedule

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // Windows and Lambda have no zone files
)

// maxExpression is Scheduler's limit, in characters.
const maxExpression = 256

// Spec is a parsed schedule.
type Spec struct {
	location *time.Location
	aws      []string

	every    time.Duration // for rate(…)
	calendar calendar      // otherwise
}

// Parse reads five-field cron, a shorthand such as @daily, cron(…) or rate(…).
// The time zone is an IANA name; empty means UTC.
func Parse(cron, timezone string) (*Spec, error) {
	location, err := time.LoadLocation(timezone)
	if err != nil || timezone == "Local" {
		return nil, fmt.Errorf("unknown time zone %.64q: use an IANA name, such as Europe/Berlin or UTC", timezone)
	}
	s := &Spec{location: location}
	if err := s.parse(strings.Join(strings.Fields(cron), " ")); err != nil {
		return nil, fmt.Errorf("schedule %.64q: %w", cron, err)
	}
	return s, nil
}

var wrapped = regexp.MustCompile(`^(CRON|RATE) ?\( ?(.*?) ?\)$`)

func (s *Spec) parse(text string) (err error) {
	if len(text) > maxExpression {
		return fmt.Errorf("its %d characters are over the limit of %d", len(text), maxExpression)
	}
	text = strings.ToUpper(text)
	switch m := wrapped.FindStringSubmatch(text); {
	case m == nil:
		s.calendar, s.aws, err = parseUnix(text)
	case m[1] == "CRON":
		s.calendar, err = parseAWS(m[2])
		s.aws = []string{"cron(" + m[2] + ")"}
	default:
		return s.parseRate(strings.ToLower(m[2]))
	}
	if err != nil {
		return err
	}
	if s.Next(time.Unix(0, 0).AddDate(0, 0, -2)).IsZero() {
		return errors.New("it never fires: check the day against the month")
	}
	return nil
}

func (s *Spec) parseRate(text string) error {
	const maxRate = 3650 * 24 * time.Hour
	number, unit, _ := strings.Cut(text, " ")
	unit = strings.TrimSuffix(unit, "s")
	length := map[string]time.Duration{"minute": time.Minute, "hour": time.Hour, "day": 24 * time.Hour}[unit]
	n, err := strconv.Atoi(number)
	if err != nil || n < 1 || length == 0 || time.Duration(n) > maxRate/length {
		return errors.New("a rate is a whole number of minutes, hours or days, from 1 minute to 3650 days, such as rate(15 minutes)")
	}
	if n > 1 {
		unit += "s"
	}
	s.every = time.Duration(n) * length
	s.aws = []string{fmt.Sprintf("rate(%d %s)", n, unit)}
	return nil
}

// Next returns the first firing after t, or the zero time if there is none.
//
// A time that the clocks skip does not fire, and one that they repeat fires
// once. A rate counts from the Unix epoch, so that every process agrees on its
// firings: give Scheduler Next(now) as the start date.
func (s *Spec) Next(t time.Time) time.Time {
	if s.every == 0 {
		return s.calendar.next(t, s.location)
	}
	seconds := int64(s.every / time.Second)
	return time.Unix((t.Unix()/seconds+1)*seconds, 0).In(s.location)
}

// AWS returns the expressions for EventBridge Scheduler. Five-field cron that
// restricts both day fields needs two. On a day that matches both, they fire
// with the same scheduled time, which must start one run.
func (s *Spec) AWS() []string { return slices.Clone(s.aws) }

// IsRate reports whether the schedule is a rate(…).
func (s *Spec) IsRate() bool { return s.every != 0 }

// Timezone returns the IANA name of the schedule's time zone.
func (s *Spec) Timezone() string { return s.location.String() }
