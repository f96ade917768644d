package tool

import (
	"bytes"
	"io"
	"mime"
	"mime/multipart"
	"reflect"
	"strings"
	"testing"
)

func TestMultipartIsReadAsItWasWritten(t *testing.T) {
	parts := []Part{
		{Name: "a[b]", Data: []byte("one\r\n--" + usualBoundary + "\r\nContent-Disposition: form-data; name=\"c\"\r\n\r\ntwo")},
		{Name: "é", Filename: "résumé 100% (1).pdf", ContentType: "application/pdf", Data: []byte("\xff\x00\r\n")},
		{Name: "empty", Data: []byte{}},
	}
	body, contentType, err := EncodeMultipart(parts)
	if again, _, _ := EncodeMultipart(parts); err != nil || !bytes.Equal(body, again) {
		t.Fatalf("the body varies, or: %v", err)
	}
	if got, err := ParseMultipart(contentType, body); !reflect.DeepEqual(got, parts) {
		t.Errorf("got %q, %v", got, err)
	}
	_, params, _ := mime.ParseMediaType(contentType)
	reader := multipart.NewReader(bytes.NewReader(body), params["boundary"])
	for _, want := range parts {
		p, err := reader.NextPart()
		if err != nil {
			t.Fatal(err)
		}
		if data, _ := io.ReadAll(p); p.FormName() != want.Name || p.FileName() != want.Filename || !bytes.Equal(data, want.Data) {
			t.Errorf("Go reads %v and %q, want %q", p.Header, data, want)
		}
	}
}

func TestMultipartRefusesWhatServersReadDifferently(t *testing.T) {
	bad := []Part{
		{}, {Name: "_charset_"}, {Name: "a", Data: []byte{0xff}}, {Name: "a", ContentType: "text/plain; charset=utf-16"},
		{Name: "a", ContentType: "multipart/mixed"}, {Name: "a", ContentType: "application/x-www-form-urlencoded"}, {Name: "a", ContentType: "a/b\r\nX: y"},
	}
	for _, name := range []string{`a"`, `a\b`, "a\r", "a\n", "a\x00", "a\u202e", "a\xff", "a;b", " a", "a ", "a%22", "=?utf-8?q?a?=", "a filename=b", "Content-Type: a", strings.Repeat("a", 256)} {
		bad = append(bad, Part{Name: name}, Part{Name: "a", Filename: name})
	}
	for _, name := range []string{"../a", "/a", "..", ".", "C:a"} {
		bad = append(bad, Part{Name: "a", Filename: name})
	}
	for _, p := range bad {
		if _, _, err := EncodeMultipart([]Part{p}); err == nil {
			t.Errorf("%q was written", p)
		}
	}

	const (
		label = Multipart + "; boundary=XX"
		part  = "--XX\r\nContent-Disposition: form-data; name=\"a\"\r\n\r\n1\r\n"
		good  = part + "--XX--\r\n"
	)
	if _, err := ParseMultipart(label, []byte(strings.Repeat(part, MaxParts-1)+good)); err != nil {
		t.Fatal(err)
	}
	for _, label := range []string{Multipart, label + "; boundary=YY", label + ",YY", label + "; charset=utf-16", "multipart/mixed; boundary=XX"} {
		if _, err := ParseMultipart(label, []byte(good)); err == nil {
			t.Errorf("%s was read", label)
		}
	}
	with := func(from, to string) string { return strings.Replace(good, from, to, 1) }
	for name, body := range map[string]string{
		"preamble": "x\r\n" + good, "epilogue": good + good, "no start": good[len("--XX\r\n"):], "no end": part, "LF": strings.ReplaceAll(good, "\r", ""),
		"a part after LF":   with("1", "1\n"+part),
		"two names":         with(`"a"`, `"a"; name="b"`),
		"unquoted":          with(`"a"`, `a`),
		"escaped":           with(`"a"`, `"\a"`),
		"extended":          with(`"a"`, `"a"; filename*=utf-8''b`),
		"empty filename":    with(`"a"`, `"a"; filename=""`),
		"transfer encoding": with(`"a"`, "\"a\"\r\nContent-Transfer-Encoding: base64"),
		"too many":          strings.Repeat(part, MaxParts) + good,
	} {
		if parts, err := ParseMultipart(label, []byte(body)); err == nil {
			t.Errorf("%s: got %d parts", name, len(parts))
		}
	}
}
