package loop

import (
	"net/http"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/run"
)

func TestAPlanIsNotSentWithWhatAPushReplaced(t *testing.T) {
	const (
		bearer  = `headers: {Authorization: "Bearer ${secret:PAY_KEY}"}`
		account = `headers: {Stripe-Account: acct_live}`
		basic   = `auth: {type: basic, username: shop, password: "${secret:LIVE}"}`
		query   = `auth: {type: query, name: key, value: "${secret:LIVE}"}`
		portal  = bearer + "\n  - {type: browser, name: portal, hosts: [a.example.com, b.example.com], secrets: {LIVE: a.example.com}}"
	)
	login := call("portal", `{"url":"https://a.example.com/","steps":[{"action":"fill","selector":"#p","value":"${secret:LIVE}"}]}`)
	for name, c := range map[string]struct{ entry, old, new string }{
		"a header":          {account, "acct_live", "acct_test"},
		"a header's secret": {bearer, "PAY_KEY", "TEST"},
		"basic auth":        {basic, "LIVE", "TEST"},
		"query auth":        {query, "LIVE", "TEST"},
		"a secret URL":      {bearer, "LIVE_URL", "TEST_URL"},
		"a browser secret":  {portal, "LIVE: a.", "LIVE: b."},
	} {
		t.Run(name, func(t *testing.T) {
			w, write := newWorld(t), refund(1)
			w.secrets["LIVE"], w.secrets["TEST"] = "live-0123456789", "test-0123456789"
			w.secrets["LIVE_URL"], w.secrets["TEST_URL"] = w.pay.URL+"/live", w.pay.URL+"/test"
			if c.entry == portal {
				write = login
			}
			w.says(calls(write), done)
			file := strings.Replace(w.file(), bearer, c.entry, 1)
			if c.old == "LIVE_URL" {
				file = strings.Replace(file, w.pay.URL+"/v1", "${secret:LIVE_URL}", 1)
			}
			push := func(file string) {
				_, err := w.service.PushAgent(ctx, admin, w.parse(file))
				w.check(err)
			}
			push(file)
			plan := w.startAs(admin, dry)
			push(file + "max_turns: 5\n")
			w.check(w.service.CanApply(ctx, admin, plan.ID))

			push(strings.Replace(file, c.old, c.new, 1))
			_, err := w.service.Apply(ctx, admin, plan.ID)
			w.expectRefusal(err, http.StatusConflict, "t1c1", "another request")
		})
	}
}

func TestAHarmlessPushLeavesAPlanAsItWas(t *testing.T) {
	const idempotent = "    idempotency_header: Idempotency-Key"
	w := newWorld(t)
	w.says(calls(get("/a")), calls(call("payments", `{"method":"POST","url":"/copy","body_from":"t1c1"}`), refund(1)), done)
	w.push(idempotent)
	plan := w.startAs(admin, dryReads)
	w.push(idempotent, "    description: Refunds.", "    timeout: 10s")
	r, err := w.service.Apply(ctx, admin, plan.ID)
	w.check(err)
	w.expect(w.after(r), run.Succeeded, run.CallSucceeded, run.CallSucceeded)
	w.expectSent("GET /v1/a", `POST /v1/copy {"ok":true}`, sentRefund(1))
}
