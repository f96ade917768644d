package main

import (
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/cordon/cordon/bench/internal/table"
	"github.com/cordon/cordon/internal/core/run"
)

const (
	issueCount = 300
	comment    = "Closed after a year without activity."
)

// stale picks 40 of the 300.
func stale(number int) bool { return number%15 == 0 || number%15 == 7 }

// issue has about 1.5 KB, with a body of a few lines. Gitea's and GitHub's have more fields.
func issue(number int) string {
	updated := "2026-03-02T09:30:00Z"
	if stale(number) {
		updated = "2024-03-02T09:30:00Z"
	}
	const site = "https://tracker.example.com"
	return compact(object{
		"id": 48000 + number, "number": number, "state": "open", "is_locked": false, "comments": number % 7,
		"url": fmt.Sprint(site, "/api/v1/repos/shop/app/issues/", number), "html_url": fmt.Sprint(site, "/shop/app/issues/", number),
		"title": fmt.Sprintf("The export of orders stops at row %d", 1000+number),
		"body":  strings.Repeat("When I export the orders of last month, the file ends early and no error is shown.\n", 9),
		"user": object{
			"id": 700 + number, "login": fmt.Sprint("reporter-", number),
			"avatar_url": fmt.Sprint(site, "/avatars/", 700+number), "html_url": fmt.Sprint(site, "/reporter-", number),
		},
		"labels":     []object{{"id": 1, "name": "bug", "color": "ee0701", "description": "Something is not working"}},
		"repository": object{"id": 1, "name": "app", "owner": "shop", "full_name": "shop/app"},
		"assignees":  nil, "milestone": nil, "closed_at": nil, "created_at": "2024-01-15T14:05:00Z", "updated_at": updated,
	})
}

// issueList is the JSON of a page, from 1, of all the issues.
func issueList(page, size, all int) string {
	var list []string
	for n := (page-1)*size + 1; n <= min(page*size, all); n++ {
		list = append(list, issue(n))
	}
	return "[" + strings.Join(list, ",") + "]"
}

func query(r *http.Request, name string) int {
	n, _ := strconv.Atoi(r.URL.Query().Get(name))
	return n
}

func triageWrites(number int) []toolCall {
	url := fmt.Sprint("/issues/", number)
	return []toolCall{
		{"shop", object{"method": "POST", "url": url + "/labels", "body": object{"labels": []string{"stale"}}}},
		{"shop", object{"method": "POST", "url": url + "/comments", "body": object{"body": comment}}},
		{"shop", object{"method": "PATCH", "url": url, "body": object{"state": "closed"}}},
	}
}

func pageURL(size, page int) string { return fmt.Sprintf("/issues?limit=%d&page=%d", size, page) }

// triageJob reads so many pages, and labels, answers and closes each stale issue.
func triageJob(agent string, size, pages int) *job {
	j := &job{agent: agent, decisions: run.MaxWaits, api: func(r *http.Request) string {
		if r.Method != http.MethodGet {
			return `{"ok":true}`
		}
		return issueList(query(r, "page"), query(r, "limit"), issueCount)
	}}
	for page := 1; page <= pages; page++ {
		j.requests = append(j.requests, "GET "+pageURL(size, page))
	}
	for n := 1; n <= issueCount; n++ {
		if stale(n) {
			for _, c := range triageWrites(n) {
				j.requests = append(j.requests, fmt.Sprint(c.arguments["method"], " ", c.arguments["url"], " ", compact(c.arguments["body"])))
			}
		}
	}
	return j
}

func triageByProgram() *job {
	j := triageJob("coder", 50, issueCount/50+1)
	j.says = "120 sent"
	j.model = writesProgram("javascript", `const issues = [];
for (let page = 1; ; page++) {
  const {body} = await tools.shop({method: "GET", url: "/issues?limit=50&page=" + page});
  if (!body.length) break;
  issues.push(...body);
}
const sent = await Promise.all(issues.filter(issue => issue.updated_at < "2025").flatMap(({number}) => [
  tools.shop({method: "POST", url: "/issues/" + number + "/labels", body: {labels: ["stale"]}}),
  tools.shop({method: "POST", url: "/issues/" + number + "/comments", body: {body: "`+comment+`"}}),
  tools.shop({method: "PATCH", url: "/issues/" + number, body: {state: "closed"}}),
]));
sent.length + " sent"`)
	return j
}

