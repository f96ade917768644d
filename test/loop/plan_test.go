package loop

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
	"github.com/cordon/cordon/internal/tool"
)

var (
	dry       = service.Options{DryRun: true}
	dryReads  = service.Options{DryRun: true, AllowReads: true}
	withSlack = `approvals: {notify: [{type: slack, url: "${secret:SLACK}"}]}`
)

func TestDryRunTouchesNothing(t *testing.T) {
	w := newWorld(t)
	w.says(calls(get("/a"), javascript("6*7"), refund(500), refund(5000), get("https://files.example.com/a")), done)
	w.push("    hosts: [files.example.com]", `    rules: [{when: "request.method == 'POST' && request.data.amount > 1000", then: deny}]`, ungated, webhook, withSlack)
	delete(w.secrets, "PAY_KEY")
	delete(w.secrets, "HOOK_KEY")
	r := w.startAs(admin, dry)
	w.expect(r, run.Succeeded, run.CallPreviewed, run.CallSucceeded, run.CallPreviewed, run.CallDenied, run.CallPreviewed)
	w.expectSent()
	w.expectIn(w.told(1)[1].Text, "42")
	w.expectIn(w.told(1)[2].Text, "Not sent")
	if len(w.hooks.all()) > 0 || len(r.Deliveries) > 0 {
		t.Errorf("a dry run made deliveries: %s", run.JSON(r.Deliveries))
	}
	_, err := w.service.Apply(ctx, admin, r.ID)
	w.expectRefusal(err, http.StatusConflict, "t1c1", "--allow-reads")
}

func TestAllowReadsSendsOnlyAllowedReads(t *testing.T) {
	w := newWorld(t)
	w.says(calls(get("/a"), get("/private"), refund(500)), done)
	w.push(`    rules: [{when: "request.path == '/v1/private'", then: ask}]`, ungated)
	w.expect(w.startAs(admin, dryReads), run.Succeeded, run.CallSucceeded, run.CallPreviewed, run.CallPreviewed)
	w.expectSent("GET /v1/a")
}

func TestApplySendsThePlanOnce(t *testing.T) {
	w := newWorld(t)
	w.says(calls(get("/a"), refund(1)), calls(get("/b")), calls(refund(2), refund(3)), done)
	w.push(webhook)
	plan := w.startAs(admin, dryReads)
	w.push(webhook, "max_turns: 5")
	asked := len(w.model.Requests())

	var applied atomic.Pointer[run.Record]
	var appliers sync.WaitGroup
	for range 4 {
		appliers.Go(func() {
			if r, err := w.service.Apply(ctx, admin, plan.ID); err == nil && applied.Swap(r) != nil {
				t.Error("the plan was applied twice")
			}
		})
	}
	appliers.Wait()
	r := w.after(applied.Load())
	w.expect(r, run.Succeeded, run.CallSucceeded, run.CallSucceeded, run.CallSucceeded)
	_, err := w.service.Apply(ctx, admin, plan.ID)
	w.expectRefusal(err, http.StatusConflict, r.ID)
	w.expectSent("GET /v1/a", "GET /v1/b", sentRefund(1), sentRefund(2), sentRefund(3))
	if len(w.model.Requests()) != asked || r.Calls[0].Digest != plan.Calls[1].Digest || r.Calls[0].Approval.DecidedBy != "admin" || len(w.hooks.all()) != 1 {
		t.Errorf("the apply ended as %s", run.JSON(r))
	}
	w.expectIn(string(w.verified(r)), plan.ID)
	w.verified(plan)
}

func TestApplyAnswersToTheLatestVersion(t *testing.T) {
	remove := func(w *world) { w.check(w.service.DeleteAgent(ctx, admin, "refunds")) }
	replace := func(old, new string) func(*world) {
		return func(w *world) {
			_, err := w.service.PushAgent(ctx, admin, w.parse(strings.Replace(w.file(), old, new, 1)))
			w.check(err)
		}
	}
	for name, c := range map[string]struct {
		change func(*world)
		says   string
	}{
		"removed":                 {remove, "has been removed"},
		"removed and pushed anew": {func(w *world) { remove(w); w.push() }, "has been removed"},
		"a rule on the total":     {func(w *world) { w.push(sumRule) }, "t2c1: make a new plan. Not sent: the gate denied it. Over the limit"},
		"the tool is gone":        {replace("name: payments", "name: other"), `no tool named "payments"`},
		"another base_url":        {replace("/v1\n", "/v2\n"), "another request"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.says(calls(refund(600)), calls(refund(601)), done)
			w.push()
			plan := w.startAs(admin, dry)
			c.change(w)
			_, err := w.service.Apply(ctx, admin, plan.ID)
			w.expectRefusal(err, http.StatusConflict, c.says)
			w.settle()
			w.expectSent()
		})
	}
}

func TestApplyStopsAtTheFirstFailure(t *testing.T) {
	w := newWorld(t)
	w.pay.answer("/v1/bad", http.StatusBadRequest, "{}")
	w.says(calls(refund(1), post("/bad", "{}"), refund(2)), calls(refund(3)), done)
	w.push()
	r, err := w.service.Apply(ctx, admin, w.startAs(admin, dry).ID)
	w.check(err)
	r = w.after(r)
	w.expect(r, run.Failed, run.CallSucceeded, run.CallFailed, run.CallSkipped, run.CallSkipped)
	w.expectSent(sentRefund(1), "POST /v1/bad {}")
	w.expectIn(r.Error.Message, "t1c2")
}

func TestWhoMayApplyAndWhen(t *testing.T) {
	w := newWorld(t)
	w.says(calls(refund(1)), done)
	w.push("approvals: {approvers: [lead, deputy], expires_in: 1h}")
	starter, lead := key("deputy", service.RoleRun, service.RoleApprove), key("lead", service.RoleApprove)
	plan := w.startAs(starter, dry)
	for _, caller := range []service.Caller{admin, starter, key("lead", service.RoleRun)} {
		_, err := w.service.Apply(ctx, caller, plan.ID)
		w.expectRefusal(err, http.StatusForbidden)
	}
	w.check(w.service.CanApply(ctx, lead, plan.ID))
	w.pass(time.Hour)
	_, err := w.service.Apply(ctx, lead, plan.ID)
	w.expectRefusal(err, http.StatusConflict, "expired")
	_, err = w.service.Apply(ctx, lead, w.startAs(starter, service.Options{}).ID)
	w.expectRefusal(err, http.StatusConflict, "not a dry run")
	w.expectSent()
}

func TestDryRunAsksNoServerForItsTools(t *testing.T) {
	w, listings := newWorld(t), 0
	w.service.Kinds[agent.MCP] = tool.Kind{Remote: true, Define: func(context.Context, agent.Tool, tool.Env) (tool.Catalog, error) {
		listings++
		return tool.Catalog{}, nil
	}}
	const server = "  - {type: mcp, name: issues, url: $PAY/mcp}"
	inline := service.NewRun{Inline: w.parse(w.file(server)), Options: service.Options{Prompt: "Go.", DryRun: true}}
	_, err := w.service.StartRun(ctx, admin, inline)
	w.expectRefusal(err, http.StatusUnprocessableEntity, "cordon push")
	w.push(server)
	if _, err := w.service.StartRun(ctx, admin, inline); err != nil || listings != 1 {
		t.Errorf("the server was asked %d times: %v", listings, err)
	}
}
