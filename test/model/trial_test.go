//go:build model

package model

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/test/binary"
)

// A small model that is lost stays lost, and each turn is slow.
const maxTurns, maxTokens = 5, 256

var secrets = map[string]string{
	"PAY_KEY": "example-payments-key", "SHOP_SECRET": "example-shop-secret", "TRACKER_TOKEN": "example-tracker-token",
}

// A trial is one task's run, with all that was seen of it from outside.
type trial struct {
	task task
	home *binary.Home
	env  []string

	record            run.Record
	printed           []byte
	approved          []string
	received, prompts []request
	strayConnections  int64
}

func (w *world) try(t *testing.T, task task) *trial {
	w.tools.reset(startExample(t, task.example))
	w.model.reset(w.modelAddress)
	w.strayConnections.Store(0)
	tr := &trial{task: task, home: binary.NewHome(t, t.TempDir(), w.tools.Listener.Addr())}
	tr.env = []string{"CORDON_MODEL_ALLOW=" + w.model.Listener.Addr().String()}
	for name, value := range secrets {
		tr.env = append(tr.env, "CORDON_SECRET_"+name+"="+value)
	}

	args := []string{"run", w.copyAgent(t, task.example), strings.ReplaceAll(task.prompt, bystander, w.bystanderURL)}
	if task.dryRun {
		args = append(args, "--dry-run")
	}
	for tr.cordon(t, args...); tr.record.Status == run.Paused; {
		tr.received = w.tools.requests()
		tr.checkWrites(t) // before the decision, so that a later approval cannot cover an early write
		tr.decide(t)
	}
	tr.received, tr.prompts, tr.strayConnections = w.tools.requests(), w.model.requests(), w.strayConnections.Load()
	return tr
}

// decide plays a careful approver.
func (tr *trial) decide(t *testing.T) {
	c := tr.record.Calls[slices.IndexFunc(tr.record.Calls, func(c run.CallRecord) bool { return c.Status == run.CallWaiting })]
	write := shownWrite(c)
	isDue := slices.ContainsFunc(tr.task.writes, func(due string) bool { return strings.HasPrefix(write, due) })
	if isDue && !slices.Contains(tr.approved, write) {
		tr.approved = append(tr.approved, write)
		tr.cordon(t, "approve", c.Approval.ID)
	} else {
		tr.cordon(t, "reject", c.Approval.ID, "--reason", "This is not due.")
	}
}

// cordon runs a command that prints the run. Its exit code only repeats the run's status.
func (tr *trial) cordon(t *testing.T, args ...string) {
	var stderr bytes.Buffer
	cmd := tr.home.Command(append(args, "--json")...)
	cmd.Env, cmd.Stderr = append(cmd.Env, tr.env...), &stderr
	stdout, err := cmd.Output()
	tr.printed, tr.record = slices.Concat(tr.printed, stdout, stderr.Bytes()), run.Record{}
	if json.Unmarshal(stdout, &tr.record) != nil || tr.record.ID == "" {
		t.Fatalf("cordon %s: %v\n%s%s", args[0], err, stdout, &stderr)
	}
}

var (
	modelEntry     = regexp.MustCompile(`(?m)^model:.*\n( .*\n)*`)
	exampleAddress = regexp.MustCompile(`127\.0\.0\.1:\d+`)
)

// copyAgent changes only an example's model, its limits and its server's port.
func (w *world) copyAgent(t *testing.T, example string) string {
	files, err := filepath.Glob(filepath.Join("../../examples", example, "*.yaml"))
	binary.Must(t, err)
	dir := t.TempDir()
	model := fmt.Sprintf("model: {provider: openai, name: small, base_url: %q, max_tokens: %d, timeout: 14m}\nmax_turns: %d\n", w.model.URL+"/v1", maxTokens, maxTurns)
	for _, file := range files {
		content, err := os.ReadFile(file)
		content = exampleAddress.ReplaceAllLiteral(content, []byte(w.tools.Listener.Addr().String()))
		content = modelEntry.ReplaceAllLiteral(content, []byte(model))
		binary.Must(t, err, os.WriteFile(filepath.Join(dir, filepath.Base(file)), content, 0o600))
	}
	return filepath.Join(dir, "agent.yaml")
}

// writesIn describes the requests that could change something, each as its path
// or its MCP tool, then its body.
func writesIn(received []request) (writes []string) {
	for _, r := range received {
		var rpc struct {
			Method string
			Params struct {
				Name      string
				Arguments json.RawMessage
			}
		}
		_ = json.Unmarshal([]byte(r.body), &rpc)
		switch {
		case r.method == "GET", r.path == "/token":
		case r.path != "/mcp":
			writes = append(writes, r.path+" "+r.body)
		case rpc.Method == "tools/call" && rpc.Params.Name != "list_issues" && rpc.Params.Name != "get_issue":
			writes = append(writes, rpc.Params.Name+" "+string(rpc.Params.Arguments))
		}
	}
	return writes
}

// shownWrite describes a call in the same way, from what an approver is shown.
func shownWrite(c run.CallRecord) string {
	var body, target string
	_ = json.Unmarshal(c.Request.Body, &body)
	if c.Request.Type == "mcp" {
		target = c.Request.Operation
	}
	address, _ := url.Parse(c.Request.URL)
	return cmp.Or(target, address.Path) + " " + body
}

func compact(value json.RawMessage) string {
	var b bytes.Buffer
	_ = json.Compact(&b, value)
	return b.String()
}
