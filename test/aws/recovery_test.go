//go:build aws

package aws

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/store/bucket"
	"github.com/cordon/cordon/internal/store/dynamo"
	"github.com/cordon/cordon/test/aws/rig"
)

// lose acknowledges an operation without doing it, until stop is called.
func (s *stack) lose(operation string, callers ...string) (stop func()) {
	return s.Intercept(func(w http.ResponseWriter, call rig.Call) bool {
		lost := call.Operation == operation && strings.Contains(strings.Join(callers, " "), call.Caller)
		if lost && call.Service != "s3" {
			_, _ = io.WriteString(w, "{}")
		}
		return lost
	})
}

type eventRule struct {
	EventPattern struct {
		Detail struct{ StateMachineArn, Status []string }
	}
	Targets []struct {
		Arn, Input       string
		InputTransformer struct {
			InputPathsMap map[string]string
			InputTemplate string
		}
	}
}

// sweep sends the event of the template's periodic rule.
func (s *stack) sweep(t *testing.T) {
	s.invoke(t, "FinishFunction", []byte(rig.Properties[eventRule](s.Template, "FinishFunctionSweep").Targets[0].Input))
}

// ledger reads the table behind the functions' backs.
func (s *stack) ledger() *ledger.Ledger {
	return &ledger.Ledger{Store: dynamo.New(s.Operator(), s.Template["Table"].Name), Blobs: bucket.New(s.Operator(), s.Template["Bucket"].Name)}
}

// parked waits until a run's task token is stored.
func (s *stack) parked(t *testing.T, id string) {
	eventually(t, "the run waits on a token", func() bool {
		tokens, _, err := s.ledger().Tokens(t.Context(), id)
		return err == nil && len(tokens) > 0
	})
}

func (s *stack) testLostStart(t *testing.T) {
	stop := s.lose("StartExecution", "ApiFunction")
	id := s.api.start(t, with(s.world.agent("lost"), object{"webhooks": []object{hook(s.world, "ok", "run.finished")}}), nil)
	stop()
	if status := s.api.get(t, id).Status; status != run.Running {
		t.Fatalf("a run that never started is %s", status)
	}

	// Its webhook's start is lost as well.
	stop = s.Intercept(func(w http.ResponseWriter, call rig.Call) bool {
		lost := call.Operation == "StartExecution" && call.Needs[0].Resource == s.Template["DeliverMachine"].Arn
		if lost {
			rig.Refuse(w, call.Service, http.StatusBadRequest, "ExecutionLimitExceeded")
		}
		return lost
	})
	s.sweep(t)
	s.api.expect(t, id, "succeeded:")
	s.ended(t, id)
	stop()
	s.sweep(t)
	waitForDeliveries(t, s.api, id, "delivered")
}

func (s *stack) testLostCallback(t *testing.T) {
	s.world.forget()
	id := s.api.start(t, s.world.agent("lost", turn(refund(1))), nil)
	s.parked(t, id)
	stop := s.Intercept(func(w http.ResponseWriter, call rig.Call) bool {
		lost := call.Operation == "SendTaskSuccess"
		if lost {
			rig.Refuse(w, call.Service, http.StatusBadRequest, "KmsThrottlingException")
		}
		return lost
	})
	s.api.decide(t, s.api.get(t, id).Calls[0], approve)
	stop()
	wantReceived(t, s.world, "/v1/refunds")

	s.sweep(t)
	s.api.expect(t, id, "succeeded: succeeded")
	wantReceived(t, s.world, "/v1/refunds", `{"amount":1}`)
}

// testEarlyDecision decides before the token is stored, so the approval function must wake the run.
func (s *stack) testEarlyDecision(t *testing.T) {
	decided := make(chan struct{})
	defer s.replaceLambda(func(ctx context.Context, function string, event []byte) ([]byte, error) {
		if function == "ApprovalFunction" {
			select {
			case <-decided:
			case <-t.Context().Done():
			}
		}
		return s.lambda.Invoke(ctx, function, event)
	})()
	id := s.api.start(t, s.world.agent("early", turn(refund(1))), nil)
	s.api.decide(t, s.api.expect(t, id, "approval_required: approval_required").Calls[0], approve)
	close(decided)
	s.api.expect(t, id, "succeeded: succeeded")
}

func (s *stack) testLostCodeResult(t *testing.T) {
	defer s.lose("PutObject", "CodeFunction")()
	s.api.expect(t, s.api.start(t, s.world.agent("lost", turn(code("javascript", "1"))), nil), "succeeded: failed")
}

func (s *stack) testEndedOutside(t *testing.T) {
	rule := rig.Properties[eventRule](s.Template, "FinishFunctionEndedOutsideOurCode")
	detail, transformer := rule.EventPattern.Detail, rule.Targets[0].InputTransformer
	if !slices.Equal(detail.StateMachineArn, []string{s.Template["AgentMachine"].Arn}) ||
		!slices.Equal(detail.Status, []string{"ABORTED", "FAILED", "TIMED_OUT"}) || transformer.InputPathsMap["run"] != "$.detail.name" {
		t.Fatalf("the rule would miss a run: %+v", rule)
	}

	t.Run("aborted", func(t *testing.T) {
		s.endOutside(t, "ABORTED", func(id string) {
			s.invoke(t, "FinishFunction", []byte(strings.ReplaceAll(transformer.InputTemplate, "<run>", id)))
		})
	})
	t.Run("timed out, and its event lost", func(t *testing.T) {
		s.endOutside(t, "TIMED_OUT", func(id string) {
			// The sweep passes over a run until its approval is decided or has expired.
			s.api.decide(t, s.api.get(t, id).Calls[0], approve)
			s.sweep(t)
		})
	})
}

// endOutside ends a paused run's execution with that status. After notice, the run must have ended.
func (s *stack) endOutside(t *testing.T, status string, notice func(id string)) {
	s.world.forget()
	id := s.api.start(t, s.world.agent("aborted", turn(refund(1))), nil)
	s.parked(t, id)
	// Moto cannot stop an execution that waits for a token, so only its status is changed.
	defer s.Intercept(func(w http.ResponseWriter, call rig.Call) bool {
		switch {
		case call.Operation == "DescribeExecution" && call.Needs[0].Resource == *executionArn(id):
			_, _ = io.WriteString(w, `{"status": "`+status+`"}`)
		case call.Operation == "SendTaskSuccess":
			rig.Refuse(w, call.Service, http.StatusBadRequest, "TaskTimedOut")
		default:
			return false
		}
		return true
	})()

	notice(id)
	record := s.api.expect(t, id, "failed: skipped")
	if !strings.Contains(record.Error.Message, "outside Cordon") {
		t.Errorf("the run failed with %+v", record.Error)
	}
	wantReceived(t, s.world, "/v1/refunds")
}
