//go:build aws

// Package aws tests the stack of template.yaml with no account. Run `make test-aws`.
package aws

import (
	"context"
	"encoding/json"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sfn"
	"github.com/aws/aws-sdk-go-v2/service/sfn/types"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/provider/providertest"
	"github.com/cordon/cordon/internal/stack/local"
	"github.com/cordon/cordon/internal/stack/local/asl"
	"github.com/cordon/cordon/test/aws/rig"
)

var (
	root, _ = filepath.Abs("../..")
	build   = rig.Tool(root, "build")
)

// TestStack runs the binaries that SAM built, on moto. Its later parts judge
// what the earlier ones did.
func TestStack(t *testing.T) {
	s := deploy(t)
	t.Run("compile", s.testCompile)
	t.Run("the CLI", s.testCLI)
	t.Run("same as local", s.testParity)
	t.Run("typical run", s.testTypicalRun)
	t.Run("typical batch", s.testTypicalBatch)
	t.Run("short of time", s.testShortOfTime)
	t.Run("early decision", s.testEarlyDecision)
	t.Run("upgrade", s.testUpgrade)
	t.Run("models", s.testModels)
	t.Run("keys and secrets", s.testKeysAndSecrets)
	t.Run("idempotent start", s.testIdempotentStart)
	t.Run("console", s.testConsole)
	t.Run("files", s.testFiles)
	t.Run("schedules", s.testSchedules)
	t.Run("webhooks", s.testWebhooks)
	t.Run("browser", s.testBrowser)
	t.Run("lost start", s.testLostStart)
	t.Run("lost callback", s.testLostCallback)
	t.Run("lost code result", s.testLostCodeResult)
	t.Run("ended outside", s.testEndedOutside)
	t.Run("emulator", s.testEmulator)
	t.Run("sam local", s.testLocalTemplate)
	t.Run("metrics", s.testMetrics)
	t.Run("nothing leaked", s.testNothingLeaked)
	t.Run("memory", s.testMemory) // after the search, which need not read its bodies
	t.Run("no call was denied", s.testNoCallDenied)
	t.Run("no grant is unused", s.testNoGrantUnused)
}

// stack is the deployed template, and what is outside it.
type stack struct {
	*rig.Rig
	lambda *rig.Lambda
	api    client
	world  *world
	model  *providertest.Server

	standIn atomic.Pointer[invoker]
}

func deploy(t *testing.T) *stack {
	s := &stack{world: newWorld(t), model: providertest.Start(t, agent.OpenAI, providertest.Reply{Text: "From the mock."})}
	var err error
	s.Rig, err = rig.Start(context.Background(), root, map[string]string{
		"UnsafeAllow": s.world.address() + "," + fixtureAddress, "ModelAllow": s.model.Address(), "BrowserLayerArn": browserLayer,
	})
	check(t, err)
	s.lambda = &rig.Lambda{Rig: s.Rig, Build: build, Temp: t.TempDir(), Layer: rig.Tool(root, "layer")}
	s.Invoke = func(ctx context.Context, function string, event []byte) ([]byte, error) {
		if invoke := s.standIn.Load(); invoke != nil {
			return (*invoke)(ctx, function, event)
		}
		return s.lambda.Invoke(ctx, function, event)
	}
	gateway := httptest.NewServer(http.HandlerFunc(s.Gateway))
	t.Cleanup(func() {
		s.lambda.Close()
		gateway.Close()
		check(t, s.Close())
		if t.Failed() {
			s.saveLogs(t)
		}
	})

	key, err := s.AdminKey(t.Context())
	check(t, err)
	// As on AWS, the API's host is not S3's, so a redirect there drops the key.
	s.api = client{url: strings.Replace(gateway.URL, "127.0.0.1", "localhost", 1), key: key, states: s.states}
	s.api.setSecrets(t)
	return s
}

type invoker func(ctx context.Context, function string, event []byte) ([]byte, error)

// replaceLambda gives every invocation to invoke, until stop is called.
func (s *stack) replaceLambda(invoke invoker) (stop func()) {
	s.standIn.Store(&invoke)
	return func() { s.standIn.Store(nil) }
}

func (s *stack) saveLogs(t *testing.T) {
	for _, function := range s.Template.OfType(rig.FunctionType) {
		check(t, os.WriteFile(rig.Tool(root, function+".log"), []byte(s.lambda.Log(function)), 0o600))
	}
	t.Logf("the functions' logs are in %s", rig.Tool(root))
}

func executionArn(run string) *string { return new(rig.Arn("states", "execution:cordon-agent:"+run)) }

// ended waits for a run's execution to end.
func (s *stack) ended(t *testing.T, run string) {
	client := sfn.NewFromConfig(s.Operator())
	eventually(t, "the execution ends", func() bool {
		out, err := client.DescribeExecution(t.Context(), &sfn.DescribeExecutionInput{ExecutionArn: executionArn(run)})
		check(t, err)
		return out.Status != types.ExecutionStatusRunning
	})
}

func (s *stack) states(t *testing.T, run string) (states []string) {
	out, err := sfn.NewFromConfig(s.Operator()).GetExecutionHistory(t.Context(), &sfn.GetExecutionHistoryInput{ExecutionArn: executionArn(run)})
	check(t, err)
	for _, event := range out.Events {
		if entered := event.StateEnteredEventDetails; entered != nil {
			states = append(states, *entered.Name)
		}
	}
	return states
}

func (s *stack) invoke(t *testing.T, function string, event []byte) []byte {
	t.Helper()
	out, err := s.Invoke(t.Context(), function, event)
	check(t, err)
	return out
}

// serveLocal starts the one-machine stack, with the same exceptions and secrets.
func (s *stack) serveLocal(t *testing.T) client {
	slog.SetLogLoggerLevel(slog.LevelWarn) // or each call of a batch is three lines
	var mu sync.Mutex
	visited := map[string][]string{}
	machine, err := local.Open(local.Config{
		Home:    t.TempDir(),
		Environ: []string{"CORDON_UNSAFE_ALLOW=" + s.world.address()},
		Visit: func(execution, state string) {
			mu.Lock()
			defer mu.Unlock()
			visited[execution] = append(visited[execution], state)
		},
	})
	check(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	served := make(chan error)
	go func() {
		served <- machine.Serve(t.Context(), listener, local.ServeConfig{AdminKey: s.api.key, BaseURL: "https://" + rig.Domain})
	}()
	t.Cleanup(func() {
		check(t, <-served)
		check(t, machine.Close(context.Background()))
	})

	c := client{url: "http://" + listener.Addr().String(), key: s.api.key, states: func(_ *testing.T, run string) []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(visited[asl.RunName(run)])
	}}
	c.setSecrets(t)
	return c
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func decode[T any](t *testing.T, data []byte) (v T) {
	t.Helper()
	if err := json.Unmarshal(data, &v); err != nil {
		t.Fatalf("%v in %.300s", err, data)
	}
	return v
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}
