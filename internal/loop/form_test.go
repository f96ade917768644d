package loop

import (
	"testing"

	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/tool"
)

func TestABodyCountsAsCheckedOnlyWhileItIsUnchanged(t *testing.T) {
	vault := secret.NewVault(secret.Map{})
	vault.Remember("key-for-tests")
	for body, want := range map[string]bool{`{"a":1}`: true, `{"a":"key-for-tests"}`: false, `{"a":`: false} {
		o := scrub(tool.Outcome{Artifact: &tool.Artifact{Data: []byte(body)}, ArtifactField: "body"}, vault)
		if o.Artifact.ValidJSON != want {
			t.Errorf("%s: got %t", body, !want)
		}
	}
}
