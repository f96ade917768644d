//go:build aws

package aws

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/sfn"

	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/stack/cloud/stepfn"
	"github.com/cordon/cordon/internal/store"
	"github.com/cordon/cordon/statemachine"
	"github.com/cordon/cordon/test/aws/rig"
)

const (
	fixtureFile = "testdata/format-1.json"

	// A stored request's digest covers its URL, so the fixture's world cannot take any free port.
	fixtureAddress = "127.0.0.83:18383"
)

var (
	releaseBuild = flag.String("release", "", "run the first release's functions from this folder, in place of "+fixtureFile)
	writeFixture = flag.Bool("write-fixture", false, "with -release, write "+fixtureFile+" anew")
)

// fixture is what the first release's functions did for one run, up to a pause.
type fixture struct {
	Run   string
	Tasks []playedTask
	Items []storedItem
}

type playedTask struct {
	Task  statemachine.Task
	Reply json.RawMessage
}

type storedItem struct {
	Partition, Sort string
	Version         int64
	Data            string
}

const pausedMidTurn = "approval_required: succeeded succeeded approval_required pending pending approval_required"

// testUpgrade deploys today's functions and definition under an execution of
// the first release, which is paused in the middle of its second turn.
func (s *stack) testUpgrade(t *testing.T) {
	listener, err := net.Listen("tcp", fixtureAddress)
	check(t, err)
	defer listener.Close()
	go s.world.Config.Serve(listener) //nolint:errcheck // it ends when the listener is closed

	id := s.pauseUnderRelease(t)
	s.world.forget()
	paused := s.api.expect(t, id, pausedMidTurn)
	if list := s.api.do(t, "GET", "/v1/approvals", nil); !strings.Contains(string(list), paused.Calls[5].Approval.ID) {
		t.Errorf("the list of approvals is %.2000s", list)
	}
	s.api.do(t, "POST", "/v1/approvals/"+paused.Batch.ID, object{"decision": "approve", "except": []string{"t2c5"}})

	const earlier = " succeeded succeeded succeeded succeeded succeeded rejected succeeded"
	paused = s.api.expect(t, id, "approval_required:"+earlier+" approval_required")
	wantResult(t, paused.Calls[3], `"result":2`)
	wantResult(t, paused.Calls[6], `"result":42`)
	s.api.decide(t, paused.Calls[7], approve)
	s.api.expect(t, id, "succeeded:"+earlier+" succeeded")
	wantReceived(t, s.world, "/v1/refunds", `{"amount":2}`, `{"amount":4}`)
	wantEvidence(t, s.api, id)

	const think, read, script, write = "Think Route Calls", "Dispatch Request", "Dispatch Code RecordCode", "Dispatch TimeLeft AwaitApproval Request"
	s.api.wantPath(t, id, "Begin", think, read, "NextTurn", think, write, write, script, read, write, "NextTurn", think, script, write, "NextTurn Think Route Finish")
	for _, index := range []ledger.Index{ledger.Approvals, ledger.OpenRuns} {
		rows, err := s.ledger().Rows(t.Context(), index, "", 100)
		check(t, err)
		if strings.Contains(fmt.Sprint(rows), strings.TrimPrefix(id, "run_")) {
			t.Errorf("the run is still on the list %s: %v", index, rows)
		}
	}
}

func (s *stack) pauseUnderRelease(t *testing.T) (id string) {
	machine := rig.Properties[rig.Machine](s.Template, "AgentMachine")
	define := func(definition string) {
		_, err := sfn.NewFromConfig(s.Operator()).UpdateStateMachine(t.Context(), &sfn.UpdateStateMachineInput{
			StateMachineArn: new(s.Template["AgentMachine"].Arn), Definition: &definition,
		})
		check(t, err)
	}
	file, err := os.ReadFile(filepath.Join(root, "statemachine", "testdata", "format-1.asl.json"))
	check(t, err)
	released := string(file)
	for name, arn := range machine.DefinitionSubstitutions {
		released = strings.ReplaceAll(released, "${"+name+"}", arn)
	}
	define(released)
	defer define(machine.DefinitionString)

	if *releaseBuild != "" {
		return s.runRelease(t)
	}
	return s.playRelease(t)
}

