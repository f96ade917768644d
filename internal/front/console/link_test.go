package console

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
	"github.com/cordon/cordon/internal/tool"
)

func TestTheLinkLeadsWithWhatWillHappen(t *testing.T) {
	s := newStack(t)
	w := s.pause("refunds", "", refund)
	page := s.stranger().get(w.URL).want(http.StatusOK, "https://pay.example.com/v1/refunds", "amount4200", "Refund the duplicate.", "23 h 59 min left")
	if got := textOf(elements(page.root, "h1")[0]); got != "refunds wants to send a POST to pay.example.com" {
		t.Errorf("the heading is %q", got)
	}
	page.decide("approve", "reason", "Checked.").want(http.StatusOK, "Approved", "someone with the link", "Checked.")
	s.wantSent(1)
	s.stranger().get(w.URL).want(http.StatusOK, "was sent, and it succeeded").lacks(decisionButton)
}

func TestAMailScannerDecidesNothing(t *testing.T) {
	s := newStack(t)
	w := s.pause("refunds", "", refund)
	before := s.record(w.run).Revision
	s.stranger().do(http.MethodHead, w.URL, nil).want(http.StatusOK)
	for _, query := range []string{"", "?decision=approve", "?decision=reject&digest=" + w.Digest} {
		s.stranger().get(w.URL+query).want(http.StatusOK, "Needs approval")
	}
	s.stranger().post(w.URL+"?decision=approve").want(http.StatusBadRequest, "must be approve or reject")
	s.wantSent(0)
	if after := s.record(w.run); after.Status != run.Paused || after.Revision != before {
		t.Errorf("the run changed: %s", run.JSON(after))
	}
}

func TestOfTwoDecisionsAtOnceOneWins(t *testing.T) {
	for range 4 {
		s := newStack(t)
		w := s.pause("refunds", "", refund)
		var approved, rejected *shown
		var wg sync.WaitGroup
		wg.Go(func() { approved = s.stranger().post(w.URL, "decision", "approve") })
		wg.Go(func() { rejected = s.stranger().post(w.URL, "decision", "reject") })
		wg.Wait()
		winner, loser, decision, title, sent := approved, rejected, "approve", "Approved", 1
		if rejected.status == http.StatusOK {
			winner, loser, decision, title, sent = rejected, approved, "reject", "Rejected", 0
		}
		winner.want(http.StatusOK, title)
		loser.want(http.StatusConflict, title, "has already")
		s.stranger().post(w.URL, "decision", decision).want(http.StatusOK, title)
		s.stranger().get(w.URL).want(http.StatusOK, title).lacks(decisionButton)
		s.wantSent(sent)
	}
}

func TestALinkThatIsTooLateSaysWhy(t *testing.T) {
	for says, end := range map[string]func(*stack, waiting){
		"The run was cancelled": func(s *stack, w waiting) {
			_, err := s.service.Cancel(s.Context(), s.admin(), w.run)
			s.must(err)
		},
		"Nobody decided by": func(s *stack, _ waiting) { s.ahead.Add(int64(25 * time.Hour)) },
	} {
		t.Run(says, func(t *testing.T) {
			s := newStack(t)
			w := s.pause("refunds", "", refund)
			stale := s.stranger().get(w.URL)
			end(s, w)
			for range 2 { // before the state machine has noticed, and after
				s.stranger().get(w.URL).want(http.StatusOK, says, "was not sent").lacks(decisionButton)
				stale.decide("approve").want(http.StatusConflict, says)
				s.wantSent(0)
			}
		})
	}
}

func TestALinkPastItsTimeShowsOnlyTheOutcome(t *testing.T) {
	for decision, says := range map[string]string{"": "Expired", "approve": "it succeeded", "reject": "Rejected"} {
		s := newStack(t)
		w := s.pause("refunds", "", refund)
		if decision != "" {
			s.stranger().post(w.URL, "decision", decision, "reason", "A private reason.").want(http.StatusOK, "ch_1")
			s.settle()
		}
		s.ahead.Add(int64(24 * time.Hour))
		private := []string{"ch_1", "pay.example.com", "Refund the duplicate", "A private reason", w.Digest[:12]}
		s.stranger().get(w.URL).want(http.StatusOK, says).lacks(private...)
		s.stranger().post(w.URL, "decision", "approve", "digest", "0").want(http.StatusConflict, says).lacks(private...)
	}
}

