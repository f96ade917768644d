package console

import (
	"html/template"
	"mime"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/tool"
)

const (
	// fileStart is enough of a file to tell what it is.
	fileStart = 2 << 10

	// maxPartsText is shared by a body's parts. Spelling out hidden characters can make it 30 times as large.
	maxPartsText = 48 << 10
)

// partView is a field or a file of a multipart body.
type partView struct {
	run.PartRecord
	Number int
	HTML   template.HTML
}

// viewParts also reports whether a field has hidden characters. A file's are
// marked without a warning, since many files end their lines in one.
func viewParts(parts []tool.Part) (views []partView, hidden bool) {
	for i, p := range parts {
		limit := maxPartsText / len(parts)
		if p.Filename != "" {
			limit = min(limit, fileStart)
		} else {
			hidden = hidden || strings.ContainsFunc(string(p.Data), text.Hidden)
		}
		shown := run.ShowPart(p, limit)
		views = append(views, partView{shown, i + 1, show(shown.Start)})
	}
	return views, hidden
}

// wantsDownload reports whether a visit to a request's page asks for bytes in
// its place. So whoever may see the page may download, and nobody else.
func (v *visit) wantsDownload() bool {
	return v.Method != http.MethodPost && v.URL.Query().Has("download")
}

var unsafeInFilename = regexp.MustCompile(`^[.-]|[^\pL\pN ._()+-]`)

// download sends a request's body, or one part of it. The model chose the bytes,
// so they never go under a type that a browser would open.
func (v *visit) download(call string, req *run.RequestRecord) error {
	if req == nil {
		return refusal(http.StatusGone, "This link has expired. Sign in and open the run to download from its request.")
	}
	data, err := req.WholeBody()
	if err != nil {
		return err
	}
	name := call + "-body"
	if which := v.URL.Query().Get("download"); which != "body" {
		parts, _ := tool.ParseMultipart(req.Headers["Content-Type"], data) // any other body has none
		n, _ := strconv.Atoi(which)
		if n < 1 || n > len(parts) {
			return refusal(http.StatusNotFound, "The request has no such part. Its page has a link to each.")
		}
		if data, name = parts[n-1].Data, parts[n-1].Filename; name == "" {
			name = call + "-part-" + strconv.Itoa(n) + ".txt"
		}
	}
	h := v.w.Header()
	h.Set("Content-Type", "application/octet-stream")
	h.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": unsafeInFilename.ReplaceAllString(name, "_")}))
	h.Set("Content-Length", strconv.Itoa(len(data)))
	_, _ = v.w.Write(data) // the reader has gone
	return nil
}
