package console

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
	"github.com/cordon/cordon/test/norace"
)

func refunds(n int) (arguments []string) {
	for i := range n {
		arguments = append(arguments, fmt.Sprintf(`{"method": "POST", "url": "charges/ch_%d/refund", "body": {"amount": %[1]d, "currency": "eur"}}`, i+1))
	}
	return arguments
}

func (s *stack) pauseBatch(moreYAML string, arguments ...string) *run.Record {
	s.Helper()
	return s.record(s.pause("refunds", moreYAML, arguments...).run)
}

func (s *stack) wantRefunded(charges ...int) {
	s.Helper()
	var want []string
	for _, n := range charges {
		want = append(want, fmt.Sprintf("POST https://pay.example.com/v1/charges/ch_%d/refund", n))
	}
	if s.settle(); !slices.Equal(s.sent, want) {
		s.Errorf("sent %q, want %q", s.sent, want)
	}
}

func TestOnePageDecidesABatch(t *testing.T) {
	s := newStack(t)
	s.prefix = "/ops/cordon"
	r := s.pauseBatch("", refunds(4)...)
	page := s.stranger().get(r.Batch.URL).want(http.StatusOK, "wants to send 4 requests", "4 × POST https://pay.example.com/v1/charges/{path 3}/refund", "rejects the")
	page.follow("Its own page").want(http.StatusOK, "wants to send a POST", "ch_1")
	for range 2 {
		page.untick("t1c2").decide("approve", "reason", "Not that one.").want(http.StatusOK, "Rejected: 1", "Not that one.").lacks(decisionButton)
	}
	s.wantRefunded(1, 3, 4)
	s.stranger().get(r.Batch.URL).want(http.StatusOK, "Succeeded: 3", "Rejected: 1")

	s.ahead.Add(int64(24 * time.Hour))
	private := []string{"ch_1", "pay.example.com", "Refund the duplicate", "Not that one", r.Batch.Digest[:12], "apr_"}
	s.stranger().get(r.Batch.URL).want(http.StatusOK, "has expired", "Rejected: 1 t1c2").lacks(private...)
	page.decide("approve").want(http.StatusConflict, "has expired").lacks(private...)
}

func TestWhatAPostToABatchApproves(t *testing.T) {
	for name, c := range map[string]struct {
		form   []string
		status int
		sent   []int
	}{
		"a script approves all":          {nil, http.StatusOK, []int{1, 2, 3}},
		"a script names exceptions":      {[]string{"except", "t1c1, t1c3"}, http.StatusOK, []int{2}},
		"an empty exception":             {[]string{"except", ""}, http.StatusBadRequest, nil},
		"an exception that is no call":   {[]string{"except", "t1c9"}, http.StatusBadRequest, nil},
		"a rejection with exceptions":    {[]string{"except", "t1c1", "decision", "reject"}, http.StatusBadRequest, nil},
		"a form with no tick":            {[]string{"rows", "t1c1,t1c2,t1c3"}, http.StatusOK, nil},
		"a form that lacks a row":        {[]string{"rows", "t1c1,t1c2", "send", "t1c1"}, http.StatusOK, []int{1}},
		"a form that lost its row list":  {[]string{"send", "t1c2"}, http.StatusOK, []int{2}},
		"Reject, whatever is ticked":     {[]string{"rows", "t1c1,t1c2,t1c3", "send", "t1c1", "decision", "reject"}, http.StatusOK, nil},
		"a digest that is not the batch": {[]string{"digest", "0"}, http.StatusConflict, nil},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t)
			s.stranger().post(s.pauseBatch("", refunds(3)...).Batch.URL, append([]string{"decision", "approve"}, c.form...)...).want(c.status)
			s.wantRefunded(c.sent...)
		})
	}
}

