package loop

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"slices"
	"testing"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
	"github.com/cordon/cordon/internal/provider"
)

func key(name string, roles ...string) service.Caller {
	return service.Caller{Name: name, Roles: roles, BaseURL: baseURL}
}

func TestNamedApprovers(t *testing.T) {
	w := newWorld(t)
	w.says(calls(refund(500)), done)
	w.push("approvals: {approvers: [lead, deputy]}")
	starter, lead := key("deputy", service.RoleRun, service.RoleApprove), key("lead", service.RoleApprove)
	r := w.startAs(starter, service.Options{})
	id, token, yes := r.Calls[0].Approval.ID, path.Base(r.Calls[0].Approval.URL), service.Answer{Decision: run.Approve}

	elsewhere := lead
	elsewhere.Agents = []string{"other"}
	for _, caller := range []service.Caller{admin, starter, key("lead", service.RoleRun), elsewhere} {
		if _, err := w.service.Decide(ctx, caller, id, yes); err == nil {
			t.Fatalf("%+v approved", caller)
		}
		w.expectRefusal(w.service.DecideByLink(ctx, id, token, &caller, yes), http.StatusForbidden)
	}
	w.expectRefusal(w.service.DecideByLink(ctx, id, token, nil, yes), http.StatusUnauthorized, "lead or deputy")
	w.expectSent()

	w.check(w.service.DecideByLink(ctx, id, token, &lead, yes))
	r = w.after(r)
	w.expect(r, run.Succeeded, run.CallSucceeded)
	if by := r.Calls[0].Approval.DecidedBy; by != "lead" {
		t.Errorf("decided by %q", by)
	}
}

func TestTheLatestVersionSaysWhoDecides(t *testing.T) {
	old, next, yes := key("old", service.RoleApprove), key("next", service.RoleApprove), service.Answer{Decision: run.Approve}
	for name, c := range map[string]struct {
		file, removed bool
		may, mayNot   service.Caller
	}{
		"a stored agent":  {may: next, mayNot: old},
		"a file":          {file: true, may: old, mayNot: next},
		"a removed agent": {removed: true, may: old, mayNot: next},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			const before = "approvals: {approvers: [old]}"
			w.push(before)
			n := service.NewRun{Name: "refunds", Options: service.Options{Prompt: "Go."}, Script: scripted([]provider.ToolUse{refund(1)})}
			if c.file {
				n.Inline = w.parse(w.file(before))
			}
			r, err := w.service.StartRun(ctx, admin, n)
			w.check(err)
			n.DryRun = true
			plan, err := w.service.StartRun(ctx, admin, n)
			w.check(err)
			if w.settle(); c.removed {
				w.check(w.service.DeleteAgent(ctx, admin, "refunds"))
			}
			w.push("approvals: {approvers: [next]}")

			r = w.after(r)
			w.expectIn(fmt.Sprint(r.Approvers), c.may.Name)
			a := r.Calls[0].Approval
			_, err = w.service.Decide(ctx, c.mayNot, a.ID, yes)
			w.expectRefusal(err, http.StatusForbidden, c.may.Name)
			w.expectRefusal(w.service.DecideByLink(ctx, a.ID, path.Base(a.URL), &c.mayNot, yes), http.StatusForbidden)
			w.expectRefusal(w.service.CanApply(ctx, c.mayNot, plan.ID), http.StatusForbidden)
			_, err = w.service.Decide(ctx, c.may, a.ID, yes)
			w.check(err)
		})
	}
}

func TestRecordTellsTwoKeysOfOneNameApart(t *testing.T) {
	w := newWorld(t)
	w.says(calls(refund(1), refund(2)), done)
	r := w.start()
	var ids []string
	for _, c := range r.Calls {
		made, err := w.service.CreateKey(ctx, admin, service.NewKey{Name: "lead", Roles: []string{service.RoleApprove}})
		w.check(err)
		lead, err := w.service.Authenticate(ctx, made.Key)
		w.check(err)
		_, err = w.service.Decide(ctx, lead, c.Approval.ID, service.Answer{Decision: run.Approve})
		w.check(cmp.Or(err, w.service.RevokeKey(ctx, admin, "lead")))
		ids = append(ids, made.ID)
	}
	r = w.after(r)
	if got := []string{r.Calls[0].Approval.Key, r.Calls[1].Approval.Key}; !slices.Equal(got, ids) || ids[0] == ids[1] {
		t.Errorf("the keys are %q, and the record names %q", ids, got)
	}
	w.expectIn(string(w.verified(r)), ids...)
}

