package sandbox

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/cordon/cordon/sandbox/internal/rewrite"
)

var (
	replaySeed     = flag.Uint64("seed", 1, "the seed of the random programs")
	replayPrograms = flag.Int("programs", 6, "how many random programs to write in each language")
	recompile      = flag.Bool("recompile", false, "compile the interpreters again for each round of the random programs")
)

// A grammar writes programs that put whatever could differ between runs into their calls.
// Each $V becomes one of its values, and each $N a small number.
type grammar struct {
	language             Language
	start                string
	values, steps, waits []string
}

var grammars = []grammar{{
	language: JavaScript,
	start: `const log = [], refs = [], sleep = (ms) => new Promise((go) => setTimeout(go, ms));
		const freed = new FinalizationRegistry((n) => log.push(n));
		const call = async (v) => void log.push((await tools.echo({v, log})).v);`,
	values: []string{
		`Math.random()`, `Date.now()`, `performance.now()`, `performance.timeOrigin`, `crypto.randomUUID()`,
		`[...crypto.getRandomValues(new Uint8Array($N))]`, `[...new Set([{}, "a", $N, Math.random()])]`,
		`refs.map((ref) => !ref.deref())`, `[1, 2, 3, 4].sort(() => Math.random() - 0.5)`,
	},
	steps: []string{
		`log.push($V);`, `await sleep($N);`, `setTimeout(() => log.push($V), $N);`,
		`for (let i = 0; i < $N * 2; i++) { const o = {big: new Array(2e4).fill(i)}; o.o = o; refs.push(new WeakRef(o)); freed.register(o, i) }`,
	},
	waits: []string{
		`await call($V);`,
		`await Promise.all([call($V), call($V), sleep(0).then(() => log.push($V))]);`,
		`log.push(await Promise.race([sleep($N).then(() => "timer"), tools.echo({v: $V})]));`,
		`try { await tools.deny({v: $V}) } catch (e) { log.push(e.id, $V) }`,
		`log.push(await Promise.any([tools.deny({v: $V}), tools.echo({v: $V})]));`,
	},
}, {
	language: Python,
	start: `import datetime, gc, os, random, secrets, tempfile, time, uuid, weakref
log = []
class Thing:
    def __init__(self, n): self.n, self.me, self.lists = n, self, [[] for _ in range(400)]
async def call(v): log.append((await tools.echo(v=v, log=log))["v"])`,
	values: []string{
		`random.random()`, `time.time_ns()`, `time.monotonic()`, `time.process_time()`, `str(datetime.datetime.now())`, `str(uuid.uuid4())`,
		`os.urandom($N).hex()`, `secrets.token_hex()`, `tempfile.mkdtemp()`, `hash("a$N")`, `list({"a", "b", "c", "d$N", None})`,
		`[t.n for t in {Thing(n) for n in range($N)}]`, `repr(object())`, `id([])`, `gc.get_count()`,
	},
	steps: []string{
		`log.append($V)`, `await asyncio.sleep($N / 1000)`, `time.sleep($N / 1000)`,
		`asyncio.get_running_loop().call_later($N / 1000, lambda: log.append($V))`,
		`for n in range($N * 2): weakref.finalize(Thing(n), log.append, n)`,
	},
	waits: []string{
		`await call($V)`,
		`await asyncio.gather(call($V), call($V), asyncio.sleep(0))`,
		`for c in asyncio.as_completed([call(n) for n in range($N)]): await c`,
		"done, _ = await asyncio.wait([asyncio.create_task(c) for c in (tools.echo(v=$V), asyncio.sleep($N / 1000))], return_when='FIRST_COMPLETED')\n" +
			"log.append([t.result() for t in done])",
		"try: await asyncio.wait_for(tools.deny(v=$V), $N)\nexcept ToolError as e: log.append([e.id, $V])",
	},
}}

const randomRounds = 3

