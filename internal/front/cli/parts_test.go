package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/tool"
)

func TestAnUploadIsShownWithWhatIsLeftOut(t *testing.T) {
	body, contentType, err := tool.EncodeMultipart([]tool.Part{
		{Name: "note", Data: []byte("\x1b[2J\nPart 2")},
		{Name: "file", Filename: "a.csv", Data: []byte(strings.Repeat("x", run.MaxInline))},
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, whole := range []bool{true, false} {
		file, err := os.Create(filepath.Join(t.TempDir(), "out"))
		if err != nil {
			t.Fatal(err)
		}
		req := run.ShowRequest(tool.Request{Body: body, Headers: map[string]string{"Content-Type": contentType}}, whole)
		printRequest(newScreen(file), "run_1", run.CallRecord{ID: "t1c1", Request: req})
		_ = file.Close()
		got, _ := os.ReadFile(file.Name())
		for _, want := range []string{"│ <U+001B>[2J", "│ Part 2\n", `the file "a.csv", 16384 bytes`, "│ xxx", "Not shown: ", "cordon show run_1 t1c1 --part 2 -o FILE"} {
			if !strings.Contains(string(got), want) {
				t.Errorf("%s lacks %q", got, want)
			}
		}
	}
}
