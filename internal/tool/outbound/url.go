package outbound

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/tool"
)

// location is a URL in its one spelling, so that a rule about a host or a path
// cannot be passed by writing them another way.
type location struct {
	origin string // lower case, with no default port; empty if relative
	path   string // escaped
	query  []Field
}

var hasScheme = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*://`)

// parse reads an absolute URL, or a path with its query. Its errors do not
// quote the URL, which may be a secret.
func parse(raw string) (loc location, err error) {
	raw = strings.TrimSpace(raw)
	if strings.Contains(raw, "#") {
		return location{}, errors.New("the URL has a #: remove the fragment, or write %23 for the character")
	}
	path, query, _ := strings.Cut(raw, "?")
	if scheme := hasScheme.FindString(path); scheme != "" {
		host, _, _ := strings.Cut(path[len(scheme):], "/")
		if loc.origin, err = parseOrigin(scheme + host); err != nil {
			return location{}, err
		}
		path = path[len(scheme)+len(host):]
	}
	if loc.path, err = canonicalPath(path); err != nil {
		return location{}, err
	}
	loc.query, err = parseQuery(query)
	return loc, err
}

func parseOrigin(raw string) (string, error) {
	u, err := url.Parse(raw)
	if err != nil {
		return "", refuse("host", "refused a URL whose host or port is malformed: write https://host/path")
	}
	// Only the URL's form is judged here. Its address is checked with the caller's policy.
	var refusal *egress.Refusal
	err = egress.Policy{Hosts: []string{egress.HostOf(u)}}.CheckURL(u)
	if errors.As(err, &refusal) && slices.Contains([]string{"scheme", "user-info", "host", "port"}, refusal.Rule) {
		return "", err
	}
	return originOf(u), nil
}

func originOf(u *url.URL) string {
	defaultPort := ":443"
	if u.Scheme == "http" {
		defaultPort = ":80"
	}
	return u.Scheme + "://" + strings.TrimSuffix(egress.HostOf(u), defaultPort)
}

// canonicalPath escapes exactly the bytes that need it. An escaped slash stays
// escaped. A semicolon becomes so, since some servers drop what follows one.
func canonicalPath(path string) (string, error) {
	if path != "" && path[0] != '/' {
		path = "/" + path
	}
	if err := checkPath(path); err != nil {
		return "", err
	}
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		plain, err := url.PathUnescape(segment)
		if err != nil {
			return "", err
		}
		segments[i] = escape(plain, "!$&'()*,=:@")
	}
	return strings.Join(segments, "/"), nil
}

// Besides . and .., servers are known to climb on "..;x", ".. " and their
// full-width forms, and to read a backslash as a slash.
var climbs = regexp.MustCompile(`[/\x{ff0f}] *[.\x{ff0e}\x{2024}\x{2025}][. \x{ff0e}\x{2024}\x{2025}]*([/\x{ff0f};?#]|$)|//|\\`)

// checkPath refuses an escaped path that a server might resolve to somewhere
// above where it appears to be.
func checkPath(path string) error {
	plain, err := url.PathUnescape(path)
	if err != nil || !utf8.ValidString(plain) {
		return errors.New("the URL's path has a % that does not escape UTF-8: write %25 for the character")
	}
	for range tool.MaxDecodings {
		if strings.ContainsFunc(plain, unicode.IsControl) {
			return errors.New("the URL's path has a control character: remove it")
		}
		if climbs.MatchString(plain) {
			return refuse("path", `refused a path with ".", "..", "//" or a backslash in it: write the path in full, with single slashes`)
		}
		next := tool.UnescapeOnce(plain)
		if next == plain {
			return nil
		}
		plain = next
	}
	return refuse("path", "refused a path that is percent-encoded more than %d times: encode it once", tool.MaxDecodings)
}

func parseQuery(query string) ([]Field, error) {
	var fields []Field
	for pair := range strings.SplitSeq(query, "&") {
		if pair == "" {
			continue
		}
		rawName, rawValue, _ := strings.Cut(pair, "=")
		name, nameErr := url.QueryUnescape(rawName)
		value, valueErr := url.QueryUnescape(rawValue)
		if nameErr != nil || valueErr != nil {
			return nil, errors.New("the URL's query has a % that escapes nothing: write %25 for the character")
		}
		fields = append(fields, Field{name, value})
	}
	return fields, nil
}

// Escape percent-encodes all but letters, digits and -._~.
func Escape(s string) string { return escape(s, "") }

func escape(s, keep string) string {
	var b strings.Builder
	for _, c := range []byte(s) {
		alphanumeric := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
		if alphanumeric || strings.IndexByte("-._~", c) >= 0 || strings.IndexByte(keep, c) >= 0 {
			b.WriteByte(c)
		} else {
			fmt.Fprintf(&b, "%%%02X", c)
		}
	}
	return b.String()
}

func (l location) String() string {
	if len(l.query) == 0 {
		return l.origin + l.path
	}
	return l.origin + l.path + "?" + encodeQuery(l.query)
}

// host returns the entry of a host list that admits l.
func (l location) host() string {
	u, err := url.Parse(l.origin)
	if err != nil {
		return ""
	}
	return egress.HostOf(u)
}

// contains reports whether other is at or below l.
func (l location) contains(other location) bool {
	return l.origin != "" && l.origin == other.origin &&
		strings.HasPrefix(other.path+"/", strings.TrimSuffix(l.path, "/")+"/")
}

// holds is contains for a URL in any spelling, such as a redirect's.
func (l location) holds(u *url.URL) bool {
	path, err := canonicalPath(u.EscapedPath())
	return err == nil && l.contains(location{origin: originOf(u), path: path})
}

// join appends a checked path to l's own.
func (l location) join(path string) string {
	if path == "" || path == "/" {
		return l.path
	}
	return strings.TrimSuffix(l.path, "/") + path
}

// withQuery adds fields to l's own query, which they may repeat but not change.
func (l location) withQuery(fields []Field) ([]Field, error) {
	query := slices.Clone(l.query)
	for _, field := range fields {
		if slices.Contains(l.query, field) {
			continue
		}
		if slices.ContainsFunc(l.query, func(own Field) bool { return tool.SameField(field.Name, own.Name) }) {
			return nil, fmt.Errorf("the query parameter %.64q is set by the operator: leave it out", field.Name)
		}
		query = append(query, field)
	}
	return query, nil
}

func refuse(rule, format string, args ...any) error {
	return &egress.Refusal{Rule: rule, Message: fmt.Sprintf(format, args...)}
}
