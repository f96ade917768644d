package budget

import (
	"bytes"
	"io"
	"log/slog"
	"net/http"
	"time"
)

const readingTime = 2 * time.Minute

// Handler gives each request a lease on b. A reply is spooled until the lease has
// ended, so a client that does not read it holds no memory.
func (b *Budget) Handler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, end := Begin(b.In(r.Context()))
		defer end()
		held := &heldReply{ResponseWriter: w, spool: NewSpool(ctx)}
		defer held.spool.Close()
		next.ServeHTTP(held, r.WithContext(ctx))
		end()
		// The client's time to read starts now, however long the request waited.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(readingTime))
		if held.err == nil {
			_, held.err = io.Copy(w, held.spool.Reader())
		}
		if held.err == nil && held.stream != nil {
			held.err = held.stream(w)
		}
		if held.err != nil {
			if r.Context().Err() == nil {
				slog.ErrorContext(ctx, "reply cut short", "error", held.err)
			}
			panic(http.ErrAbortHandler) // or half a reply would pass for all of it
		}
	})
}

type heldReply struct {
	http.ResponseWriter
	spool  *Spool
	stream func(io.Writer) error
	err    error
}

func (h *heldReply) Write(p []byte) (n int, err error) {
	if h.err == nil {
		n, h.err = h.spool.Write(p)
	}
	return n, h.err
}

// Stream ends a reply with what write produces. Under Handler that happens as the
// client reads, uncounted, so write must take little memory. Elsewhere the reply
// is made first, and nothing is sent if there is an error.
func Stream(w http.ResponseWriter, write func(io.Writer) error) error {
	if held, ok := w.(*heldReply); ok {
		held.stream = write
		return nil
	}
	var whole bytes.Buffer
	err := write(&whole)
	if err == nil {
		_, _ = whole.WriteTo(w) // the reader has gone
	}
	return err
}
