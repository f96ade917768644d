package loop

import (
	"bytes"
	"fmt"
	"mime"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
)

const startRoute = "POST /v1/agents/refunds/runs"

func withFiles(files ...service.NewFile) string {
	return string(run.JSON(service.Options{Prompt: "Go.", Files: files}))
}

func given(name, data string) service.NewFile { return service.NewFile{Name: name, Data: []byte(data)} }

func uploaded(name, id string) service.NewFile { return service.NewFile{Name: name, Upload: id} }

func uploadOf(size int, data string) string {
	return string(run.JSON(service.NewUpload{Size: size, SHA256: run.Digest([]byte(data))}))
}

func (c *client) newUpload(key, data string) string {
	c.Helper()
	return decoded[service.Upload](c.world, c.do(201, key, "POST /v1/uploads", uploadOf(len(data), data))).ID
}

func (c *client) upload(key, data string) string {
	c.Helper()
	id := c.newUpload(key, data)
	c.do(204, key, "PUT /v1/uploads/"+id, data)
	return id
}

func (c *client) refuses(status int, key, target, body, why string) {
	c.Helper()
	c.expectIn(string(c.do(status, key, target, body)), why)
}

func TestASpreadsheetIsReadAsTextAndSentAsItIs(t *testing.T) {
	for name, data := range map[string]string{"plain": "n\r\né", "marked": "\ufeffn\r\né", "UTF-16": "\xff\xfen\x00\r\x00\n\x00\xe9\x00"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.says(calls(javascript(`artifacts["a.csv"]`, "a.csv"), call("payments", `{"method":"PUT","url":"/csv","body_from":"a.csv"}`)), done)
			w.push(ungated)
			r := w.startAs(admin, service.Options{Files: []service.NewFile{given("a.csv", data)}})
			w.expect(r, run.Succeeded, run.CallSucceeded, run.CallSucceeded)
			w.expectIn(string(r.Calls[0].Result), `"n\r\né"`)
			w.expectSent("PUT /v1/csv " + data)
			w.expectIn(w.model.Requests()[0].Prompt, `"text":"n\r\né"`, run.Digest([]byte(data)), `"artifacts": ["a.csv"]`, `"body_from": "a.csv"`)
		})
	}
}

func TestTheModelSeesABoundedPartOfFiles(t *testing.T) {
	w := newWorld(t)
	w.says(done)
	w.push()
	files, size := []service.NewFile{given("old.csv", "caf\xe9"), given("raw", "\x00\xff")}, 6
	for len(files) < service.MaxFiles {
		files, size = append(files, given(fmt.Sprint(len(files), ".txt"), strings.Repeat("x", run.MaxInline))), size+run.MaxInline
	}
	r := w.startAs(admin, service.Options{Files: files})
	prompt := w.model.Requests()[0].Prompt
	w.expectIn(prompt, "\"sample\":\"caf\uFFFD\",\"note\":\"Not UTF-8", `"note":"Not text."`, `x…"`)
	head, err := w.service.Ledger.Run(t.Context(), r.ID)
	if w.check(err); len(prompt) > 128<<10 || head.Stored != size {
		t.Errorf("the prompt has %d bytes, and the run has stored %d of %d", len(prompt), head.Stored, size)
	}
}

func TestBadFilesStartNothing(t *testing.T) {
	c := newClient(newWorld(t))
	c.push()
	for why, body := range map[string]string{
		"two files are named":  withFiles(given("a", "1"), given("a", "2")),
		"no control character": withFiles(given("a\r\nb", "1")),
		"like a call's id":     withFiles(given("t1c1", "1")),
		"must have one of":     withFiles(service.NewFile{Name: "a"}),
		"give the id":          withFiles(uploaded("a", "../values")),
		"over the limit of 32": withFiles(make([]service.NewFile, service.MaxFiles+1)...),
		"not base64":           `{"prompt": "Go.", "files": [{"name": "a", "data": "a,b"}]}`,
		"unknown field":        `{"prompt": "Go.", "files": [{"name": "a", "data": "", "path": "b"}]}`,
	} {
		c.refuses(400, adminKey, startRoute, body, why)
	}
	c.refuses(413, adminKey, startRoute, withFiles(given("a", strings.Repeat("x", service.MaxDataBytes)), given("b", "x")), "/v1/uploads")
	c.refuses(413, adminKey, "POST /v1/uploads", uploadOf(service.MaxFileBytes+1, ""), "32 MB")
	c.refuses(400, adminKey, "POST /v1/uploads", uploadOf(-1, ""), "length in bytes")
	c.refuses(400, adminKey, "POST /v1/uploads", `{"size": 1, "sha256": "ab"}`, "64 hexadecimal")
	c.expectIn(string(c.do(200, adminKey, "GET /v1/runs", "")), `"items":[]`)
}

