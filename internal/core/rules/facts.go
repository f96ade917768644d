package rules

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/netip"
	"net/url"
	"path"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/idna"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/tool"
)

// Facts is a prepared request as rules see it. Get it from [Inspect]; it does
// not survive a trip through JSON.
type Facts struct {
	Type      string
	Tool      string
	Operation string
	Effect    tool.Effect

	Method string // in upper case
	Host   string // in lower case, with no port and no final dot
	Port   int
	Path   string // decoded, but for %2F and %25

	// Query has a string for each key that is given once.
	Query map[string]any

	// Data is the body: parsed JSON with each number a json.Number, a form or
	// multipart in the shape of Query, or else a string. No body is an empty map.
	Data any
}

// repeated holds the values of a query or form key that is given more than once.
type repeated []any

func addField(fields map[string]any, key string, value any) {
	switch earlier := fields[key].(type) {
	case nil:
		fields[key] = value
	case repeated:
		fields[key] = append(earlier, value)
	default:
		fields[key] = repeated{earlier, value}
	}
}

// Inspect reads a request as its server will. An error means that servers
// could read it in more than one way, and makes the call invalid.
func Inspect(req tool.Request) (Facts, error) {
	f := Facts{Type: req.Type, Tool: req.Tool, Operation: req.Operation, Effect: req.Effect, Method: strings.ToUpper(req.Method)}
	u, err := url.Parse(req.URL)
	if err != nil {
		return Facts{}, fmt.Errorf("the URL cannot be read: %w", err)
	}
	if f.Host, f.Port, err = readHost(u); err != nil {
		return Facts{}, err
	}
	if f.Path, err = readPath(u); err != nil {
		return Facts{}, err
	}
	if f.Query, err = readForm("query", u.RawQuery); err != nil {
		return Facts{}, err
	}

	var contentType string
	for name, value := range req.Headers {
		switch strings.ToLower(name) {
		case "content-type":
			contentType = value
		case "content-encoding":
			return Facts{}, errors.New("rules cannot read a body with a Content-Encoding: send it without that header")
		case "x-http-method-override", "x-http-method", "x-method-override":
			return Facts{}, fmt.Errorf("the header %s hides the real method: use that method itself", name)
		}
	}
	if f.Data, err = readBody(contentType, req.Body); err != nil {
		return Facts{}, err
	}
	for _, fields := range []any{f.Query, f.Data} {
		named, _ := fields.(map[string]any)
		for name := range named {
			if tool.SameField(name, "_method") {
				return Facts{}, errors.New("the field _method hides the real method: use that method itself")
			}
		}
	}
	return f, nil
}

func readHost(u *url.URL) (host string, port int, err error) {
	host = u.Hostname()
	if addr, err := netip.ParseAddr(host); err == nil {
		host = addr.Unmap().String()
	} else if strings.ContainsFunc(host, func(r rune) bool { return r > unicode.MaxASCII }) {
		if host, err = idna.Lookup.ToASCII(host); err != nil {
			return "", 0, fmt.Errorf("the host %q is not a valid name", u.Hostname())
		}
	}
	usual := "443"
	if u.Scheme == "http" {
		usual = "80"
	}
	if port, err = strconv.Atoi(cmp.Or(u.Port(), usual)); err != nil {
		return "", 0, fmt.Errorf("the port %s is not a valid number", u.Port())
	}
	return strings.TrimRight(strings.ToLower(host), "."), port, nil
}

// readPath keeps an encoded slash encoded, since some servers take it for a
// separator and some for part of a name.
func readPath(u *url.URL) (string, error) {
	segments := strings.Split(cmp.Or(u.RawPath, u.EscapedPath(), "/"), "/")
	for i, segment := range segments {
		decoded, err := url.PathUnescape(segment)
		if err != nil {
			return "", fmt.Errorf("the path cannot be read: %w", err)
		}
		segments[i] = strings.ReplaceAll(strings.ReplaceAll(decoded, "%", "%25"), "/", "%2F")
	}
	p := strings.Join(segments, "/")
	for _, segment := range looseSegments(p) {
		if segment == "." || segment == ".." {
			return "", fmt.Errorf("the path %q has a . or .. segment: write the path that it leads to", text.Cut(p, 200))
		}
	}
	if strings.ContainsFunc(u.Path, unicode.IsControl) {
		return "", fmt.Errorf("the path %q has a control character: remove it", text.Cut(p, 200))
	}
	return p, nil
}

