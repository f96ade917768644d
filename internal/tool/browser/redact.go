package browser

import (
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/secret"
)

// These keep a Report under Lambda's 6 MB, even if JSON spells every byte of
// the text as six, and keep the lists small enough for a model.
const (
	maxTextBytes  = 512 << 10
	maxListBytes  = 12 << 10
	maxLabelBytes = 300
	maxURLBytes   = 2 << 10
	maxOptions    = 50
)

// CutMark ends a text that was cut short, here or in page.js. It is no plain
// ellipsis, with which many labels end.
const CutMark = "…\uFFFC"

func cut(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return text.Cut(s, limit) + "\uFFFC"
}

// Redact removes the secrets from the report. If the page shows one, the
// screenshot goes too.
func (r *Report) Redact(secrets []string) {
	pattern := spellings(secrets)
	if pattern == nil {
		return
	}
	shown := false
	r.eachString(func(s *string, onScreen bool) {
		if pattern.MatchString(*s) {
			*s = pattern.ReplaceAllLiteralString(*s, secret.Redacted)
			shown = shown || onScreen
		}
	})
	if shown && r.Screenshot != nil {
		r.Screenshot = nil
		r.Page.Notes = append(r.Page.Notes, "No screenshot was kept, because the page shows a secret.")
	}
}

// scrubCutEnds drops the end of each text that the browser cut short. The
// browser has only the secrets that it types, so a cut may have split another,
// and half a secret cannot be recognised. To look for one would tell the model
// which of its guesses begin a secret.
func (r *Report) scrubCutEnds(vault *secret.Vault, hasSecrets bool) {
	margin := vault.Longest() * 3 / 2 // the longest form is hex, and percent-encoding is half as long again
	r.eachString(func(s *string, onScreen bool) {
		if !strings.HasSuffix(*s, CutMark) {
			return
		}
		*s = vault.ScrubString(strings.TrimSuffix(*s, CutMark))
		*s = strings.ToValidUTF8((*s)[:max(0, len(*s)-margin)], "") + "…"
		if onScreen && hasSecrets && r.Screenshot != nil {
			r.Screenshot = nil
			r.Page.Notes = append(r.Page.Notes, "No screenshot was kept, because the page shows more than was checked for secrets.")
		}
	})
}

// spellings matches the secrets as a page may show them: in any case, with
// other white space, or inside a URL.
func spellings(secrets []string) *regexp.Regexp {
	var forms []string
	for _, value := range secrets {
		var quoted []string
		for _, r := range strings.Join(strings.Fields(strings.ToValidUTF8(value, "\uFFFD")), " ") {
			if unicode.IsSpace(r) {
				quoted = append(quoted, `(?:[\s\pZ+]|%20)+`)
			} else {
				quoted = append(quoted, `(?:`+regexp.QuoteMeta(string(r))+`|`+regexp.QuoteMeta(url.QueryEscape(string(r)))+`)`)
			}
		}
		if len(quoted) > 0 {
			forms = append(forms, strings.Join(quoted, ""))
		}
	}
	if len(forms) == 0 {
		return nil
	}
	pattern := regexp.MustCompile(`(?i)` + strings.Join(forms, "|"))
	pattern.Longest()
	return pattern
}

func (r *Report) eachString(visit func(s *string, onScreen bool)) {
	all := func(onScreen bool, list ...*string) {
		for _, s := range list {
			visit(s, onScreen)
		}
	}
	all(false, &r.Problem, &r.Unanswered)
	for i := range r.Redirects {
		all(false, &r.Redirects[i])
	}
	for _, list := range [][]Exchange{r.Sent, r.Blocked} {
		for i := range list {
			all(false, &list[i].Method, &list[i].URL, &list[i].Reason)
		}
	}
	p := r.Page
	if p == nil {
		return
	}
	all(false, &p.URL, &p.Title)
	all(true, &p.Text)
	for i := range p.Dialogs {
		all(false, &p.Dialogs[i])
	}
	for i := range p.Links {
		all(false, &p.Links[i].Text, &p.Links[i].URL)
	}
	for i := range p.Fields {
		f := &p.Fields[i]
		all(false, &f.Selector, &f.Type, &f.Name)
		all(true, &f.Label, &f.Value, &f.Error)
		for j := range f.Options {
			all(true, &f.Options[j])
		}
	}
}

// Trim cuts the report to size, and notes what it left out. Redact comes
// first, so that no cut leaves half a secret.
func (r *Report) Trim() {
	whole := ""
	if r.Page != nil {
		whole = r.Page.Text
	}
	r.eachString(func(s *string, _ bool) { *s = cut(*s, maxURLBytes) })
	r.Sent, r.Blocked = fit(r.Sent), fit(r.Blocked)
	p := r.Page
	if p == nil {
		return
	}
	if p.Text = cut(whole, maxTextBytes); len(whole) > maxTextBytes {
		p.Notes = append(p.Notes, fmt.Sprintf("The text was cut at %d KB.", maxTextBytes>>10))
	}
	for i := range p.Fields {
		f := &p.Fields[i]
		f.Label, f.Value = cut(f.Label, maxLabelBytes), cut(f.Value, maxLabelBytes)
		if len(f.Options) > maxOptions {
			f.Options = append(f.Options[:maxOptions], fmt.Sprintf("(and %d more)", len(f.Options)-maxOptions))
		}
	}
	for i := range p.Links {
		p.Links[i].Text = cut(p.Links[i].Text, maxLabelBytes)
	}
	fields, links := fit(p.Fields), fit(p.Links)
	if len(fields) < len(p.Fields) || len(links) < len(p.Links) {
		p.Notes = append(p.Notes, fmt.Sprintf("Only the first %d fields and %d links are listed.", len(fields), len(links)))
	}
	p.Fields, p.Links, p.Dialogs = fields, links, fit(p.Dialogs)
}

// fit returns as much of the list's start as fits in maxListBytes of JSON.
func fit[T any](list []T) []T {
	size := 0
	end := slices.IndexFunc(list, func(item T) bool {
		encoded, _ := json.Marshal(item) // plain structs always encode
		size += len(encoded)
		return size > maxListBytes
	})
	if end < 0 {
		return list
	}
	return list[:end]
}
