package openapi

import (
	"fmt"
	"strings"
	"testing"
	"unicode"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/run"
)

func TestNoSpaceHidesAnotherOperation(t *testing.T) {
	spec, catalog := mustDefine(t, users, agent.Tool{Operations: []string{"user", "file", "logout"}, Writes: []string{"logout"}})
	sent := func(operation, name string) bool {
		return strings.HasPrefix(call(t, spec, catalog, operation, fmt.Sprintf(`{"name":%s}`, run.JSON(name))), "GET")
	}
	for r := range rune(0x3001) {
		if space := string(r); unicode.IsSpace(r) {
			if sent("user", "logout"+space) || sent("user", space+"logout") || sent("user", "logout"+space+";x") || sent("file", "a/lock/"+space) {
				t.Errorf("%U hides another operation", r)
			}
		}
	}
	if !sent("user", "log\u00a0out") {
		t.Error("a name with a space inside it was refused")
	}
}
