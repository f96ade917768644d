package sandbox

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
)

func TestBinaryResultsKeepTheirBytes(t *testing.T) {
	const data = "\xff\xfe\x00"
	for _, c := range []struct {
		program       Program
		bytes, result string
	}{
		{py("bytes([255, 254, 0])"), data, `"base64://4A"`},
		{py("return bytearray([255, 254, 0])"), data, `"base64://4A"`},
		{py("memoryview(bytes([1, 255, 254, 0]))[1:]"), data, `"base64://4A"`},
		{py("memoryview(bytes([0, 254, 255]))[::-1]"), data, `"base64://4A"`},
		{py("memoryview(b'abcd').cast('H')"), "abcd", `"abcd"`},
		{py("class B(bytes): pass\nasync def main(): return B(b'ok')\nmain()"), "ok", `"ok"`},
		{py("b'base64://4A'"), "base64://4A", `"base64://4A"`},
		{py("b''"), "", `""`},
		{py("bytearray()"), "", `""`},
		{py("memoryview(b'')[::2]"), "", `""`},

		{js("new Uint8Array([255, 254, 0])"), data, "[255,254,0]"},
		{js("new Uint8ClampedArray([255, 254, 0])"), data, "[255,254,0]"},
		{js("new Int8Array([-1, -2, 0])"), data, "[-1,-2,0]"},
		{js("new Uint8Array([1, 255, 254, 0, 1]).subarray(1, 4)"), data, "[255,254,0]"},
		{js("Promise.resolve(new Uint8Array([255, 254, 0]).buffer)"), data, "[255,254,0]"},
		{js("new DataView(new Uint8Array([1, 255, 254, 0, 1]).buffer, 1, 3)"), data, "[255,254,0]"},
		{js("new SharedArrayBuffer(2)"), "\x00\x00", "[0,0]"},
		{js("(class extends Uint8Array { toJSON() { return 'mine' } }).of(255, 254, 0)"), data, `"mine"`},
		{js("new (class extends Uint8Array { constructor() { super([255, 254, 0]) } })"), data, "[255,254,0]"},
		{js("new Uint8Array(20000).fill(7)"), strings.Repeat("\x07", 20000), "[" + strings.Repeat("7,", 19999) + "7]"},
		{js("new Uint8Array()"), "", "[]"},
		{js("Buffer.from('abc').slice(1)"), "bc", "[98,99]"},
		{js("new ArrayBuffer(0)"), "", "[]"},
	} {
		if got := wantResult(t, c.program, c.result).Bytes; got == nil || string(got) != c.bytes {
			t.Errorf("%s\n got %#.20v\nwant %.20q", c.program.Code, got, c.bytes)
		}
	}
}

func TestOtherResultsHaveNoBytes(t *testing.T) {
	for _, p := range []Program{
		py("'base64://4A'"), py("''"), py("None"), py("[255, 254, 0]"), py("[b'\\xff']"), py("{'a': b'\\xff'}"),
		py("import array\narray.array('d', [1.5])"),
		js("'base64://4A'"), js("''"), js("null"), js("undefined"), js("[255, 254, 0]"), js("[new Uint8Array(1)]"),
		js("new Float64Array([1.5])"), js("new Uint16Array(1)"), js("({ BYTES_PER_ELEMENT: 1, byteLength: 1 })"),
	} {
		if got := run(t, p); got.Error != nil || got.Bytes != nil {
			t.Errorf("%s: got %#v, %v", p.Code, got.Bytes, got.Error)
		}
	}
}

func TestBytesInJSON(t *testing.T) {
	for code, want := range map[string]string{"bytes([255, 254, 0])": `"//4A"`, "b''": `""`, "''": ""} {
		encoded, err := json.Marshal(run(t, py(code)))
		must(t, err)
		var fields map[string]json.RawMessage
		must(t, json.Unmarshal(encoded, &fields))
		if string(fields["bytes"]) != want {
			t.Errorf("%s: got %s", code, encoded)
		}
	}
}

func TestBinaryResultsAndTheLimit(t *testing.T) {
	// The bytes and their JSON are not added together.
	for p, want := range map[*Program]int{new(py("b'\\xff' * (20 << 20)")): 20 * megabyte, new(js("new Uint8Array(11 << 20)")): 11 * megabyte} {
		if got := run(t, *p); len(got.Bytes) != want {
			t.Errorf("%s: got %d bytes, %v", p.Code, len(got.Bytes), got.Error)
		}
	}
	for _, p := range []Program{py("b'\\xff' * (24 << 20)"), py("bytes(33 << 20)"), js("new Uint8Array(33 << 20)")} {
		if got := wantError(t, p, KindOutputLimit, "32 MB"); got.Bytes != nil {
			t.Errorf("%s: a failure has %d bytes", p.Code, len(got.Bytes))
		}
	}
}

func TestArtifactsComeBackUnchanged(t *testing.T) {
	var every []byte
	for b := range 256 {
		every = append(every, byte(b))
	}
	for _, p := range []Program{
		py("a = artifacts['a']\nprint(isinstance(a, str))\na.encode() if isinstance(a, str) else a"),
		js("const { a } = artifacts; console.log(typeof a == 'string'); typeof a == 'string' ? new TextEncoder().encode(a) : a"),
	} {
		for data, isText := range map[string]string{
			string(every): "false", "caf\xe9": "false", "\xed\xa0\x80": "false", "\xc0\x80": "false", "\xf0\x9f\x98": "false",
			"": "true", "\x00a\x00": "true", "\ufeffa\r\n\ufffd😀": "true",
		} {
			p.Artifacts = map[string][]byte{"a": []byte(data)}
			if got := run(t, p); got.Bytes == nil || !bytes.Equal(got.Bytes, []byte(data)) || !strings.EqualFold(got.Stdout, isText+"\n") {
				t.Errorf("%s, %q: got %q, text: %s, %v", p.Language, data, got.Bytes, got.Stdout, got.Error)
			}
		}
	}
}
