package loop

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
	"github.com/cordon/cordon/internal/provider"
	"github.com/cordon/cordon/internal/tool/code"
)

func (w *world) wholeResult(r *run.Record, call string) []byte {
	w.Helper()
	var whole bytes.Buffer
	result, err := w.service.CallResult(ctx, admin, r.ID, call)
	w.check(err)
	if w.check(result.Write(&whole)); !json.Valid(whole.Bytes()) {
		w.Fatalf("the result of %s is not JSON: %.200s", call, whole.Bytes())
	}
	return whole.Bytes()
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func TestNoRecordIsTooDeepToParse(t *testing.T) {
	w := newWorld(t)
	depths := []int{56, 57, 490, 10000}
	list := []provider.ToolUse{post("/refunds", nested(1000)), post("/refunds", nested(62)), javascript(nested(100))}
	for _, depth := range depths {
		w.pay.answer(fmt.Sprint("/v1/", depth), http.StatusOK, nested(depth))
		list = append(list, get(fmt.Sprint("/", depth)))
	}
	w.pay.answer("/v1/wide", http.StatusOK, "["+strings.Repeat(nested(200)+",", 100)+"1]")
	answer := done
	answer.Text = nested(64)
	w.says(calls(append(list, get("/wide"))...), answer)
	w.push(ungated, webhook, "output_schema: {type: array}", "success: size(input) == 1 && type(output_json) == list")
	r := w.startAs(admin, service.Options{Input: json.RawMessage(nested(64))})
	if r.Status != run.Succeeded {
		t.Fatalf("the run is %s: %+v", r.Status, r.Error)
	}
	for name, data := range map[string][]byte{"record": run.JSON(r), "webhook": []byte(w.hooks.all()[0].Body)} {
		if _, depth := text.MeasureJSON(data); depth > 64 {
			t.Errorf("the %s is %d levels deep", name, depth)
		}
	}
	w.expectIn(string(r.Calls[0].Arguments), `"size":2042`, `"sha256"`, `"sample"`)
	w.expectIn(string(r.Calls[3].Result), `"body":`+nested(56))
	w.expectIn(string(r.Calls[5].Result), `"size":980`, run.Digest([]byte(nested(490))))
	w.expectIn(w.told(1)[5].Text, "only a sample")
	for i, depth := range depths {
		w.expectIn(string(w.wholeResult(r, r.Calls[3+i].ID)), nested(depth))
	}
}

func TestWhatCodePrintsCanBeReadWhole(t *testing.T) {
	w := newWorld(t)
	const prints = `console.log("[" + "é".repeat(10000) + "]"); `
	w.says(
		calls(javascript(prints), javascript(prints+"42"), javascript(prints+"throw 1")),
		calls(javascript("Object.values(artifacts).map(a => a.length).sort()", "t1c1", "t1c2", "t1c2/stdout", "t1c3/stdout"), javascript("1", "t1c2/stderr")), done)
	r := w.start()
	w.expect(r, run.Succeeded, run.CallSucceeded, run.CallSucceeded, run.CallFailed, run.CallSucceeded, run.CallInvalid)
	w.expectIn(w.told(1)[0].Text, "The stdout is 20003 bytes", `artifacts[\"t1c1\"]`, `"result":null`)
	w.expectIn(w.told(1)[1].Text, "The stdout is 20003 bytes", `artifacts[\"t1c2/stdout\"]`, `"result":42`)
	w.expectIn(w.told(2)[0].Text, "[10003,10003,10003,2]")
	w.expectIn(string(w.wholeResult(r, "t1c2")), `"stdout":"[`+strings.Repeat("é", 10000)+`]\n"`, `"result":42`)
}

func TestBytesFromCodeAreSentAsTheyAre(t *testing.T) {
	w := newWorld(t)
	python := func(program string) provider.ToolUse {
		return call("code_execution", string(run.JSON(code.Arguments{Language: "python", Code: program})))
	}
	onward := func(id string) provider.ToolUse {
		return call("payments", `{"method":"PUT","url":"/`+id+`","body_from":"`+id+`"}`)
	}
	w.says(calls(python("bytes([255, 254, 0])"), javascript("new Uint8Array([104, 105])"), python(`"base64://4A"`)), calls(onward("t1c1"), onward("t1c2"), onward("t1c3")), done)
	w.start(ungated)
	w.expectSent("PUT /v1/t1c1 \xff\xfe\x00", "PUT /v1/t1c2 hi", "PUT /v1/t1c3 base64://4A")
}

func TestAScriptsResultIsStoredOnce(t *testing.T) {
	w := newWorld(t)
	w.says(calls(javascript(`"ab".repeat(50000)`)), done)
	w.expect(w.start(), run.Succeeded, run.CallSucceeded)
	if times := strings.Count(string(w.store.Contents()), strings.Repeat("ab", 50000)); times != 1 {
		t.Errorf("it is stored %d times", times)
	}
}

func TestARunStoresNoMoreThanItsQuota(t *testing.T) {
	w := newWorld(t)
	const size = 100_000
	w.pay.answer("/v1/large", http.StatusOK, `"`+strings.Repeat("x", size)+`"`)
	w.says(
		calls(get("/large"), get("/large"), get("/large"), javascript(fmt.Sprintf(`"y".repeat(%d)`, size)), post("/large", "{}"), get("/small")),
		calls(call("payments", `{"method":"POST","body_from":"t1c1"}`)), done)
	w.push("    concurrency: 1", ungated)
	r, err := w.service.StartRun(ctx, admin, service.NewRun{Name: "refunds", Options: service.Options{Prompt: "Go."}})
	w.check(err)
	_, err = w.ledger.Update(ctx, r.ID, func(s *run.State) error { s.Run.Stored = run.MaxStored - 5*size/2; return nil })
	w.check(err)
	r = w.after(r)
	w.expect(r, run.Succeeded, run.CallSucceeded, run.CallSucceeded, run.CallFailed, run.CallFailed, run.CallSucceeded, run.CallSucceeded, run.CallInvalid)
	for _, i := range []int{2, 3, 4, 6} {
		w.expectIn(r.Calls[i].Reason, "limit of 512 MB")
	}
}
