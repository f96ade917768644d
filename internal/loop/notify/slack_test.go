package notify

import (
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/tool"
)

func TestSlackDescribesAnUploadAndCountsWhatItLeavesOut(t *testing.T) {
	parts := []tool.Part{{Name: "file", Filename: "a.png", Data: []byte("\x89PNG" + strings.Repeat("x", 96))}}
	for range 11 {
		parts = append(parts, tool.Part{Name: "tag", Data: []byte("q3")})
	}
	body, contentType, err := tool.EncodeMultipart(parts)
	if err != nil {
		t.Fatal(err)
	}
	req := run.ShowRequest(tool.Request{Body: body, Headers: map[string]string{"Content-Type": contentType}}, false)
	got := strings.Join(partLines([]run.CallRecord{{Request: req}}, false), "\n")
	for _, want := range []string{`file: the file "a.png", 100 bytes, not text` + "\n89 50 4e 47", "78…", `tag = "q3"`, "… and 2 more"} {
		if !strings.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}
