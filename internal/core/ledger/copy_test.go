package ledger

import (
	"bytes"
	"io"
	"testing"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/store/memory"
)

func TestCopyRefusesABlobThatChanged(t *testing.T) {
	l, data := &Ledger{Blobs: memory.New()}, []byte("as it was stored")
	v := run.Value{Size: len(data), SHA256: run.Digest(data), Blob: "values/a"}
	for _, stored := range [][]byte{data, bytes.ToUpper(data), data[:4]} {
		if err := l.Blobs.PutBlob(t.Context(), v.Blob, stored); err != nil {
			t.Fatal(err)
		}
		if err := l.Copy(t.Context(), io.Discard, v); (err == nil) != bytes.Equal(stored, data) {
			t.Errorf("%q: got %v", stored, err)
		}
	}
}
