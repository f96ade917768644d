package rules

import (
	"strings"
	"testing"
)

const asMultipart = "multipart/form-data; boundary=XX"

// multipartOf takes pairs of a name and a value. A name may go on to a filename.
func multipartOf(pairs ...string) (body string) {
	for i := 0; i < len(pairs); i += 2 {
		body += "--XX\r\nContent-Disposition: form-data; name=\"" + strings.Replace(pairs[i], "@", `"; filename="`, 1) + "\"\r\n\r\n" + pairs[i+1] + "\r\n"
	}
	return body + "--XX--\r\n"
}

func TestRulesSeeMultipartAsAForm(t *testing.T) {
	for _, tt := range []struct{ when, body, want string }{
		{"int(request.data.amount) == 5", multipartOf("amount", "5"), "true"},
		{"int(request.data.amount) == 5", multipartOf("amount", "5", "amount", "9"), "error"},
		{"int(request.data.amount) == 5", multipartOf("amount", "5", "Amount@a", "9"), "error"},
		{"int(request.data.amount) > 5", multipartOf("amount@a", "9"), "error"},
		{"request.data.mode == 'live'", multipartOf("mode@a", "live"), "error"},
		{"'transfer[destination]' in request.data", multipartOf("transfer[destination]", "x"), "true"},
		{"'transfer[destination]' in request.data", multipartOf("transfer.destination[0]", "x"), "error"},
		{"'transfer[destination]' in request.data", multipartOf("amount", "5"), "false"},
		{"request.data.f.size == 3 && request.data.f.filename == 'a' && request.data.f.media_type == '' && request.data.f.sha256.startsWith('ba7816bf')", multipartOf("f@a", "abc"), "true"},
		{"request.data.f.size < 2", multipartOf("f@a", "abc", "f[size]", "1"), "error"},
		{"request.data.values('f').map(f, f.size).sum() == 4", multipartOf("f@a", "abc", "f@b", "d"), "true"},
	} {
		got, _, err := evaluated(tt.when, Question{Request: inspect(t, request("POST", "/", asMultipart, tt.body))})
		if got != tt.want {
			t.Errorf("%s is %s (%v) for %q, want %s", tt.when, got, err, tt.body, tt.want)
		}
	}
}

func TestMultipartHidesNothingFromRules(t *testing.T) {
	for _, tt := range [][2]string{
		{asMultipart, multipartOf("_method", "DELETE")},
		{asMultipart, multipartOf("a", "1") + multipartOf("amount", "9")},
		{asMultipart, `{"amount":9}`},
		{"multipart/mixed; boundary=XX", multipartOf("_method", "DELETE")},
	} {
		if f, err := Inspect(request("POST", "/", tt[0], tt[1])); err == nil {
			t.Errorf("%q: got %+v, want an error", tt, f)
		}
	}
	inspect(t, request("POST", "/", "multipart/related; boundary=XX", "--XX\r\nContent-Type: text/plain\r\n\r\na\r\n--XX--"))
}

func TestEqualUploadsHaveOneFingerprint(t *testing.T) {
	of := func(boundary string, pairs ...string) string {
		respell := strings.NewReplacer("XX", boundary).Replace
		return inspect(t, request("POST", "/", respell(asMultipart), respell(multipartOf(pairs...)))).Fingerprint()
	}
	first := of("XX", "a", "1", "f@n", "x")
	if first != of("YY", "f@n", "x", "a", "1") || first == of("XX", "a", "1", "f@n", "y") {
		t.Error("the fingerprint does not go by the content alone")
	}
	if of("XX", "a", "1", "a", "2") != inspect(t, request("POST", "/", asForm, "a=1&a=2")).Fingerprint() {
		t.Error("it differs from the form with the same fields")
	}
}