func (g grammar) write(r *rand.Rand) Program {
	pick := func(from []string) string { return from[r.IntN(len(from))] }
	code := g.start
	for range randomRounds {
		for range 4 {
			code += "\n" + pick(g.steps)
		}
		code += "\n" + pick(g.waits)
	}
	for strings.Contains(code, "$") {
		code = strings.Replace(code, "$V", pick(g.values), 1)
		code = strings.Replace(code, "$N", fmt.Sprint(1+r.IntN(9)), 1)
	}
	p := Program{Language: g.language, Code: code + "\nlog"}.withTools()
	p.Seed[1] = byte(r.Uint32())
	return p
}

// outcome is all of a result that must repeat.
func outcome(r Result) string {
	return fmt.Sprintf("%s %s %v %q %q", r.Calls, r.Result, r.Error, r.Stdout, r.Stderr)
}

func TestRandomProgramsRepeatInNewProcesses(t *testing.T) {
	t.Parallel()
	r := rand.New(rand.NewPCG(*replaySeed, 0))
	var programs []Program
	for _, g := range grammars {
		for range *replayPrograms {
			programs = append(programs, g.write(r))
		}
	}
	for round := 0; len(programs) > 0; round++ {
		var here []string
		var waiting []Program
		for _, p := range programs {
			got := run(t, p)
			if got.Error != nil {
				t.Fatalf("seed %d, round %d: %v\n%s", *replaySeed, round, got.Error, p.Code)
			}
			if here = append(here, outcome(got)); len(got.Calls) > 0 {
				waiting = append(waiting, p.answered(got.Calls))
			}
		}
		for i, there := range inNewProcess(t, programs) {
			if there != here[i] {
				t.Fatalf("seed %d, round %d:\n%s\n here %s\nthere %s", *replaySeed, round, programs[i].Code, here[i], there)
			}
		}
		programs = waiting
	}
}

func inNewProcess(t *testing.T, programs []Program) (outcomes []string) {
	input, err := json.Marshal(programs)
	must(t, err)
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestAsNewProcess$", fmt.Sprint("-recompile=", *recompile))
	child.Env, child.Stdin = append(os.Environ(), "SANDBOX_TEST_CHILD=1"), bytes.NewReader(input)
	output, err := child.Output()
	if err != nil || json.NewDecoder(bytes.NewReader(output)).Decode(&outcomes) != nil || len(outcomes) != len(programs) {
		t.Fatalf("%v: %s", err, output)
	}
	return outcomes
}

func TestAsNewProcess(t *testing.T) {
	if os.Getenv("SANDBOX_TEST_CHILD") == "" {
		t.Skip("only inNewProcess runs it")
	}
	if *recompile {
		shared = New(Config{})
	}
	var programs []Program
	must(t, json.NewDecoder(os.Stdin).Decode(&programs))
	var outcomes []string
	for _, p := range programs {
		outcomes = append(outcomes, outcome(run(t, p)))
	}
	must(t, json.NewEncoder(os.Stdout).Encode(outcomes))
}

// The snapshot is all that a program could see of a compilation, and booting takes a fraction of the time of one.
func TestEveryBootGivesTheSameSnapshot(t *testing.T) {
	t.Parallel()
	for language, g := range shippedGuests {
		in, err := shared.interpreter(t.Context(), language)
		must(t, err)
		_, data, err := rewrite.Module(g.wasm)
		must(t, err)
		booted, err := in.module.Snapshot(t.Context(), data, g.bootJob())
		must(t, err)
		cached, err := in.snapshot.New(in.snapshot.Size())
		must(t, err)
		if !bytes.Equal(booted, cached.Reallocate(uint64(in.snapshot.Size()))) {
			t.Errorf("%s booted in another way", language)
		}
		cached.Free()
	}
}

func TestTheSeedIsAllTheRandomness(t *testing.T) {
	t.Parallel()
	for _, p := range []Program{js(`[Math.random(), crypto.randomUUID()]`), py("import os, random\n[random.random(), os.urandom(16).hex()]")} {
		var first, second []any
		p = p.withTools()
		must(t, json.Unmarshal(run(t, p).Result, &first))
		p.Seed[31]++
		must(t, json.Unmarshal(run(t, p).Result, &second))
		if first[0] == second[0] || first[1] == second[1] {
			t.Errorf("two seeds gave %v and %v", first, second)
		}
	}
}
