package sandbox

import (
	"cmp"
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestJavaScriptWaysToGiveAResult(t *testing.T) {
	for _, code := range []string{
		"1+1", "1 + 1;\n// done\n", "return 2", "const x = await Promise.resolve(2); x", "(async()=>2)()",
		"return await 2", "return Promise.resolve(2)", "for (const n of [1, 2, 3]) if (n > 1) return n",
		"try { return 2 } finally { 3 }", "if (input) { 1 } else { 2 }",
		"async function main() { return 2 }\nmain()",
		"await new Promise((give) => setTimeout(give, 1, 2))",
		"await Promise.race([2, new Promise((wake) => setTimeout(wake, 1e9))])",
		"const input = 2; input", "class Map {}; const JSON = 2; JSON", "'use strict'; 2", "#!/usr/bin/env node\n2",
		"```js\n1 + 1\n```", "\n```javascript\r\nreturn 2\r\n```\r\n", "````\n`${2}` * 1\n````", "```\n2", "\ufeff2",
	} {
		wantResult(t, js(code), "2")
	}
	wantResults(t, JavaScript, map[string]string{
		"":                            "null",
		"const a = 1":                 "null",
		"return":                      "null",
		"{a: 1, b: 2}":                `{"a":1,"b":2}`,
		"const a = 1, b = 2\n{a, b};": `{"a":1,"b":2}`,
		"{ let a = 1; a }":            "1",
	})
}

func TestJavaScriptValuesThatJSONLacks(t *testing.T) {
	wantResults(t, JavaScript, map[string]string{
		"({a: NaN, c: 2n**64n})":                     `{"a":"NaN","c":18446744073709551616}`,
		"[1/0, -1/0, undefined, null]":               `["Infinity","-Infinity","undefined",null]`,
		"[new Date(0), new Date(NaN)]":               `["1970-01-01T00:00:00.000Z","Invalid Date"]`,
		"[new Set([1]), new Map([['a', 1n]])]":       `[[1],{"a":1}]`,
		"new Map([[1, 'number'], ['1', 'text']])":    `[[1,"number"],["1","text"]]`,
		"[new Uint8Array([1, 2]), /a/g, Math.abs]":   `[[1,2],"/a/g","[Function: abs]"]`,
		"new TypeError('bad')":                       `{"name":"TypeError","message":"bad"}`,
		"new (class { a = 1 })":                      `{"a":1}`,
		"Object.groupBy([1, 2], (n) => 'r' + n % 2)": `{"r1":[1],"r0":[2]}`,
		`'é😀\ud800'`:                                 "\"é😀\ufffd\"",
	})
}

func TestJavaScriptInputAndArtifacts(t *testing.T) {
	p := js("[input, typeof input[0], typeof input[1], artifacts.text.length, artifacts.bytes]")
	p.Input = json.RawMessage(`[9007199254740993, 9007199254740991, -123456789012345678901234567890, 0.1, "12345678901234567890"]`)
	p.Artifacts = map[string][]byte{"text": []byte("né"), "bytes": {0xff, 0}}
	wantResult(t, p, `[[9007199254740993,9007199254740991,-123456789012345678901234567890,0.1,"12345678901234567890"],"bigint","number",2,[255,0]]`)
}

// The engine's JSON and comparisons are patched for speed, so they are checked against Go's.
func TestJavaScriptAgreesWithGo(t *testing.T) {
	type sample struct {
		Number float64
		Text   string
		A, B   int32
		Order  int
	}
	random := rand.New(rand.NewPCG(1, 2))
	letters := []rune("ab \"\\/\n\x00\x1f\x7féÿ€😀")
	var samples, want []sample
	for range 500 {
		s := sample{A: random.Int32N(5) - 2, B: random.Int32N(5) - 2}
		s.Number = []float64{random.NormFloat64(), float64(int32(random.Uint32())), math.Float64frombits(random.Uint64() &^ (1 << 62)), 1e300 * random.Float64()}[random.IntN(4)]
		for range random.IntN(6) {
			s.Text += string(letters[random.IntN(len(letters))])
		}
		samples = append(samples, s)
		s.Order = cmp.Compare(s.A, s.B)
		want = append(want, s)
	}
	p := js("for (const s of input) { if (s.A < s.B) s.Order--; s.Order += s.A > s.B }; input")
	var err error
	p.Input, err = json.Marshal(samples)
	must(t, err)
	var got []sample
	must(t, json.Unmarshal(run(t, p).Result, &got))
	if !slices.Equal(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
	wantResults(t, JavaScript, map[string]string{
		`JSON.parse("[-0, 1e400, 2147483648, 1.0]").map((n) => 1 / n)`: `["-Infinity",0,4.656612873077393e-10,1]`,

		"function* g() { try { yield 1 } catch (e) { yield e } }\nconst it = g(); it.next(); it.throw(2).value": "2",
		"try { await Promise.reject(2) } catch (e) { e }":                                                       "2",
	})
}

func TestJavaScriptConsole(t *testing.T) {
	got := run(t, js(`console.log("é", 1n, { a: [1, "b"] }, new Map([[1, 2]])); console.info("%s is %d", "x", 3); console.error("e"); console.table([{ a: 1 }])`))
	if want := "é 1n { a: [ 1, 'b' ] } Map(1) { 1 => 2 }\nx is 3\n(index) | a\n0 | 1\n"; got.Stdout != want || got.Stderr != "e\n" {
		t.Errorf("got %q and %q, %v", got.Stdout, got.Stderr, got.Error)
	}
}

// The expected values are Node's.
func TestJavaScriptWebGlobals(t *testing.T) {
	wantResults(t, JavaScript, map[string]string{
		`const seen = []; setTimeout(() => seen.push(3), 2); setTimeout(() => seen.push(2)); queueMicrotask(() => seen.push(1))
		 clearTimeout(setTimeout(() => seen.push(0))); await new Promise((wake) => setTimeout(wake, 20)); seen`: "[1,2,3]",
		`let n = 0; await new Promise((done) => { const id = setInterval(() => ++n == 3 && done(clearInterval(id)), 1) }); n`: "3",

		`[...new TextEncoder().encode("é😀")]`:                                                                              "[195,169,240,159,152,128]",
		`new TextDecoder().decode(new Uint8Array([239, 187, 191, 97, 255, 98]))`:                                           "\"a\ufffdb\"",
		`new TextDecoder("latin1").decode(new Uint8Array([233, 128]))`:                                                     `"é€"`,
		`const d = new TextDecoder(); d.decode(new Uint8Array([195]), { stream: true }) + d.decode(new Uint8Array([169]))`: `"é"`,

		`new URL("../c d?q=é#h", "HTTPS://u:p@Example.com:443/a/b/").href`:                              `"https://u:p@example.com/a/c%20d?q=%C3%A9#h"`,
		`const u = new URL("http://h:81/?a=1"); u.searchParams.append("b", "x y&"); [u.href, u.origin]`: `["http://h:81/?a=1&b=x+y%26","http://h:81"]`,
		`[...new URLSearchParams("?a=1+2&a=%C3%A9&b")]`:                                                 `[["a","1 2"],["a","é"],["b",""]]`,
		`URL.canParse("no scheme")`:                                                                     "false",

		`const a = { d: new Date(0), m: new Map([[1, [2]]]) }; a.a = a; const b = structuredClone(a)
		 ;[b !== a, b.a === b, b.m.get(1) !== a.m.get(1), +b.d]`: "[true,true,true,0]",
		`/^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/.test(crypto.randomUUID())`: "true",
		`new Set(crypto.getRandomValues(new Uint8Array(9000))).size > 250`:                             "true",
		`atob(btoa("a"))`: `"a"`,
	})
}

func TestJavaScriptLocalesAreRightOrRefused(t *testing.T) {
	wantResults(t, JavaScript, map[string]string{
		`(1234.5).toLocaleString("en-US")`:                                            `"1,234.5"`,
		`(-1234.005).toLocaleString("en-US", { style: "currency", currency: "USD" })`: `"-$1,234.01"`,
		`["b","a","C"].sort((x,y)=>x.localeCompare(y))`:                               `["a","b","C"]`,
		`["f", "é", "E", "e"].sort((x, y) => x.localeCompare(y))`:                     `["e","E","é","f"]`,
		`"a10".localeCompare("a9", undefined, { numeric: true })`:                     "1",
		`new Date(0).toLocaleString("en-US")`:                                         `"1/1/1970, 12:00:00 AM"`,
	})
	wantExceptions(t, JavaScript, map[string]string{
		`new Date().toLocaleString("de-DE")`:                                   `the locale "de-DE"`,
		`new Date().toLocaleString("en-GB", { month: "long" })`:                "the option month: long",
		`new Date().toLocaleString("en", { year: "numeric", day: "numeric" })`: "only year and day",
		`new Date().toLocaleString("en", { timeZone: "Asia/.*" })`:             "Invalid time zone",
		`(1).toLocaleString("de-DE")`:                                          `the locale "de-DE"`,
		`"ä".localeCompare("z", "sv")`:                                         `the locale "sv"`,
		`new Intl.NumberFormat("de")`:                                          `the locale "de"`,
		`new Intl.ListFormat()`:                                                "Intl has only",
	})
}

// Each list is in Node's order, and every pair in it is compared both ways.
func TestJavaScriptLocaleCompare(t *testing.T) {
	for _, c := range []struct{ options, order string }{
		{`{}`, "Sofia < Soren < Sören < Søren < Sos < Zoe < Zoë"},
		{`{}`, "ad < ae < æ < Æ < af < d < đ < Đ < ð < dz < e < fi < ﬁ < i < İ < iz < ı < j < l < ł < Łódź < lz < ŋ < oe < œ < of < ss < ß < st < z < þ"},
		{`{}`, "z < α < Α < ά < β < σ < Σ < ς < ω < а < е < ё < Ё < ж < и < ия < й < Й < я < א < ا < क"},
		{`{}`, "ก < เก < ข < 가 < 각 < 나 < あ < ア < か < が < ん < 一 < 中 < 京 < 北 < 東 < \ue000 < \ufffd"},
		{`{}`, "_ < - < — < , < ! < ¿ < … < « < ( < § < @ < © < → < + < 🇩🇰 < 🍎 < 👍 < 👍🏽 < 😀 < $ < € < ₹ < 0 < 1 < ½ < 10 < 2 < ² < ٣ < 9 < a"},
		{`{}`, "é = e\u0301 = \u200bé < ệ = e\u0302\u0323 = e\u0323\u0302"},
		{`{"numeric": true}`, "a < a$ < a0 = a00 < a2 = a02 < a2b < a٣ < a10 < a99999999999999999998 < a99999999999999999999 < a² < ab"},
		{`{"sensitivity": "base"}`, "ae = Æ < o = Ø = ö < ss = ß < и < й"},
		{`{"sensitivity": "accent"}`, "o = O < ö < ø = Ø < あ = ア"},
	} {
		p := js(`const words = [];
			input.order.split(" < ").forEach((equals, rank) => equals.split(" = ").forEach((word) => words.push([word, rank])));
			words.flatMap(([a, i]) => words.filter(([b, j]) => a.localeCompare(b, "en", input.options) !== Math.sign(i - j)).map(([b]) => a + " " + b))`)
		var err error
		p.Input, err = json.Marshal(map[string]any{"options": json.RawMessage(c.options), "order": c.order})
		must(t, err)
		wantResult(t, p, "[]")
	}
	wantResults(t, JavaScript, map[string]string{
		`["Zoë", "Søren"].sort((a, b) => a.localeCompare(b))`:                                 `["Søren","Zoë"]`,
		`["\ud800", "\udfff", "\u0378", "\u{10ffff}", "\0"].map((s) => s.localeCompare("z"))`: "[1,1,1,1,-1]",
	})
}

func TestJavaScriptErrorsHaveOnlyTheProgramsLines(t *testing.T) {
	for code, want := range map[string]string{
		"function f() {\n  throw new Error('no')\n}\nf()":   "Error: no\n    at f (<code>:2:13)\n    at <eval> (<code>:4:1)",
		"```js\n\nlet b = ;\n```":                           "SyntaxError: unexpected token in expression: ';'\n    at <code>:3:9",
		"\nnew URL('x')":                                    "TypeError: Invalid URL: x\n    at <eval> (<code>:2:5)",
		"setTimeout(function late() {\nthrow Error('t') })": "Error: t\n    at late (<code>:2:7)",
		"Promise.reject('lost'); 1":                         "Uncaught 'lost'",
		"throw null":                                        "Uncaught null",
	} {
		if got := wantError(t, js(code), KindException); got.Error != nil && got.Error.Message != want {
			t.Errorf("%s\n got %q\nwant %q", code, got.Error.Message, want)
		}
	}
}

func TestJavaScriptSaysWhatToUseInstead(t *testing.T) {
	wantExceptions(t, JavaScript, map[string]string{
		"fetch('x')":                    "make the request with a tool",
		"require('fs')":                 "no modules",
		"import fs from 'fs'":           "no modules",
		"export default 1":              "no modules",
		"import crypto from 'crypto'":   `require("crypto")`,
		"crypto.createHash('sha3-256')": "hashlib",
		"crypto.subtle.encrypt()":       "only hashes",
		"Buffer.from({})":               "JSON.stringify",
		"Buffer.from('', 'utf7')":       "Unknown encoding",
	})
}
