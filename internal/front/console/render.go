package console

import (
	"bytes"
	"embed"
	"encoding/json"
	"errors"
	"html/template"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/front/service"
)

var (
	//go:embed assets/console.css
	styleFile string
	//go:embed assets/live.js
	scriptFile string
	//go:embed templates
	templateFiles embed.FS

	// A browser hashes them with Unix line ends, however they were checked out.
	style  = strings.ReplaceAll(styleFile, "\r\n", "\n")
	script = strings.ReplaceAll(scriptFile, "\r\n", "\n")
)

// How often a page looks for news.
const (
	whileWorking = time.Second
	whileWaiting = 4 * time.Second
)

// templates are parsed on first use, which spares every CLI command the cost.
var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"show": show, "fold": fold, "badge": badgeOf, "join": strings.Join,
		"span": span, "utc": utc, "size": size, "dollars": dollars, "thousands": thousands, "plural": plural,
		"milliseconds": milliseconds, "decider": decider, "segment": url.PathEscape,
		"cut":      func(s string) string { return text.Cut(s, 200) },
		"indented": func(data json.RawMessage) string { return indented(data) },
		"ago":      func(t time.Time) string { return ago(time.Since(t)) },
		"until":    func(t time.Time) string { return span(max(time.Until(t), time.Second)) },
	}).ParseFS(templateFiles, "templates/*.html"))
})

// page is what a handler wants shown.
type page struct {
	Template, Title, Tab string
	Data                 any

	// Every is how often the browser fetches the page again. It shows the new
	// one if Version differs, so that nobody's typing is lost for nothing.
	Every   time.Duration
	Version string
}

type tab struct{ Name, Path, Role string }

var (
	approvalsTab = tab{"Approvals", "/console/approvals", service.RoleApprove}
	runsTab      = tab{"Runs", "/console/runs", service.RoleRead}
	startTab     = tab{"New run", "/console/new", service.RoleRun}
)

func (c *console) render(v *visit, status int, p page) error {
	var content, whole bytes.Buffer
	if err := templates().ExecuteTemplate(&content, p.Template, p.Data); err != nil {
		return err
	}
	var tabs []tab
	for _, t := range []tab{approvalsTab, runsTab, startTab} {
		if v.caller.Has(t.Role) {
			tabs = append(tabs, t)
		}
	}
	// The content is a template's output, and the rest is embedded
	err := templates().ExecuteTemplate(&whole, "layout", map[string]any{
		"Title": text.Line(p.Title), "Tab": p.Tab, "Tabs": tabs, "Who": v.caller.Name, "Every": p.Every, "Version": p.Version,
		"Content": template.HTML(content.String()), "Style": template.CSS(style), "Script": template.JS(script),
	})
	if err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = io.WriteString(v.w, v.relativeLinks(whole.String())) // the reader has gone
	return nil
}

func statusOf(err error) int {
	if refused, ok := errors.AsType[*service.Error](err); ok {
		return refused.Status
	} else if err != nil {
		return http.StatusInternalServerError
	}
	return http.StatusOK
}

var firstWord = regexp.MustCompile(`^(the|this|there|that|a|an|run|key|call|decision) `)

// capitalised leaves alone a message that may open with a name.
func capitalised(message string) string {
	if firstWord.MatchString(message) {
		return strings.ToUpper(message[:1]) + message[1:]
	}
	return message
}

// sentence is a refusal as a page shows it.
func sentence(err error) string {
	if err == nil {
		return ""
	}
	return strings.TrimSuffix(capitalised(err.Error()), ".") + "."
}

func (c *console) showError(v *visit, err error) {
	status, message := statusOf(err), sentence(err)
	if status == http.StatusInternalServerError {
		// The pattern, since a link's path holds its token.
		slog.ErrorContext(v.Context(), "page failed", "route", v.Pattern, "error", err)
		message = "Something went wrong in Cordon, and its log says what. Load the page again to see where things stand."
	}
	title := http.StatusText(status)
	if c.render(v, status, page{Template: "error", Title: title, Data: map[string]string{"Title": title, "Message": message}}) != nil {
		http.Error(v.w, title, status)
	}
}

// folded is prose whose opening shows, and whose rest opens on demand.
type folded struct {
	ID            string
	Opening, HTML template.HTML
	Short, Whole  bool
}

func fold(id, prose string) folded {
	const shortLength, shortLines, maxBytes = 1200, 16, 256 << 10
	f := folded{ID: id, Short: utf8.RuneCountInString(prose) <= shortLength && strings.Count(prose, "\n") < shortLines}
	f.HTML, f.Whole = showWithin(prose, maxBytes)
	f.Opening = show(text.Cut(strings.Join(strings.Fields(text.Cut(prose, shortLength)), " "), shortLength/3))
	return f
}