func TestTheLinkSaysHowAnApprovedRequestEnded(t *testing.T) {
	for status, says := range map[tool.Status]string{
		tool.Failed: "Approved, but it failed", tool.Unknown: "may have taken effect", tool.Denied: "was not sent",
	} {
		s := newStack(t)
		s.outcome = tool.Outcome{Status: status, Reason: "It went wrong."}
		w := s.pause("refunds", "", refund)
		s.stranger().get(w.URL).decide("approve")
		s.settle()
		s.stranger().get(w.URL).want(http.StatusOK, says)
	}
}

func TestALinkOpensOnlyItsOwnApproval(t *testing.T) {
	s := newStack(t)
	w, other := s.pause("refunds", "", refund), s.pause("payouts", "", refund)
	for _, link := range []string{
		w.URL[:len(w.URL)-1], w.URL + "A", strings.Replace(other.URL, other.ID, w.ID, 1), "/approve/" + w.ID + "/", "/approve/x/y",
	} {
		s.stranger().get(link).want(http.StatusNotFound, "all of it was copied").lacks("pay.example.com")
		s.stranger().post(link, "decision", "approve").want(http.StatusNotFound)
	}
	s.wantSent(0)
}

func TestWithNamedApproversTheLinkAsksWhoYouAre(t *testing.T) {
	s := newStack(t)
	finance, intern, reader := s.key("finance", service.RoleApprove), s.key("intern", service.RoleApprove), s.key("reader", service.RoleRead)
	elsewhere := s.key("elsewhere", service.RoleApprove, "payouts")
	w := s.pause("refunds", "approvals: {approvers: [finance, admin, reader, elsewhere]}", refund)
	page := s.stranger().get(w.URL).want(http.StatusOK, "Your API key", "unless finance or admin")

	page.decide("approve").want(http.StatusUnauthorized, "names its approvers")
	page.decide("reject").want(http.StatusUnauthorized)
	page.decide("approve", "key", "mistyped", "reason", "Looks right.").want(http.StatusUnauthorized, "unknown or was revoked").lacks("mistyped")
	page.decide("approve", "key", intern).want(http.StatusForbidden, "not one of this agent's approvers").lacks(intern)
	page.decide("approve", "key", reader).want(http.StatusForbidden, "lacks the approve role")
	page.decide("approve", "key", elsewhere).want(http.StatusForbidden, "limited to payouts")
	page.decide("approve", "key", adminKey).want(http.StatusForbidden, "started this run")
	s.wantSent(0)

	page.decide("approve", "key", " "+finance+"\n").want(http.StatusOK, "Decided by finance")
	if call := s.wantCall(w, run.CallSucceeded); call.Approval.DecidedBy != "finance" {
		t.Errorf("the record says %+v", call.Approval)
	}
}

func TestTheFormCarriesTheDigestOfWhatWasShown(t *testing.T) {
	s := newStack(t)
	w := s.pause("refunds", "", refund)
	pages := []*shown{s.stranger().get(w.URL), s.signedIn(adminKey).get("/console/approvals/" + w.ID)}
	for _, page := range pages {
		page.decide("approve", "digest", run.Digest(nil)).want(http.StatusConflict, "read it again")
	}
	s.wantSent(0)

	edit := json.RawMessage(strings.Replace(refund, "4200", "9900", 1))
	_, err := s.service.Decide(t.Context(), s.admin(), w.ID, service.Answer{Decision: run.Approve, Arguments: edit})
	s.must(err)
	for _, stale := range pages {
		stale.decide("approve").want(http.StatusConflict, "read it again", "edited the request", "9900")
	}
}
