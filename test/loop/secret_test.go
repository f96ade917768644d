package loop

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
	"github.com/cordon/cordon/internal/provider/providertest"
)

var inlineValue = regexp.MustCompile(`"inline":"([^"]*)"`)

// expectHidden looks for the values in all that was stored, logged or passed on.
func (w *world) expectHidden(values ...string) {
	w.Helper()
	stored := string(w.store.Contents())
	for _, match := range inlineValue.FindAllStringSubmatch(stored, -1) {
		decoded, _ := base64.StdEncoding.DecodeString(match[1])
		stored += string(decoded)
	}
	places := map[string]string{"the store": stored, "the log": fmt.Sprint(logs.all()), "the state machine": fmt.Sprint(w.history.all())}
	for i, request := range w.model.Requests() {
		places[fmt.Sprint("model request ", i+1)] = string(request.Body)
	}
	for i, hook := range w.hooks.all() {
		places[fmt.Sprint("delivery ", i+1)] = hook.Body
	}
	for place, content := range places {
		for _, value := range values {
			if strings.Contains(content, value) {
				w.Errorf("%s holds the secret %s", place, value)
			}
		}
	}
}

func TestEchoedSecretsStayOutOfSight(t *testing.T) {
	eachProvider(t, func(w *world, name string) {
		w.pay.HandleFunc("/v1/echo/{padding}", func(rw http.ResponseWriter, r *http.Request) {
			rw.Header().Set("Link", r.Header.Get("Authorization"))
			rw.WriteHeader(http.StatusBadRequest)
			_ = json.NewEncoder(rw).Encode([]any{r.Header, strings.Repeat(r.PathValue("padding"), 8<<10)})
		})
		w.imitate(name,
			calls(get("/echo/s"), get("/echo/large"), post("/echo/s", `"${secret:PAY_KEY}"`), javascript("[secrets, artifacts.t1c2.slice(0, 300)]", "t1c2")),
			providertest.Reply{Status: http.StatusUnauthorized, Text: "bad key " + providertest.Key})
		r := w.decide(w.start(webhook), "t1c3", run.Approve)
		w.expect(r, run.Failed, run.CallFailed, run.CallFailed, run.CallFailed, run.CallSucceeded)
		w.expectIn(string(r.Calls[0].Result), "[redacted]")
		if got := w.pay.all()[2]; got.Header.Get("Authorization") != "Bearer "+payKey || strings.Contains(got.Body, payKey) {
			w.Errorf("the API got %+v", got)
		}
		w.expectHidden(payKey, hookKey, providertest.Key)
	})
}

func TestGuestSecrets(t *testing.T) {
	const signing = "guest-9d41c07b55e2"
	w := newWorld(t)
	w.secrets["SIGNING_KEY"] = signing
	w.says(calls(javascript(`console.log(secrets.SIGNING_KEY); [Object.keys(secrets), secrets.SIGNING_KEY.length, secrets]`), javascript(`throw Error(secrets.SIGNING_KEY)`)), done)
	_, err := w.service.PushAgent(ctx, admin, w.parse(strings.Replace(w.file(), "code_execution\n", "code_execution\n    secrets: [SIGNING_KEY]\n", 1)))
	w.check(err)
	r := w.startAs(admin, service.Options{})
	w.expect(r, run.Succeeded, run.CallSucceeded, run.CallFailed)
	w.expectIn(string(r.Calls[0].Result), `[["SIGNING_KEY"],18,`)
	w.expectHidden(signing)
}

func TestTokensStayOutOfLogsAndEvidence(t *testing.T) {
	w := newWorld(t)
	w.says(calls(refund(500)), done)
	r := w.start()
	stored, err := w.ledger.Call(ctx, r.ID, "t1c1")
	w.check(err)
	tokens, _, err := w.ledger.Tokens(ctx, r.ID)
	w.check(err)
	link, task := stored.Approval.LinkToken, tokens[0]
	if strings.Contains(string(run.JSON(r)), task) {
		t.Error("the record holds the task token")
	}
	for _, role := range []string{service.RoleRead, service.RoleRun} {
		if seen, err := w.service.Run(ctx, key("other", role), r.ID); err != nil || strings.Contains(string(run.JSON(seen)), "/approve/") {
			t.Errorf("a key with the %s role sees the link: %v", role, err)
		}
	}
	if rest := fmt.Sprint(string(w.verified(w.decide(r, "t1c1", run.Approve))), logs.all(), w.history.all()); strings.Contains(rest, link) {
		t.Error("the link token was logged or exported")
	}
}