func TestAnUploadIsItsKeysAndIsChecked(t *testing.T) {
	c := newClient(newWorld(t))
	c.says(done)
	c.push()
	mine, other := c.newKey("mine", service.RoleRun), c.newKey("other", service.RoleRun)
	id := c.newUpload(mine, "right")
	start := withFiles(uploaded("a", id))
	c.refuses(400, mine, startRoute, start, "no bytes yet")
	c.refuses(404, other, "PUT /v1/uploads/"+id, "right", "has no upload")
	for _, wrong := range []string{"wrong", "right!", "r"} {
		c.refuses(400, mine, "PUT /v1/uploads/"+id, wrong, "is not the 5 bytes")
		c.check(c.store.PutBlob(t.Context(), "uploads/"+id, []byte(wrong))) // as a bucket that checks nothing would
		c.refuses(400, mine, startRoute, start, "is not the 5 bytes")
	}
	c.do(204, mine, "PUT /v1/uploads/"+id, "right")
	c.refuses(404, other, startRoute, start, "has no upload")
	c.startRun(mine, start)
	c.refuses(404, mine, startRoute, start, "serves one run")

	id = c.upload(mine, "right")
	c.do(204, adminKey, "DELETE /v1/keys/mine", "")
	c.refuses(404, c.newKey("mine", service.RoleRun), startRoute, withFiles(uploaded("a", id)), "has no upload")
}

func TestUnusedUploadsAreBoundedAndExpire(t *testing.T) {
	c := newClient(newWorld(t))
	c.push()
	id := c.upload(adminKey, "never taken")
	for range 31 {
		c.do(201, adminKey, "POST /v1/uploads", uploadOf(service.MaxFileBytes, ""))
	}
	c.refuses(409, adminKey, "POST /v1/uploads", uploadOf(service.MaxFileBytes, ""), "no run has taken")
	c.pass(time.Hour)
	c.refuses(404, adminKey, startRoute, withFiles(uploaded("a", id)), "lasts an hour")
	c.do(201, adminKey, "POST /v1/uploads", uploadOf(service.MaxFileBytes, ""))
	if stored := c.store.Contents(); bytes.Contains(stored, []byte("never taken")) || bytes.Contains(stored, []byte(id)) {
		t.Error("an expired upload is still stored")
	}
}

func TestAnIdempotencyKeyCoversFiles(t *testing.T) {
	c := newClient(newWorld(t))
	c.says(done)
	c.push()
	first := withFiles(uploaded("a", c.upload(adminKey, "1")))
	r := c.startRun(adminKey, first, "Idempotency-Key", "k")
	for _, again := range []string{first, withFiles(uploaded("a", c.upload(adminKey, "1"))), withFiles(given("a", "1"))} {
		c.expectIn(c.startRun(adminKey, again, "Idempotency-Key", "k").ID, r.ID)
	}
	for _, changed := range []string{withFiles(), withFiles(given("a", "2")), withFiles(given("b", "1")), withFiles(uploaded("a", c.upload(adminKey, "2")))} {
		c.do(409, adminKey, startRoute, changed, "Idempotency-Key", "k")
	}
}

func TestAFileIsAlwaysAnAttachment(t *testing.T) {
	c := newClient(newWorld(t))
	c.says(done)
	c.push()
	names := map[string]string{"a.html": "a.html", "../../.rc": "_.._.._.rc", "/": "_", `5% "x"; y\z`: "5_ _x_; y_z", "ré\u202egpj.exe": "ré_gpj.exe"}
	var files []service.NewFile
	for name := range names {
		files = append(files, given(name, "<script>"+name))
	}
	path := "GET /v1/runs/" + c.startRun(adminKey, withFiles(files...)).ID + "/files/"
	for name, want := range names {
		reply := c.raw(adminKey, path+url.PathEscape(name), "")
		h := reply.Header()
		kind, parameters, _ := mime.ParseMediaType(h.Get("Content-Disposition"))
		if reply.Body.String() != "<script>"+name || kind != "attachment" || parameters["filename"] != want ||
			h.Get("Content-Type") != "application/octet-stream" || h.Get("X-Content-Type-Options") != "nosniff" {
			t.Errorf("%q gave %v %s", name, h, reply.Body)
		}
	}
	c.refuses(404, adminKey, path+"missing", "", "has no file")
	c.refuses(404, c.newKey("limited", service.RoleRead, "another"), path+"a.html", "", "there is no run")
}
