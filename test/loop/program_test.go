package loop

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
	"github.com/cordon/cordon/internal/loop/engine"
	"github.com/cordon/cordon/internal/provider"
	"github.com/cordon/cordon/internal/store"
	"github.com/cordon/cordon/internal/tool/code"
	"github.com/cordon/cordon/statemachine"
)

// pushProgrammable is push for an agent whose code may call payments.
func (w *world) pushProgrammable(more ...string) {
	w.Helper()
	w.pushCallable("payments", more...)
}

func (w *world) pushCallable(entries string, more ...string) {
	w.Helper()
	_, err := w.service.PushAgent(ctx, admin, w.parse(strings.Replace(w.file(more...), "code_execution\n", "code_execution\n    tools: ["+entries+"]\n", 1)))
	w.check(err)
}

func (w *world) startProgram(more ...string) *run.Record {
	w.Helper()
	w.pushProgrammable(more...)
	return w.startAs(admin, service.Options{})
}

// program is JavaScript that has get and refund.
func program(source string) provider.ToolUse {
	return javascript(`const get = url => tools.payments({method: "GET", url});
const refund = amount => tools.payments({method: "POST", url: "/refunds", body: {amount}});
` + source)
}

func ids(r *run.Record) string {
	var all []string
	for _, c := range r.Calls {
		all = append(all, c.ID)
	}
	return strings.Join(all, " ")
}

func TestAProgramPagesAndAsksOnce(t *testing.T) {
	for language, source := range map[string]string{
		"javascript": `let all = [];
for (let page = 1; page <= 2; page++) all.push(...(await tools.payments({method: "GET", url: "/page/" + page})).body.amounts);
console.log("read", all.length);
const sent = await Promise.allSettled(all.map(amount => tools.payments({method: "POST", url: "/refunds", body: {amount}})));
sent.map(s => s.reason?.status ?? s.value.status)`,
		"python": `import asyncio
found = []
for page in (1, 2):
    found += (await tools.payments(method="GET", url=f"/page/{page}"))["body"]["amounts"]
print("read", len(found))
sent = await asyncio.gather(*(tools.payments(method="POST", url="/refunds", body={"amount": a}) for a in found), return_exceptions=True)
[s.status if isinstance(s, ToolError) else s["status"] for s in sent]`,
	} {
		t.Run(language, func(t *testing.T) {
			w := newWorld(t)
			w.pay.answer("/v1/page/1", http.StatusOK, `{"amounts":[1,2],"padding":"`+strings.Repeat("x", 2*run.MaxInline)+`"}`)
			w.pay.answer("/v1/page/2", http.StatusOK, `{"amounts":[3]}`)
			w.says(calls(call("code_execution", string(run.JSON(code.Arguments{Language: language, Code: source}))), get("/after")), done)
			r := w.startProgram(`webhooks: [{url: "$HOOKS/hook", secret: "${secret:HOOK_KEY}", events: [batch.requested, approval.requested]}]`)
			if ids(r) != "t1c1 t1c1.1 t1c1.2 t1c1.3 t1c1.4 t1c1.5 t1c2" || r.Calls[3].Parent != "t1c1" || len(r.Batch.Calls) != 3 || len(w.hooks.all()) != 1 {
				t.Fatalf("the calls are %s, the batch is %+v, and %d webhooks came", ids(r), r.Batch, len(w.hooks.all()))
			}
			w.expectSent("GET /v1/page/1", "GET /v1/page/2")
			w.pass(time.Hour)
			w.check(w.answerBatch(r, service.Answer{Decision: run.Approve, Except: []string{"t1c1.4"}, Reason: "Not this one."}))
			r = w.after(r)
			w.expectSent("GET /v1/page/1", "GET /v1/page/2", sentRefund(1), sentRefund(3), "GET /v1/after")
			if told := w.told(1); len(told) != 2 || r.Turns != 2 || r.Writes[run.CallSucceeded] != 2 {
				t.Fatalf("the model was told %+v", told)
			}
			w.expectIn(w.told(1)[0].Text, `[200,"rejected",200]`, `"stdout":"read 3\n"`, `"writes":{"rejected":1,"succeeded":2}`, "t1c1.4 payments rejected", "Not this one.")
			w.expectIn(string(w.verified(r)), `"call":"t1c1.5"`)
			if stored := string(w.store.Contents()); strings.Contains(stored, "jobs/") || strings.Contains(stored, "results/") {
				t.Error("a job or an output is still stored")
			}
		})
	}
}

