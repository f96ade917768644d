// Bench measures the sandbox against quickjs-emscripten and Pyodide on Node and against
// pydantic-monty, and prints the tables in docs/performance.md. Run it with `make bench`.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/cordon/cordon/bench/internal/table"
	"github.com/cordon/cordon/sandbox"
)

var (
	rounds = flag.Int("rounds", 9, "how many times each side is timed")
	only   = flag.String("only", "", "measure only the rows that match this regular expression")
	cordon = flag.String("cordon", "../bin/cordon", "the binary for the whole-process rows")
	python = flag.String("python", "../.cache/monty/bin/python", "a Python that has requirements.txt installed")
)

const trivial = "1 + 1"

var languages = []struct {
	id              sandbox.Language
	name, extension string
	processTarget   float64
}{
	{sandbox.JavaScript, "JavaScript", ".js", 1},
	{sandbox.Python, "Python", ".py", 0.15},
}

func main() {
	log.SetFlags(0)
	flag.Parse()
	box := sandbox.New(sandbox.Config{CacheDir: "../.cache/bench"})
	for _, l := range languages {
		check(box.Compile(context.Background(), l.id))
	}
	node := startPeer("node", "peer.mjs")
	defer node.stop()

	fmt.Printf("%s. The fastest of %d interleaved rounds.\n\n", machine(), *rounds)
	table.Header("Peer")
	js, py := calls(box, sandbox.JavaScript, trivial, 100), calls(box, sandbox.Python, trivial, 20)
	compare("JavaScript, a trivial call; peer in a new instance", 0.2, js, node.calls("javascript-instance", trivial, 20))
	compare("JavaScript, a trivial call; peer in a new context only", 1, js, node.calls("javascript", trivial, 100))
	compare("Python, a trivial call; peer in a new worker", 0.001, py, node.calls("python-worker", trivial, 1))
	if name := "Python, a trivial call; peer is a new session of pydantic-monty"; wanted(name) {
		againstMonty(name, py)
	}
	programs(box)
	for _, l := range languages {
		compare(l.name+", `cordon exec` as a whole process", l.processTarget,
			process(trivial, *cordon, "exec", "--json", "--lang", string(l.id), "-"),
			process(trivial, "node", "peer.mjs", string(l.id)))
	}
	for _, l := range languages {
		files, err := filepath.Glob("scripts/*" + l.extension)
		check(err)
		product := 1.0
		for _, file := range files {
			code, err := os.ReadFile(file)
			check(err)
			name := l.name + ", compute: " + strings.TrimSuffix(filepath.Base(file), l.extension)
			product *= compare(name, 3, calls(box, l.id, string(code), 1), node.calls(string(l.id), string(code), 1))
		}
		if product > 0 {
			table.Ratio(l.name+", compute: geometric mean", "", "", math.Pow(product, 1/float64(len(files))), 2)
		}
	}
	if name := "Memory after 10,000 calls, 100 of them runaway; against idle"; wanted(name) {
		idle, after := memoryUse(box)
		table.Ratio(name, fmt.Sprintf("%.0f MB", after), fmt.Sprintf("%.0f MB", idle), after/idle, 1.1)
	}
	if wanted("Starts and stops") {
		startsAndStops(box)
	}
}

func againstMonty(name string, ours side) {
	if _, err := os.Stat(*python); err != nil {
		log.Printf("%s: left out; install requirements.txt for %s", name, *python)
		return
	}
	monty := startPeer(*python, "monty.py")
	defer monty.stop()
	compare(name, 3, ours, monty.calls("", trivial, 100))
}

// A side does the work, and returns the time of one call and its result as JSON.
type side func() (time.Duration, string)

// compare prints a row and returns its ratio. Other work on the machine can only
// add time, so each side's fastest round is the one least disturbed.
func compare(name string, target float64, ours, theirs side) float64 {
	if !wanted(name) {
		return 0
	}
	best, peerBest := time.Duration(math.MaxInt64), time.Duration(math.MaxInt64)
	for range *rounds {
		took, result := ours()
		peerTook, peerResult := theirs()
		if result != peerResult {
			log.Fatalf("%s: the result is %s, and the peer's is %s", name, result, peerResult)
		}
		best, peerBest = min(best, took), min(peerBest, peerTook)
	}
	ratio := float64(best) / float64(peerBest)
	table.Ratio(name, table.Milliseconds(best), table.Milliseconds(peerBest), ratio, target)
	return ratio
}

func calls(box *sandbox.Sandbox, language sandbox.Language, code string, count int) side {
	return func() (time.Duration, string) {
		var result sandbox.Result
		start := time.Now()
		for range count {
			var err error
			result, err = box.Run(context.Background(), sandbox.Program{Language: language, Code: code})
			check(err)
			if result.Error != nil {
				log.Fatal(result.Error)
			}
		}
		return time.Since(start) / time.Duration(count), string(result.Result)
	}
}

func wanted(name string) bool { return regexp.MustCompile(*only).MatchString(name) }

func machine() string {
	node, err := exec.Command("node", "--version").Output()
	check(err)
	return table.Machine() + ", Node " + strings.TrimSpace(string(node))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