func TestVersionsNeverRepeat(t *testing.T) {
	w := newWorld(t)
	for want := 1; want <= 3; want++ {
		if r := w.start(); r.AgentVersion != want {
			t.Errorf("got version %d, want %d", r.AgentVersion, want)
		}
		w.check(w.service.DeleteAgent(ctx, admin, "refunds"))
		w.expectRefusal(w.service.DeleteAgent(ctx, admin, "refunds"), http.StatusNotFound)
		if agents, err := w.service.Agents(ctx, admin); err != nil || len(agents.Items) > 0 {
			t.Errorf("the agents are %+v: %v", agents, err)
		}
	}
}

const sumRule = `    rules:
      - {when: "request.data.amount + run.writes.map(w, w.data.amount).sum() <= 1000", then: ask}
      - {when: "true", then: deny, reason: Over the limit}`

func edit(amount int) service.Answer {
	return service.Answer{Decision: run.Approve, Arguments: json.RawMessage(refund(amount).Arguments)}
}

func TestEditPassesTheRulesAgain(t *testing.T) {
	w := newWorld(t)
	w.says(calls(refund(500)), done)
	r := w.start(sumRule)
	w.expectRefusal(w.answer(r, "t1c1", edit(1001)), http.StatusUnprocessableEntity, "Over the limit", "still open")
	w.expectRefusal(w.answer(r, "t1c1", service.Answer{Decision: run.Approve, Arguments: json.RawMessage(`{"method":1}`)}), http.StatusUnprocessableEntity, "invalid")
	link := r.Calls[0].Approval
	w.expectRefusal(w.service.DecideByLink(ctx, link.ID, path.Base(link.URL), nil, edit(300)), http.StatusForbidden)

	w.check(w.answer(r, "t1c1", edit(300)))
	w.check(w.answer(r, "t1c1", edit(300)))
	w.expectRefusal(w.answer(r, "t1c1", edit(400)), http.StatusConflict)
	r = w.after(r)
	w.expectSent(sentRefund(300))
	w.expectIn(w.told(1)[0].Text, "changed your request", `\"amount\":300`)
	if a := r.Calls[0].Approval; a.Replaces != link.Digest || a.Digest == link.Digest {
		t.Errorf("the edit was recorded as %+v", a)
	}
}

func TestPlainApprovalDoesNotPassForAnEditedOne(t *testing.T) {
	w := newWorld(t)
	w.says(calls(refund(500)), done)
	r := w.start()
	w.check(w.answer(r, "t1c1", edit(900)))
	w.expectRefusal(w.answer(r, "t1c1", service.Answer{Decision: run.Approve}), http.StatusConflict, "edit")
}

func TestEditCannotLiftALaterCallOverTheLimit(t *testing.T) {
	w := newWorld(t)
	w.says(calls(refund(500), refund(500)), done)
	r := w.decide(w.start(sumRule), "t1c2", run.Approve)
	w.check(w.answer(r, "t1c1", edit(900)))
	w.expect(w.after(r), run.Succeeded, run.CallSucceeded, run.CallDenied)
	w.expectSent(sentRefund(900))
}

func TestSmallWritesAddUp(t *testing.T) {
	w := newWorld(t)
	w.says(calls(refund(400), refund(401)), calls(refund(402), refund(100)), calls(post("/refunds", `{}`)), done)
	w.push(`    rules:
      - {when: "request.data.amount + run.writes.map(w, w.data.amount).sum() <= run.input.limit", then: allow}
      - {when: "true", then: deny}`, "safe_mode: false")
	r := w.startAs(admin, service.Options{Input: json.RawMessage(`{"limit": 1000}`)})
	w.expect(r, run.Succeeded, run.CallSucceeded, run.CallSucceeded, run.CallDenied, run.CallSucceeded, run.CallDenied)
	w.expectSent(sentRefund(400), sentRefund(401), sentRefund(100))
	w.expectIn(r.Calls[2].Verdict.Rule, "rule 2")
	w.expectIn(r.Calls[4].Verdict.Error, "amount")
	w.expectIn(w.model.Requests()[0].Prompt, `{"limit":1000}`)
}

func TestMissingSecretStopsAnApprovalBeforeItIsStored(t *testing.T) {
	w := newWorld(t)
	w.says(calls(refund(500)), done)
	r := w.start()
	delete(w.secrets, "PAY_KEY")
	w.expectRefusal(w.answer(r, "t1c1", service.Answer{Decision: run.Approve}), http.StatusUnprocessableEntity, "PAY_KEY")
	w.expect(w.after(r), run.Paused, run.CallWaiting)
}
