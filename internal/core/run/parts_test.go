package run

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

func FuzzPartsAreTheDecoders(f *testing.F) {
	for _, seed := range []string{
		`{}`, `[ ]`, `[[],{},""]`, "[ 1 ,\n\t-2e3\r, null ]", `{"a":1,"a":[2,{"b":3}]}`, `{ "" : "" , "\u00e9\ud800:" : { "]" : "}" } }`,
		`["\\","\"","\\\",[",":"]`, "{\"\xff\":\"\u00a0\"}", `{"a":`, `["\`, `[,]`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		var got, want []string
		value = bytes.TrimSpace(value)
		for written, part := range parts(value) {
			got = append(got, keyOf(written), string(part))
		}
		if !json.Valid(value) || value[0] != '{' && value[0] != '[' {
			return // it only must not panic
		}
		decoder := json.NewDecoder(bytes.NewReader(value))
		for _, _ = decoder.Token(); decoder.More(); {
			var key string
			var part json.RawMessage
			if value[0] == '{' {
				token, _ := decoder.Token()
				key = token.(string)
			}
			_ = decoder.Decode(&part)
			want = append(want, key, string(part))
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestPartsCopiesNothing(t *testing.T) {
	value := []byte(`{"data":[` + strings.Repeat(`{"id":1},`, 100) + `2]}`)
	for _, part := range parts(value) {
		if &part[0] != &value[len(`{"data":`)] {
			t.Error("the member is a copy")
		}
		return
	}
	t.Error("there is no member")
}