// triageByModel is the least that a model with only api_call can do. It knows
// the number of issues and the largest page that is shown whole, so it asks for
// every page in its first reply, makes all 120 writes in its second, and answers
// in its third. It is sent the issues twice, and no description of code_execution.
func triageByModel() *job {
	size := 1
	for len(issueList(issueCount/(size+1), size+1, issueCount)) <= run.MaxInline {
		size++
	}
	pages := (issueCount + size - 1) / size
	j := triageJob("bench", size, pages)
	j.model = func(turn int, results []string) (calls []toolCall, err error) {
		switch turn {
		case 1:
			for page := 1; page <= pages; page++ {
				calls = append(calls, toolCall{"shop", object{"method": "GET", "url": pageURL(size, page)}})
			}
		case 2:
			for _, result := range results {
				var page struct {
					Result struct {
						Body []struct {
							Number  int
							Updated string `json:"updated_at"`
						}
					}
				}
				if err := json.Unmarshal([]byte(result), &page); err != nil {
					return nil, fmt.Errorf("a page was not shown whole: %w", err)
				}
				for _, issue := range page.Result.Body {
					if issue.Updated < "2025" {
						calls = append(calls, triageWrites(issue.Number)...)
					}
				}
			}
		}
		return calls, nil
	}
	return j
}

// triage compares a program with the model's own calls, which stand in the peer's column.
// Its figures are counts, so one round is enough.
func (b *bench) triage(turns, decisions int, tokens float64) func(context.Context, string) error {
	return func(ctx context.Context, name string) error {
		s, err := b.start(ctx)
		if err != nil {
			return err
		}
		defer s.stop()
		with, err := b.do(ctx, s, triageByProgram())
		if err != nil {
			return err
		}
		without, err := b.do(ctx, s, triageByModel())
		if err != nil {
			return fmt.Errorf("without a program: %w", err)
		}
		table.Row(name+": turns", fmt.Sprint(with.Turns), fmt.Sprint(without.Turns), "", fmt.Sprint(turns), with.Turns <= turns)
		table.Row(name+": decisions", fmt.Sprint(with.decisions), fmt.Sprint(without.decisions), "", fmt.Sprint(decisions), with.decisions <= decisions)
		ours, theirs := with.Usage.InputTokens, without.Usage.InputTokens
		table.Ratio(name+": input tokens", fmt.Sprint(ours), fmt.Sprint(theirs), float64(ours)/float64(theirs), tokens)
		return nil
	}
}

//go:embed pages.py
var nativePager string

var pagers = map[string]string{
	"javascript": `let total = 0;
for (let page = 1; page; ) {
  const {body} = await tools.shop({method: "GET", url: "/issues?page=" + page});
  total += body.issues.reduce((sum, issue) => sum + issue.number, 0);
  page = body.next;
}
total`,
	"python": `total, page = 0, 1
while page:
    body = (await tools.shop(method="GET", url=f"/issues?page={page}"))["body"]
    total += sum(issue["number"] for issue in body["issues"])
    page = body["next"]
total`,
}

// pagesJob adds up the issues' numbers, over pages of just over 100 KB that each name the next.
func pagesJob(language string, pages int) (j *job, total string) {
	size := 100_000/len(issue(1)) + 1
	all := pages * size
	total = fmt.Sprint(all * (all + 1) / 2)
	j = &job{agent: "coder", delay: 50 * time.Millisecond, model: writesProgram(language, pagers[language]), says: `"result":` + total}
	answers := map[int]string{}
	for page := 1; page <= pages; page++ {
		j.requests = append(j.requests, fmt.Sprint("GET /issues?page=", page))
		// The etag keeps a store or a cache from knowing the page from an earlier run.
		answers[page] = fmt.Sprintf(`{"etag":%q,"next":%d,"issues":%s}`, rand.Text(), (page+1)%(pages+1), issueList(page, size, all))
	}
	j.api = func(r *http.Request) string { return answers[query(r, "page")] }
	return j, total
}

