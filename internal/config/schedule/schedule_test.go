package schedule_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/config/schedule"
)

func parse(t *testing.T, cron, zone string) *schedule.Spec {
	t.Helper()
	s, err := schedule.Parse(cron, zone)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestNext(t *testing.T) {
	const layout = "2006-01-02T15:04"
	for _, c := range []struct{ cron, zone, times string }{ // the start, then each firing, in UTC
		{"0 7 * * MON-FRI", "Europe/Berlin", "2026-01-02T06:00 2026-01-05T06:00 2026-01-06T06:00"},
		{"0 0 * * 1", "", "2026-01-01T00:00 2026-01-05T00:00"},
		{"cron(0 0 ? * 1 *)", "", "2026-01-01T00:00 2026-01-04T00:00"},
		{"0 0 * * 7", "", "2026-01-01T00:00 2026-01-04T00:00"},
		{"0 0 * * sat-mon", "", "2026-01-01T00:00 2026-01-03T00:00 2026-01-04T00:00 2026-01-05T00:00 2026-01-10T00:00"},
		{"0 0 13 * FRI", "", "2026-01-08T00:00 2026-01-09T00:00 2026-01-13T00:00 2026-01-16T00:00"},
		{"0 0 29 2 *", "", "2026-01-01T00:00 2028-02-29T00:00"},
		{"@monthly", "Asia/Kolkata", "2026-01-01T00:00 2026-01-31T18:30"},
		{"cron(5/30 23-0 * * ? *)", "", "2026-01-01T00:05 2026-01-01T00:35 2026-01-01T23:05"},
		{"cron(0 0 L * ? *)", "", "2026-01-31T00:00 2026-02-28T00:00"},
		{"cron(0 0 LW * ? *)", "", "2026-05-01T00:00 2026-05-29T00:00 2026-06-30T00:00"},
		{"cron(0 0 1W * ? *)", "", "2026-07-02T00:00 2026-08-03T00:00 2026-09-01T00:00"},
		{"cron(0 0 15W * ? *)", "", "2026-08-01T00:00 2026-08-14T00:00"},
		{"cron(0 0 ? * 6L *)", "", "2026-01-01T00:00 2026-01-30T00:00"},
		{"cron(0 0 ? * 3#2 *)", "", "2026-01-01T00:00 2026-01-13T00:00"},
		{"cron(0 0 1 1 ? 2027)", "", "2026-01-01T00:00 2027-01-01T00:00 0001-01-01T00:00"},
		{"rate(15 minutes)", "", "2026-01-01T00:07 2026-01-01T00:15 2026-01-01T00:30"},

		// A skipped time does not fire, a repeated one fires once, and a day's rate stays 24 hours.
		{"30 2 * * *", "America/Los_Angeles", "2026-03-07T10:30 2026-03-09T09:30"},
		{"30 1 * * *", "America/Los_Angeles", "2026-10-31T08:30 2026-11-01T08:30 2026-11-02T09:30"},
		{"30 2 * * *", "Europe/Berlin", "2026-10-24T00:30 2026-10-25T00:30 2026-10-26T01:30"},
		{"30 2 * * *", "Europe/Berlin", "2026-10-25T01:10 2026-10-26T01:30"},
		{"rate(1 day)", "Europe/Berlin", "2026-10-25T00:00 2026-10-26T00:00"},
	} {
		s, times := parse(t, c.cron, c.zone), strings.Fields(c.times)
		at, _ := time.Parse(layout, times[0])
		for _, want := range times[1:] {
			at = s.Next(at)
			if got := at.UTC().Format(layout); got != want {
				t.Errorf("%s in %q: got %s, want %s", c.cron, c.zone, got, want)
			}
		}
	}
}

func TestAWS(t *testing.T) {
	for cron, want := range map[string][]string{
		"* * * * *":              {"cron(* * * * ? *)"},
		"0 7 * * 1-5":            {"cron(0 7 ? * MON-FRI *)"},
		"*/20 9-17 * 1,6 5-7":    {"cron(0,20,40 9-17 ? JAN,JUN SUN,FRI-SAT *)"},
		"0 0 1,15 * mon":         {"cron(0 0 1,15 * ? *)", "cron(0 0 ? * MON *)"},
		" cron( 0  7 ? * 2-6 *)": {"cron(0 7 ? * 2-6 *)"},
		"0 0 30 2 MON":           {"cron(0 0 ? FEB MON *)"},
		"rate(1 hours)":          {"rate(1 hour)"},
	} {
		if got := parse(t, cron, "").AWS(); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", cron, got, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct{ cron, zone, want string }{
		{"", "", "five fields"},
		{"0 7 ? * MON *", "", "inside cron(…)"},
		{"cron(0 7 * * *)", "", "six fields"},
		{"cron(0 7 * * MON *)", "", "must be ?"},
		{"cron(0 7 ? * 0 *)", "", "from 1 to 7"},
		{"cron(0 7 ? * 2#6 *)", "", "from 1 to 5"},
		{"60 * * * *", "", "from 0 to 59"},
		{"*/0 * * * *", "", "step"},
		{"0 0 30 2 *", "", "never fires"},
		{"0 0 */2 * MON", "", "disagree"},
		{"rate(30 seconds)", "", "1 minute"},
		{"rate(99999999999 days)", "", "3650 days"},
		{"@daily", "Berlin", "IANA"},
		{"@daily", "Local", "IANA"},
		{strings.Repeat("1,", 200), "", "limit of 256"},
	} {
		if _, err := schedule.Parse(c.cron, c.zone); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q in %q: got %v, want %q", c.cron, c.zone, err, c.want)
		}
	}
}

