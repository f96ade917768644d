package console

import (
	"bytes"
	"io"
	"mime/multipart"
	"net/http"
	"path"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/front/service"
)

func TestTheFormTakesFiles(t *testing.T) {
	s := newStack(t)
	s.push("refunds", "", `{"method": "POST", "url": "/refunds"}`)
	p := s.signedIn(s.key("bot", service.RoleRun))
	start := func(data string, status int, phrase string) string {
		t.Helper()
		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		for name, value := range map[string]string{"agent": "refunds", "prompt": "Go.", "once": "1"} {
			s.must(form.WriteField(name, value))
		}
		file, err := form.CreateFormFile("files", "a.csv")
		s.must(err)
		_, _ = io.WriteString(file, data)
		s.must(form.Close())
		response, err := p.client.Post(origin+s.prefix+"/console/new", form.FormDataContentType(), &body)
		s.must(err)
		defer response.Body.Close()
		if page, _ := io.ReadAll(response.Body); response.StatusCode != status || !strings.Contains(string(page), phrase) {
			t.Fatalf("got %s, without %q", response.Status, phrase)
		}
		return path.Base(response.Request.URL.Path)
	}
	id := start("a\r\n", http.StatusOK, "a.csv")
	if got := p.get("/console/runs/" + id).follow("a.csv").source; got != "a\r\n" {
		t.Errorf("the file holds %q", got)
	}
	if start("a\r\n", http.StatusOK, "a.csv") != id || start("", http.StatusOK, "0 bytes") == id {
		t.Error("a form must start one run for each choice of files")
	}
	start(strings.Repeat("x", service.MaxDataBytes+1), http.StatusRequestEntityTooLarge, "Choose them again")
}

func TestEveryFilesLinkLeadsToIt(t *testing.T) {
	s := newStack(t)
	s.push("refunds", "", `{"method": "POST", "url": "/refunds"}`)
	var files []service.NewFile
	for _, name := range []string{"x/../y", "/a//b/", "100%25 ?#+", `"><b>é`} {
		files = append(files, service.NewFile{Name: name, Data: []byte(name)})
	}
	r := s.start(service.NewRun{Name: "refunds", Options: service.Options{Prompt: "Go.", Files: files}})
	page := s.signedIn(s.key("reader", service.RoleRead)).get("/console/runs/" + r.ID)
	for _, f := range files {
		if got := page.follow(f.Name); got.source != f.Name || !strings.HasPrefix(got.headers.Get("Content-Disposition"), "attachment;") {
			t.Errorf("%q gave %d %v", f.Name, got.status, got.headers)
		}
	}
	s.stranger().get("/console/runs/"+r.ID+"/files/x").want(http.StatusOK, "Sign in")
}