// looseSegments splits a path as the most forgiving server would: decoded
// again by each proxy, with backslashes for slashes, and without ;parameters.
func looseSegments(p string) []string {
	segments := strings.Split(strings.ReplaceAll(tool.Unescape(p), `\`, "/"), "/")
	for i, segment := range segments {
		segment, _, _ = strings.Cut(segment, ";")
		segments[i] = strings.TrimSpace(segment)
	}
	return segments
}

// loosePath is equal for paths that some server routes alike, case aside.
func loosePath(p string) string { return path.Clean("/" + strings.Join(looseSegments(p), "/")) }

func readForm(what, encoded string) (map[string]any, error) {
	values, err := url.ParseQuery(encoded)
	if err != nil {
		return nil, fmt.Errorf("the %s cannot be read (%w): percent-encode each ; and %% in it", what, err)
	}
	fields := make(map[string]any, len(values))
	for key, list := range values {
		if err := checkKey(key); err != nil {
			return nil, err
		}
		for _, value := range list {
			addField(fields, key, value)
		}
	}
	return fields, nil
}

func checkKey(key string) error {
	if strings.ContainsRune(key, 0) {
		return fmt.Errorf("the name %q has a NUL character, where some servers would cut it short: remove it", text.Cut(key, 80))
	}
	return nil
}

func readBody(contentType string, body []byte) (any, error) {
	if len(body) == 0 {
		return map[string]any{}, nil
	}
	mediaType, params, err := mime.ParseMediaType(contentType)
	if err != nil && contentType != "" {
		return nil, fmt.Errorf("the Content-Type %q cannot be read: %w", text.Cut(contentType, 100), err)
	}
	isJSON := tool.IsJSON(mediaType)
	isForm := mediaType == "application/x-www-form-urlencoded"
	charset := strings.ToLower(params["charset"])
	if (isJSON || isForm) && charset != "" && charset != "utf-8" && charset != "utf8" {
		return nil, fmt.Errorf("rules cannot read a body in the charset %q: send it as UTF-8", text.Cut(charset, 40))
	}

	// Many servers parse JSON whatever the Content-Type says.
	startsAsJSON := tool.StartsAsJSON(body)
	switch {
	case holdsParts(mediaType, body):
		return readMultipart(contentType, body)
	case isForm && startsAsJSON:
		return nil, errors.New("the body starts as JSON but is sent as a form: send it as JSON, or as form fields")
	case isForm:
		return readForm("form", string(body))
	case isJSON, startsAsJSON && utf8.Valid(body) && json.Valid(body):
		return readJSON(body)
	}
	return string(body), nil
}

func readJSON(body []byte) (any, error) {
	if !utf8.Valid(body) {
		return nil, errors.New("the JSON body is not valid UTF-8")
	}
	if err := json.Unmarshal(body, new(json.RawMessage)); err != nil {
		return nil, fmt.Errorf("the body is sent as JSON but is not one JSON value: %w", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	return readValue(decoder)
}

// readValue refuses duplicate keys. Go's servers, among others, also merge
// keys that differ only in case.
func readValue(decoder *json.Decoder) (any, error) {
	token, err := decoder.Token()
	if err != nil {
		return nil, err
	}
	var value any
	switch token {
	case json.Delim('['):
		list := []any{}
		for decoder.More() {
			item, err := readValue(decoder)
			if err != nil {
				return nil, err
			}
			list = append(list, item)
		}
		value = list
	case json.Delim('{'):
		fields, seen := map[string]any{}, map[string]string{}
		for decoder.More() {
			token, err := decoder.Token()
			if err != nil {
				return nil, err
			}
			key, _ := token.(string)
			if err := checkKey(key); err != nil {
				return nil, err
			}
			if first, ok := seen[tool.FoldCase(key)]; ok {
				return nil, fmt.Errorf("the body has a duplicate key (%q and %q): give it once", text.Cut(first, 80), text.Cut(key, 80))
			}
			seen[tool.FoldCase(key)] = key
			if fields[key], err = readValue(decoder); err != nil {
				return nil, err
			}
		}
		value = fields
	default:
		return token, nil
	}
	_, err = decoder.Token() // the closing bracket
	return value, err
}