// runRelease takes a run to its pause with the release's own binaries.
func (s *stack) runRelease(t *testing.T) string {
	old := &rig.Lambda{Rig: s.Rig, Build: *releaseBuild, Temp: t.TempDir()}
	defer old.Close()
	var mu sync.Mutex
	var f fixture
	waits := 0
	defer s.replaceLambda(func(ctx context.Context, function string, event []byte) ([]byte, error) {
		reply, err := old.Invoke(ctx, function, event)
		var task statemachine.Task
		if err == nil && json.Unmarshal(event, &task) == nil && task.Name != "" {
			mu.Lock()
			defer mu.Unlock()
			if f.Tasks = append(f.Tasks, playedTask{task, reply}); task.Token != "" {
				waits++
			}
		}
		return reply, err
	})()
	parked := func(n int) {
		eventually(t, "the release has stored its token", func() bool {
			mu.Lock()
			defer mu.Unlock()
			return waits == n
		})
	}

	f.Run = s.api.start(t, withPayments(s.world.agent("released",
		turn(get("/charges")),
		turn(refund(1), refund(2), code("javascript", "JSON.parse(artifacts.t1c1).amounts.length", "t1c1"), get("/charges"), refund(3)),
		turn(code("javascript", "6 * 7"), refund(4)),
	), object{"base_url": "http://" + fixtureAddress + "/v1"}), nil)
	parked(1)
	s.api.decide(t, s.api.get(t, f.Run).Calls[1], approve)
	parked(2)

	if *writeFixture {
		f.Items = s.itemsOf(t, f.Run, "released")
		data, err := json.MarshalIndent(f, "", " ")
		check(t, err)
		check(t, os.WriteFile(fixtureFile, append(data, '\n'), 0o600))
	}
	return f.Run
}

func (s *stack) itemsOf(t *testing.T, id, agent string) (items []storedItem) {
	partitions := []ledger.Index{
		"agents", ledger.Index("run/" + id), ledger.OpenRuns, ledger.Approvals,
		ledger.Runs("", ""), ledger.Runs(agent, ""), ledger.Runs("", run.Paused), ledger.Runs(agent, run.Paused),
	}
	for _, partition := range partitions {
		all, err := s.ledger().Store.Query(t.Context(), store.Query{Partition: string(partition)})
		check(t, err)
		for _, item := range all {
			if item.Sort == agent || strings.Contains(item.Partition+item.Sort, strings.TrimPrefix(id, "run_")) {
				items = append(items, storedItem{item.Partition, item.Sort, item.Version, string(item.Data)})
			}
		}
	}
	return items
}

// playRelease takes an execution to the same pause with the release's recorded
// replies, and then stores what the release had stored.
func (s *stack) playRelease(t *testing.T) string {
	data, err := os.ReadFile(fixtureFile)
	check(t, err)
	f := decode[fixture](t, data)
	engine := stepfn.New(s.Operator(), s.Template["AgentMachine"].Arn, "")

	var mu sync.Mutex
	var recorded, live string // the task token
	left := slices.Clone(f.Tasks)
	defer s.replaceLambda(func(ctx context.Context, _ string, event []byte) ([]byte, error) {
		mu.Lock()
		defer mu.Unlock()
		var task statemachine.Task
		if json.Unmarshal(event, &task) != nil || len(left) == 0 || task.Name != left[0].Task.Name || task.Call != left[0].Task.Call {
			return nil, fmt.Errorf("the release was not asked %s", event)
		}
		played := left[0]
		recorded, live, left = played.Task.Token, task.Token, left[1:]
		if live != "" && len(left) > 0 {
			return played.Reply, engine.Wake(ctx, live)
		}
		return played.Reply, nil
	})()
	check(t, engine.StartRun(t.Context(), statemachine.RunInput{Run: f.Run, MaxTurns: statemachine.MaxTurns}))
	eventually(t, "every reply has been played", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return len(left) == 0
	})

	// Two things are changed: the token, and when the run and its approvals expire. The evidence is left as it is.
	expiry := `${1}"` + time.Now().Add(72*time.Hour).UTC().Format(time.RFC3339) + `"`
	for _, item := range f.Items {
		if item.Sort == "head" || strings.HasPrefix(item.Sort, "call/") {
			item.Data = expiryField.ReplaceAllString(strings.ReplaceAll(item.Data, recorded, live), expiry)
		}
		_, err := dynamodb.NewFromConfig(s.Operator()).PutItem(t.Context(), &dynamodb.PutItemInput{
			TableName: new(s.Template["Table"].Name),
			Item: map[string]types.AttributeValue{
				"pk":      &types.AttributeValueMemberS{Value: item.Partition},
				"sk":      &types.AttributeValueMemberS{Value: item.Sort},
				"version": &types.AttributeValueMemberN{Value: fmt.Sprint(item.Version)},
				"data":    &types.AttributeValueMemberB{Value: []byte(item.Data)},
			},
		})
		check(t, err)
	}
	return f.Run
}

var expiryField = regexp.MustCompile(`("(?:expires_at|paused_until|keep_until)":)"[^"]*"`)
