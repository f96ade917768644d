package schema

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func wantError(t *testing.T, input string, err error, says string) {
	t.Helper()
	if (err == nil) != (says == "") || !strings.Contains(fmt.Sprint(err), says) {
		t.Errorf("%.200s: got %v, want %q", input, err, says)
	}
}

func mustCompile(t *testing.T, schema string) *Schema {
	t.Helper()
	s, err := Compile([]byte(schema))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func TestCheckJSON(t *testing.T) {
	for input, says := range map[string]string{
		`{"a":{"a":1},"b":[{"a":1},{"a":2}]}`: "",
		`["a","a",1e400,"\ud83d\ude00"]`:      "",
		`"\\ud800"`:                           "",
		nested(64):                            "",
		nested(65):                            "64 levels",
		nested(100_000):                       "depth",
		``:                                    "not valid JSON",
		`{"a":`:                               "not valid JSON",
		`{} {}`:                               "not valid JSON",
		"\"\xff\"":                            "UTF-8",
		`"\ud800"`:                            "surrogate",
		`"\\\uDC00"`:                          "surrogate",
		`"\ud83d\ud83d\ude00"`:                "surrogate",
		`"\ud83d\n"`:                          "surrogate",
		`{"a":":","b\"":{"b\"":"}"},"":-0.1E+400}`: "",
		`{"a":{"b":1},"c":[{}],"a":2}`:             `duplicate key "a"`,
		`{"a":1,"a":1}`:                            `duplicate key "a"`,
		`[{"x":{"a":1,"\u0061":2}}]`:               `duplicate key "a"`,
		`1e999999999`:                              "exponent",
		`1E-99999999999999999999`:                  "exponent",
		strings.Repeat("9", 5000):                  "5000 digits",
	} {
		wantError(t, input, CheckJSON([]byte(input)), says)
	}
}

func manyRows() []byte {
	return []byte("[" + strings.Repeat(`{"id":12345,"name":"a \"b\" \ud83d\ude00","tags":[1.5e3,true]},`, 78_000) + "0]")
}

func TestCheckJSONAllocatesLittle(t *testing.T) {
	data := manyRows()
	if n := testing.AllocsPerRun(1, func() { wantError(t, "rows", CheckJSON(data), "") }); n > 10 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkCheckJSON(b *testing.B) {
	data := manyRows()
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		_ = CheckJSON(data)
	}
}

func TestValidateSaysWhatToChange(t *testing.T) {
	s := mustCompile(t, `{"type":"object","required":["id"],"additionalProperties":false,"properties":{
		"id":{"type":"integer","maximum":9007199254740992},
		"price":{"multipleOf":0.01},
		"tags":{"items":{"enum":["a","b"]}},
		"to":{"anyOf":[{"type":"string"},{"type":"null"}]}}}`)
	for value, says := range map[string]string{
		`{"id":9007199254740992,"price":19.99}`: "",
		`{"id":9007199254740993}`:               "id: must be at most 9007199254740992",
		`{"id":1,"price":0.001}`:                "price: must be a multiple of 0.01",
		`{"id":"1"}`:                            "id: must be of type integer, not string",
		`{"z":1,"y":1}`:                         "missing property 'id'; remove the unknown property 'y', 'z'",
		`{"id":1,"tags":["a","c"]}`:             "tags.1: value must be one of 'a', 'b'",
		`{"id":1,"to":5}`:                       "to: must be of type null, not number, or else to: must be of type string",
		`{"id":1,"tags":[1,2,3,4,5,6,7]}`:       "; 2 more",
		`{"id":1,"id":2}`:                       "duplicate key",
		`{"id":1e999999999}`:                    "exponent",
	} {
		wantError(t, value, s.Validate([]byte(value)), says)
	}
}

func TestValidateIsBounded(t *testing.T) {
	for _, draft := range []string{"https://json-schema.org/draft/2020-12/schema", "http://json-schema.org/draft-07/schema#"} {
		s := mustCompile(t, `{"$schema":"`+draft+`","oneOf":[{"items":{"$ref":"#"}},{"items":{"$ref":"#"},"minItems":2}]}`)
		wantError(t, draft, s.Validate([]byte(nested(20))), "too long")
		var group sync.WaitGroup
		for range 4 {
			group.Go(func() { wantError(t, draft, s.Validate([]byte(nested(4))), "") })
		}
		group.Wait()
	}
	wantError(t, "a cycle", mustCompile(t, `{"$ref":"#"}`).Validate([]byte("1")), "cycle")
}

func TestReferencesAreNeverFetched(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("fetched") }))
	defer server.Close()
	file := filepath.Join(t.TempDir(), "schema.json")
	if err := os.WriteFile(file, []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, target := range []string{server.URL, "file://" + filepath.ToSlash(file), "other.json"} {
		_, err := Compile(fmt.Appendf(nil, `{"$ref":%q}`, target))
		wantError(t, target, err, "ever fetched")
	}
}

