package loop

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
	"github.com/cordon/cordon/internal/loop/engine"
	"github.com/cordon/cordon/internal/store"
	"github.com/cordon/cordon/sandbox"
	"github.com/cordon/cordon/statemachine"
)

func TestAProgramsArgumentsNeedRoom(t *testing.T) {
	w := newWorld(t)
	w.says(calls(program(`await tools.payments({wrong: "x".repeat(100000)}).catch(() => {})`)), done)
	w.pushProgrammable()
	r, err := w.service.StartRun(ctx, admin, service.NewRun{Name: "refunds", Options: service.Options{Prompt: "Go."}})
	w.check(err)
	_, err = w.ledger.Update(ctx, r.ID, func(s *run.State) error { s.Run.Stored = run.MaxStored - 50000; return nil })
	w.check(err)
	w.expect(w.after(r), run.Succeeded, run.CallFailed)
	w.expectIn(w.told(1)[0].Text, "past its limit")
}

func TestARepeatedMemberDoesNotHideAnOutputsSize(t *testing.T) {
	w := newWorld(t)
	w.lies(`{"files":[` + strings.Repeat(`{},`, 1000) + `{}],"files":[]}`)
	w.says(calls(javascript("1")), done)
	w.expect(w.start(), run.Succeeded, run.CallFailed)
}

func TestAWebhookForSingleApprovalsHearsOfAProgram(t *testing.T) {
	w := newWorld(t)
	w.says(calls(program(`await Promise.all([1, 2, 3].map(refund))`)), done)
	r, hooks := w.startProgram(webhook), w.hooks.all()
	if len(hooks) != 1 {
		t.Fatalf("%d webhooks came", len(hooks))
	}
	var event struct {
		Type string
		Data struct {
			Approval run.ApprovalRecord
			Batch    run.BatchRecord
		}
	}
	w.check(json.Unmarshal([]byte(hooks[0].Body), &event))
	if data := event.Data; event.Type != "approval.requested" || data.Approval.URL != r.Calls[1].Approval.URL || len(data.Batch.Calls) != 3 || data.Batch.URL != "" {
		t.Errorf("it was %+v", event)
	}
}

// beforeCommit lets a test act between a task's read and its first commit.
type beforeCommit struct {
	store.Store
	act *func()
}

func (s beforeCommit) Commit(ctx context.Context, writes ...store.Write) error {
	if act := *s.act; act != nil {
		*s.act = nil
		act()
	}
	return s.Store.Commit(ctx, writes...)
}

// overtake runs act once a send task has judged a program's first round, and before it stores that.
func (w *world) overtake(act func(statemachine.Task)) {
	var next func()
	w.ledger.Store = beforeCommit{w.store, &next}
	w.around = func(ctx context.Context, task statemachine.Task, handle engine.Handler) (any, error) {
		if task.Name == "send" && task.Call == "t1c1" {
			next, w.around = func() { act(task) }, nil
		}
		return handle(ctx, task)
	}
}

func TestARoundIsJudgedAgainAfterAnEditOvertakesIt(t *testing.T) {
	w := newWorld(t)
	w.overtake(func(task statemachine.Task) { w.check(w.answer(&run.Record{ID: task.Run}, "t1c2", edit(700))) })
	w.says(calls(program(`await refund(400)`), refund(100)), done)
	w.expect(w.startProgram(sumRule), run.Succeeded, run.CallFailed, run.CallDenied, run.CallSucceeded)
	w.expectSent(sentRefund(700))
}

func TestTwoTasksAdmitARoundOnce(t *testing.T) {
	w := newWorld(t)
	w.overtake(func(task statemachine.Task) {
		_, err := w.perform(ctx, task)
		w.check(err)
	})
	w.says(calls(program(`await refund(1)`)), done)
	w.expect(w.startProgram(ungated), run.Succeeded, run.CallSucceeded, run.CallSucceeded)
	w.expectSent(sentRefund(1))
}

func TestAProgramsWritesNeedRoomInItsJournal(t *testing.T) {
	w := newWorld(t)
	w.says(calls(program(fmt.Sprintf(`await refund("1".repeat(%d))`, sandbox.JavaScript.JournalBytes(16)))), done)
	_, err := w.service.PushAgent(ctx, admin, w.parse(strings.Replace(w.file(ungated), "code_execution\n", "code_execution\n    tools: [payments]\n    javascript: {memory_mb: 16}\n", 1)))
	w.check(err)
	w.expect(w.startAs(admin, service.Options{}), run.Succeeded, run.CallFailed)
	w.expectSent()
	w.expectIn(w.told(1)[0].Text, "can hold")
}

func TestAProgramsRoundsAreBounded(t *testing.T) {
	w := newWorld(t)
	w.lies(`{"calls":[{"tool":"payments","arguments":` + get("/a").Arguments + `}]}`)
	lies := w.around
	w.around = func(ctx context.Context, task statemachine.Task, handle engine.Handler) (any, error) {
		if task.Name == "send" {
			_, err := w.ledger.Update(ctx, task.Run, func(s *run.State) error {
				s.BeginProgram(s.Next())
				s.Next().Program.Rounds = run.MaxRounds - 2
				return nil
			})
			w.check(err)
			w.around = lies
		}
		return handle(ctx, task)
	}
	w.says(calls(program("1")), done)
	w.expect(w.startProgram("max_calls: 10"), run.Succeeded, run.CallFailed, run.CallSucceeded, run.CallSucceeded)
	w.expectIn(w.told(1)[0].Text, "200 times")
}
