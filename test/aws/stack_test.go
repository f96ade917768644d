//go:build aws

package aws

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/cfn"
	"github.com/aws/aws-lambda-go/events"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/provider/providertest"
	"github.com/cordon/cordon/test/aws/rig"
)

// testCompile plays CloudFormation. testNothingLeaked later shows that the code
// function found what this left.
func (s *stack) testCompile(t *testing.T) {
	for _, tc := range []struct {
		request cfn.RequestType
		allow   string
		want    string
	}{
		{cfn.RequestCreate, "10.0.0.1", "FAILED parameter UnsafeAllow"},
		{cfn.RequestDelete, "10.0.0.1", "SUCCESS"}, // the rollback
		{cfn.RequestCreate, "10.0.0.1:443", "SUCCESS"},
	} {
		s.world.forget()
		properties := rig.Properties[object](s.Template, "CompiledGuests")
		properties["UnsafeAllow"] = tc.allow
		s.invoke(t, "CompileFunction", run.JSON(cfn.Event{RequestType: tc.request, ResponseURL: s.world.URL + "/cloudformation", ResourceProperties: properties}))
		replies := s.world.received("/cloudformation")
		if len(replies) != 1 {
			t.Fatalf("CloudFormation was told %q", replies)
		}
		got := decode[cfn.Response](t, []byte(replies[0]))
		if !strings.HasPrefix(string(got.Status)+" "+got.Reason, tc.want) || got.PhysicalResourceID != "compiled-guests" {
			t.Errorf("%+v: CloudFormation was told %s", tc, replies[0])
		}
	}
}

func (s *stack) testModels(t *testing.T) {
	defer s.Intercept(func(w http.ResponseWriter, call rig.Call) bool {
		if call.Service == "bedrock" {
			_, _ = io.WriteString(w, `{"stopReason": "end_turn", "output": {"message": {"role": "assistant", "content": [{"text": "From Bedrock."}]}}}`)
		}
		return call.Service == "bedrock"
	})()
	compatible := object{"provider": "openai", "name": "mock-model", "base_url": s.model.URL + "/v1", "api_key": "${secret:LLM_KEY}"}
	for want, model := range map[string]object{"From Bedrock.": {"provider": "bedrock", "name": "amazon.nova-lite-v1:0"}, "From the mock.": compatible} {
		if got := s.api.expect(t, s.api.start(t, object{"name": "models", "model": model}, nil), "succeeded:").Output; got != want {
			t.Errorf("the answer is %q, want %q", got, want)
		}
	}

	s.model.Respond(func(providertest.Request) providertest.Reply {
		return providertest.Reply{Status: http.StatusUnauthorized, Text: "bad key " + providertest.Key}
	})
	s.api.expect(t, s.api.start(t, object{"name": "models", "model": compatible}, nil), "failed:")
}

func (s *stack) testKeysAndSecrets(t *testing.T) {
	client{url: s.api.url}.send(t, 4, "GET", "/v1/runs", "", nil)
	client{url: s.api.url, key: s.api.key + "x"}.send(t, 4, "GET", "/v1/runs", "", nil)

	created := decode[struct{ Key string }](t, s.api.do(t, "POST", "/v1/keys", object{"name": "reader", "roles": []string{"read"}}))
	reader := client{url: s.api.url, key: created.Key}
	reader.do(t, "GET", "/v1/runs", nil)
	reader.send(t, 4, "GET", "/v1/secrets", "", nil)
	s.api.do(t, "DELETE", "/v1/keys/reader", nil)
	reader.send(t, 4, "GET", "/v1/runs", "", nil)

	for _, guest := range []bool{true, false, true} {
		s.api.do(t, "PUT", "/v1/secrets/SPARE", object{"value": "spare-value", "guest": guest})
		if list, want := s.api.do(t, "GET", "/v1/secrets", nil), fmt.Sprintf(`{"name":"SPARE","guest":%t}`, guest); !strings.Contains(string(run.JSON(json.RawMessage(list))), want) {
			t.Errorf("the list lacks %s: %s", want, list)
		}
		s.api.do(t, "DELETE", "/v1/secrets/SPARE", nil)
	}
}

