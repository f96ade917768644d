package sandbox

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"
)

var testStart = time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)

func (p Program) withTools() Program {
	p.Tools, p.Start, p.Seed = []string{"echo", "deny", "preview", "my-tool"}, testStart, [32]byte{1}
	return p
}

// answered returns p with one more round, an hour after the last. Each result is the call's arguments.
func (p Program) answered(calls []Call) Program {
	round := Round{Time: testStart.Add(time.Duration(len(p.Journal)+1) * time.Hour)}
	for i, call := range calls {
		answer := Answer{Call: call, ID: fmt.Sprintf("c%d.%d", len(p.Journal)+1, i+1), Status: "succeeded", Result: call.Arguments}
		switch call.Tool {
		case "deny":
			answer.Status, answer.Reason = "denied", "not today"
		case "preview":
			answer.Status, answer.Result = "previewed", nil
		}
		round.Answers = append(round.Answers, answer)
	}
	p.Journal = append(p.Journal[:len(p.Journal):len(p.Journal)], round)
	return p
}

// finish answers p's calls until it ends, and returns it with its journal.
func finish(t testing.TB, p Program) (Program, Result) {
	t.Helper()
	for {
		result := run(t, p)
		if len(result.Calls) == 0 {
			return p, result
		}
		if result.Error != nil || string(result.Result) != "null" || result.Files != nil || len(p.Journal) > 60 {
			t.Fatalf("%s\nwaits with %+v", p.Code, result)
		}
		p = p.answered(result.Calls)
	}
}

func roundSizes(p Program) string {
	sizes := []int{}
	for _, round := range p.Journal {
		sizes = append(sizes, len(round.Answers))
	}
	return fmt.Sprint(sizes)
}

