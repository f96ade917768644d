package console

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
)

type approvalView struct {
	*service.Approval
	form
	Request requestView
	Outcome *outcome // nil while it can be decided
}

// form is the state of the fields beside a decision's buttons.
type form struct {
	AskKey bool

	// After a decision that was refused: why, and the reason that came with it.
	Problem, Typed string
}

func (v *visit) form(approvers []string, problem error) form {
	return form{AskKey: isLink(v.Request) && len(approvers) > 0, Problem: sentence(problem), Typed: v.PostForm.Get("reason")}
}

// outcome is what became of an approval.
type outcome struct {
	Title, Word, Tone string // Word is for a row
	Lines             []string
}

func (c *console) showLink(v *visit) error { return c.askedPage(v, c.openLink, nil) }

func (c *console) decideByLink(v *visit) error {
	var who *service.Caller
	key := v.PostFormValue("key")
	if scheme, bearer, _ := strings.Cut(v.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		key = cmp.Or(key, bearer)
	}
	if key = strings.TrimSpace(key); key != "" {
		caller, err := c.service.Authenticate(v.Context(), key)
		if err != nil {
			return c.askedPage(v, c.openLink, err)
		}
		who = &caller
	}
	answer, err := answerOf(v, c.openLink)
	if err != nil {
		return err
	}
	// The answer is the page itself, not a redirect, so that any client can read
	// it. Posting the same decision again changes nothing.
	return c.askedPage(v, c.openLink, c.service.DecideByLink(v.Context(), v.PathValue("id"), v.PathValue("token"), who, answer))
}

func (c *console) openLink(v *visit) (service.Asked, error) {
	return c.service.OpenLink(v.Context(), v.PathValue("id"), v.PathValue("token"), c.base(v.Request))
}

func (c *console) openSignedIn(v *visit) (service.Asked, error) {
	return c.service.Approval(v.Context(), v.caller, v.PathValue("id"))
}

// opener returns the approval or the batch that a visit names.
type opener func(*visit) (service.Asked, error)

func (c *console) showApproval(v *visit) error { return c.askedPage(v, c.openSignedIn, nil) }

func (c *console) decide(v *visit) error {
	answer, err := answerOf(v, c.openSignedIn)
	if err != nil {
		return err
	}
	record, err := c.service.Decide(v.Context(), v.caller, v.PathValue("id"), answer)
	if err != nil {
		return c.askedPage(v, c.openSignedIn, err)
	}
	return v.redirect(runPath(record.ID))
}

// answerOf reads only the body, so that no URL can carry a decision.
func answerOf(v *visit, open opener) (service.Answer, error) {
	answer := service.Answer{Decision: run.Decision(v.PostFormValue("decision")), Reason: v.PostFormValue("reason"), Digest: v.PostFormValue("digest")}
	answer.Except = choice(v.PostForm).list("except")
	if _, _, isBatch := run.ParseBatchID(v.PathValue("id")); isBatch && answer.Decision == run.Approve {
		asked, err := open(v)
		if err != nil {
			return answer, err
		}
		answer.Except = choice(v.PostForm).except(asked.Batch.Calls)
	}
	return answer, nil
}

func (c *console) askedPage(v *visit, open opener, problem error) error {
	if statusOf(problem) == http.StatusInternalServerError {
		return problem
	}
	asked, err := open(v)
	switch {
	case err != nil:
		return err
	case asked.Batch != nil:
		return c.batchPage(v, asked.Batch, problem)
	}
	return c.approvalPage(v, asked.Approval, problem)
}

func (v *visit) part() int {
	n, _ := strconv.Atoi(v.URL.Query().Get("part")) // anything else means the first
	return n
}

func (c *console) approvalPage(v *visit, a *service.Approval, problem error) error {
	if v.wantsDownload() {
		return v.download(a.Call, a.Request)
	}
	if a.Request == nil {
		ended := outcomeOf(a)
		return c.render(v, statusOf(problem), page{Template: "lapsed", Title: ended.Title, Data: approvalView{Approval: a, Outcome: ended}})
	}
	request, err := viewRequest(a.Call, a.Request, v.part())
	if err != nil {
		return err
	}
	view := approvalView{Approval: a, form: v.form(a.Approvers, problem), Request: request, Outcome: outcomeOf(a)}
	p := page{
		Template: "approval", Title: "Approve a request from " + a.Agent, Tab: approvalsTab.Name, Data: view,
		Every: whileWaiting, Version: fmt.Sprintf("%s-%t", a.Status, a.Cancelled),
	}
	if view.Outcome != nil {
		p.Title, p.Every = view.Outcome.Title+": "+a.Agent, 0
	}
	if a.Status == run.CallPending {
		p.Every = whileWorking
	}
	return c.render(v, statusOf(problem), p)
}

func decider(name string) string {
	if name == "link" {
		return "someone with the link"
	}
	return name
}

func outcomeOf(a *service.Approval) *outcome {
	const notSent = "The request was not sent."
	var decided []string
	if a.DecidedBy != "" {
		decided = []string{fmt.Sprintf("Decided by %s on %s.", decider(a.DecidedBy), utc(a.DecidedAt))}
	}
	if a.Reason != "" {
		decided = append(decided, "Reason: "+a.Reason)
	}
	if a.Replaces != "" {
		decided = append(decided, "The approver edited the request. This page shows it as edited.")
	}
	say := func(title, tone, line string) *outcome {
		return &outcome{title, badgeOf(a.Status).Label, tone, append([]string{line}, decided...)}
	}

	switch a.Status {
	case run.CallWaiting:
		return nil
	case run.CallRejected:
		return say("Rejected", "bad", notSent)
	case run.CallExpired:
		return say("Expired", "plain", "Nobody decided by "+utc(a.ExpiresAt)+". "+notSent)
	case run.CallPending:
		return say("Approved", "info", "The request is sent as soon as the calls before it have ended.")
	case run.CallSucceeded:
		return say("Approved", "good", "The request was sent, and it succeeded.")
	case run.CallFailed:
		return say("Approved, but it failed", "bad", "The request did not succeed. The run says why.")
	case run.CallUnknown:
		return say("Approved, but its outcome is unknown", "bad", "The request may have taken effect. Check with its receiver before anyone repeats it.")
	}
	if a.Cancelled {
		return say("The run was cancelled", "plain", notSent)
	}
	return say(badgeOf(a.Status).Label, "plain", notSent+" The run says why.")
}

func (c *console) inbox(v *visit) error {
	list, err := c.service.Approvals(v.Context(), v.caller, service.Filter{Cursor: v.FormValue("cursor"), Batches: true})
	if err != nil {
		return err
	}
	title, version, waiting := "Approvals", "", 0
	for _, a := range list.Items {
		waiting += max(a.BatchWaiting, 1)
		title, version = fmt.Sprintf("Approvals (%d)", waiting), fmt.Sprint(version, a.ID, a.BatchWaiting)
	}
	return c.render(v, http.StatusOK, page{
		Template: "inbox", Title: title, Tab: approvalsTab.Name, Data: list, Every: whileWaiting, Version: run.Digest([]byte(version)),
	})
}
