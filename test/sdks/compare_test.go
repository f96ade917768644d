// Package sdks holds the vendors' SDKs as the reference for the mocks' replies
// and for Cordon's requests. It is a module of its own because the two are slow
// to compile, and the product needs neither.
package sdks

import (
	"encoding/json"
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cordon/cordon/internal/provider"
	"github.com/cordon/cordon/internal/provider/providertest"
)

// compare has Cordon take the two turns that an SDK has just taken with s, and wants the same requests.
func compare(t *testing.T, s *providertest.Server, open provider.Open) {
	t.Helper()
	p, err := open(t.Context(), s.Model(), s.Env())
	if err != nil {
		t.Fatal(err)
	}
	req := provider.Request{System: "S", Prompt: "P", Tools: []provider.Tool{{Name: "f", Description: "D", Schema: json.RawMessage(`{"properties":{},"type":"object"}`)}}}
	reply, err := p.Complete(t.Context(), req)
	if err != nil {
		t.Fatal(err)
	}
	req.Turns = []provider.Turn{{Message: reply.Message, Results: []provider.Result{{Text: "R", IsError: true}}}}
	if _, err := p.Complete(t.Context(), req); err != nil {
		t.Fatal(err)
	}
	requests := s.Requests()
	for turn := range 2 {
		if diff := cmp.Diff(meaning(t, requests[turn]), meaning(t, requests[2+turn])); diff != "" {
			t.Errorf("turn %d (-SDK +Cordon):\n%s", turn+1, diff)
		}
	}
}

// meaning is a request less the order of its keys, and the headers that describe only the client or the connection.
func meaning(t *testing.T, request providertest.Request) map[string]any {
	t.Helper()
	var body any
	if err := json.Unmarshal(request.Body, &body); err != nil {
		t.Fatal(err)
	}
	header := request.Header.Clone()
	maps.DeleteFunc(header, func(name string, _ []string) bool {
		return name == "User-Agent" || name == "Connection" || name == "Content-Length" || strings.HasPrefix(name, "X-Stainless-")
	})
	return map[string]any{"uri": request.URI, "header": header, "body": body}
}