func TestProgramsWithTools(t *testing.T) {
	t.Parallel()
	const previewed = `"[previewed call c1.1: not sent, so it has no result]"`
	for _, c := range []struct{ name, js, py, rounds, result, failure string }{
		{"no calls", `1`, `1`, "[]", `1`, ""},
		{"in turn", `const a = await tools.echo({z: 1, a: "<é>"}); await tools["my-tool"]({a})`,
			"a = await tools.echo(z=1, a='<é>')\nawait tools['my-tool']({'a': a})", "[1 1]", `{"a":{"z":1,"a":"<é>"}}`, ""},
		{"together", `await Promise.all([1, 2, 3].map((n) => tools.echo({n})))`,
			`await asyncio.gather(*(tools.echo(n=n) for n in (1, 2, 3)))`, "[3]", `[{"n":1},{"n":2},{"n":3}]`, ""},
		{"started in a row", `const a = tools.echo(), b = tools.echo({n: 2}); [await a, await b, await a]`,
			"a, b = tools.echo(), tools.echo(n=2)\n[await a, await b, await a]", "[2]", `[{},{"n":2},{}]`, ""},
		{"chains", `const seen = []; await Promise.all([1, 2].map(async (n) => { await tools.echo({n}); seen.push((await tools.echo({n})).n) })); seen`,
			"seen = []\nasync def f(n):\n  await tools.echo(n=n)\n  seen.append((await tools.echo(n=n))['n'])\nawait asyncio.gather(f(1), f(2))\nseen", "[2 2]", `[1,2]`, ""},
		{"tasks", "", "async with asyncio.TaskGroup() as g:\n  ts = [g.create_task(tools.echo(n=n)) for n in (1, 2)]\n  repr(ts)\nreturn [t.result()['n'] for t in ts]", "[2]", `[1,2]`, ""},
		{"a main function", `async function main() { await tools.echo(); return tools.echo({n: 1}) } main()`,
			"async def main():\n  return await tools.echo(n=1)\nasyncio.run(tools.echo())\nasyncio.run(main())", "[1 1]", `{"n":1}`, ""},
		{"work after the result", `[1, 2].forEach(async (n) => { await tools.echo({n}) }); 1`, "", "[2]", `1`, ""},
		{"a call as the last value", `tools.echo({n: 1})`, `tools.echo(n=1)`, "[1]", `{"n":1}`, ""},
		{"large integers and dates", `await tools.echo({n: 2n ** 64n, d: new Date(0).toJSON().slice(0, 10), s: new Set([1]), u: undefined})`,
			"import datetime\nawait tools.echo(n=2**64, d=datetime.date(1970, 1, 1), s={1})", "[1]", `{"n":18446744073709551616,"d":"1970-01-01","s":[1]}`, ""},
		{"integers at the edge", `const r = await tools.echo({a: [2 ** 53 - 1, 2n ** 53n, -(2n ** 53n), 1e21, 999999999, -5]}); r.a.map((n) => (typeof n)[0] + n)`, "",
			"[1]", `["n9007199254740991","b9007199254740992","b-9007199254740992","n1e+21","n999999999","n-5"]`, ""},
		{"a caught error", `try { await tools.deny({n: 1}) } catch (e) { return [e instanceof ToolError, e.id, e.status, e.reason, e.result] }`,
			"try: await tools.deny(n=1)\nexcept ToolError as e: return [True, e.id, e.status, e.reason, e.result]", "[1]", `[true,"c1.1","denied","not today",{"n":1}]`, ""},
		{"an error awaited late", `const a = tools.deny(); await tools.echo(); await tools.echo(); await a.catch((e) => e.id)`,
			"a = tools.deny()\nawait tools.echo()\nawait tools.echo()\n(await asyncio.gather(a, return_exceptions=True))[0].id", "[2 1]", `"c1.1"`, ""},
		{"an uncaught error", `await tools.deny()`, `await tools.deny()`, "[1]", "", "ToolError: call c1.1 to deny ended as denied: not today"},
		{"an error's line", "\nawait tools.deny()", "", "[1]", "", "<code>:2"},

		{"a preview returned", `const r = await Promise.all([tools.preview()]); console.log(r, "" + r[0], JSON.stringify(r)); r[0]`,
			"import json\nr = await asyncio.gather(tools.preview())\nprint(r, f'{r[0]}', json.dumps(r))\nr[0]", "[1]", previewed, ""},
		{"a preview as the last value", `tools.preview()`, `tools.preview()`, "[1]", previewed, ""},
		{"a preview read", `(await tools.preview()).body`, `(await tools.preview())["body"]`, "[1]", "", "call c1.1 was only previewed"},
		{"a preview copied", `({...await tools.preview()})`, `(await tools.preview()).get("body")`, "[1]", "", "call c1.1 was only previewed"},
		{"a preview passed on", `await tools.echo({r: await tools.preview()})`, `await tools.echo(r=await tools.preview())`, "[1]", "", "only previewed"},

		{"the clock", `const t = [new Date().toJSON().slice(0, 19)]; await tools.echo(); [...t, new Date().toJSON().slice(0, 19), Math.round(performance.now() / 1000)]`,
			"import time\nnow = lambda: time.strftime('%Y-%m-%dT%H:%M:%S')\nt = now()\nawait tools.echo()\n[t, now(), round(time.monotonic())]",
			"[1]", `["2030-01-02T03:04:05","2030-01-02T04:04:05",3600]`, ""},
		{"watching the clock", `for (const end = Date.now() + 2; Date.now() < end; ); 1`, "import time\nend = time.time() + .002\nwhile time.time() < end: pass\n1", "[]", `1`, ""},
		{"a slow call beats a timeout", `await Promise.race([new Promise((_, no) => setTimeout(no, 30000)), tools.echo()])`,
			"async def f(): return (await asyncio.gather(tools.echo()))[0]\nawait asyncio.wait_for(asyncio.create_task(f()), 30)", "[1]", `{}`, ""},
		{"timers that are due join the round", `await Promise.all([tools.echo(), new Promise((go) => setTimeout(go)).then(() => tools.echo())]); 1`,
			"async def f():\n  await asyncio.sleep(0)\n  await tools.echo()\nawait asyncio.gather(tools.echo(), f())\n1", "[2]", `1`, ""},
		{"timers fire between rounds", `let stop; setTimeout(() => (stop = true), 5400e3); while (!stop) await tools.echo(); 1`,
			"t = asyncio.create_task(asyncio.sleep(5400))\nwhile not t.done(): await tools.echo()\n1", "[1 1 1]", `1`, ""},
		{"a cancelled call", "", "t = asyncio.create_task(tools.deny())\nt.cancel()\nu = asyncio.create_task(tools.deny())\nawait asyncio.sleep(0)\nu.cancel()\nawait tools.echo()", "[1]", `{}`, ""},

		{"a property without await", `const {body} = tools.echo()`, `tools.echo()["body"]`, "[]", "", "= await tools.echo(...)"},
		{"a method without await", `for (const x of tools.echo());`, `tools.echo().get("body")`, "[]", "", "= await tools.echo(...)"},
		{"an argument without await", `await tools.deny({a: tools.echo()})`, `await tools.deny(a=tools.echo())`, "[]", "", "= await tools.echo(...)"},
		{"never awaited", `console.log(tools.echo()); 1`, "print(tools.echo())\n1", "[]", "", "1 of its calls never awaited"},
		{"never awaited, in a loop", `for (const n of [1, 2]) tools.echo({n})`, "tools.echo()\ntools.echo()", "[]", "", "never awaited"},
		{"never awaited, in a list", `[1, 2].map((n) => tools.echo({n}))`, "asyncio.gather(tools.echo(), tools.echo())", "[]", "", "2 of its calls never awaited"},
		{"never awaited, before a sleep", `tools.echo(); await new Promise((go) => setTimeout(go, 1))`, "tools.echo()\nawait asyncio.sleep(.001)", "[]", "", "never awaited"},
		{"a task never awaited", "", "await tools.echo()\nasyncio.create_task(tools.echo())\n1", "[1]", "", "never awaited"},
		{"a misspelt tool", `tools.my_tool()`, `tools.my_tool()`, "[]", "", `there is no tools.my_tool; the nearest are tools["my-tool"]`},
		{"text for arguments", `tools.echo("GET")`, `tools.echo("GET")`, "[]", "", "; write: await tools.echo("},
		{"two arguments", `tools.echo({}, {})`, `tools.echo({}, a=1)`, "[]", "", "; write: await tools.echo("},
		{"not a number", `tools.echo({n: NaN})`, `tools.echo(n=float("nan"))`, "[]", "", "JSON"},
		{"bytes", `tools.echo({b: new Uint8Array(1)})`, `tools.echo(b=b"")`, "[]", "", "such as base64"},
		{"the network", `fetch("/")`, `import requests`, "[]", "", "write await tools.NAME("},
		{"a loop in a loop", "", "await tools.echo()\nasyncio.run(asyncio.sleep(0))", "[1]", "", "write: await main()"},
		{"an import", "", "import tools", "[]", "", "needs no import"},
	} {
		for _, p := range []Program{js(c.js), py(c.py)} {
			if p.Code == "" {
				continue
			}
			p, got := finish(t, p.withTools())
			ok := got.Error == nil && string(got.Result) == c.result
			if c.failure != "" {
				ok = got.Error != nil && got.Error.Kind == KindException && strings.Contains(got.Error.Message, c.failure)
			}
			if !ok || roundSizes(p) != c.rounds {
				t.Errorf("%s, %s:\n got %s %s %v\nwant %s %s%s", c.name, p.Language, roundSizes(p), got.Result, got.Error, c.rounds, c.result, c.failure)
			}
		}
	}
	wantError(t, js(`await tools.echo()`), KindException, "has no tools")
	wantError(t, py(`await tools.echo()`), KindException, "has no tools")
}

