package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/cordon/cordon/sandbox"
)

// Each takes a number of calls.
var (
	together = map[sandbox.Language]string{
		sandbox.JavaScript: "await Promise.all(Array.from({length: %d}, (_, n) => tools.api({n}))); 1",
		sandbox.Python:     "await asyncio.gather(*(tools.api(n=n) for n in range(%d)))\n1",
	}
	inTurn = map[sandbox.Language]string{
		sandbox.JavaScript: "const all = []; for (let n = 0; n < %d; n++) all.push(...await tools.api({n})); all.length",
		sandbox.Python:     "all = []\nfor n in range(%d): all += await tools.api(n=n)\nlen(all)",
	}
)

// replayed times every run that a program takes to end, when each call is answered at once with result.
func replayed(box *sandbox.Sandbox, language sandbox.Language, code string, count int, result json.RawMessage) side {
	return func() (time.Duration, string) {
		start := time.Now()
		p := sandbox.Program{Language: language, Code: fmt.Sprintf(code, count), Tools: []string{"api"}, Start: start}
		for {
			out, err := box.Run(context.Background(), p)
			check(err)
			if out.Error != nil {
				log.Fatal(out.Error)
			}
			if len(out.Calls) == 0 {
				return time.Since(start), string(out.Result)
			}
			var round sandbox.Round
			for _, call := range out.Calls {
				round.Answers = append(round.Answers, sandbox.Answer{Call: call, Status: "succeeded", Result: result})
			}
			p.Journal = append(p.Journal, round)
		}
	}
}

func programs(box *sandbox.Sandbox) {
	const item = `{"id":12345,"title":"A title of the usual length","state":"open","labels":["bug"],"user":{"id":7}}`
	page := json.RawMessage("[" + strings.Repeat(item+",", 1034) + item + "]")
	for _, l := range languages {
		compare(l.name+", 1,000 calls started together; against 100", 12,
			replayed(box, l.id, together[l.id], 1000, json.RawMessage(item)), replayed(box, l.id, together[l.id], 100, json.RawMessage(item)))

		// A native loop takes at least the server's time, and a program takes that as well as its replays.
		const pages, served = 50, 50 * 50 * time.Millisecond
		paging := replayed(box, l.id, inTurn[l.id], pages, page)
		compare(l.name+", 50 pages of 100 KB at 50 ms each; against the waiting alone", 5,
			func() (time.Duration, string) { took, _ := paging(); return took + served, "" },
			func() (time.Duration, string) { return served, "" })
	}
}
