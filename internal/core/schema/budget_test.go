package schema

import (
	"encoding/json"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"pgregory.net/rapid"

	"github.com/cordon/cordon/test/norace"
)

func listOf(n int, item func(i int) string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = item(i)
	}
	return "[" + strings.Join(items, ",") + "]"
}

func repeat(n int, item string) string { return listOf(n, func(int) string { return item }) }

// emptyLists differ only in their nesting, which the validator's hash leaves out.
func emptyLists(i int) string {
	return strings.NewReplacer("0", "[],[],", "1", "[[]],").Replace(fmt.Sprintf("[%015b[]]", i))
}

func TestWorkIsCounted(t *testing.T) {
	if norace.Delegated(t) {
		return
	}
	const tooLong = "too long"
	often := func(n int, schema string) string {
		return `{"$defs":{"a":` + schema + `},"allOf":` + repeat(n, `{"$ref":"#/$defs/a"}`) + `}`
	}
	long := `"` + strings.Repeat("a", 200_000) + `"`
	numbers := listOf(5000, func(i int) string { return fmt.Sprint(i) })
	names := listOf(5000, func(i int) string { return fmt.Sprintf(`"n%d"`, i) })
	for _, tt := range []struct{ name, schema, value, says string }{
		{"too many to compare", `{"uniqueItems":true,"maxItems":10,"items":false}`, listOf(20_000, emptyLists), "maxItems: got 20,000, want 10"},
		{"colliding hashes", `{"uniqueItems":true}`, listOf(20_000, emptyLists), ""},
		{"a long enum", `{"items":{"enum":` + numbers + `}}`, repeat(20_000, "4999.0"), ""},
		{"a counted pattern", `{"items":{"pattern":"^.{1,1000}$"}}`, repeat(300, `"`+strings.Repeat("a", 900)+`"`), ""},
		{"a choice of constants", `{"items":{"oneOf":` + listOf(250, func(i int) string { return fmt.Sprintf(`{"const":%d}`, i) }) + `}}`, repeat(500, "7"), ""},
		{"too long to match", `{"maxLength":5,"pattern":"a{1000}b"}`, long, "maxLength"},
		{"many problems", `{"items":{"enum":` + numbers + `}}`, repeat(20_000, "-1"), "there may be others"},
		{"problems under a long key", `{"additionalProperties":{"items":false}}`, `{` + long + `:` + repeat(2000, "1") + `}`, "there may be others"},

		{"uniqueItems", often(500, `{"uniqueItems":true}`), "[" + repeat(20_000, "1") + "]", tooLong},
		{"const", often(500, `{"const":1}`), "[" + repeat(20_000, "1") + "]", tooLong},
		{"pattern", `{"pattern":"a{1000}b"}`, long, tooLong},
		{"patternProperties", `{"patternProperties":{"a{1000}b":true}}`, `{` + long + `:1}`, tooLong},
		{"minLength", often(1000, `{"minLength":1}`), long, tooLong},
		{"format", `{"$schema":"http://json-schema.org/draft-07/schema#","format":"regex"}`, long, tooLong},
		{"big numbers", `{"items":{"allOf":` + repeat(100, `{"multipleOf":7e-400}`) + `}}`, repeat(50, strings.Repeat("7", 4000)), tooLong},
		{"required", `{"items":{"required":` + names + `}}`, repeat(2000, "{}"), tooLong},
		{"type", `{"items":{"anyOf":` + repeat(500, `{"type":"null"}`) + `}}`, repeat(2000, "1"), tooLong},
		{"true", often(500, `{"items":true}`), repeat(5000, "1"), tooLong},
	} {
		t.Run(tt.name, func(t *testing.T) {
			wantError(t, tt.name, mustCompile(t, tt.schema).Validate([]byte(tt.value)), tt.says)
		})
	}
}

func TestACheckDoesNotWaitForAnother(t *testing.T) {
	s, err := compile([]byte(`{"type":"string"}`))
	if err != nil {
		t.Fatal(err)
	}
	s.idle.Get()
	wantError(t, "1", s.Validate([]byte("1")), "must be of type string")
}

func TestGuardsAgreeWithTheValidator(t *testing.T) {
	atom := rapid.SampledFrom([]string{"1", "1.0", "10e-1", "-1", "0", "-0.0", "1.5", "1e2", `"1"`, `""`, `"ab"`, "null", "true", "[]", "{}"})
	value := rapid.OneOf(atom, rapid.Custom(func(t *rapid.T) string {
		shape := rapid.SampledFrom([]string{"[%s,%s]", "[[%s],[%s]]", "[[%s,%s]]", `{"a":%s,"b":%s}`, `{"b":%s,"a":%s}`})
		return fmt.Sprintf(shape.Draw(t, "shape"), atom.Draw(t, "a"), atom.Draw(t, "b"))
	}))
	schemas := rapid.SampledFrom([]string{
		`{"const":V}`, `{"enum":[V,"ab"]}`, `{"not":{"const":V}}`, `{"uniqueItems":true}`, `{"type":"integer"}`, `{"type":["number","array"]}`,
		`{"maxItems":1,"maxLength":1,"maxProperties":1}`, `{"anyOf":[{"items":{"const":V}},{"maxItems":1}],"unevaluatedItems":false}`,
		`{"$schema":"http://json-schema.org/draft-07/schema#","format":"ipv4"}`, `{"$ref":"https://json-schema.org/draft/2020-12/schema"}`,
	})
	rapid.Check(t, func(t *rapid.T) {
		raw, data := strings.ReplaceAll(schemas.Draw(t, "schema"), "V", value.Draw(t, "V")), value.Draw(t, "value")
		s, err := Compile([]byte(raw))
		if err != nil {
			t.Fatal(err)
		}
		plain := jsonschema.NewCompiler()
		if err := plain.AddResource(location, s.document); err != nil {
			t.Fatal(err)
		}
		decoded, _ := decode([]byte(data))
		if got, want := s.Validate([]byte(data)), plain.MustCompile(location).Validate(decoded); (got == nil) != (want == nil) {
			t.Fatalf("%s under %s: got %v, want %v", data, raw, got, want)
		}
	})
}

// Stored fingerprints rest on which texts are numbers, and on their one form.
func TestParseDecimal(t *testing.T) {
	oneForm := regexp.MustCompile(`^(0e0|-?[1-9](\d*[1-9])?e-?\d+)$`)
	var try func(s string)
	try = func(s string) {
		d, ok := ParseDecimal(s)
		if ok != json.Valid([]byte(s)) {
			t.Fatalf("%q: got %t", s, ok)
		}
		if form := fmt.Sprintf("%se%d", d.Digits, d.Exponent); ok {
			got, _ := new(big.Rat).SetString(form)
			if want, _ := new(big.Rat).SetString(s); got.Cmp(want) != 0 || !oneForm.MatchString(form) {
				t.Fatalf("%q: got %s", s, form)
			}
		}
		for _, c := range "01-+.eE_" {
			if len(s) < 6 {
				try(s + string(c))
			}
		}
	}
	try("")
	if _, ok := ParseDecimal("1e8388608"); ok {
		t.Error("an exponent past 24 bits was read")
	}
}
