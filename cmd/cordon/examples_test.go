//go:build unix

package main

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/provider"
	"github.com/cordon/cordon/internal/provider/providertest"
)

var (
	shellBlock   = regexp.MustCompile("(?s)```sh\n(.*?)```")
	fixedAddress = regexp.MustCompile(`127\.0\.0\.1:878\d`)
)

// checkout is a folder with a copy of one example, and a user's shell in it.
type checkout struct {
	t   *testing.T
	dir string
	env []string
}

func newCheckout(t *testing.T, example string) *checkout {
	c := &checkout{t, t.TempDir(), environment(t)}
	must(t, os.CopyFS(c.path("examples", example), os.DirFS(filepath.Join("..", "..", "examples", example))))
	return c
}

func (c *checkout) path(parts ...string) string { return filepath.Join(c.dir, filepath.Join(parts...)) }

func (c *checkout) read(parts ...string) string {
	data, err := os.ReadFile(c.path(parts...))
	must(c.t, err)
	return string(data)
}

func (c *checkout) shell(code int, script string) string {
	c.t.Helper()
	cmd := exec.CommandContext(c.t.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Env = c.dir, c.env
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != code {
		c.t.Fatalf("%s\nended with %v, not exit code %d:\n%s", script, err, code, output)
	}
	return string(output)
}

// startServer starts the example's server on a free port, and points the copy at it.
func (c *checkout) startServer(example string) {
	must(c.t, build(example, "../../examples/"+example+"/server"))
	log, err := os.Create(c.path("server.log"))
	must(c.t, err)
	defer log.Close()
	server := exec.CommandContext(c.t.Context(), filepath.Join(bin, example), "-listen", "127.0.0.1:0")
	server.Stderr = log
	stdout, err := server.StdoutPipe()
	must(c.t, err)
	must(c.t, server.Start())
	c.t.Cleanup(func() { _ = server.Wait() })
	line, err := bufio.NewReader(stdout).ReadString('\n')
	must(c.t, err)
	address := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(line)

	files, _ := filepath.Glob(c.path("examples", example, "*.*"))
	for _, file := range files {
		must(c.t, os.WriteFile(file, []byte(fixedAddress.ReplaceAllString(c.read("examples", example, filepath.Base(file)), address)), 0o600))
	}
}

func TestExamplesWorkAsTheirREADMEsSay(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]struct{ statuses, approved string }{
		"refunds":   {"succeeded" + strings.Repeat(" succeeded", 8+9), "refunded 18000 cents of ch_5"},
		"report":    {"succeeded succeeded succeeded", "the totals are right to the cent"},
		"connector": {"succeeded succeeded invalid invalid denied succeeded", `/refunds": 201`},
		"triage":    {"succeeded invalid denied succeeded succeeded succeeded succeeded", "Which browser"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCheckout(t, name)
			c.startServer(name)
			blocks := shellBlock.FindAllStringSubmatch(c.read("examples", name, "README.md"), -1)
			if start := blocks[0][1]; start != "go run ./examples/"+name+"/server\n" {
				t.Fatalf("the README starts the server with %q", start)
			}
			paused := c.shell(3, blocks[1][1])
			if log := c.read("server.log"); strings.Contains(log, want.approved) {
				t.Fatalf("the write arrived before its approval:\n%s", log)
			}
			exports, _, _ := strings.Cut(blocks[1][1], "\n")
			approve := regexp.MustCompile(`cordon approve \w+`).FindString(paused)
			var record run.Record
			must(t, json.Unmarshal([]byte(c.shell(0, exports+"\n"+approve+" --json 2>/dev/null")), &record))

			var statuses []string
			for _, call := range record.Calls {
				statuses = append(statuses, string(call.Status))
			}
			if got := strings.Join(statuses, " "); got != want.statuses {
				t.Errorf("the calls ended %s, not %s:\n%s", got, want.statuses, paused)
			}
			if log := c.read("server.log"); strings.Count(log, want.approved) != 1 {
				t.Errorf("the server's log does not have %q once:\n%s", want.approved, log)
			}
			if tokens := record.Usage.InputTokens; tokens > 10_000 {
				t.Errorf("the model read %d tokens", tokens)
			}
		})
	}
}

func TestRefundRulesTestFailsWhenARuleIsLoosened(t *testing.T) {
	t.Parallel()
	c := newCheckout(t, "refunds")
	command := shellBlock.FindAllStringSubmatch(c.read("examples", "refunds", "README.md"), -1)[2][1]
	if output := c.shell(0, command); !strings.Contains(output, "All 12 decisions") {
		t.Errorf("the test did not check every call:\n%s", output)
	}
	loosened := strings.Replace(c.read("examples", "refunds", "agent.yaml"), "< 5000", "<= 5000", 1)
	must(t, os.WriteFile(c.path("examples", "refunds", "agent.yaml"), []byte(loosened), 0o600))
	c.shell(1, command)
}

func TestDemo(t *testing.T) {
	t.Parallel()
	c := newCheckout(t, "refunds")
	must(t, build("payments", "../../examples/refunds/server"))
	check := func(output string, parts ...string) {
		for _, part := range append(parts, "Approval needed", "refunded 18000 cents of ch_5") {
			if !strings.Contains(output, part) {
				t.Errorf("%q is not in:\n%s", part, output)
			}
		}
	}
	const demo = "sh examples/refunds/demo.sh cordon payments"
	scripted := c.shell(0, demo)
	if check(scripted, "a script plays its turns", `{"charges":400,"refunded":9}`); strings.Count(scripted, "Approval needed") != 1 {
		t.Errorf("it did not ask once:\n%s", scripted)
	}

	refund := provider.ToolUse{ID: "call_1", Name: "payments", Arguments: `{"method": "POST", "url": "/refunds", "body": {"charge": "ch_5", "amount": 18000}}`}
	model := providertest.Start(t, agent.OpenAI, providertest.Reply{Calls: []provider.ToolUse{refund}}, providertest.Reply{Text: "The mock's answer."})
	c.env = append(c.env, "CORDON_MODEL_ALLOW="+model.Address(), "CORDON_SECRET_LLM="+providertest.Key,
		`DEMO_MODEL={provider: openai, name: mock, base_url: "`+model.Model().BaseURL+`", api_key: "${secret:LLM}"}`)
	check(c.shell(0, demo), "The mock's answer.")
}
