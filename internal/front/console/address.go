package console

import (
	"net/http"
	"strings"
)

// The code and the templates write paths from the root, and they leave as
// relative ones. So the pages work under whatever prefix a proxy adds.

// root is the way from the request's page to the stack's root.
func (v *visit) root() string {
	return "./" + strings.Repeat("../", max(strings.Count(v.URL.EscapedPath(), "/")-1, 0))
}

func (v *visit) redirect(path string) error {
	v.w.Header().Set("Location", v.root()+strings.TrimPrefix(path, "/"))
	v.w.WriteHeader(http.StatusSeeOther)
	return nil
}

// relativeLinks changes only a template's own attributes: in any other text,
// the quote is escaped.
func (v *visit) relativeLinks(html string) string {
	root := v.root()
	return strings.NewReplacer(`href="/`, `href="`+root, `action="/`, `action="`+root, `src="/`, `src="`+root).Replace(html)
}
