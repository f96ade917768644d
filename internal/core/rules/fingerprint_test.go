package rules

import (
	"net/url"
	"testing"

	"github.com/cordon/cordon/internal/tool"
)

func TestJSONInAParameterIsEqualInAnyOrder(t *testing.T) {
	of := func(filter string) string {
		facts, err := Inspect(tool.Request{Method: "POST", URL: "https://api.example.com/?filter=" + url.QueryEscape(filter)})
		if err != nil {
			t.Fatal(err)
		}
		return facts.Fingerprint()
	}
	if a := of(`{"a":1,"b":2}`); a != of(`{"b":2,"a":1}`) || a == of(`{"a":2,"b":1}`) {
		t.Error("the fingerprints do not follow the fields' values")
	}
}