func TestCompile(t *testing.T) {
	if first, second := mustCompile(t, `{"minimum":1}`), mustCompile(t, `{"minimum":1}`); first != second {
		t.Error("one schema was compiled twice")
	}
	for schema, says := range map[string]string{
		`{"type":"text"}`:      "type: value must be one of",
		`{"required":"a"}`:     "required: must be of type array",
		`{"pattern":"(?=a)"}`:  "regex",
		`{"$ref":"#/$defs/x"}`: "not found",
	} {
		_, err := Compile([]byte(schema))
		wantError(t, schema, err, says)
	}
}

func TestForModel(t *testing.T) {
	const empty = `{"properties":{},"type":"object"}`
	property := func(schema string) string { return `{"properties":{"a":` + schema + `},"type":"object"}` }
	for schema, want := range map[string]string{
		``:     empty,
		`null`: empty,
		`{"$schema":"http://json-schema.org/draft-04/schema#","properties":null,"required":null}`: empty,
		`{"type": "object", "properties": {"z": {}, "a": {}}}`:                                    `{"type":"object","properties":{"z":{},"a":{}}}`,
		`{"properties":{"id":{"const":{"id":1}},"nullable":{}}}`:                                  `{"properties":{"id":{"const":{"id":1}},"nullable":{}},"type":"object"}`,

		property(`{"type":"array"}`):                                        property(`{"items":{},"type":"array"}`),
		property(`{"type":"string","nullable":true,"required":true}`):       property(`{"type":["string","null"]}`),
		property(`{"minimum":9007199254740993,"exclusiveMinimum":true}`):    property(`{"exclusiveMinimum":9007199254740993}`),
		property(`{"items":[{"pattern":"(?!x)"}],"additionalItems":false}`): property(`{"items":false,"prefixItems":[{}]}`),
		property(`{"$ref":"#"}`):                                            property(`{"$ref":"#"}`),

		`{"allOf":[{"properties":{"a":{}},"required":["a"]},{"$ref":"#/$defs/b"}],"$defs":{"b":{"required":["b"]}}}`:          `{"$defs":{"b":{"required":["b"]}},"properties":{"a":{}},"required":["a","b"],"type":"object"}`,
		`{"oneOf":[{"properties":{"k":{"const":1}},"required":["k","x"]},{"properties":{"k":{"const":2}},"required":["k"]}]}`: `{"properties":{"k":{"anyOf":[{"const":1},{"const":2}]}},"required":["k"],"type":"object"}`,
	} {
		got, err := ForModel([]byte(schema))
		if err != nil || string(got) != want {
			t.Errorf("%s:\n got %s, %v\nwant %s", schema, got, err, want)
		}
		if again, err := ForModel(got); err != nil || string(again) != string(got) {
			t.Errorf("%s changed again, to %s, %v", got, again, err)
		}
	}
	for schema, says := range map[string]string{
		`{"type":"string"}`:               "must be an object",
		`[]`:                              "not a JSON object",
		`{"$ref":"#"}`:                    "refers to itself",
		`{"$ref":"other.json"}`:           "not a part of it",
		`{"properties":{"filter[x]":{}}}`: `"filter[x]"`,
		property(`{"$ref":"other.json"}`): "ever fetched",
		property(`{"type":"float"}`):      "properties.a.type",
		property(`"` + strings.Repeat("x", maxToolSchemaBytes) + `"`): "the limit is",
	} {
		_, err := ForModel([]byte(schema))
		wantError(t, schema, err, says)
	}
}
