//go:build aws

package aws

import (
	"bytes"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/run"
	apiclient "github.com/cordon/cordon/internal/front/client"
	"github.com/cordon/cordon/internal/front/service"
)

func (s *stack) testFiles(t *testing.T) {
	large := bytes.Repeat([]byte("a,b\r\n"), 1<<20) // more than Lambda takes or returns
	u := decode[service.Upload](t, s.api.do(t, "POST", "/v1/uploads", service.NewUpload{Size: len(large), SHA256: run.Digest(large)}))
	link, err := url.Parse(u.URL)
	check(t, err)
	// Moto checks no signature, so this is all that shows what S3 would hold the PUT to.
	if signed := link.Query().Get("X-Amz-SignedHeaders"); u.NeedsKey || signed != "content-length;host;x-amz-checksum-sha256" {
		t.Errorf("the link signs %q, and has the headers %v", signed, u.Headers)
	}
	s.api.push(t, s.world.agent("files"))
	unsent := run.JSON(service.Options{Prompt: "Go.", Files: []service.NewFile{{Name: "a", Upload: u.ID}}})
	s.api.send(t, 4, "POST", "/v1/agents/files/runs", "application/json", unsent)

	files := []service.NewFile{{Name: "large é.csv", Data: large}}
	for _, name := range []string{"a/../b", "/a//b/", "100%25 ?#+", `"é"`} {
		files = append(files, service.NewFile{Name: name, Data: []byte(name)})
	}
	api, err := apiclient.New(s.api.url, s.api.key, nil)
	check(t, err)
	r, err := api.StartRun(t.Context(), service.NewRun{Name: "files", Options: service.Options{Prompt: "Go.", Files: files}})
	check(t, err)
	s.api.expect(t, r.ID, "succeeded:")
	for _, f := range files {
		if got, err := api.File(t.Context(), r.ID, f.Name); err != nil || !bytes.Equal(got, f.Data) {
			t.Errorf("%q came back as %d bytes: %v", f.Name, len(got), err)
		}
	}

	request, err := http.NewRequestWithContext(t.Context(), "GET", s.api.url+"/v1/runs/"+r.ID+"/files/"+url.PathEscape(files[0].Name), nil)
	check(t, err)
	request.Header.Set("Authorization", "Bearer "+s.api.key)
	redirect, err := http.DefaultTransport.RoundTrip(request)
	check(t, err)
	check(t, redirect.Body.Close())
	link, err = redirect.Location()
	check(t, err)
	if got := link.Query().Get("response-content-disposition"); !strings.HasPrefix(got, "attachment; filename*=utf-8''large") {
		t.Errorf("the bucket is told to answer with the disposition %q", got)
	}
}