func (s *stack) testSchedules(t *testing.T) {
	// It is large, so that the schedule function reads and writes blobs too.
	definition := with(s.world.agent("nightly", turn(refund(1))), object{
		"instructions": strings.Repeat("Be careful. ", 20_000),
		"schedules":    []object{{"name": "report", "cron": "0 7 * * MON-FRI", "timezone": "Europe/Berlin", "prompt": "Write the report."}},
	})
	s.api.push(t, definition)
	stored := schedules(t, s.Rig)
	if len(stored) != 1 || *stored[0].Target.Arn != s.Template["ScheduleFunction"].Arn {
		t.Fatalf("push left the schedules %s", run.JSON(stored))
	}

	event := fire(stored[0], time.Date(2027, 1, 4, 6, 0, 0, 0, time.UTC))
	s.invoke(t, "ScheduleFunction", event)
	s.invoke(t, "ScheduleFunction", event)
	runs := decode[struct{ Items []run.Record }](t, s.api.do(t, "GET", "/v1/runs?agent=nightly", nil)).Items
	if len(runs) != 1 {
		t.Fatalf("a firing that came twice started %d runs", len(runs))
	}
	record := s.api.expect(t, runs[0].ID, "approval_required: approval_required")
	if link := record.Calls[0].Approval.URL; !strings.HasPrefix(link, "https://"+rig.Domain+"/") {
		t.Errorf("the approval link is %q", link)
	}
	if told := record.Prompt + string(record.Input); !strings.Contains(told, "2027-01-04 07:00") {
		t.Errorf("the agent is not told the scheduled time: %s", told)
	}
	s.api.decide(t, record.Calls[0], approve)
	s.api.expect(t, record.ID, "succeeded: succeeded")

	s.api.do(t, "DELETE", "/v1/agents/nightly", nil)
	if left := schedules(t, s.Rig); len(left) != 0 {
		t.Errorf("the agent is gone, and %d schedules are not", len(left))
	}
	s.invoke(t, "ScheduleFunction", fire(stored[0], time.Now())) // one that was on its way
}

func hook(w *world, kind string, on ...string) object {
	return object{"url": w.URL + "/hooks/" + kind, "secret": "${secret:HOOK_KEY}", "events": on}
}

func waitForDeliveries(t *testing.T, c client, id, want string) {
	t.Helper()
	var got []string
	eventually(t, "each delivery has ended", func() bool {
		got = nil
		for _, delivery := range c.get(t, id).Deliveries {
			if delivery.Status == run.DeliveryPending {
				return false
			}
			got = append(got, string(delivery.Status))
		}
		return true
	})
	if strings.Join(got, " ") != want {
		t.Errorf("the deliveries are %q, want %q", got, want)
	}
}

func (s *stack) testWebhooks(t *testing.T) {
	w := s.world
	id := s.api.start(t, with(w.agent("hooks", turn(refund(1))), object{"webhooks": []object{
		hook(w, "asked", "approval.requested"), hook(w, "flaky", "run.finished"), hook(w, "gone", "run.finished"),
	}}), nil)
	paused := s.api.expect(t, id, "approval_required: approval_required")
	waitForDeliveries(t, s.api, id, "delivered")
	if got := w.received("/hooks/asked"); len(got) != 1 || !strings.Contains(got[0], paused.Calls[0].Approval.URL) {
		t.Errorf("the receiver got %q", got)
	}
	s.api.decide(t, paused.Calls[0], approve)
	s.api.expect(t, id, "succeeded: succeeded")
	waitForDeliveries(t, s.api, id, "delivered delivered failed")
	if got := w.received("/hooks/flaky"); len(got) != 2 {
		t.Errorf("a receiver that failed once got %d requests", len(got))
	}
}

// testBrowser runs the Chromium of `make browser-layer` in the browser function.
func (s *stack) testBrowser(t *testing.T) {
	browse := func(steps ...object) object {
		arguments := object{"url": s.world.URL + "/"}
		if steps != nil {
			arguments["steps"] = steps
		}
		return object{"tool": "browser", "arguments": arguments}
	}
	definition := with(s.world.agent("portal", turn(browse()), turn(browse(
		object{"action": "fill", "selector": "input", "value": "${secret:PAY_KEY}"},
		object{"action": "click", "selector": "button"},
	))), object{"tools": []object{{"type": "browser", "hosts": []string{s.world.address()}, "secrets": object{"PAY_KEY": s.world.address()}, "timeout": longestTimeout.String()}}})

	id := s.api.start(t, definition, nil)
	paused := s.api.expect(t, id, "approval_required: succeeded approval_required")
	wantResult(t, paused.Calls[0], "Please sign in")
	wantReceived(t, s.world, "/login")
	s.api.decide(t, paused.Calls[1], approve)
	wantResult(t, s.api.expect(t, id, "succeeded: succeeded succeeded").Calls[1], "Welcome")
	wantReceived(t, s.world, "/login", "password="+testSecretValues["PAY_KEY"])

	// A stack with no layer has this variable empty.
	cmd := s.lambda.Command("ApiFunction")
	cmd.Env = append(cmd.Env, "CORDON_BROWSER_FUNCTION=")
	event := events.APIGatewayV2HTTPRequest{
		RawPath: "/v1/agents/portal", Body: string(run.JSON(definition)),
		Headers: map[string]string{"authorization": "Bearer " + s.api.key, "content-type": "application/json"},
	}
	event.RequestContext.DomainName, event.RequestContext.HTTP.Method = rig.Domain, http.MethodPut
	reply := decode[events.APIGatewayV2HTTPResponse](t, []byte(emulate(t, cmd, string(run.JSON(event)))))
	if body, _ := base64.StdEncoding.DecodeString(reply.Body); reply.StatusCode/100 != 4 || !strings.Contains(string(body), "BrowserLayerArn") {
		t.Errorf("with no layer, the push got %d %s", reply.StatusCode, body)
	}
}