func TestARefusedDecisionKeepsItsTicks(t *testing.T) {
	s := newStack(t)
	finance := s.key("finance", service.RoleApprove)
	r := s.pauseBatch("approvals: {approvers: [finance]}", refunds(4)...)
	page := s.stranger().get(r.Batch.URL).want(http.StatusOK, "unless finance approves").untick("t1c2")
	page = page.decide("approve").want(http.StatusUnauthorized, "names its approvers")
	page = page.decide("approve", "key", "mistyped").want(http.StatusUnauthorized).lacks("mistyped")

	approver, err := s.service.Authenticate(t.Context(), finance)
	s.must(err)
	_, err = s.service.Decide(t.Context(), approver, r.Calls[3].Approval.ID, service.Answer{Decision: run.Approve, Arguments: json.RawMessage(refunds(9)[8])})
	s.must(err)
	page = page.decide("approve", "key", finance).want(http.StatusConflict, "read it again", "ch_9")
	s.wantRefunded()
	page.decide("approve", "key", finance).want(http.StatusOK, "Decided by finance")
	s.wantRefunded(1, 3, 9)
}

func TestAnUntickedRowThatSomeoneApprovedIsReported(t *testing.T) {
	s := newStack(t)
	r := s.pauseBatch("", refunds(3)...)
	page := s.stranger().get(r.Batch.URL).follow("Untick all")
	s.stranger().post(r.Calls[1].Approval.URL, "decision", "approve")
	page.decide("approve").want(http.StatusConflict, "already approved t1c2")
}

func TestABatchOfOneIsThatCallsPage(t *testing.T) {
	s := newStack(t)
	r := s.pauseBatch("", refunds(1)...)
	s.stranger().get(r.Batch.URL).want(http.StatusOK, "wants to send a POST").decide("approve").want(http.StatusOK, "Approved")
	s.stranger().post(r.Batch.URL, "decision", "approve").want(http.StatusOK)
	s.wantRefunded(1)
}

func TestTheConsoleHasOneEntryForABatch(t *testing.T) {
	s := newStack(t)
	r := s.pauseBatch("", refunds(120)...)
	admin := s.signedIn(adminKey)
	inbox, runPage := admin.get("/console/approvals").want(http.StatusOK, "Approvals (120)", "120 requests"), admin.get(runPath(r.ID))
	for _, page := range []*shown{inbox, runPage} {
		if n := strings.Count(page.source, "/console/approvals/"); n != 1 {
			t.Errorf("%s has %d ways to decide", page.url, n)
		}
	}
	runPage.follow("Review").lacks("/approve/").untick("t1c7", "t1c120").decide("approve").want(http.StatusOK, "Timeline")
	s.wantSent(118)
	admin.get(runPath(r.ID)).want(http.StatusOK, "Succeeded: 118")
}

func TestTheLargestBatchFitsAPage(t *testing.T) {
	if norace.Delegated(t) {
		return
	}
	for name, body := range map[string]func(int) any{
		"hidden text": func(i int) any { return fmt.Sprint(i, strings.Repeat("\x01", 2500)) },
		"unlike fields": func(i int) any {
			fields := map[string]string{}
			for n := range 40 {
				fields[fmt.Sprint("f", i, "_", n)] = strings.Repeat("\u200b", 100)
			}
			return fields
		},
	} {
		s := newStack(t)
		var arguments []string
		for i := range 128 {
			arguments = append(arguments, string(run.JSON(map[string]any{"method": "POST", "body": body(i)})))
		}
		page := s.stranger().get(s.pauseBatch("", arguments...).Batch.URL).want(http.StatusOK, "128 rows marked “not whole”", "read the whole request")
		if len(page.source) > maxShownBytes+100<<10 {
			t.Errorf("%s: the page has %d bytes", name, len(page.source))
		}
	}
}

func TestAPlansUntickedWritesAreLeftOut(t *testing.T) {
	s := newStack(t)
	s.push("refunds", "", refunds(3)...)
	plan := s.start(service.NewRun{Name: "refunds", Options: service.Options{Prompt: "Plan it.", DryRun: true}})
	page := s.signedIn(adminKey).get(runPath(plan.ID)+"/apply").follow("Untick all").submit("").want(http.StatusConflict, "no writes to send")
	page.submit("").want(http.StatusConflict, "no writes to send").submit("", "rows", "t1c3", "send", "t1c3").want(http.StatusOK, "applies a plan")
	s.wantRefunded(3)
}