func TestAProgramGoesOnAfterAnEditAndAnExpiry(t *testing.T) {
	w := newWorld(t)
	w.says(calls(program(`const n = Math.random(), t = Date.now();
await refund(500);
try { await refund(600) } catch (e) { await get("/" + e.status) }`)), done)
	r := w.startProgram()
	w.check(w.answer(r, "t1c1.1", edit(300)))
	w.expect(w.after(r), run.Paused, run.CallPending, run.CallSucceeded, run.CallWaiting)
	w.pass(24 * time.Hour)
	w.expect(w.after(r), run.Succeeded, run.CallSucceeded, run.CallSucceeded, run.CallExpired, run.CallSucceeded)
	w.expectSent(sentRefund(300), "GET /v1/expired")
	w.expectIn(w.told(1)[0].Text, "t1c1.1 became POST")
}

func TestCancellingStopsAProgram(t *testing.T) {
	w := newWorld(t)
	w.says(calls(program(`try { await refund(1) } finally { await get("/anyway") }`)), done)
	r := w.startProgram()
	_, err := w.service.Cancel(ctx, admin, r.ID)
	w.check(err)
	w.expect(w.after(r), run.Cancelled, run.CallSkipped, run.CallSkipped)
	w.expectSent()
}

func TestRulesCountAProgramsWritesWithTheModels(t *testing.T) {
	w := newWorld(t)
	w.says(calls(program(`await Promise.allSettled([refund(300), refund(301)])`), refund(600)), done)
	r := w.startProgram(sumRule)
	w.expect(r, run.Paused, run.CallPending, run.CallWaiting, run.CallDenied, run.CallWaiting)
	if page, err := w.service.Approvals(ctx, admin, service.Filter{Batches: true}); err != nil || len(page.Items) != 2 {
		t.Fatalf("the batches are %+v: %v", page.Items, err)
	}
	w.expectRefusal(w.answer(r, "t1c2", edit(701)), http.StatusUnprocessableEntity, "Over the limit")
	w.expectRefusal(w.answer(r, "t1c1.1", edit(401)), http.StatusUnprocessableEntity, "Over the limit")
	w.check(w.answerBatch(r, approveBut()))
	w.expect(w.after(r), run.Paused, run.CallSucceeded, run.CallSucceeded, run.CallDenied, run.CallWaiting)
	w.expectSent(sentRefund(300))
}

func TestAProgramsPlanCanBeApplied(t *testing.T) {
	w := newWorld(t)
	w.says(calls(program(`await get("/a"); const sent = await Promise.all([1, 2, 3].map(refund)); sent[0].body`), refund(4)), done)
	w.pushProgrammable()
	plan := w.startAs(admin, dryReads)
	w.expect(plan, run.Succeeded, run.CallFailed, run.CallSucceeded, run.CallPreviewed, run.CallPreviewed, run.CallPreviewed, run.CallPreviewed)
	r, err := w.service.Apply(ctx, admin, plan.ID, "t1c1.3")
	w.check(err)
	w.expect(w.after(r), run.Succeeded, run.CallSucceeded, run.CallSkipped, run.CallSucceeded, run.CallSucceeded)
	w.expectSent("GET /v1/a", sentRefund(1), sentRefund(3), sentRefund(4))
}

func TestAProgramsLimits(t *testing.T) {
	for name, c := range map[string]struct {
		source, agent, says string
		sent                int
	}{
		"waits":     {`for (let i = 1; ; i++) await refund(i)`, "", "Start the writes together", run.MaxWaits},
		"max_calls": {`await get("/a"); await Promise.all([1, 2, 3].map(refund))`, "max_calls: 4", "has 2 left", 1},
		"journal":   {`for (let i = 1; ; i++) await Promise.all([get("/large"), refund(i)])`, ungated, "can hold", -1},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.pay.answer("/v1/large", http.StatusOK, `"`+strings.Repeat("x", 5<<20)+`"`)
			w.says(calls(program(c.source)), done)
			r := w.startProgram(c.agent)
			for r.Status == run.Paused {
				w.check(w.answerBatch(r, approveBut()))
				r = w.after(r)
			}
			if sent := len(w.pay.all()); r.Status != run.Succeeded || r.Calls[0].Status != run.CallFailed || sent != c.sent && c.sent >= 0 {
				t.Fatalf("the run is %s and the program %s, after %d requests", r.Status, r.Calls[0].Status, sent)
			}
			w.expectIn(w.told(1)[0].Text, c.says, `"calls_made"`)
		})
	}
}

