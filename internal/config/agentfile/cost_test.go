package agentfile

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/cordon/cordon/test/norace"
)

// numbered repeats a format, whose argument counts from 0.
func numbered(format string, count int) string {
	var b strings.Builder
	for i := range count {
		fmt.Fprintf(&b, format, i)
	}
	return b.String()
}

type costlyFile struct{ name, file, refusal string }

// costlyFiles are the files of up to 1 MB that take the most memory to read.
func costlyFiles() []costlyFile {
	const (
		most     = maxValues - 1000
		tooMany  = "limit of 100000 values"
		schedule = head + "schedules: [{name: s, cron: '@daily', prompt: p, input: "
		inline   = head + "tools: [{type: connector, name: s, base_url: 'https://example.com', openapi: {openapi: 3.1.0, paths: {/a: {get: {}}}, x: "
	)
	repeat, deep := strings.Repeat, strings.Repeat("{"+strings.Repeat("k", 60)+": ", 190)
	return []costlyFile{
		{"dense list", head + "tools: [" + repeat("1,", 500_000) + "]", tooMany},
		{"dense map", head + "x: {" + repeat("a,", 500_000) + "}", tooMany},
		{"dense block", repeat("-\n", 500_000), tooMany},
		{"dense JSON", `{"tools":[` + repeat("1,", 500_000) + "1]}", tooMany},
		{"aliases", head + "x: &a [" + repeat("1,", 1000) + "]\ntools: [" + repeat("*a,", 200) + "]", tooMany},
		{"merges", repeat("{<<: ", 190) + "{" + numbered("k%d,", most) + repeat("}", 191), tooMany},
		{"long tags", "%TAG ! " + repeat("t", 100_000) + "\n---\n" + repeat("- !a 1\n", 5000), "%TAG"},
		{"nesting", repeat("- ", 9000) + repeat("[", 9000) + repeat("]", 9000), "limit of 200 levels"},
		{"many tools", head + "tools: [" + repeat("1,", most) + "]", " more"},
		{"many turns", "model: {script: [" + repeat("1,", most) + "]}", " more"},
		{"unknown keys", "{" + numbered("k%d,", most) + "}", " more"},
		{"long paths", schedule + deep + "[" + repeat("no,", most) + "]" + repeat("}", 190) + "}]", " more"},
		{"stray secrets", head + "instructions: " + repeat("${secret:A}", most/2), " more"},
		{"inline document", inline + "{" + numbered("k%d,", most) + "}}}]", "<nil>"},
		{"many rules", head + "tools:\n- type: api_call\n  name: a\n  hosts: [a.com]\n  rules:\n" + numbered("  - {then: deny, when: '%d<1"+repeat("||1<2", 1600)+"'}\n", 120), "limit is 128 KB"},
		{"a large pattern", head + "output_schema: {pattern: '" + repeat("a{1000}", 3000) + "'}", "limit of 50000 states"},
		{"aliased text", schedule + "[&a " + repeat("<", 900_000) + ", *a, *a, *a, *a]}]", "aliases expand"},
		{"late fault", "x: {a?b, " + numbered("k%d,\n", most) + "]", "not valid YAML"},
		{"fault after text", "x: |\n" + repeat(" a\n", 80_000) + "]", "80002: not valid YAML"},
		{"blank lines", head + "instructions: '! '" + repeat("\n", 1_000_000), "<nil>"},
		{"comments", head + "x:\n  y:\n    z: 1\n" + repeat(" #\n#\n", 200_000), tooMany},
	}
}

// A server reads several files at once. What one allocates in all is an upper
// bound on what it holds.
func TestReadingTakesBoundedMemory(t *testing.T) {
	if norace.Delegated(t) {
		return
	}
	const bound = 160 << 20
	for _, tt := range costlyFiles() {
		t.Run(tt.name, func(t *testing.T) {
			file := []byte(tt.file)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, _, err := Parse("a", file)
			runtime.ReadMemStats(&after)
			if len(file) > MaxBytes || !strings.Contains(fmt.Sprint(err), tt.refusal) {
				t.Errorf("%d bytes give %.300v, want %q", len(file), err, tt.refusal)
			}
			if allocated := after.TotalAlloc - before.TotalAlloc; allocated > bound {
				t.Errorf("allocated %d MB, and the bound is %d", allocated>>20, bound>>20)
			}
		})
	}
}

func TestLimitOfValues(t *testing.T) {
	script := func(values int) string {
		return `[{"answer": [` + strings.Repeat("0,", values-4) + "0]}]"
	}
	if _, err := ParseScript("s", []byte(script(maxValues))); err != nil {
		t.Error(err)
	}
	if _, err := ParseScript("s", []byte(script(maxValues+1))); err == nil || !strings.Contains(err.Error(), "s:1: the file passes the limit") {
		t.Errorf("one value more gives %v", err)
	}
	if _, err := LoadInput(folder(t, "in", script(maxValues+1))); err != nil {
		t.Errorf("an input has only its limit of bytes, but got %v", err)
	}

	// A server would refuse what the CLI makes of these two files.
	list := "[" + strings.Repeat("0,", maxValues/2) + "0]"
	file := "name: a\nmodel: {provider: script, script: b}\nschedules: [{name: s, cron: '@daily', prompt: p, input: " + list + "}]"
	if _, _, err := Load(folder(t, "a", file, "b", "- calls: [{tool: t, arguments: {a: "+list+"}}]")); err == nil || !strings.Contains(err.Error(), "values, and the limit is 100000") {
		t.Errorf("with its script inlined the agent gives %v", err)
	}
}

func TestFirstFaultsAreShownAndTheRestCounted(t *testing.T) {
	// The name is on the last line, and is checked first.
	_, _, err := Parse("a", []byte("model: {provider: script}\ntools:\n"+strings.Repeat("- {}\n", 20)+"name: '?'"))
	lines := strings.Split(fmt.Sprint(err), "\n")
	if len(lines) != 13 || !strings.HasPrefix(lines[0], "a:3: ") || !strings.HasPrefix(lines[11], "a:14: ") || lines[12] != "a: and 9 more" {
		t.Errorf("got %v", err)
	}
}
