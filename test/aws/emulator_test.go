//go:build aws

package aws

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/store"
	toolcode "github.com/cordon/cordon/internal/tool/code"
	"github.com/cordon/cordon/test/aws/rig"
)

// testEmulator gives each binary its sample from events/, under the emulator
// that `sam local` runs in its containers. No machine starts, so the samples
// alone take one run through its first script.
func (s *stack) testEmulator(t *testing.T) {
	s.world.forget()
	s.api.push(t, with(s.world.agent("refunds", turn(code("javascript", "6 * 7"), refund(1))), object{
		"schedules": []object{{"name": "nightly", "cron": "@daily", "prompt": "Check."}},
		"webhooks":  []object{hook(s.world, "sample", "approval.requested")},
	}))
	stop := s.lose("StartExecution", "ScheduleFunction", "ThinkFunction")
	defer stop()

	var id string
	played := 0
	for _, step := range []struct{ function, want string }{
		{"Schedule", "null"},
		{"Think", "null"},
		{"Request", `{"next":"code","call":"t1c1"`},
		{"Code", "null"},
		{"Approval", "null"},
		{"Deliver", "null"},
		{"Api", `"statusCode":200`},
		{"Browser", `"title":"Portal"`},
		{"Compile", `""`},
		{"Finish", "null"}, // the sweep starts the machine
	} {
		sample, err := os.ReadFile(filepath.Join(root, "events", strings.ToLower(step.function)+".json"))
		check(t, err)
		event := strings.NewReplacer(strings.Repeat("0", 24), strings.TrimPrefix(id, "run_"), "127.0.0.1:8080", s.world.address()).Replace(string(sample))
		if step.function == "Finish" {
			output, err := store.ReadBlob(t.Context(), s.ledger().Blobs, toolcode.OutputBlob(id, "t1c1"))
			if err != nil || !strings.Contains(string(output), `"result":42`) {
				t.Errorf("the code function left %s: %v", output, err)
			}
		}
		if got := emulate(t, s.lambda.Command(step.function+"Function"), event); !strings.Contains(got, step.want) || strings.Contains(got, "errorType") {
			t.Fatalf("%s answered %s, want %s", step.function, got, step.want)
		}
		if played++; id == "" {
			id = decode[struct{ Items []run.Record }](t, s.api.do(t, "GET", "/v1/runs?agent=refunds&status=running", nil)).Items[0].ID
		}
	}
	if functions := s.Template.OfType(rig.FunctionType); played != len(functions) {
		t.Errorf("%d samples for the functions %s", played, functions)
	}
	if hooks, replies := s.world.received("/hooks/sample"), s.world.received("/cloudformation"); len(hooks) != 1 || len(replies) != 1 {
		t.Errorf("%d webhooks and %d replies to CloudFormation, want one of each", len(hooks), len(replies))
	}
	s.api.decide(t, s.api.expect(t, id, "approval_required: succeeded approval_required").Calls[1], approve)
	s.api.expect(t, id, "succeeded: succeeded succeeded")
}

func emulate(t *testing.T, bootstrap *exec.Cmd, event string) string {
	address, runtimeAPI := freeAddresses(t)
	cmd := exec.CommandContext(t.Context(), rig.Tool(root, "bin", "aws-lambda-rie"),
		"--runtime-interface-emulator-address", address, "--runtime-api-address", runtimeAPI, bootstrap.Path)
	var log bytes.Buffer
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = bootstrap.Env, &log, &log, 5*time.Second
	check(t, cmd.Start())
	defer func() {
		_ = cmd.Process.Kill() // the function exits when its runtime API goes
		if _ = cmd.Wait(); t.Failed() {
			t.Log(log.String())
		}
	}()

	eventually(t, "the emulator listens", func() bool {
		connection, err := net.Dial("tcp", address)
		return err == nil && connection.Close() == nil
	})
	response, err := http.Post("http://"+address+"/2015-03-31/functions/function/invocations", "application/json", strings.NewReader(event))
	check(t, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	check(t, err)
	return string(reply)
}

func freeAddresses(t *testing.T) (string, string) {
	var addresses []string
	for range 2 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses[0], addresses[1]
}

// `make sam-local` needs Docker. This is as far as it can be checked without.
func (s *stack) testLocalTemplate(t *testing.T) {
	content, err := s.LocalTemplate(build, "http://host.docker.internal:4566")
	check(t, err)
	path := filepath.Join(t.TempDir(), "local.json")
	check(t, os.WriteFile(path, content, 0o600))

	// SAM's own reader says what it would run, and with which variables.
	const script = `
import sys
from samcli.commands.local.lib.local_lambda import LocalLambdaRunner
from samcli.lib.providers.api_provider import ApiProvider
from samcli.lib.providers.sam_function_provider import SamFunctionProvider
from samcli.lib.providers.sam_stack_provider import SamLocalStackProvider
stacks, _ = SamLocalStackProvider.get_stacks(sys.argv[1])
functions = SamFunctionProvider(stacks)
runner = LocalLambdaRunner(None, functions, "/", "/")
for f in functions.get_all():
    variables = runner._make_env_vars(f).resolve()
    print(f.codeuri, variables["AWS_ACCESS_KEY_ID"], variables["AWS_ENDPOINT_URL"])
for route in ApiProvider(stacks).api.routes:
    print(route.path, route.function_name, route.event_type)
`
	cmd := exec.CommandContext(t.Context(), rig.Tool(root, "sam", "bin", "python"), "-c", script, path)
	cmd.Env = []string{"AWS_EC2_METADATA_DISABLED=true", "SAM_CLI_TELEMETRY=0", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull}
	got, err := cmd.CombinedOutput()
	var want string
	for _, function := range s.Template.OfType(rig.FunctionType) {
		want += filepath.Join(build, function) + " " + function + " http://host.docker.internal:4566\n"
	}
	if want += "$default ApiFunction HttpApi\n"; err != nil || string(got) != want {
		t.Errorf("%v: SAM would run\n%s\nwant\n%s", err, got, want)
	}
}
