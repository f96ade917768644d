package agent

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

var leadingDays = regexp.MustCompile(`^(\d{1,4}(?:\.\d+)?)d(\d.*)?$`)

// ParseDuration is [time.ParseDuration] with days: 90s, 1h30m, 7d, 1d12h.
func ParseDuration(s string) (Duration, error) {
	rest, days := s, 0.0
	if m := leadingDays.FindStringSubmatch(s); m != nil {
		days, _ = strconv.ParseFloat(m[1], 64)
		rest = cmp.Or(m[2], "0")
	}
	d, err := time.ParseDuration(rest)
	total := d + time.Duration(days*float64(day))
	if err != nil || total < d {
		return Duration{}, fmt.Errorf("%.40q is not a duration: write a number and a unit, such as 500ms, 90s, 5m, 24h or 7d", s)
	}
	return Duration{total}, nil
}

// String writes the duration as a person would: 5m, 24h, 7d.
func (d Duration) String() string {
	if d.Duration > day && d.Duration < 10000*day && d.Duration%day == 0 {
		return fmt.Sprintf("%dd", d.Duration/day)
	}
	s := d.Duration.String()
	if strings.HasSuffix(s, "m0s") {
		s = strings.TrimSuffix(s, "0s")
	}
	if strings.HasSuffix(s, "h0m") {
		s = strings.TrimSuffix(s, "0m")
	}
	return s
}

// MarshalJSON writes the duration as text.
func (d Duration) MarshalJSON() ([]byte, error) { return json.Marshal(d.String()) }

// UnmarshalJSON reads a duration from text.
func (d *Duration) UnmarshalJSON(data []byte) (err error) {
	var s string
	if err := json.Unmarshal(data, &s); err != nil {
		return err
	}
	*d, err = ParseDuration(s)
	return err
}

// MarshalJSON writes whichever form is in use.
func (s Secrets) MarshalJSON() ([]byte, error) {
	if s.Hosts != nil {
		return json.Marshal(s.Hosts)
	}
	return json.Marshal(s.Names)
}

// UnmarshalJSON reads either form.
func (s *Secrets) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte("{")) {
		return json.Unmarshal(data, &s.Hosts)
	}
	return json.Unmarshal(data, &s.Names)
}
