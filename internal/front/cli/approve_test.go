package cli

import (
	"bufio"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/client"
	"github.com/cordon/cordon/internal/front/service"
)

func TestADecisionCarriesTheDigestThatWasShown(t *testing.T) {
	answers := make(chan service.Answer, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var answer service.Answer
		if json.NewDecoder(r.Body).Decode(&answer) == nil {
			answers <- answer
		}
		_, _ = w.Write(run.JSON(service.Question{
			ApprovalRecord: run.ApprovalRecord{ID: "apr_1", Digest: "of-the-whole"}, Verdict: &run.Verdict{},
			Request: &run.RequestRecord{Method: "POST", Body: run.JSON("all of the body")},
		}))
	}))
	defer server.Close()
	api, err := client.New(server.URL, "key", server.Client().Transport)
	if err != nil {
		t.Fatal(err)
	}
	r := &run.Record{Calls: []run.CallRecord{{Status: run.CallWaiting, Approval: &run.ApprovalRecord{ID: "apr_1", Digest: "stale"}}}}

	shown := printed(t, func(s *screen) {
		a := &app{stdin: bufio.NewReader(strings.NewReader("y\n")), stderr: s}
		if decided, err := a.askApproval(t.Context(), api, r); !decided || err != nil {
			t.Fatalf("got %t, %v", decided, err)
		}
	})
	if answer := <-answers; answer.Decision != run.Approve || answer.Digest != "of-the-whole" {
		t.Errorf("sent %+v", answer)
	}
	if !strings.Contains(shown, "all of the body") || !strings.Contains(shown, "of-the-whole") {
		t.Errorf("showed:\n%s", shown)
	}
}
