package yamljson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/cordon/cordon/internal/base/text"
)

func TestToJSON(t *testing.T) {
	for _, tt := range [][2]string{
		{"b: 1\na: [x, 'y', ~]\n", `{"b":1,"a":["x","y",null]}`},
		{"[123456789012345678901234567890, 0.10, 1e400, +.5, 5., -0, 0x1F, 0o17]", `[123456789012345678901234567890,0.10,1e400,0.5,5,-0,31,15]`},
		{`{"n": 123456789012345678901234567890.10}`, `{"n":123456789012345678901234567890.10}`},
		{"[010, 1_000, 12:30, 2026-01-02, yes, NO, True, '1', !!str 2, !!int '3']", `["010","1_000","12:30","2026-01-02","yes","NO",true,"1","2",3]`},
		{"200: ok\n1.10: x\ntrue: y", `{"200":"ok","1.10":"x","true":"y"}`},
		{"a: &d {x: 1, y: 2}\nb: {<<: *d, y: 3}\nc: *d", `{"a":{"x":1,"y":2},"b":{"y":3,"x":1},"c":{"x":1,"y":2}}`},
		{"# note\n%YAML 1.2\n---\na: <&>\n...\n---\n", `{"a":"<&>"}`},
		{"a: |\r\n  one\r\n  \"two\"\r\n", `{"a":"one\n\"two\"\n"}`},
		{"\uFEFF{\r\n\t\"a\": \"\\/\\ud83d\\ude00\"\r\n}", `{"a":"\/\ud83d\ude00"}`},
		{"{url: /a?b=1, c?: [Why not?, 'x?'], ? d : e}", `{"url":"/a?b=1","c?":["Why not?","x?"],"d":"e"}`},
		{"{a: 1, b: [2,],}", `{"a":1,"b":[2]}`},
		{"a: 5\u00a0kg", "{\"a\":\"5\u00a0kg\"}"},
		{"7", "7"},

		// go.yaml.in/yaml/v4 refuses these, or reads them otherwise.
		{`a: "it\'s"`, `{"a":"it's"}`},
		{`a: "b"# note`, `{"a":"b"}`},
		{"{separator: -}", `{"separator":"-"}`},
		{"[Note:, x]", `["Note:","x"]`},
	} {
		utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.TrimPrefix(tt[0], "\uFEFF"))
		for _, file := range []string{tt[0], utf16} {
			if got, err := ToJSON([]byte(file)); err != nil || string(got) != tt[1] {
				t.Errorf("%q: got %s, %v; want %s", file, got, err, tt[1])
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	bomb, mergeBomb, chain := "a0: &a0 [x, x]\n", "a0: &a0 {x: 1}\n", "a0: &a0 [x]\n"
	for i := 1; i < 300; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
		mergeBomb += fmt.Sprintf("a%d: &a%[1]d {p: {<<: *a%d}, q: {<<: *a%[2]d}}\n", i, i-1)
		chain += fmt.Sprintf("a%d: &a%[1]d [*a%d]\n", i, i-1)
	}
	for _, tt := range [][2]string{
		{"# nothing\n", "the file is empty"},
		{"a: 1\nb: 2\na: 3", `line 3: duplicate key "a", first given on line 1`},
		{"{\"a\": 1,\n\"\\u0061\": 2}", `line 2: duplicate key "a"`},
		{"1: x\n'1': y", "duplicate key"},
		{"[" + strings.Repeat("0,", MaxValues) + "0]", "line 1: the file passes the limit of 1000000 values"},
		{strings.Repeat("-\n", MaxValues+1), "line 1000001: the file passes the limit of 1000000 values"},
		{strings.Repeat("-\u2028", MaxValues+1), "limit of 1000000 values"},
		{bomb, "aliases expand past the limit"},
		{mergeBomb, "aliases expand past the limit"},
		{chain, "line 200: values are nested deeper"},
		{"a: &a [*a]", "inside the value that it names"},
		{strings.Repeat("[", 201) + strings.Repeat("]", 201), "limit of 200"},
		{strings.Repeat("[", 100_000), "limit of 200"},
		{strings.Repeat(`{"a":`, 100_000), "limit of 200"},
		{strings.Repeat("- ", 300) + "x", "limit of 200"},
		{"a: 1\n---\nb: 2", "line 3: a second YAML document"},
		{"a: .nan", "JSON has no .nan"},
		{"a: !Ref b", "tag !Ref"},
		{"a: 1\nwhé: ! has(x)", "line 2: YAML would drop this !"},
		{"a:\nb: [é, {c: }, ! d]", "line 2: YAML would drop this !"},
		{"a: 'x\u2028 y'\nb: ! has(x)", "YAML would drop this !"},
		{"a: 'x\u2029 y'\nb: ! has(x)", "YAML would drop this !"},
		{"# x\u0085\nb: ! has(x)", "YAML would drop this !"},
		{"a: 1\rc: 2\r\nb: ! has(x)", "line 3: YAML would drop this !"},
		{"b: !\u2028  has(x)", "YAML would drop this !"},
		{"\uFEFF\uFEFFb: ! has(x)", "YAML would drop this !"},
		{"b: &rule ! has(x)", "YAML would drop this !"},
		{"b: &rule # why\n  ! has(x)", "YAML would drop this !"},
		{"a:\u00a01\nb: 2", "line 1: a no-break"},
		{"a:\n\u00a0\u00a0b: 2", "line 2: a no-break"},
		{"a:\n  -\u00a0b", "line 2: a no-break"},
		{"a: {{ b }}", "a key must be text"},
		{"a:\n  b: 1\n\tc: 2\n", "line 3: not valid YAML (found a tab character that violates indentation): indent with spaces"},
		{"a: 1\nb:\n  - c: 1\n    d: 2\n   e: 3\nf: 1\n", "line 5: not valid YAML"},
		{"a: 1\nb: [1,\n  2]\nc: \"open\nd: 2\n", "line 4: not valid YAML (found unexpected end of stream): close the quote"},
		{"a: 1\nb: {c: ${secret:X}}\nd: 1\n", `put "${secret:NAME}" in quotes`},
		{"a: 1\nhosts:\n  - *.example.com\n", "line 3: not valid YAML"},
		{"{\"a\": 1,\n}", "line 2: not valid JSON: a trailing comma"},
		{"{\"a\": 1 // one\n}", "line 1: not valid JSON: JSON has no comments"},
		{"// top\n{\"a\": 1}", "JSON has no comments"},
		{"{\"a\": 1}\n{\"a\": 2}", "line 2: not valid JSON: more follows"},
		{`{"a": NaN}`, "JSON has no NaN"},
		{`{“a”: 1}`, "plain double quote"},
		{`{"a": [1`, "ends too early"},
		{"a: caf\xe9", "save the file as UTF-8"},
	} {
		_, converting := ToJSON([]byte(tt[0]))
		_, parsing := Parse([]byte(tt[0]))
		for _, err := range []error{converting, parsing} {
			if err == nil || !strings.Contains(err.Error(), tt[1]) {
				t.Errorf("%.40q: got %v, want %q", tt[0], err, tt[1])
			}
		}
	}
}

func TestLines(t *testing.T) {
	for _, file := range []string{"a: 1\r\n\r\nb:\r\n  - x", "{\"a\": 1,\r\n\r\n\"b\":\r\n[\"x\"]}"} {
		root, err := Parse([]byte(file))
		if err != nil {
			t.Fatal(err)
		}
		if key, item := root.Keys[1].Line, root.Get("b").Items[0].Line; key != 3 || item != 4 {
			t.Errorf("%q: got lines %d and %d, want 3 and 4", file, key, item)
		}
	}
}

// Both ways of reading agree, give valid JSON, and agree with encoding/json.
// What is written as YAML reads back the same, and is safe on a terminal.
func FuzzToJSON(f *testing.F) {
	for _, seed := range []string{"a: &x [1, {b: .5}]\nc: {<<: {d: *x}}", `{"no":["a\n\n b\n","\u202e\u001b","x: y",[[],{"1":"7d"}]]}`, `{"a":[1e5,"\u00e9\\",null,true]}`, "{a: b?c}", "? a\n: |+\n  x\n", "- !!float 1\n- \"\\0\""} {
		f.Add([]byte(seed))
	}
	read := func(t *testing.T, data []byte) (v any) {
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		if err := decoder.Decode(&v); err != nil {
			t.Fatalf("%q: %v", data, err)
		}
		return v
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		converted, err := ToJSON(file)
		root, parseErr := Parse(file)
		if (err == nil) != (parseErr == nil) {
			t.Fatalf("ToJSON: %v; Parse: %v", err, parseErr)
		}
		if err != nil {
			return
		}
		want := read(t, converted)
		if !reflect.DeepEqual(read(t, root.JSON()), want) || json.Valid(file) && !reflect.DeepEqual(read(t, file), want) {
			t.Fatalf("ToJSON gives %s and Parse gives %s", converted, root.JSON())
		}
		written := root.YAML()
		if again, err := ToJSON(written); err != nil || !reflect.DeepEqual(read(t, again), want) || text.Visible(string(written)) != string(written) {
			t.Fatalf("%s is written as %q, which gives %s, %v", converted, written, again, err)
		}
	})
}

func BenchmarkLargeJSON(b *testing.B) {
	const operation = `{"operationId": "getOrder", "description": "Returns one order.", "parameters": [{"name": "id", "in": "path", "required": true}]},` + "\n"
	file := []byte("[" + strings.Repeat(operation, 30<<20/len(operation)) + "{}]")
	for name, read := range map[string]func() error{
		"ToJSON":         func() error { _, err := ToJSON(file); return err },
		"json.Unmarshal": func() error { return json.Unmarshal(file, new(any)) },
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(file)))
			for b.Loop() {
				if err := read(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
