package remotebrowser

import (
	"net/http"
	"testing"

	"github.com/cordon/cordon/internal/stack/cloud/cloudtest"
	"github.com/cordon/cordon/internal/tool/browser"
)

// Each service has one reply, so a second attempt fails the test.
func TestAVisitIsNeverSentTwice(t *testing.T) {
	crashed := cloudtest.OK(`{"errorType": "Sandbox.Timedout"}`)
	crashed.Header = http.Header{"X-Amz-Function-Error": {"Unhandled"}}
	for name, tc := range map[string]struct {
		reply         cloudtest.Reply
		lost, problem bool
	}{
		"answered":     {reply: cloudtest.OK(`{}`)},
		"throttled":    {reply: cloudtest.Reply{Status: http.StatusTooManyRequests, Body: `{"__type": "TooManyRequestsException"}`}, problem: true},
		"server error": {reply: cloudtest.Reply{Status: http.StatusInternalServerError}, lost: true},
		"crashed":      {reply: crashed, lost: true},
	} {
		report, err := New(cloudtest.Serve(t, tc.reply).Config, "browser")(t.Context(), browser.Visit{})
		if (err != nil) != tc.lost || (report.Problem != "") != tc.problem {
			t.Errorf("%s: problem %q, error %v", name, report.Problem, err)
		}
	}
}