func TestAWSFormFiresAtTheSameTimes(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	column := func(low, high int) string {
		a, b := low+r.IntN(high-low+1), low+r.IntN(high-low+1)
		return []string{"*", fmt.Sprint(a), fmt.Sprintf("%d,%d", a, b), fmt.Sprintf("%d-%d", a, b), fmt.Sprintf("%d-%d/2", a, b)}[r.IntN(5)]
	}
	for range 200 {
		cron := strings.Join([]string{column(0, 59), column(0, 23), column(1, 28), column(1, 12), column(0, 7)}, " ")
		s := parse(t, cron, "Australia/Lord_Howe")
		at := time.Unix(1.8e9+r.Int64N(1e8), 0)
		var firings []time.Time
		for _, e := range s.AWS() {
			firings = append(firings, parse(t, e, s.Timezone()).Next(at))
		}
		if got, want := slices.MinFunc(firings, time.Time.Compare), s.Next(at); !got.Equal(want) {
			t.Errorf("after %v, %q fires at %v and %q at %v", at, cron, want, s.AWS(), got)
		}
	}
}

// Whatever is accepted fires in order and on whole minutes, skips nothing, and
// means the same in AWS's form.
func FuzzParse(f *testing.F) {
	zones := []string{"UTC", "Europe/Berlin", "America/Sao_Paulo", "America/Havana", "Australia/Lord_Howe", "Pacific/Apia"}
	for i, seed := range []string{"0 7 * * MON-FRI", "cron(0/5 20-2 15W * ? 2030)", "cron(0 0 ? * 3#2 *)", "rate(2 days)", "*/7 * 1,15 * 0", "@daily"} {
		f.Add(seed, uint8(i), uint32(i)*1e8)
	}
	f.Fuzz(func(t *testing.T, cron string, zone uint8, seconds uint32) {
		s, err := schedule.Parse(cron, zones[int(zone)%len(zones)])
		if err != nil {
			return
		}
		now := time.Unix(1e9+int64(seconds), 0)
		next := s.Next(now)
		if !next.IsZero() && (!next.After(now) || next.Unix()%60 != 0 || !s.Next(next.Add(-time.Second)).Equal(next)) {
			t.Errorf("after %v, %q fires at %v", now, cron, next)
		}
		var first time.Time
		for _, e := range s.AWS() {
			if at := parse(t, e, s.Timezone()).Next(now); first.IsZero() || !at.IsZero() && at.Before(first) {
				first = at
			}
		}
		if !first.Equal(next) {
			t.Errorf("after %v, %q fires at %v and %q at %v", now, cron, next, s.AWS(), first)
		}
	})
}
