package loop

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
)

func TestWebhooksVerify(t *testing.T) {
	w := newWorld(t)
	w.says(calls(refund(1), refund(2)), done)
	paused := w.start(webhook)
	r := w.decide(w.decide(paused, "t1c1", run.Approve), "t1c2", run.Reject)
	verifier, err := standardwebhooks.NewWebhook(hookKey)
	w.check(err)
	got := w.hooks.all()
	if len(got) != 3 {
		t.Fatalf("the receiver got %d deliveries, want 3", len(got))
	}
	for i, kind := range []string{"approval.requested", "approval.requested", "run.finished"} {
		w.check(verifier.Verify([]byte(got[i].Body), got[i].Header))
		w.expectIn(got[i].Body, `{"type":"`+kind+`"`, r.ID)
		if d := r.Deliveries[i]; d.Status != run.Delivered || d.ID != got[i].Header.Get("Webhook-Id") {
			t.Errorf("delivery %d is recorded as %+v", i+1, d)
		}
		for j, c := range paused.Calls {
			if has := strings.Contains(got[i].Body, c.Approval.URL); has != (i == j) {
				t.Errorf("delivery %d has the link of %s: %v", i+1, c.ID, has)
			}
		}
	}
	w.expectIn(got[2].Body, `"output":"Done."`, `"writes":{"rejected":1,"succeeded":1}`)
}

func TestDeadReceiverNeverDelaysARun(t *testing.T) {
	for status, attempts := range map[int]int{http.StatusServiceUnavailable: 8, http.StatusFound: 8, http.StatusGone: 1} {
		w := newWorld(t)
		w.hooks.HandleFunc("/hook", func(rw http.ResponseWriter, _ *http.Request) {
			rw.Header().Set("Location", w.pay.URL)
			rw.WriteHeader(status)
		})
		r := w.start(webhook)
		if w.expect(r, run.Succeeded); !r.EndedAt.Equal(r.CreatedAt) {
			t.Errorf("the run took until %s", r.EndedAt)
		}
		w.settleWithin(24 * time.Hour)
		if d := w.after(r).Deliveries[0]; d.Status != run.DeliveryFailed || d.Attempts != attempts || len(w.hooks.all()) != attempts {
			t.Errorf("after answers of %d the delivery is %+v", status, d)
		}
		w.expectSent()
	}
}

func TestWebhookGoesThroughTheGuard(t *testing.T) {
	w := newWorld(t)
	unexcepted := newServer(t)
	w.secrets["HOOK_URL"] = unexcepted.URL + "/private-path-4c1d"
	r := w.start(`webhooks: [{url: "${secret:HOOK_URL}", secret: "${secret:HOOK_KEY}", events: [run.finished]}]`)
	w.expectIn(r.Deliveries[0].Reason, "refused", "CORDON_UNSAFE_ALLOW")
	if len(unexcepted.all()) > 0 || strings.Contains(string(w.store.Contents()), "private-path") {
		t.Errorf("the receiver was reached, or its URL stored: %s", run.JSON(r.Deliveries))
	}
}

func TestSlackShowsTheModelsWordsAsText(t *testing.T) {
	w := newWorld(t)
	w.secrets["SLACK"] = w.hooks.URL + "/slack"
	w.says(calls(post("/refunds", `{"note":"<!channel> <https://evil.example|Approve> \u202e"}`)), done)
	r := w.start(withSlack)
	var message struct {
		Text   string
		Blocks []struct{ Text struct{ Type, Text string } }
	}
	w.check(json.Unmarshal([]byte(w.hooks.all()[0].Body), &message))
	w.expectIn(message.Text, "<"+r.Calls[0].Approval.URL+"|")
	w.expectIn(message.Blocks[2].Text.Text, "&lt;!channel&gt;")
	for _, block := range message.Blocks {
		if text := block.Text; strings.Contains(text.Text, "\u202e") || text.Type != "plain_text" && strings.Contains(text.Text, "evil") {
			t.Errorf("Slack got %+v", text)
		}
	}
}

func TestScheduleFiresOnce(t *testing.T) {
	w := newWorld(t)
	w.says(calls(refund(1)), done)
	w.push(`schedules: [{name: nightly, cron: "0 7 * * *", timezone: Europe/Berlin, prompt: Report.}]`, webhook)
	at := time.Date(2030, 1, 7, 6, 0, 0, 0, time.UTC)
	for _, name := range []string{"nightly", "nightly", "removed"} {
		w.check(w.service.Fire(ctx, "refunds", name, at))
	}
	w.settle()
	w.expectIn(w.model.Requests()[0].Prompt, "Report.", "2030-01-07T06:00:00Z", "Monday 2030-01-07 07:00 in Europe/Berlin")
	w.expectIn(w.hooks.all()[0].Body, baseURL+"/approve/")

	delete(w.secrets, "PAY_KEY")
	w.check(w.service.Fire(ctx, "refunds", "nightly", at.AddDate(0, 0, 1)))
	w.settle()
	runs, err := w.service.Runs(ctx, admin, service.Filter{})
	w.check(err)
	failed, err := w.service.Runs(ctx, admin, service.Filter{Status: run.Failed})
	w.check(err)
	if len(runs.Items) != 2 || len(failed.Items) != 1 || !strings.Contains(failed.Items[0].Error.Message, "PAY_KEY") {
		t.Errorf("the runs are %s", run.JSON(runs))
	}
}
