package console

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/cordon/cordon/internal/base/budget"
)

// contentPolicy lets a page use its own style and script, known by their
// hashes, and talk only to its own origin.
var contentPolicy = strings.Join([]string{
	"default-src 'none'", "style-src " + hashSource(style), "script-src " + hashSource(script),
	"img-src 'self' data:", "connect-src 'self'", "form-action 'self'", "base-uri 'none'", "frame-ancestors 'none'",
}, "; ")

func hashSource(content string) string {
	sum := sha256.Sum256([]byte(content))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

func isLink(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/approve/") }

func setHeaders(h http.Header, r *http.Request) {
	h.Set("Content-Security-Policy", contentPolicy)
	h.Set("X-Frame-Options", "DENY")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
	h.Set("X-Robots-Tag", "noindex, nofollow")

	// A link's URL is a credential. The console's URLs are not, and under
	// no-referrer its forms would carry no origin to check.
	h.Set("Referrer-Policy", "no-referrer")
	if strings.HasPrefix(r.URL.Path, "/console") {
		h.Set("Referrer-Policy", "same-origin")
	}
}

// withForm reads a POST's form, of up to limit bytes, for h. Nothing else reads a body.
func withForm(limit int, h handler) handler {
	return func(v *visit) error {
		if v.Method != http.MethodPost {
			return h(v)
		}
		body, err := []byte(nil), budget.ErrTooLarge
		if v.ContentLength <= int64(limit) {
			body, err = budget.ReadAll(v.Context(), v.Body, limit)
		}
		if v.Body = io.NopCloser(bytes.NewReader(body)); err == nil {
			err = cmp.Or(v.ParseForm(), v.ParseMultipartForm(int64(limit)))
		}
		if errors.Is(err, budget.ErrTooLarge) {
			return refusal(http.StatusRequestEntityTooLarge, "The form is over the limit of "+size(limit)+". Shorten it, or give large files with `cordon run --file`.")
		} else if err != nil && !errors.Is(err, http.ErrNotMultipart) {
			return refusal(http.StatusBadRequest, "The form could not be read: "+err.Error())
		}
		return h(v)
	}
}

var sameOrigin http.CrossOriginProtection

// fromOwnPage is true of a client that is no browser, too: it has no cookie
// that another site could borrow.
func (c *console) fromOwnPage(r *http.Request) bool {
	// Over plain HTTP, browsers send only Origin. A proxy may have changed Host, and
	// the link's own form sends "null". Another site would need the link's token,
	// and with the token it would need no browser.
	origin := r.Header.Get("Origin")
	ours := strings.HasPrefix(c.base(r)+"/", origin+"/") || origin == "null" && isLink(r)
	return sameOrigin.Check(r) == nil || ours && r.Header.Get("Sec-Fetch-Site") == ""
}

func (c *console) base(r *http.Request) string { return strings.TrimSuffix(c.baseURL(r), "/") }