// paging times a whole run against the loop alone in native Python, without its start or its imports.
func (b *bench) paging(language string, target float64) func(context.Context, string) error {
	return func(ctx context.Context, name string) error {
		s, err := b.start(ctx)
		if err != nil {
			return err
		}
		defer s.stop()
		warmUp, _ := pagesJob(language, 2)
		if _, err := b.do(ctx, s, warmUp); err != nil {
			return err
		}
		var times, nativeTimes []time.Duration
		for range *rounds {
			j, total := pagesJob(language, 50)
			r, err := b.do(ctx, s, j)
			if err != nil {
				return err
			}
			native, err := b.pageNatively(ctx, j, total)
			if err != nil {
				return fmt.Errorf("native Python: %w", err)
			}
			times, nativeTimes = append(times, r.took), append(nativeTimes, native.Took)
		}
		compareTimes(name, times, nativeTimes, target)
		return nil
	}
}

func (m *mock) pageNatively(ctx context.Context, j *job, total string) (o outcome, err error) {
	err = m.during(j, func() error {
		command := exec.CommandContext(ctx, *python, "-I", "-c", nativePager, m.api.Listener.Addr().String())
		command.Env, command.Stderr = []string{}, os.Stderr
		out, err := command.Output()
		if err == nil {
			err = json.Unmarshal(out, &o)
		}
		if err == nil && o.Answer != total {
			return fmt.Errorf("the total is %s; want %s", o.Answer, total)
		}
		return err
	})
	return o, err
}

var starters = map[string]string{
	"javascript": `const results = await Promise.all(Array.from({length: %d}, (_, n) => tools.shop({method: %q, url: "/orders/" + n})));
results.filter((result, n) => result.body.order === n).length + " matched"`,
	"python": `import asyncio
results = await asyncio.gather(*[tools.shop(method=%[2]q, url=f"/orders/{n}") for n in range(%[1]d)])
str(sum(1 for n, result in enumerate(results) if result["body"]["order"] == n)) + " matched"`,
}

// togetherJob starts so many calls at once, and counts those that got their own answer of 1 KB.
func togetherJob(language, method string, calls int) *job {
	j := &job{agent: "coder", decisions: 1, model: writesProgram(language, fmt.Sprintf(starters[language], calls, method)), says: fmt.Sprintf(`"%d matched"`, calls)}
	j.api = func(r *http.Request) string {
		return fmt.Sprintf(`{"order":%s,"etag":%q,"text":%q}`, strings.TrimPrefix(r.URL.Path, "/orders/"), rand.Text(), strings.Repeat("word ", 190))
	}
	for n := range calls {
		j.requests = append(j.requests, fmt.Sprint(method, " /orders/", n))
	}
	return j
}

// together compares a program of 1,000 calls with one of 100, which stands in the peer's column.
func (b *bench) together(language, method string, target float64) func(context.Context, string) error {
	return func(ctx context.Context, name string) error {
		s, err := b.start(ctx)
		if err != nil {
			return err
		}
		defer s.stop()
		// What a process does only once would weigh more on the small run, and flatter the ratio.
		if _, err := b.do(ctx, s, togetherJob(language, method, 10)); err != nil {
			return err
		}
		var times [2][]time.Duration
		for range *rounds {
			for i, calls := range []int{1000, 100} {
				r, err := b.do(ctx, s, togetherJob(language, method, calls))
				if err != nil {
					return err
				}
				times[i] = append(times[i], r.took)
			}
		}
		compareTimes(name, times[0], times[1], target)
		return nil
	}
}
