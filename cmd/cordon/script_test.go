//go:build unix

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/provider/providertest"
)

// payAgent is pay.yaml in each script's folder.
const payAgent = `name: pay
model:
  provider: script
  script:
    - calls: [{tool: payments, arguments: {method: POST, url: /refunds, body: {amount: 18000}}}]
    - answer: Refunded.
tools:
  - type: code_execution
  - type: api_call
    name: payments
    base_url: http://$API
    headers: {Authorization: "Bearer ${secret:PAY_KEY}"}
    rules: [{when: "request.path == '/refunds' && request.data.?amount.orValue(0) > 50000", then: deny, reason: Over the limit}]
`

// world is what one script can reach. In its YAML files, $API and $MODEL are the mocks' addresses.
type world struct {
	api    *mockAPI
	env    []string
	server *exec.Cmd
}

func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: "testdata", Setup: setUp, RequireUniqueNames: true,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exit": exitsWith, "terminal": onTerminal, "field": field, "capture": capture,
			"received": received, "await": await, "serve": serve, "stop-server": stopServer,
			"many": many, "lines": atMostLines,
			"release": func(ts *testscript.TestScript, _ bool, _ []string) { worldOf(ts).api.release() },
		},
	})
}

func setUp(env *testscript.Env) error {
	t := env.T().(testing.TB)
	w := &world{api: startMockAPI(t)}
	api, model := w.api.Listener.Addr().String(), providertest.Start(t, agent.OpenAI, providertest.Reply{Text: "OK"}).Address()
	w.env = append(environment(t), "API="+api, "MODEL="+model, "CORDON_UNSAFE_ALLOW="+api, "CORDON_SECRET_PAY_KEY="+payKey, "MODEL_KEY="+providertest.Key)
	for _, variable := range w.env {
		name, value, _ := strings.Cut(variable, "=")
		env.Setenv(name, value)
	}
	env.Values["world"] = w

	err := os.WriteFile(filepath.Join(env.WorkDir, "pay.yaml"), []byte(payAgent), 0o600)
	files, _ := filepath.Glob(filepath.Join(env.WorkDir, "*.yaml"))
	for _, file := range files {
		data, readErr := os.ReadFile(file)
		filled := strings.NewReplacer("$API", api, "$MODEL", model).Replace(string(data))
		err = errors.Join(err, readErr, os.WriteFile(file, []byte(filled), 0o600))
	}
	return err
}

func worldOf(ts *testscript.TestScript) *world { return ts.Value("world").(*world) }

// exit CODE PROGRAM ARGUMENT...
func exitsWith(ts *testscript.TestScript, _ bool, args []string) {
	code, err := 0, ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("the exit code is %d, not %s", code, args[0])
	}
}

// terminal CODE PROGRAM ARGUMENT... is exit, with stderr on the terminal that ttyin made.
//
// testscript closes that terminal without reading it to its end. So more padding than a
// terminal can buffer follows the output, and the write returns only once the output was read.
func onTerminal(ts *testscript.TestScript, _ bool, args []string) {
	const drained = `"$@" 2>/dev/tty; code=$?; head -c 131072 /dev/zero >/dev/tty; exit $code`
	exitsWith(ts, false, append([]string{args[0], "sh", "-c", drained, "sh"}, args[1:]...))
}

// field PATH VALUE checks that stdout is one JSON value, which has VALUE at a
// path such as calls.0.status. A last part of # is a list's length.
func field(ts *testscript.TestScript, _ bool, args []string) {
	var value any
	decoder := json.NewDecoder(strings.NewReader(ts.ReadFile("stdout")))
	decoder.UseNumber()
	if ts.Check(decoder.Decode(&value)); decoder.More() {
		ts.Fatalf("stdout has more than one JSON value")
	}
	for part := range strings.SplitSeq(args[0], ".") {
		list, _ := value.([]any)
		if i, err := strconv.Atoi(part); err == nil && i < len(list) {
			value = list[i]
		} else if part == "#" {
			value = len(list)
		} else {
			object, _ := value.(map[string]any)
			value = object[part]
		}
	}
	if got := fmt.Sprint(value); got != args[1] {
		ts.Fatalf("%s is %q, not %q", args[0], got, args[1])
	}
}

// capture VARIABLE PATTERN sets a variable to the first match, or its last group, in stdout or stderr.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile("stdout") + ts.ReadFile("stderr"))
	if match == nil {
		ts.Fatalf("nothing matches %s", args[1])
	}
	ts.Setenv(args[0], match[len(match)-1])
}

// received REQUEST... checks all that the API has ever been sent.
func received(ts *testscript.TestScript, _ bool, args []string) {
	if got := strings.TrimSpace(worldOf(ts).api.received()); got != strings.Join(args, "\n") {
		ts.Fatalf("the API received:\n%s", got)
	}
}

// many FILE N writes a script of N refunds in one turn.
func many(ts *testscript.TestScript, _ bool, args []string) {
	n, err := strconv.Atoi(args[1])
	ts.Check(err)
	script := "- calls:\n"
	for i := range n {
		script += fmt.Sprintf("    - {tool: payments, arguments: {method: POST, url: /refunds, body: {amount: %d, currency: eur}}}\n", i+1)
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(script+"- answer: Done.\n"), 0o600))
}

// lines N checks that stdout and stderr together have at most N lines.
func atMostLines(ts *testscript.TestScript, _ bool, args []string) {
	most, err := strconv.Atoi(args[0])
	ts.Check(err)
	if n := strings.Count(ts.ReadFile("stdout")+ts.ReadFile("stderr"), "\n"); n > most {
		ts.Fatalf("it printed %d lines", n)
	}
}

// await REQUEST waits until the API has it.
func await(ts *testscript.TestScript, _ bool, args []string) {
	for deadline := time.Now().Add(time.Minute); !strings.Contains(worldOf(ts).api.received(), args[0]); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			ts.Fatalf("the API did not receive %s", args[0])
		}
	}
}

// serve [VARIABLE=VALUE...] starts a server on the script's first home, and sets
// SERVER to its URL and ADMIN_KEY to the key that it printed.
func serve(ts *testscript.TestScript, _ bool, args []string) {
	w := worldOf(ts)
	cmd := exec.Command(filepath.Join(bin, "cordon"), "serve", "--listen", "127.0.0.1:0", "--json")
	cmd.Env = slices.Concat(w.env, args)
	stdout, err := cmd.StdoutPipe()
	ts.Check(err)
	ts.Check(cmd.Start())
	w.server = cmd
	ts.Defer(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	var started map[string]string
	ts.Check(json.NewDecoder(stdout).Decode(&started))
	ts.Setenv("SERVER", started["url"])
	ts.Setenv("ADMIN_KEY", started["admin_key"])
}

// stop-server KILL|TERM; after TERM it must exit 0.
func stopServer(ts *testscript.TestScript, _ bool, args []string) {
	server := worldOf(ts).server
	ts.Check(server.Process.Signal(map[string]syscall.Signal{"KILL": syscall.SIGKILL, "TERM": syscall.SIGTERM}[args[0]]))
	if err := server.Wait(); args[0] == "TERM" {
		ts.Check(err)
	}
}
