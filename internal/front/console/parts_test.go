package console

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/apicall"
)

var uploaded = "<script>1</script>" + strings.Repeat("x", 20<<10)

func upload(filename string) string {
	return `{"method":"POST","multipart":{"title":"Q3","file":{"from":"a","filename":"` + filename + `"}}}`
}

// newUploadStack gives every artifact the same bytes.
func newUploadStack(t *testing.T) *stack {
	s := newStack(t)
	for name, kind := range s.service.Kinds {
		kind.Prepare = func(call tool.Input) (tool.Request, error) {
			call.Artifact = func(string) (tool.Artifact, error) {
				return tool.Artifact{MediaType: "text/html", Data: []byte(uploaded)}, nil
			}
			return apicall.Prepare(call)
		}
		s.service.Kinds[name] = kind
	}
	return s
}

func wantAttachment(t *testing.T, got *shown, disposition string) {
	t.Helper()
	h := got.headers
	if got.source != uploaded || h.Get("Content-Disposition") != disposition || h.Get("Content-Type") != "application/octet-stream" || h.Get("X-Content-Type-Options") != "nosniff" {
		t.Errorf("got %d bytes with %v", len(got.source), h)
	}
}

func TestAnApproverSeesAndDownloadsAnUpload(t *testing.T) {
	s := newUploadStack(t)
	w := s.pause("uploads", "", upload("é<b>.html"))
	signedIn := s.signedIn(adminKey)
	for _, shown := range []*shown{s.stranger().get(w.URL), signedIn.get("/console/approvals/" + w.ID), signedIn.get(runPath(w.run) + "/calls/t1c1/request")} {
		shown.want(http.StatusOK, "titleQ3", "é<b>.html", "<script>1</script>", "Only the first 2.0 KB of 20.0 KB").lacks("Look closely")
		wantAttachment(t, shown.follow("Download é<b>.html"), "attachment; filename*=utf-8''%C3%A9_b_.html")
	}
	s.stranger().get(w.URL + "?download=3").want(http.StatusNotFound)
	s.stranger().get(w.URL + "x?download=2").want(http.StatusNotFound)
	s.ahead.Store(int64(25 * time.Hour))
	s.stranger().get(w.URL + "?download=2").want(http.StatusGone)
}

func TestABodyFromAFileCanBeDownloaded(t *testing.T) {
	s := newUploadStack(t)
	w := s.pause("uploads", "", `{"method":"PUT","body_from":"a"}`)
	wantAttachment(t, s.stranger().get(w.URL).follow("Download the body"), "attachment; filename=t1c1-body")
}

func TestABatchShowsItsUploadsAsColumns(t *testing.T) {
	s := newUploadStack(t)
	w := s.pause("uploads", "", upload("a.html"), upload("b.html"))
	s.stranger().get(s.record(w.run).Batch.URL).want(http.StatusOK, "part.file filename", `"a.html"`, `"b.html"`, "part.file bytes", "20498", "part.file start", "not whole")
}
