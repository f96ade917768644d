package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/cordon/cordon/bench/internal/table"
	"github.com/cordon/cordon/sandbox"
)

var endless = map[sandbox.Language][]string{
	sandbox.JavaScript: {
		"for (;;) try { for (;;) {} } finally { continue }",
		`/(a+)+$/.test("a".repeat(50) + "b")`,
		"const big = new Uint8Array(50e6); for (;;) big.fill(1)",
		"await new Promise((wake) => setTimeout(wake, 1e6))",
	},
	sandbox.Python: {
		"while True:\n  try:\n    while True: pass\n  finally: continue",
		"import re\nre.match('(a+)+$', 'a' * 50 + 'b')",
		"big = bytes(100_000_000)\nwhile True: bytearray(big)",
		"import time\ntime.sleep(1000)",
		"9**9**9",
	},
}

// startsAndStops prints the figures that have no peer.
func startsAndStops(box *sandbox.Sandbox) {
	fmt.Println("\n| Language | First call, compiling | From `CacheDir` | From `FetchCompiled` | Latest stop past a time limit |\n|---|--:|--:|--:|--:|")
	for _, l := range languages {
		dir, err := os.MkdirTemp("", "cordon-bench-")
		check(err)
		_, archive, err := box.Export(context.Background(), l.id)
		check(err)
		fetch := func(context.Context, string) ([]byte, error) { return archive, nil }
		fmt.Printf("| %s | %s | %s | %s (%.1f MB) | %s |\n", l.name,
			firstCall(l.id, sandbox.Config{CacheDir: dir}, 1),
			firstCall(l.id, sandbox.Config{CacheDir: dir}, *rounds),
			firstCall(l.id, sandbox.Config{FetchCompiled: fetch}, *rounds), float64(len(archive))/(1<<20),
			table.Milliseconds(latestStop(box, l.id)))
		check(os.RemoveAll(dir))
	}
}

func firstCall(language sandbox.Language, config sandbox.Config, rounds int) string {
	best := time.Hour
	for range rounds {
		box := sandbox.New(config)
		took, _ := calls(box, language, trivial, 1)()
		check(box.Close())
		best = min(best, took)
	}
	return table.Milliseconds(best)
}

func latestStop(box *sandbox.Sandbox, language sandbox.Language) (latest time.Duration) {
	const limit = 500 * time.Millisecond
	for _, code := range endless[language] {
		start := time.Now()
		result, err := box.Run(context.Background(), sandbox.Program{Language: language, Code: code, Timeout: limit})
		latest = max(latest, time.Since(start)-limit)
		check(err)
		if result.Error == nil || result.Error.Kind != sandbox.KindTimeout {
			log.Fatalf("%s: the error is %v", code, result.Error)
		}
	}
	return latest
}
