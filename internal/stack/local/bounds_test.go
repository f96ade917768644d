package local

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon/cordon/internal/base/budget"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/tool/browser"
	"github.com/cordon/cordon/internal/tool/kinds"
)

const tinyBudget = 1 << 20

// crowded opens a stack on which large work waits until release is called.
func crowded(t *testing.T) (c command, release func()) {
	c = open(t, t.TempDir(), new(payments), payKey)
	c.budget = budget.New(tinyBudget, t.TempDir())
	ctx, release := budget.Begin(c.budget.In(t.Context()))
	must(t, budget.Take(ctx, tinyBudget))
	t.Cleanup(release)
	return c, release
}

// countVisits puts a counter in the place of Chromium.
func (c command) countVisits() *atomic.Int32 {
	visits := new(atomic.Int32)
	c.tasks.Kinds[agent.Browser] = kinds.All(kinds.Browser{Visit: func(context.Context, browser.Visit) (browser.Report, error) {
		visits.Add(1)
		return browser.Report{Page: &browser.Page{Status: http.StatusOK}}, nil
	}})[agent.Browser]
	return visits
}

func oneCall(entry, call string) string {
	return fmt.Sprintf("name: refunds\ntools: [%s]\nmodel: {provider: script, script: [{calls: [%s]}, {answer: Done.}]}", entry, call)
}

const portal = `{type: browser, name: portal, hosts: [example.com]}`

func TestLargeCallsWaitForMemoryAndThenSucceed(t *testing.T) {
	large := strings.Repeat("large ", tinyBudget/20)
	for name, file := range map[string]string{
		"a response":    oneCall(`{type: api_call, name: api, base_url: "http://127.0.0.1:9"}`, `{tool: api, arguments: {method: GET, url: large}}`),
		"an MCP result": oneCall(`{type: mcp, name: files, url: "http://127.0.0.1:9/mcp", read_only: [read]}`, `{tool: files_read, arguments: {}}`),
		"a visit":       oneCall(portal, `{tool: portal, arguments: {url: "https://example.com/"}}`),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				files := sdk.NewServer(&sdk.Implementation{Name: "files"}, nil)
				files.AddTool(&sdk.Tool{Name: "read", InputSchema: map[string]any{"type": "object"}}, func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
					return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: large}}}, nil
				})
				mux := http.NewServeMux()
				mux.Handle("/mcp", sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return files }, &sdk.StreamableHTTPOptions{Stateless: true, JSONResponse: true}))
				mux.HandleFunc("/large", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, large) })
				c, release := crowded(t)
				c.reach(mux)
				c.countVisits()

				id := c.start(file)
				time.Sleep(2 * time.Minute) // longer than any of their timeouts
				if r := c.record("GET", "/v1/runs/"+id, ""); len(r.Calls) != 1 || r.Calls[0].Status != run.CallPending {
					t.Fatalf("the call did not wait: %.1000s", run.JSON(r.Calls))
				}
				release()
				if call := c.follow(id, run.Succeeded).Calls[0]; call.Status != run.CallSucceeded || call.Attempts != 1 {
					t.Errorf("the call ended as %.1000s", run.JSON(call))
				}
			})
		})
	}
}

func TestAPushWaitsForMemoryAndThenSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, release := crowded(t)
		ln, _ := c.serveOnPipes()
		reply := ln.ask("PUT /v1/agents/refunds", fmt.Sprintf("Content-Length: %d\r\n\r\n%s", len(refunds), refunds))
		if time.Sleep(time.Second); len(reply) > 0 {
			t.Fatalf("it did not wait: %s", <-reply)
		}
		release()
		if got := <-reply; !strings.HasPrefix(got, "20") {
			t.Errorf("got %s", got)
		}
	})
}

func TestACancelStopsAVisitThatWaitsForMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, release := crowded(t)
		visits := c.countVisits()
		r := c.follow(c.start(oneCall(portal, `{tool: portal, arguments: {url: "https://example.com/", steps: [{action: click, selector: a}]}}`)), run.Paused)
		c.call("POST", "/v1/approvals/"+r.Calls[0].Approval.ID, `{"decision": "approve"}`)
		synctest.Wait()
		c.call("POST", "/v1/runs/"+r.ID+"/cancel", "")
		release()
		if status := c.follow(r.ID, run.Cancelled).Calls[0].Status; status != run.CallSkipped || visits.Load() > 0 {
			t.Errorf("the write is %s after %d visits", status, visits.Load())
		}
	})
}

func TestAnInterruptWaitsForAnApprovedRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, api := t.TempDir(), &payments{delay: 10 * time.Second}
		c := open(t, dir, api, payKey)
		r := c.follow(c.start(refunds+`    rules: [{when: "true", then: ask}]`), run.Paused)
		c.call("POST", "/v1/approvals/"+r.Calls[0].Approval.ID, `{"decision": "approve"}`)
		synctest.Wait()
		c.interrupt()
		if status := open(t, dir, api, payKey).follow(r.ID, run.Paused).Calls[0].Status; status != run.CallSucceeded {
			t.Errorf("the read is %s", status)
		}
		api.expect(t, readCharge)
	})
}

func TestAServerThatStopsAnswersHeldReplies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := open(t, t.TempDir(), nil, payKey)
		c.reach(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
		ln, stop := c.serveOnPipes()
		id := c.start(refunds)
		reply := ln.ask("GET /v1/runs/"+id+"?wait=20", "\r\n")
		if synctest.Wait(); len(reply) > 0 {
			t.Fatalf("it was not held: %s", <-reply)
		}
		stop()
		if got := <-reply; !strings.HasPrefix(got, "200 ") || !strings.Contains(got, id) {
			t.Errorf("got %s", got)
		}
	})
}

func TestAServerRefusesWhatIsTooLargeToRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ln, _ := open(t, t.TempDir(), nil).serveOnPipes()
		for _, c := range []struct{ line, rest, want string }{
			{"GET /v1/runs", "Padding: " + strings.Repeat("a", 60<<10) + "\r\n\r\n", "200 "},
			{"GET /v1/runs", "Padding: " + strings.Repeat("a", 80<<10) + "\r\n\r\n", "431 "},
			{"PUT /v1/agents/refunds", "Content-Length: 6000000\r\n\r\n", "413 "}, // and no body follows
		} {
			began := time.Now()
			if got := <-ln.ask(c.line, c.rest); !strings.HasPrefix(got, c.want) || time.Since(began) > time.Second {
				t.Errorf("want %s at once, got %.200s after %v", c.want, got, time.Since(began))
			}
		}
	})
}
