package provider_test

import (
	"net/http"
	"testing"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/provider/providertest"
)

func TestStaleConnectionDoesNotFailAnAttempt(t *testing.T) {
	forEachProvider(t, func(t *testing.T, name string) {
		hangUp := providertest.Reply{Handler: func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }}
		s := providertest.Start(t, name, providertest.Reply{Text: "first"}, hangUp, providertest.Reply{Text: "second"})
		env := s.Env()
		env.Network.Pool = new(egress.Pool)
		defer env.Network.Pool.Close()
		for _, want := range []string{"first", "second"} {
			if reply, err := attempt(t, s.Model(), env, newRequest()); reply.Text != want {
				t.Errorf("got %q, %v", reply.Text, err)
			}
		}
	})
}
