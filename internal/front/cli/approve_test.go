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

func TestABatchsAnswerCarriesTheDigestThatWasShown(t *testing.T) {
	answers := make(chan service.Answer, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var answer service.Answer
		_ = json.NewDecoder(r.Body).Decode(&answer)
		answers <- answer
		_, _ = w.Write([]byte("{}"))
	}))
	defer server.Close()
	api, err := client.New(server.URL, "key", server.Client().Transport)
	if err != nil {
		t.Fatal(err)
	}
	r := &run.Record{Batch: &run.BatchRecord{ID: "bat_1", Digest: "of-the-batch", Calls: []string{"t1c1", "t1c2"}}}
	for _, id := range r.Batch.Calls {
		r.Calls = append(r.Calls, run.CallRecord{ID: id, Status: run.CallWaiting, Verdict: &run.Verdict{}, Request: &run.RequestRecord{}})
	}

	// Each answer but the last could be meant in two ways, or names no call.
	const typed = "y\nall t1c2\nexcept\nnone t1c1\nexcept t1c1 t1c3\nall except T1C2,\nWhy\n"
	shown := printed(t, func(s *screen) {
		a := &app{stdin: bufio.NewReader(strings.NewReader(typed)), stderr: s}
		if decided, err := a.askWaiting(t.Context(), api, r); !decided || err != nil {
			t.Fatalf("got %t, %v", decided, err)
		}
	})
	want := `{"decision":"approve","reason":"Why","digest":"of-the-batch","except":["t1c2"]}`
	if got := string(run.JSON(<-answers)); got != want || !strings.Contains(shown, "of-the-batch") {
		t.Errorf("sent %s after showing:\n%s", got, shown)
	}
}
