package agentfile

import (
	"encoding/json"
	"errors"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/agent"
)

var update = flag.Bool("update", false, "rewrite the expected output in testdata")

func golden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff(read(t, path), got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", name, diff)
	}
}

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// folder writes each name and content, and returns the first one's path.
func folder(t *testing.T, pairs ...string) string {
	t.Helper()
	dir := t.TempDir()
	for i := 0; i < len(pairs); i += 2 {
		path := filepath.Join(dir, pairs[i])
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(pairs[i+1]), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, pairs[0])
}

func load(t testing.TB, path string) *agent.Agent {
	t.Helper()
	a, warnings, err := Load(path)
	if err != nil || warnings != nil {
		t.Fatalf("Load: %v; warnings %q", err, warnings)
	}
	return a
}

// roundTrip checks that the stored and the printed form both give a again.
func roundTrip(t *testing.T, a *agent.Agent) {
	t.Helper()
	stored, err := json.Marshal(a)
	if err != nil {
		t.Fatal(err)
	}
	for _, form := range [][]byte{stored, Format(a)} {
		again, _, err := Parse("stored", form)
		if err != nil {
			t.Fatalf("%v, in:\n%s", err, form)
		}
		if diff := cmp.Diff(a, again); diff != "" {
			t.Fatalf("(-first +again):\n%s", diff)
		}
	}
}

func TestFullAgent(t *testing.T) {
	a := load(t, "testdata/full.yaml")
	roundTrip(t, a)
	if document := string(a.Tools[2].OpenAPI); !strings.Contains(document, "getOrder") || strings.Contains(document, "deleteOrder") {
		t.Errorf("want only the chosen operations in %s", document)
	}
	golden(t, "full.explained.txt", Explain(a))
	a.Tools[2].OpenAPI = nil // its form is the importer's affair
	golden(t, "full.defaults.yaml", string(Format(a)))
}

func TestDefaultsAreSafe(t *testing.T) {
	a, _, err := Parse("a", []byte(head+"safe_mode:\ntools: [{type: api_call, name: p, hosts: [example.com]}]"))
	if err != nil {
		t.Fatal(err)
	}
	if !*a.SafeMode || a.MaxTurns != 8 || a.Tools[0].Approval != "required" || a.Approvals.ExpiresIn.String() != "24h" {
		t.Errorf("got:\n%s", Format(a))
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want, clean, shop := load(t, "testdata/full.yaml"), read(t, "testdata/full.yaml"), read(t, "testdata/shop.yaml")
	for name, save := range map[string]func(string) string{
		"BOM":  func(s string) string { return "\uFEFF" + s },
		"CRLF": strings.NewReplacer("\n", "\r\n").Replace,
		"UTF-16": func(s string) string {
			s, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
			return s
		},
		"document markers": func(s string) string { return "---\n" + s + "...\n" },
		"yes and no":       strings.NewReplacer("safe_mode: false", "safe_mode: No", "required: true", "required: yes").Replace,
		"quoted values":    strings.NewReplacer("200000", `"200000"`, "0.50", "'0.5'", "false", `"false"`).Replace,
		"other numbers":    strings.NewReplacer("200000", "200_000", "512", "512.0", "7d", "168h").Replace,
		"capitals":         strings.NewReplacer("openai", "OpenAI", "then: deny", "then: DENY", "type: mcp", "type: MCP").Replace,
		"one for a list":   strings.NewReplacer("[finance-lead]", "finance-lead", "[SIGNING_KEY]", "SIGNING_KEY").Replace,
		"a bare true":      strings.NewReplacer(`"true"`, "true").Replace,
		"a Windows path":   strings.NewReplacer("./shop.yaml", `.\shop.yaml`).Replace,
	} {
		t.Run(name, func(t *testing.T) {
			got := load(t, folder(t, "agent.yaml", save(clean), "shop.yaml", save(shop)))
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("(-clean +saved):\n%s", diff)
			}
		})
	}
}

func TestOnlyLoadReadsPaths(t *testing.T) {
	path := folder(t, "agent.yaml", "name: a\nmodel: {provider: script, script: turns/one.yaml}", "turns/one.yaml", "- answer: 1.10")
	if got := *load(t, path).Model.Script[0].Answer; got != "1.10" {
		t.Errorf("got the answer %q, want 1.10", got)
	}
	t.Chdir(filepath.Dir(path))
	for _, file := range []string{read(t, path), head + "tools: [{type: connector, name: s, openapi: turns/one.yaml}]"} {
		if _, _, err := Parse(path, []byte(file)); err == nil || !strings.Contains(err.Error(), "never reads a path") {
			t.Errorf("Parse(%q): got %v, want a refusal to read", file, err)
		}
	}
}