func TestDivergence(t *testing.T) {
	t.Parallel()
	for _, p := range []Program{js(`await tools.echo({"a": "<", "b": 2})`), py(`await tools.echo({"a": "<", "b": 2})`)} {
		p = p.withTools()
		same := Call{"echo", json.RawMessage(`{"a":"<","b":2}`)}
		wantResult(t, p.answered([]Call{{"echo", json.RawMessage(`{"a": "\u003c", "b": 2}`)}}), `{"a":"<","b":2}`)
		wantError(t, p.answered([]Call{{"echo", json.RawMessage(`{"b":2,"a":"<"}`)}}), KindDiverged, "other arguments")
		wantError(t, p.answered([]Call{{"deny", same.Arguments}}), KindDiverged, "was to deny")
		wantError(t, p.answered([]Call{same, same}), KindDiverged, "had 2 calls")
		wantError(t, p.answered([]Call{same}).answered([]Call{same}), KindDiverged, "after 1 of its 2 rounds")
		p.Code = "absent"
		wantError(t, p.answered([]Call{same}), KindDiverged, "absent")
	}
}

func TestOnlyLiveSleepsWait(t *testing.T) {
	t.Parallel()
	for _, p := range []Program{
		js(`console.log("once"); await new Promise((go) => setTimeout(go, 864e5)); await tools.echo(); new Date().getUTCDate()`),
		py("import time\nprint('once')\ntime.sleep(43200)\nawait asyncio.sleep(43200)\nawait tools.echo()\ntime.gmtime().tm_mday"),
	} {
		p = p.withTools()
		wantError(t, p.within(100*time.Millisecond), KindTimeout)
		if got := wantResult(t, p.answered([]Call{{"echo", json.RawMessage(`{}`)}}), "3"); got.Stdout != "once\n" {
			t.Errorf("stdout is %q", got.Stdout)
		}
	}
}

