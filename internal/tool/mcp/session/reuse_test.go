package session

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/tool"
)

func TestOnlyAHarmlessCallReusesAConnection(t *testing.T) {
	for _, c := range []struct {
		name, operation string
		approved        bool
		calls           int
	}{{"write", "write", false, 1}, {"approved read", "read", true, 1}, {"read", "read", false, 2}} {
		t.Run(c.name, func(t *testing.T) {
			f := newFakeServer(t, plain("read"), plain("write"))
			var peers sync.Map
			f.onCall = func(w http.ResponseWriter, r *http.Request, m message) {
				if _, reused := peers.Load(r.RemoteAddr); reused {
					panic(http.ErrAbortHandler)
				}
				respond(w, m, "result", `{"content":[]}`)
			}
			front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				f.ServeHTTP(w, r)
				peers.Store(r.RemoteAddr, true)
			}))
			defer front.Close()
			e := newEntry(t, front.URL)
			e.spec.ReadOnly, e.network.Pool = []string{"read"}, new(egress.Pool)
			defer e.network.Pool.Close()
			req, err := e.push().prepare(c.operation, "{}")
			if err != nil {
				t.Fatal(err)
			}
			env := e.env()
			env.Approved = c.approved
			wantOutcome(t, Send(t.Context(), e.spec, e.definition(c.operation), req, env), tool.Succeeded, "")
			if n := len(f.received("tools/call")); n != c.calls {
				t.Errorf("%d calls", n)
			}
		})
	}
}
