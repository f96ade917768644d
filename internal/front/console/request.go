package console

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"html/template"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/browser"
)

const (
	// A body with more fields or bytes than this reads better as text.
	maxRows       = 200
	maxTableBytes = 32 << 10

	// A page must stay under Lambda's 6 MB after it is escaped again as JSON.
	maxShownBytes = 1500 << 10
	partBytes     = 48 << 10
)

// requestView is a prepared request, laid out for the person who must judge it.
type requestView struct {
	*run.RequestRecord
	Call, Host string
	Body       []byte
	Steps      []browser.Step
	Query      []field
	HeaderRows []field
	Fields     []field    // the body, if it is a small form or small JSON
	Parts      []partView // the body, if it is multipart
	Page       string     // where downloads come from, if not the page that shows this
	Content    content
	Hidden     bool // some character of it cannot be seen
}

// field is one row of a table. A Literal is a JSON value other than a string.
type field struct {
	Name, Value     string
	Quoted, Literal bool
}

func viewRequest(call string, req *run.RequestRecord, part int) (requestView, error) {
	body, err := req.WholeBody()
	if err != nil {
		return requestView{}, err
	}
	v := requestView{RequestRecord: req, Call: call, Body: body}
	if u, err := url.Parse(req.URL); err == nil && u.Host != "" {
		v.Host, v.Query = u.Host, formFields(u.RawQuery)
	}
	for _, name := range slices.Sorted(maps.Keys(req.Headers)) {
		v.HeaderRows = append(v.HeaderRows, field{Name: name, Value: req.Headers[name]})
	}
	mediaType := tool.MediaType(req.Headers["Content-Type"])
	isJSON := tool.HoldsJSON(mediaType, body)
	switch {
	case len(body) > maxTableBytes || !utf8.Valid(body):
	case isJSON:
		v.Fields = jsonFields(body)
		var plan struct{ Steps []browser.Step }
		if req.Type == agent.Browser && json.Unmarshal(body, &plan) == nil {
			v.Steps = plan.Steps
		}
	case mediaType == "application/x-www-form-urlencoded":
		v.Fields = formFields(string(body))
	}
	if isJSON && v.Fields == nil {
		body = []byte(indented(body))
	}
	v.Content = viewContent(body, part)

	hidden := func(s string) bool { return strings.ContainsFunc(s, text.Hidden) }
	if parts, err := tool.ParseMultipart(req.Headers["Content-Type"], body); err == nil {
		v.Parts, v.Hidden = viewParts(parts)
	} else {
		v.Hidden = utf8.Valid(body) && hidden(string(body))
	}
	v.Hidden = v.Hidden || hidden(req.URL) ||
		slices.ContainsFunc(slices.Concat(v.Query, v.Fields, v.HeaderRows), func(f field) bool { return hidden(f.Name + f.Value) })
	return v, nil
}

// formFields decodes a query or a form in its own order. It returns nil unless
// it can show all of it.
func formFields(encoded string) []field {
	pairs := strings.Split(encoded, "&")
	if encoded == "" || len(pairs) > maxRows {
		return nil
	}
	var fields []field
	for _, pair := range pairs {
		rawName, rawValue, _ := strings.Cut(pair, "=")
		name, nameErr := url.QueryUnescape(rawName)
		value, valueErr := url.QueryUnescape(rawValue)
		if nameErr != nil || valueErr != nil || !utf8.ValidString(name) || !utf8.ValidString(value) {
			return nil
		}
		fields = append(fields, field{Name: name, Value: value})
	}
	return fields
}

var plainKey = regexp.MustCompile(`^[A-Za-z_$][\w$-]*$`)

// jsonFields gives each value of valid JSON a row, named by its path. It
// returns nil unless it can show all of it.
func jsonFields(data []byte) []field {
	const maxPath = 200
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var fields []field
	var walk func(path string) bool
	walk = func(path string) bool {
		token, err := decoder.Token()
		if err != nil || len(fields) == maxRows || len(path) > maxPath {
			return false
		}
		row := field{Name: strings.TrimPrefix(path, "."), Value: fmt.Sprint(token), Literal: true}
		switch token := token.(type) {
		case nil:
			row.Value = "null"
		case string:
			row.Quoted, row.Literal = true, false
		case json.Delim:
			members := 0
			for ; decoder.More(); members++ {
				if !walk(path + nextStep(decoder, token, members)) {
					return false
				}
			}
			closing, err := decoder.Token()
			if members > 0 {
				return err == nil
			}
			row.Value += fmt.Sprint(closing)
		}
		fields = append(fields, row)
		return path != ""
	}
	if !walk("") {
		return nil
	}
	return fields
}

// nextStep names the next member of an array or an object. An odd key is
// quoted, so that it cannot pass for a path.
func nextStep(decoder *json.Decoder, container json.Delim, index int) string {
	if container == '[' {
		return "[" + strconv.Itoa(index) + "]"
	}
	token, _ := decoder.Token() // the JSON is valid
	key := fmt.Sprint(token)
	if plainKey.MatchString(key) {
		return "." + key
	}
	return `["` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(key) + `"]`
}

// content is all of some bytes, or one of the parts that together are.
type content struct {
	HTML        template.HTML
	Binary      bool
	Part, Parts int
}

func (c content) Previous() int { return c.Part - 1 }
func (c content) Next() int     { return c.Part + 1 }

func viewContent(data []byte, part int) content {
	c := content{Binary: !utf8.Valid(data), Part: 1, Parts: 1}
	if !c.Binary && len(data) <= maxShownBytes {
		var whole bool
		if c.HTML, whole = showWithin(string(data), maxShownBytes); whole {
			return c
		}
	}
	c.Parts = (len(data) + partBytes - 1) / partBytes
	c.Part = min(max(part, 1), c.Parts)
	boundary := func(parts int) int {
		at := min(parts*partBytes, len(data))
		for !c.Binary && at < len(data) && !utf8.RuneStart(data[at]) {
			at++
		}
		return at
	}
	data = data[boundary(c.Part-1):boundary(c.Part)]
	if c.Binary {
		c.HTML = show(hex.Dump(data))
	} else {
		c.HTML = show(string(data))
	}
	return c
}
