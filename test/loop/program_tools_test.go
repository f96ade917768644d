package loop

import (
	"context"
	"net/http"
	"slices"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
	"github.com/cordon/cordon/internal/tool/browser"
	"github.com/cordon/cordon/internal/tool/kinds"
)

func TestAProgramCallsEveryTypeOfTool(t *testing.T) {
	w := newWorld(t)
	var acted list[string]
	w.pay.answer("GET /shop/order", http.StatusOK, `{"owner":"ada"}`)
	w.pay.HandleFunc("POST /shop/close", func(_ http.ResponseWriter, r *http.Request) { acted.add("closed " + r.URL.RawQuery) })

	type query struct {
		Text string `json:"text"`
	}
	issues := mcp.NewServer(&mcp.Implementation{Name: "issues", Version: "1"}, nil)
	for _, name := range []string{"find", "comment"} {
		mcp.AddTool(issues, &mcp.Tool{Name: name}, func(_ context.Context, _ *mcp.CallToolRequest, in query) (*mcp.CallToolResult, any, error) {
			acted.add(name + " " + in.Text)
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: in.Text + "-7"}}}, nil, nil
		})
	}
	w.pay.Handle("/mcp", mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return issues }, nil))

	w.steps.Kinds[agent.Browser] = kinds.All(kinds.Browser{Visit: func(_ context.Context, v browser.Visit) (browser.Report, error) {
		acted.add("visit " + v.URL + string(v.Cookies))
		return browser.Report{Page: &browser.Page{Status: http.StatusOK, URL: v.URL, Text: "late"}, Cookies: []byte("[1]")}, nil
	}})[agent.Browser]

	w.says(calls(javascript(`const {body} = await tools.shop_order({});
const found = await tools.issues_find({text: body.owner});
const {text} = await tools.portal({url: "https://example.com/" + JSON.stringify(found).match(/ada-\d/)});
await Promise.all([
  tools.shop_close({why: text}),
  tools.issues_comment({text}),
  tools.portal({url: "https://example.com/", steps: [{action: "click", selector: "a"}]}),
]);`)), done)
	w.pushCallable("shop, issues, portal", `  - type: connector
    name: shop
    base_url: $PAY/shop
    openapi:
      openapi: 3.0.3
      paths:
        /order: {get: {operationId: order}}
        /close: {post: {operationId: close, parameters: [{name: why, in: query, schema: {type: string}}]}}
  - {type: mcp, name: issues, url: $PAY/mcp, read_only: [find]}
  - {type: browser, name: portal, hosts: [example.com]}`)
	r := w.startAs(admin, service.Options{})
	w.expect(r, run.Paused, run.CallPending, run.CallSucceeded, run.CallSucceeded, run.CallSucceeded, run.CallWaiting, run.CallWaiting, run.CallWaiting)
	w.check(w.answerBatch(r, approveBut()))
	w.expect(w.after(r), run.Succeeded, slices.Repeat([]run.CallStatus{run.CallSucceeded}, 7)...)
	want := []string{"find ada", "visit https://example.com/ada-7", "closed why=late", "comment late", "visit https://example.com/[1]"}
	if got := acted.all(); !slices.Equal(got, want) {
		t.Errorf("the servers saw %q, want %q", got, want)
	}
}