func TestARunsRoundsAreBounded(t *testing.T) {
	w := newWorld(t)
	w.says(calls(program(`for (;;) await get("/a")`)), done)
	w.pushProgrammable()
	r, err := w.service.StartRun(ctx, admin, service.NewRun{Name: "refunds", Options: service.Options{Prompt: "Go."}})
	w.check(err)
	_, err = w.ledger.Update(ctx, r.ID, func(s *run.State) error { s.Run.Rounds = run.MaxRunRounds - 1; return nil })
	w.check(err)
	r = w.after(r)
	if w.expect(r, run.Failed, run.CallSkipped, run.CallSucceeded); r.Error.Code != "step_limit" {
		t.Errorf("it ended with %+v", r.Error)
	}
}

func TestAGuestSecretStaysOutOfAProgramsRequests(t *testing.T) {
	const guestKey = "guest-5c1d9e7a3b"
	w := newWorld(t)
	w.secrets["SIGN"] = guestKey
	w.says(calls(program(`try { await get("/?k=" + btoa(secrets.SIGN)) } catch (e) { await get("/" + e.status) }
save("key.txt", secrets.SIGN)`)), done)
	_, err := w.service.PushAgent(ctx, admin, w.parse(strings.Replace(w.file(), "code_execution\n", "code_execution\n    tools: [payments]\n    secrets: [SIGN]\n", 1)))
	w.check(err)
	w.expect(w.startAs(admin, service.Options{}), run.Succeeded, run.CallSucceeded, run.CallInvalid, run.CallSucceeded)
	w.expectSent("GET /v1/invalid")
	w.expectHidden(guestKey)
}

// lies has the code function leave these outputs in turn, whatever its job.
func (w *world) lies(outputs ...string) {
	w.around = func(ctx context.Context, task statemachine.Task, handle engine.Handler) (any, error) {
		if task.Name != "code" {
			return handle(ctx, task)
		}
		output := outputs[0]
		outputs = outputs[min(1, len(outputs)-1):]
		return nil, w.store.PutBlob(ctx, code.OutputBlob(task.Run, task.Call), []byte(output))
	}
}

func TestACodeFunctionThatLiesGetsNothingPastTheGate(t *testing.T) {
	asks := func(list ...string) string { return `{"calls":[` + strings.Join(list, ",") + `]}` }
	asked := func(tool string, c provider.ToolUse, more string) string {
		return fmt.Sprintf(`{"tool":%q,"arguments":%s%s}`, tool, c.Arguments, more)
	}
	const claims = `,"status":"succeeded","effect":"read","gate":{"decision":"allow"},"approval":{"decision":"approve"},"id":"t1c1.1"`
	w := newWorld(t)
	w.lies(asks(
		asked("keyed", get("/unlisted"), ""), asked("code_execution", javascript("1"), ""), asked("payments", get("../admin"), ""),
		`{"tool":"payments","arguments":[1]}`, `{}`, asked("payments", refund(1), claims),
	), `{"result":"Refunded."}`)
	w.says(calls(program("1")), done)
	r := w.startProgram("  - {type: api_call, name: keyed, base_url: $PAY/v1}")
	w.expect(r, run.Paused, run.CallPending, run.CallInvalid, run.CallInvalid, run.CallDenied, run.CallInvalid, run.CallInvalid, run.CallWaiting)
	w.decide(r, "t1c1.6", run.Reject)
	w.expectSent()
	w.expectIn(w.told(1)[0].Text, `"rejected":1`)

	for name, output := range map[string]string{
		"code that was given no tools": asks(asked("payments", get("/a"), "")),
		"too many files":               `{"files":[` + strings.Repeat(`{"name":"a"},`, 100) + `{"name":"a"}]}`,
		"a file's name":                `{"files":[{"name":"a\nb"}]}`,
		"no JSON":                      `{"calls":`,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.lies(output)
			w.says(calls(javascript("1")), done)
			w.expect(w.start(), run.Succeeded, run.CallFailed)
			w.expectSent()
		})
	}
}

