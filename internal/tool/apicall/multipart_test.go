package apicall

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/tool"
)

func TestMultipart(t *testing.T) {
	for arguments, want := range map[string]string{
		`"multipart":{"z":1.50,"f":{"from":"t1c1","filename":"a.csv"},"no":null,"a":["x",true]}`: `[{"z" "" "" "1.50"} {"f" "a.csv" "text/csv" "a,b\n"} {"a" "" "" "x"} {"a" "" "" "true"}]`,

		`"body":{},"multipart":{"f":[{"from":"t1c1"},{"from":"t1c1","filename":null}]}`: `[{"f" "t1c1" "text/csv" "a,b\n"} {"f" "t1c1" "text/csv" "a,b\n"}]`,
		`"multipart":{"u":[{"n":1,"f":{"from":"t1c1"}}]}`:                               `[{"u[0][n]" "" "" "1"} {"u[0][f]" "t1c1" "text/csv" "a,b\n"}]`,

		`"multipart":{"f":{"from":"t9c9"}}`:                   "no call t9c9",
		`"multipart":{"f":{"from":"t1c1","to":"b"}}`:          "write a file as",
		`"multipart":{"f":{"filename":"a"}}`:                  "write a file as",
		`"multipart":{"f":{"from":"t1c1","filename":"../a"}}`: "is a path",
		`"multipart":{"a":1},"form":{"a":1}`:                  "only one of",

		`"multipart":{"a":[` + strings.Repeat("1,", tool.MaxParts) + `1]}`: "send fewer",
	} {
		req, err := attempt(t, payments, `{"method":"POST",`+arguments+`}`)
		parts, _ := tool.ParseMultipart(req.Headers["Content-Type"], req.Body)
		if got := fmt.Sprintf("%q %v", parts, err); !strings.Contains(got, want) {
			t.Errorf("%.100s: got %.200s, want %s", arguments, got, want)
		}
	}
}

func TestMultipartUnderTheOperatorsContentType(t *testing.T) {
	spec := payments
	spec.Headers = map[string]string{"content-type": tool.Multipart}
	req, err := attempt(t, spec, `{"method":"POST","body":{"a":1}}`)
	if parts, _ := tool.ParseMultipart(req.Headers["Content-Type"], req.Body); len(parts) != 1 {
		t.Errorf("got %s, %v", line(req), err)
	}
	spec.Headers["content-type"] = "application/json"
	if req, err := attempt(t, spec, `{"method":"POST","multipart":{"a":1}}`); err == nil {
		t.Errorf("got %s", line(req))
	}
}