func TestFaultsInNamedFiles(t *testing.T) {
	const scripted, connected = "name: a\nmodel: {provider: script, script: b.yaml}", head + "tools: [{type: connector, name: s, openapi: b.yaml}]"
	for _, tt := range [][3]string{
		{scripted, "- answer: a\n- anwser: b", `b.yaml:2: [1]: unknown key "anwser": did you mean "answer"?`},
		{scripted, strings.Repeat("#", MaxBytes+1), "b.yaml is larger than the limit of 1 MB"},
		{strings.Replace(scripted, "b.yaml", "c.yaml", 1), "", "c.yaml: no such file"},
		{strings.Replace(scripted, "b.yaml", ".", 1), "", "is a folder"},
		{connected, "a: 1\na: 2", "b.yaml:2: duplicate key"},
		{connected, "swagger: '2.0'", "convert it"},
		{strings.Replace(connected, "}]", ", writes: [getOrdr]}]", 1), read(t, "testdata/shop.yaml"), "getOrdr"},
	} {
		_, _, err := Load(folder(t, "a.yaml", tt[0], "b.yaml", tt[1]))
		if err == nil || !strings.Contains(err.Error(), tt[2]) || !regexp.MustCompile(`a\.yaml:\d`).MatchString(err.Error()) {
			t.Errorf("got %v, want %q and the agent file's line", err, tt[2])
		}
	}
	if _, _, err := Load("testdata/none.yaml"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want fs.ErrNotExist", err)
	}
}

func TestScript(t *testing.T) {
	script, err := ParseScript("s", []byte("- calls: [{tool: p, arguments: {n: 12345678901234567890123}}, {tool: q}]\n- answer: {ok: true}\n- answer: ''"))
	got, _ := json.Marshal(script)
	const want = `[{"calls":[{"tool":"p","arguments":{"n":12345678901234567890123}},{"tool":"q"}]},{"answer":"{\"ok\":true}"},{"answer":""}]`
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
	for file, want := range map[string]string{
		"answer: a":                  "s:1: a script is a list",
		"[]":                         "one or more turns",
		"- answer: a\n- calls: []":   "s:2: [1]: the turn is empty",
		"- calls: [{arguments: {}}]": "[0].calls[0].tool: is missing",
		"- calls: [{name: p}]":       `did you mean "tool"?`,
	} {
		if _, err := ParseScript("s", []byte(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", file, err, want)
		}
	}
}

func TestInput(t *testing.T) {
	for file, want := range map[string]string{
		"\uFEFF{\r\n\"id\": 9007199254740993}": `{"id":9007199254740993}`,
		"zip: 01234\nprice: 1.50\nok: 'no'":    `{"zip":"01234","price":1.50,"ok":"no"}`,
		`"text"`:                               `"text"`,
	} {
		if got, err := LoadInput(folder(t, "in", file)); err != nil || string(got) != want {
			t.Errorf("%q: got %s, %v; want %s", file, got, err, want)
		}
	}
	for file, want := range map[string]string{
		"a: 1\ncountry: NO":   "in:2: country: NO could mean false",
		"channel: #ops\na: 1": "in:1: channel: YAML drops the #",
		"- Order #42":         "YAML drops the #",
		"a,b\n1,2\n":          "plain text",
		"":                    "empty",
	} {
		if _, err := LoadInput(folder(t, "in", file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", file, err, want)
		}
	}
}

// Whatever the file, an error has its name, all output is safe on a terminal,
// and an accepted agent is within its bounds and survives being stored.
func FuzzParse(f *testing.F) {
	f.Add(Format(load(f, "testdata/full.yaml")))
	f.Add([]byte("name: a\nmodel: {provider: script, script: [{calls: [{tool: \"\\e[2J\", arguments: {a: \"<\\u202e\"}}]}]}"))
	for _, tt := range refusals {
		f.Add([]byte(tt.file))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		a, warnings, err := Parse("a.yaml", file)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "a.yaml") || text.Visible(err.Error()) != err.Error() {
				t.Fatalf("bad message %q", err)
			}
			return
		}
		if a.MaxTurns < 1 || a.MaxTurns > 32 {
			t.Fatalf("max_turns is %d", a.MaxTurns)
		}
		if shown := strings.Join(warnings, "") + Explain(a) + string(Format(a)); text.Visible(shown) != shown {
			t.Fatalf("hidden characters in %q", shown)
		}
		roundTrip(t, a)
	})
}