func TestAReplayThatDivergesSendsNothingMore(t *testing.T) {
	w := newWorld(t)
	w.around = func(ctx context.Context, task statemachine.Task, handle engine.Handler) (any, error) {
		if task.Name == "code" && task.Call == "t1c1-1" { // as if an upgrade had changed what the code does
			data, err := store.ReadBlob(ctx, w.store, code.JobBlob(task.Run, task.Call))
			w.check(err)
			w.check(w.store.PutBlob(ctx, code.JobBlob(task.Run, task.Call), []byte(strings.Replace(string(data), "refund(1)", "refund(9)", 1))))
		}
		return handle(ctx, task)
	}
	w.says(calls(program(`await refund(1); await refund(2)`)), done)
	w.expect(w.startProgram(ungated), run.Succeeded, run.CallFailed, run.CallSucceeded)
	w.expectSent(sentRefund(1))
	w.expectIn(w.told(1)[0].Text, "diverged", `"writes":{"succeeded":1}`)
}

func TestALateTaskCannotBringARoundBack(t *testing.T) {
	w := newWorld(t)
	var earlier []statemachine.Task
	w.around = func(ctx context.Context, task statemachine.Task, handle engine.Handler) (any, error) {
		result, err := handle(ctx, task)
		if task.Name == "code" {
			data, _ := store.ReadBlob(ctx, w.store, code.OutputBlob(task.Run, task.Call))
			task.Token = string(data)
			for _, late := range earlier {
				w.check(w.store.PutBlob(ctx, code.OutputBlob(late.Run, late.Call), []byte(late.Token)))
				_, err := handle(ctx, statemachine.Task{Name: "send", Run: late.Run, Turn: 1, Call: late.Call})
				w.check(err)
			}
			earlier = append(earlier, task)
		}
		return result, err
	}
	w.says(calls(program(`await refund(1); await refund(2); await refund(3)`)), done)
	w.expect(w.startProgram(ungated), run.Succeeded, slices.Repeat([]run.CallStatus{run.CallSucceeded}, 4)...)
	w.expectSent(sentRefund(1), sentRefund(2), sentRefund(3))
}

func TestSavedFilesGoOnByName(t *testing.T) {
	w := newWorld(t)
	w.says(
		calls(javascript(`save("out/ré.csv", "old"); save("raw", new Uint8Array([255, 0]))`), javascript(`save("out/ré.csv", "a,b\n" + run_input.n + artifacts.raw.length)`, "raw")),
		calls(call("payments", `{"method":"PUT","url":"/csv","body_from":"out/ré.csv"}`), javascript("1", "missing.csv")), done)
	w.push(ungated)
	r := w.startAs(admin, service.Options{Input: json.RawMessage(`{"n":"7,","padding":"` + strings.Repeat("p", 2*run.MaxInline) + `"}`)})
	w.expect(r, run.Succeeded, run.CallSucceeded, run.CallSucceeded, run.CallSucceeded, run.CallInvalid)
	w.expectSent("PUT /v1/csv a,b\n7,2")
	w.expectIn(string(run.JSON(r.Files)), `{"name":"raw","size":2,`, `"media_type":"text/csv"`, run.Digest([]byte("a,b\n7,2")))
	w.expectIn(r.Calls[3].Reason, "out/ré.csv")
	if prompt := w.model.Requests()[0].Prompt; len(r.Files) != 2 || len(prompt) > run.MaxInline || !strings.Contains(prompt, "run_input") {
		t.Errorf("there are %d files, and the prompt has %d bytes", len(r.Files), len(prompt))
	}
}

func TestAProgramSendsWhatItHasJustSaved(t *testing.T) {
	const put = `tools.payments({method: "PUT", url: "/csv", body_from: "é.csv"})`
	const putInPython = `tools.payments(method="PUT", url="/csv", body_from="é.csv")`
	w := newWorld(t)
	w.says(calls(
		javascript(`save("é.csv", "old")`),
		javascript(`save("é.csv", "one"); await `+put+`; save("é.csv", "two"); await `+put+`; await `+put+`; absent`),
		javascript(`await Promise.all(["a", "b"].map(data => { save("é.csv", data); return `+put+` }))`),
		call("code_execution", string(run.JSON(code.Arguments{Language: "python",
			Code: "import asyncio\nstarted = []\nfor data in 'ab':\n    save('é.csv', data)\n    started.append(" + putInPython + ")\nawait asyncio.gather(*started)"}))),
		javascript(`save("t1c1", ""); await `+put),
	), done)
	r := w.startProgram(ungated)
	w.expectSent("PUT /v1/csv one", "PUT /v1/csv two", "PUT /v1/csv two")
	w.expectIn(string(run.JSON(r.Files)), run.Digest([]byte("two")))
	last := r.Calls[len(r.Calls)-3:]
	w.expectIn(last[0].Reason, "its own name")
	w.expectIn(last[1].Reason, "its own name")
	w.expectIn(last[2].Reason, "like a call's id")
}
