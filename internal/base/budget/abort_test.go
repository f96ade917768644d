package budget

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestHalfAReplyDoesNotPassForAllOfIt(t *testing.T) {
	server := httptest.NewServer(New(1<<20, t.TempDir()).Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = Stream(w, func(w io.Writer) error {
			_, _ = w.Write(make([]byte, 64<<10))
			return errors.New("the rest is lost")
		})
	})))
	defer server.Close()
	resp, err := server.Client().Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if data, err := io.ReadAll(resp.Body); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %d bytes and %v", len(data), err)
	}
}
