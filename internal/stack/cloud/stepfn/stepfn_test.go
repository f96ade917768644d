package stepfn

import (
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/loop/engine"
	"github.com/cordon/cordon/internal/stack/cloud/cloudtest"
	"github.com/cordon/cordon/statemachine"
)

const machine = "arn:aws:states:us-east-1:123456789012:stateMachine:cordon-agent"

func TestOnlyARepeatIsForgiven(t *testing.T) {
	for code, forgiven := range map[string]bool{"TaskTimedOut": true, "TaskDoesNotExist": true, "InvalidToken": true, "AccessDeniedException": false} {
		err := New(cloudtest.Serve(t, cloudtest.Refusal(code)).Config, machine, "").Wake(t.Context(), "token")
		if (err == nil) != forgiven {
			t.Errorf("Wake on %s = %v", code, err)
		}
	}
	for code, forgiven := range map[string]bool{"ExecutionAlreadyExists": true, "ExecutionLimitExceeded": false} {
		err := New(cloudtest.Serve(t, cloudtest.Refusal(code)).Config, machine, "").StartRun(t.Context(), statemachine.RunInput{Run: "r"})
		if (err == nil) != forgiven {
			t.Errorf("StartRun on %s = %v", code, err)
		}
	}
}

func TestRunState(t *testing.T) {
	for _, tc := range []struct {
		reply cloudtest.Reply
		want  engine.State
	}{
		{cloudtest.Refusal("ExecutionDoesNotExist"), engine.Missing},
		{cloudtest.OK(`{"status": "RUNNING"}`), engine.Running},
		{cloudtest.OK(`{"status": "TIMED_OUT"}`), engine.Ended},
		{cloudtest.Refusal("AccessDeniedException"), ""},
	} {
		service := cloudtest.Serve(t, tc.reply)
		got, err := New(service.Config, machine, "").RunState(t.Context(), "r")
		if got != tc.want || (err != nil) != (tc.want == "") {
			t.Errorf("on %s: %q, %v; want %q", tc.reply.Body, got, err, tc.want)
		}
		if !strings.Contains(service.Body(0), `:execution:cordon-agent:r"`) {
			t.Errorf("asked for %s", service.Body(0))
		}
	}
}
