package agent

import (
	"testing"
	"time"
)

func TestDuration(t *testing.T) {
	for _, tt := range []struct {
		written string
		want    time.Duration
		tidy    string
	}{
		{"500ms", 500 * time.Millisecond, "500ms"},
		{"10s", 10 * time.Second, "10s"},
		{"90s", 90 * time.Second, "1m30s"},
		{"10m0s", 10 * time.Minute, "10m"},
		{"1h30m", 90 * time.Minute, "1h30m"},
		{"1d", day, "24h"},
		{"1.5d", 36 * time.Hour, "36h"},
		{"1d12h", 36 * time.Hour, "36h"},
		{"168h", 7 * day, "7d"},
	} {
		got, err := ParseDuration(tt.written)
		if err != nil || got.Duration != tt.want || got.String() != tt.tidy {
			t.Errorf("%s: got %s, %v; want %s", tt.written, got, err, tt.tidy)
		}
	}
	for _, bad := range []string{"", "5", "d", "1d-1h", "1w", "99999d", "9999d2562047h"} {
		if got, err := ParseDuration(bad); err == nil {
			t.Errorf("%q: got %s, want an error", bad, got)
		}
	}
}
