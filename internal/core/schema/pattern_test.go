package schema

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

func TestPatternsTakeBoundedMemory(t *testing.T) {
	pattern := func(source string) string { return fmt.Sprintf(`{"pattern":%q}`, source) }
	many := func(n int, format string) string {
		return `{"allOf":` + listOf(n, func(i int) string { return pattern(fmt.Sprintf(format, i)) }) + `}`
	}
	for _, tt := range []struct{ name, schema, says string }{
		{"counts", pattern(strings.Repeat("a{1000}", 3000)), "limit of 50000 states"},
		{"nested counts", pattern(strings.Repeat("((ab){30}){30}", 200)), "limit of 50000 states"},
		{"classes", pattern(strings.Repeat(`\pL`, 15_000)), "limit of 50000 states"},
		{"wide ranges", pattern("(?i)" + strings.Repeat(`[B-\x{1E900}]`, 1000)), "limit of 50000 states"},
		{"a name", `{"patternProperties":{"` + strings.Repeat("a{1000}", 3000) + `":true}}`, "limit of 50000 states"},
		{"many", many(3000, "a{1000}%d"), "limit of 250000 states"},
		{"one, many times", `{"allOf":` + repeat(500, pattern("^.{1,1000}$")) + `}`, "<nil>"},
		{"many that fit", many(100, "^.{1,1000}%d$"), "<nil>"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Compile([]byte(tt.schema))
		runtime.ReadMemStats(&after)
		if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; allocated > 40 || !strings.Contains(fmt.Sprint(err), tt.says) {
			t.Errorf("%s: allocated %d MB, and got %.600v", tt.name, allocated, err)
		}
	}
}

func TestAnImportedPatternThatIsTooLargeIsDropped(t *testing.T) {
	raw, err := ForModel([]byte(`{"type":"object","properties":{"a":{"pattern":"` + strings.Repeat("a{1000}", 60) + `"}}}`))
	if err != nil || strings.Contains(string(raw), "pattern") {
		t.Errorf("got %.100s, %v", raw, err)
	}
}
