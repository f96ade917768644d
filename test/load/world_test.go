//go:build load && linux

package load

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/cordon/cordon/test/binary"
)

// guest fills most of its 64 MB, holds it for a while, and says when.
const guest = `
const began = Date.now();
const held = Array.from({length: 56}, () => new Uint8Array(1 << 20).fill(1));
await new Promise((wake) => setTimeout(wake, 500));
"held " + began + " " + Date.now()`

// rows is 30 MB of a response, with escapes so that the scrubber has its full work.
var rows = sync.OnceValue(func() []byte {
	const row = `{"id": 1234567, "note": "a line\nand another", "link": "https://shop.example.com/a%20b?c=d&amp;e"},`
	return []byte(strings.Repeat(row, 30<<20/len(row)) + "null]}")
})

// world is the model and the shop. The prompt "VERB NAME" makes the model call
// one tool, and then answer with the result.
type world struct {
	*httptest.Server

	// firstTurn is called before each run's first reply.
	firstTurn func()

	mu       sync.Mutex
	requests map[string]int
}

func newWorld(t *testing.T, firstTurn func()) *world {
	w := &world{firstTurn: firstTurn, requests: map[string]int{}}
	mux := http.NewServeMux()
	mux.Handle("POST /v1/chat/completions", binary.Model(w.model))
	mux.HandleFunc("/shop/{name}", func(rw http.ResponseWriter, r *http.Request) {
		w.mu.Lock()
		w.requests[r.Method+" "+r.PathValue("name")]++
		w.mu.Unlock()
		rw.Header().Set("Content-Type", "application/json")
		if name := r.PathValue("name"); strings.HasPrefix(name, "large") {
			_, _ = fmt.Fprintf(rw, `{"name": %q, "rows": [`, name)
			_, _ = rw.Write(rows())
		} else {
			_, _ = fmt.Fprintf(rw, `{"name": %q}`, name)
		}
	})
	w.Server = httptest.NewServer(mux)
	t.Cleanup(w.Close)
	return w
}

func (w *world) model(prompt string, turn int) []binary.Call {
	if turn > 1 {
		return nil
	}
	w.firstTurn()
	if verb, name, _ := strings.Cut(prompt, " "); verb != "CODE" {
		return []binary.Call{binary.Request(verb, name)}
	}
	return []binary.Call{{Tool: "code_execution", Arguments: fmt.Sprintf(`{"language": "javascript", "code": %q}`, guest)}}
}

// expectOnce checks that the shop got n requests with the method, all different.
func (w *world) expectOnce(t *testing.T, method string, n int) {
	t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	got := 0
	for request, times := range w.requests {
		if times > 1 {
			t.Errorf("the shop got %s %d times", request, times)
		}
		if strings.HasPrefix(request, method) {
			got++
		}
	}
	if got != n {
		t.Errorf("the shop got %d %s requests, want %d", got, method, n)
	}
}
