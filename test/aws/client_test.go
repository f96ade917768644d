//go:build aws

package aws

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/run"
)

type object = map[string]any

// client speaks the HTTP API of either stack.
type client struct {
	url, key string
	states   func(t *testing.T, run string) []string // that a run has visited so far
}

// send fails the test unless the reply has the wanted class of status: 2 for 2xx.
func (c client) send(t *testing.T, class int, method, path, mediaType string, body []byte) []byte {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, c.url+path, bytes.NewReader(body))
	check(t, err)
	request.Header.Set("Content-Type", mediaType)
	if c.key != "" {
		request.Header.Set("Authorization", "Bearer "+c.key)
	}
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	check(t, err)
	if response.StatusCode/100 != class {
		t.Fatalf("%s %s: %s %.500s", method, path, response.Status, reply)
	}
	return reply
}

func (c client) do(t *testing.T, method, path string, body any) []byte {
	t.Helper()
	var encoded []byte
	if body != nil {
		var err error
		encoded, err = json.Marshal(body)
		check(t, err)
	}
	return c.send(t, 2, method, path, "application/json", encoded)
}

func (c client) setSecrets(t *testing.T) {
	for name, value := range testSecretValues {
		c.do(t, "PUT", "/v1/secrets/"+name, object{"value": value, "guest": name == "SALT"})
	}
}

func (c client) push(t *testing.T, definition object) {
	t.Helper()
	c.do(t, "PUT", fmt.Sprint("/v1/agents/", definition["name"]), definition)
}

// start pushes an agent and starts a run of it.
func (c client) start(t *testing.T, definition, request object) string {
	t.Helper()
	c.push(t, definition)
	if request == nil {
		request = object{"prompt": "Refund the duplicate charge."}
	}
	return decode[run.Record](t, c.do(t, "POST", fmt.Sprint("/v1/agents/", definition["name"], "/runs"), request)).ID
}

func (c client) get(t *testing.T, id string) run.Record {
	t.Helper()
	return decode[run.Record](t, c.do(t, "GET", "/v1/runs/"+id, nil))
}

// expect waits for the run to end, or to pause as wanted. It then checks the
// run's status followed by each call's.
func (c client) expect(t *testing.T, id, want string) (record run.Record) {
	t.Helper()
	var got string
	eventually(t, "the run is "+want, func() bool {
		record = decode[run.Record](t, c.do(t, "GET", "/v1/runs/"+id+"?wait=20", nil))
		got = string(record.Status) + ":"
		for _, call := range record.Calls {
			got += " " + string(call.Status)
		}
		return record.Status.Ended() || got == want
	})
	if got != want {
		t.Fatalf("the run is %q, want %q\n%.3000s", got, want, run.JSON(record))
	}
	// A decision that came sooner would spare the machine its wait, and so change its states.
	if record.Status == run.Paused {
		eventually(t, "the machine waits", func() bool { return strings.HasSuffix(c.path(t, id), "AwaitApproval") })
	}
	return record
}

func (c client) path(t *testing.T, id string) string { return strings.Join(c.states(t, id), " ") }

// wantPath checks the states of a run that has ended.
func (c client) wantPath(t *testing.T, id string, want ...string) {
	t.Helper()
	if got, want := c.path(t, id), strings.Join(want, " "); got != want {
		t.Errorf("the states are %s\nwant %s", got, want)
	}
}

func (c client) decide(t *testing.T, call run.CallRecord, decision object) {
	t.Helper()
	c.do(t, "POST", "/v1/approvals/"+call.Approval.ID, decision)
}
