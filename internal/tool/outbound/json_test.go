package outbound

import "testing"

func TestJSONKeepsItsOrderInOneSpelling(t *testing.T) {
	for given, want := range map[string]string{
		` {"z": [{"b": 1.50, "a": null}, [], {}], "\u0061": "\u003c\/é"} `: `{"z":[{"b":1.50,"a":null},[],{}],"a":"</é"}`,
		`[{"a":1,"\u0061":2}]`: "refused",
		`{} {}`:                "refused",
	} {
		got := "refused"
		if value, err := ParseJSON([]byte(given)); err == nil {
			got = string(EncodeJSON(value))
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", given, got, want)
		}
	}
}
