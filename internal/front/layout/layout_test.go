package layout

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/tool"
)

const runID = "run_1"

var ample = Room{Columns: 100, ColumnWidth: 1000, Common: 100, CommonWidth: 1000}

func callsOf(requests []tool.Request) (calls []Call) {
	for i, req := range requests {
		calls = append(calls, Call{ID: run.CallID(1, i+1), Tool: "api", Request: run.ShowRequest(req, false)})
	}
	return calls
}

func drawn(groups []Group) string {
	var lines []string
	for _, g := range groups {
		line := g.Method + " " + g.URL
		for _, f := range g.Common {
			line += " " + f.Name + "=" + f.Text + f.Mark()
		}
		lines = append(lines, line+" | "+strings.Join(g.Columns, ", "))
		for _, row := range g.Rows {
			line = row.ID
			for _, cell := range row.Cells {
				line += " " + cell.Text + cell.Mark()
			}
			lines = append(lines, line+map[bool]string{true: " partial"}[row.Partial]+map[bool]string{true: " hidden"}[row.Hidden])
		}
	}
	return text.Visible(strings.Join(lines, "\n"))
}

func TestWhatIsCommonIsShownOnce(t *testing.T) {
	var requests []tool.Request
	for i, r := range [][2]string{
		{"7/labels", `{"by":"bot","n":1}`}, {"7/comments", `{"text":"Hi"}`}, {"8/labels", `{"by":"bot","n":"1"}`}, {"9/labels", `{"by":"bot"}`},
		{"9/labels", `{"by":"bot","n":""}`}, {"9/labels", "{\"by\":\"bot\",\"n\":\"\u200b\"}"}, {"9/labels", `{"by":"bot","n":"<U+200B>"}`},
		{"9/labels", `{"by":"bot","n":"\u200b"}`}, {"9/labels", `{"by":"bot","n":"a long value, one"}`}, {"9/labels", `{"by":"bot","n":"a long value, two"}`},
		{"9/labels", "\xff"},
	} {
		key := map[string]string{"Key": runID + "-" + run.CallID(1, i+1)}
		requests = append(requests, tool.Request{Method: "POST", URL: "https://h.test/issues/" + r[0], Headers: key, Body: []byte(r[1])})
	}
	want := `POST https://h.test/issues/{path 2}/labels header.Key=run_1-{id} body.by="bot" | path 2, body.n
t1c1 7 1
t1c3 8 "1"
t1c4 9 (not set)
t1c5 9 ""
t1c6 9 "<U+200B>" hidden
t1c7 9 "\<U+200B>"
t1c8 9 "\u200b" hidden
t1c9 9 "a long valu… #1 partial
t1c10 9 "a long valu… #2 partial
POST https://h.test/issues/7/comments header.Key=run_1-{id} body.text="Hi" | 
t1c2
POST https://h.test/issues/9/labels header.Key=run_1-{id} body=(not text: 1 bytes, SHA-256 a8… #1 | 
t1c11 partial`
	if got := drawn(Groups(runID, callsOf(requests), Room{Columns: 2, ColumnWidth: 12, Common: 2, CommonWidth: 30})); got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestTheCommonPartAndARowGiveBackTheRequest(t *testing.T) {
	whole, marked, columns := 0, 0, 0
	for seed := range uint64(1500) {
		random := dice{rand.New(rand.NewPCG(seed, 0))}
		room := ample
		if seed%2 == 1 {
			room = Room{random.IntN(8), random.IntN(40), random.IntN(8), random.IntN(60)}
		}
		requests := make([]tool.Request, 1+random.IntN(12))
		for i := range requests {
			requests[i] = random.request(run.CallID(1, i+1))
		}
		calls, seen := callsOf(requests), map[int]bool{}
		for _, g := range Groups(runID, calls, room) {
			columns += len(g.Columns)
			if !slices.IsSortedFunc(g.Rows, func(a, b Row) int { return a.Index - b.Index }) {
				t.Fatalf("seed %d: rows are out of order", seed)
			}
			for _, row := range g.Rows {
				want := requests[row.Index]
				seen[row.Index] = true
				if abridged := len(want.Body) > 0 && calls[row.Index].Request.Body[0] != '"'; room == ample && row.Partial != abridged {
					t.Fatalf("seed %d: Partial is %t for %+v", seed, row.Partial, want)
				}
				if row.Partial {
					marked++
				} else if whole++; !reflect.DeepEqual(rebuild(g, row), want) {
					t.Fatalf("seed %d: %s reads as\n%s, but is\n%s, in\n%s", seed, row.ID, describe(rebuild(g, row)), describe(want), drawn([]Group{g}))
				}
			}
		}
		if len(seen) != len(calls) {
			t.Fatalf("seed %d: %d rows for %d calls", seed, len(seen), len(calls))
		}
	}
	if min(whole, marked, columns) < 1000 {
		t.Errorf("only %d whole rows, %d marked ones and %d columns were tried", whole, marked, columns)
	}
}

func describe(r tool.Request) string {
	return fmt.Sprintf("%s %q %q %q", r.Method, r.URL, r.Headers, r.Body)
}

// dice makes requests that are nearly alike, from values that could pass for each other.
type dice struct{ *rand.Rand }

func (d dice) pick(from ...string) string { return from[max(d.IntN(2*len(from))-len(from), 0)] }

func (d dice) text() string {
	return d.pick("1", "", "(not set)", "(no value)", "a b", "a+b", `"1"`, `\`, "\u200b", "<U+200B>", `\<U+200B>`, "\\\u200b", "\n", `\n`, "{host}", "{path 1}", "é… #1", strings.Repeat("long ", 9))
}

func (d dice) form() string {
	var pairs []string
	for range 1 + d.IntN(3) {
		pairs = append(pairs, d.pick("a", "b", "a[]", "", "a (2)")+d.pick("="+escape(d.text()), "", "=a+b", "=%31", "=1,2", "=1%2C2", "=%ff", "=%", "=a b", `="1"`))
	}
	return strings.Join(pairs, "&")
}

func (d dice) json(depth int) string {
	var members []string
	switch kind := d.IntN(6); {
	case depth == 0 || depth < 3 && kind == 0:
		for i := range d.IntN(4) {
			members = append(members, d.pick(`"`+"abc"[i:i+1]+`"`, `"a"`, `"b"`, `"a.b"`, `"0"`, `"\u0061"`, `""`, `"<U+200B>"`, "\"\u200b\"")+":"+d.json(depth+1))
		}
		return "{" + strings.Join(members, ",") + "}"
	case depth < 3 && kind == 1:
		return "[" + d.json(depth+1) + d.pick("", ",1", `,{"a":1}`) + "]"
	}
	return d.pick(string(run.JSON(d.text())), "1", "1.0", "null", `"null"`, "[]", `"\ud800"`, `"\ufffd"`)
}

func (d dice) request(id string) tool.Request {
	req := tool.Request{Method: d.pick("POST", "PUT"), Headers: map[string]string{}}
	req.URL = d.pick("https://a.test", "https://b.test", "${secret:URL}") + "/" + d.pick("v1", strings.ReplaceAll(d.text(), "#", "")) + d.pick("", "/", "/x")
	req.URL += d.pick("", "?"+d.form(), "?", "#"+d.text())
	req.Headers[d.pick("Key", "Other")] = d.pick(runID+"-"+id, runID+"-t1c1", runID+"-{id}", d.text())
	if body := d.pick(d.json(0), "form", "", d.text(), "\xff", `{"a":{"x":1},"a":{"y":2}}`, strings.Repeat("x", run.MaxInline+1)); body == "form" {
		req.Headers["Content-Type"], req.Body = "application/x-www-form-urlencoded", []byte(d.form())
	} else if body != "" {
		req.Body = []byte(body)
	}
	if len(req.Body) == 0 {
		req.Body = nil
	}
	return req
}

var (
	spelled  = regexp.MustCompile(`\\.|<U\+[0-9A-F]+>`)
	step     = regexp.MustCompile(`\.[\w$-]+|\[\d+\]|\["(\\.|[^"\\])*"\]`)
	repeated = regexp.MustCompile(` \(\d+\)$`)
)

// unspell undoes what a screen shows. JSON keeps its own escapes.
func unspell(s string, isJSON bool) string {
	return spelled.ReplaceAllStringFunc(s, func(m string) string {
		if code, err := strconv.ParseInt(strings.Trim(m, "<U+>"), 16, 32); err == nil {
			return string(rune(code))
		} else if isJSON && m != `\<` {
			return m
		}
		return strings.NewReplacer("n", "\n", "t", "\t").Replace(m[1:])
	})
}

func unquote(s string) string {
	if strings.HasPrefix(s, `"`) {
		s = s[1 : len(s)-1]
	}
	return unspell(s, false)
}

// rebuild reads a request back from the text that a terminal would show.
func rebuild(g Group, row Row) tool.Request {
	shown := map[string]string{}
	for _, f := range g.Common {
		shown[text.Line(f.Name)] = text.Line(f.Text + f.Mark())
	}
	for i, cell := range row.Cells {
		shown[text.Line(g.Columns[i])] = text.Line(cell.Text + cell.Mark())
	}
	maps.DeleteFunc(shown, func(_, value string) bool { return value == Absent.Text })
	address := strings.Split(text.Line(g.Method+"/"+g.URL), "/")
	for i, part := range address {
		if strings.HasPrefix(part, "{") {
			part = shown[strings.Trim(part, "{}")]
		}
		address[i] = unquote(part)
	}

	req := tool.Request{Method: address[0], URL: strings.Join(address[1:], "/"), Headers: map[string]string{}}
	pairs, fragment, body := map[string][]string{}, "", &node{}
	for _, name := range g.order {
		name = text.Line(name)
		value, ok := shown[name]
		switch part, key, _ := strings.Cut(name, "."); {
		case !ok:
		case name == "fragment":
			fragment = "#" + unquote(value)
		case strings.HasSuffix(name, " as text"):
			pairs[strings.Fields(name)[0]] = []string{unquote(value)}
		case part == "header" && value[0] != '"':
			req.Headers[key] = strings.Replace(value, "{id}", row.ID, 1)
		case part == "header":
			req.Headers[key] = unquote(value)
		case part == "query" || part == "form":
			pair := unquote(repeated.ReplaceAllString(key, ""))
			if value[0] == '"' {
				pair += "=" + escape(unquote(value))
			} else if value != "(no value)" {
				pair += "=" + unquote(value)
			}
			pairs[part] = append(pairs[part], pair)
		case strings.HasPrefix(name, "body"):
			body.put(step.FindAllString(unspell(name, true), -1), unspell(value, true))
		}
	}
	if pairs["query"] != nil {
		req.URL += "?" + strings.Join(pairs["query"], "&")
	}
	req.URL += fragment
	if all := body.String() + strings.Join(slices.Concat(pairs["form"], pairs["body"]), "&"); all != "" {
		req.Body = []byte(all)
	}
	return req
}

type node struct {
	step, value string
	members     []*node
}

func (n *node) put(path []string, value string) {
	if len(path) == 0 {
		n.value = value
		return
	}
	if len(n.members) == 0 || n.members[len(n.members)-1].step != path[0] {
		n.members = append(n.members, &node{step: path[0]})
	}
	n.members[len(n.members)-1].put(path[1:], value)
}

func (n *node) String() string {
	var members []string
	brackets := "{}"
	for _, m := range n.members {
		switch {
		case m.step[0] == '.':
			members = append(members, `"`+m.step[1:]+`":`+m.String())
		case m.step[1] == '"':
			members = append(members, m.step[1:len(m.step)-1]+":"+m.String())
		default:
			members, brackets = append(members, m.String()), "[]"
		}
	}
	if members == nil {
		return n.value
	}
	return brackets[:1] + strings.Join(members, ",") + brackets[1:]
}