func TestCallLimits(t *testing.T) {
	t.Parallel()
	const many = `await Promise.all(Array.from({length: %d}, () => tools.echo()))`
	if got := run(t, js(fmt.Sprintf(many, 5000)).withTools()); len(got.Calls) != 5000 {
		t.Errorf("%d calls, %v", len(got.Calls), got.Error)
	}
	wantError(t, js(fmt.Sprintf(many, 5001)).withTools(), KindOutputLimit, "smaller groups")
	wantError(t, py(`await tools.echo(a="x" * 2**22)`).withTools(), KindOutputLimit, "smaller groups")
}

// Python's runner is within a program's reach, so a program can write anything to the host.
func TestCallsAreTheGuestsWord(t *testing.T) {
	t.Parallel()
	for _, written := range []string{`other\n{}`, `echo`, `echo\n[]`, `echo\n{}{}`, `echo\n{"a":"\xff"}`} {
		p := py("import _host\n_host.write(6, b'" + written + "')\n_host.write(7, b'')")
		for _, p := range []Program{p, p.withTools()} {
			if got := wantError(t, p, KindException); got.Calls != nil {
				t.Errorf("%s gave %s", written, got.Calls)
			}
		}
	}
	wantError(t, py("import _host\n_host.write(7, b'')").withTools(), KindException)
}

func TestBadJournals(t *testing.T) {
	t.Parallel()
	call := []Call{{"echo", json.RawMessage(`{}`)}}
	for want, spoil := range map[string]func(*Program){
		"no tools":        func(p *Program) { p.Tools = nil },
		"start time":      func(p *Program) { p.Start = time.Time{} },
		"tool name":       func(p *Program) { p.Tools = []string{"a\nb"} },
		"no answers":      func(p *Program) { p.Journal[0].Answers = nil },
		"result 1 of":     func(p *Program) { p.Journal[0].Answers[0].Result = json.RawMessage("{") },
		"the run input":   func(p *Program) { p.RunInput = json.RawMessage("{") },
		"the journal is ": func(p *Program) { p.Journal[0].Answers[0].Reason = strings.Repeat("x", JavaScript.JournalBytes(0)) },
	} {
		p := js("1").withTools().answered(call)
		spoil(&p)
		if _, err := shared.Run(t.Context(), p); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestFiftyPagesFit(t *testing.T) {
	t.Parallel()
	const item = `{"id":12345,"title":"A title of the usual length","state":"open","labels":["bug"],"user":{"id":7}}`
	page := json.RawMessage("[" + strings.Repeat(item+",", 1034) + item + "]")
	for _, p := range []Program{
		js(`const all = []; for (let i = 0; i < 50; i++) all.push(...await tools.echo()); all.length`),
		py("all = []\nfor i in range(50): all += await tools.echo()\nlen(all)"),
	} {
		p = p.withTools()
		for i := range 50 {
			p = p.answered([]Call{{"echo", json.RawMessage(`{}`)}})
			p.Journal[i].Answers[0].Result = page
		}
		wantResult(t, p, "51750")
	}
}

func TestSaveAndRunInput(t *testing.T) {
	t.Parallel()
	want := []File{{"../é.txt", []byte("new")}, {"b", []byte{0, 255}}, {"empty", []byte{}}}
	for _, p := range []Program{
		js(`save("../é.txt", "old"); save("b", new Uint8Array([0, 255])); save("../é.txt", run_input.a); save("empty", "")`),
		py(`save("../é.txt", "old"); save("b", b"\0\xff"); save("../é.txt", run_input["a"]); save("empty", "")`),
	} {
		p.RunInput = json.RawMessage(`{"a": "new"}`)
		if got := wantResult(t, p, "null"); !reflect.DeepEqual(got.Files, want) {
			t.Errorf("%s saved %q", p.Language, got.Files)
		}
		for code, want := range map[string]string{
			`save("a", {})`: "text or bytes", `save(1, "")`: "text or bytes", `save("a", ""); absent`: "absent",
			`save("", "")`: "name", `save("a\n", "")`: "name", `save("` + strings.Repeat("é", 128) + `", "")`: "name",
		} {
			if got := wantError(t, Program{Language: p.Language, Code: code}, KindException, want); got.Files != nil {
				t.Errorf("%s saved %q", code, got.Files)
			}
		}
		wantResult(t, Program{Language: p.Language, Code: "run_input"}, "null")
	}
	wantResult(t, py("for i in range(100): save(f'{i:255}', '')"), "null")
	wantError(t, py("for i in range(101): save(str(i), '')"), KindOutputLimit, "100 files")
	wantResult(t, py("save('a', 'x')\nsave('a', bytes(2**25))"), "null")
	wantError(t, py("save('a', 'x')\nsave('b', bytes(2**25))"), KindOutputLimit, "32 MB")
}
