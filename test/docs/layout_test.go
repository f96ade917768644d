package docs

import (
	"go/parser"
	"go/token"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// mayImport is the layout that docs/architecture.md describes. A name that ends
// in a slash takes in the packages below it.
var mayImport = []struct{ folder, others string }{
	{"sandbox/", ""},
	{"egress/", ""},
	{"statemachine/", ""},
	{"internal/base/", ""},
	{"internal/core/", "base/ egress tool store"},
	{"internal/store/", "base/"},
	{"internal/provider/", "base/ core/agent core/schema core/secret egress"},
	{"internal/tool/", "base/ core/agent core/run core/schema core/secret config/yamljson egress sandbox statemachine store"},
	{"internal/loop/", "base/ core/ egress provider statemachine store tool tool/code"},
	{"internal/config/", "base/ core/agent core/rules core/run core/schema core/secret egress sandbox tool/"},
	{"internal/front/cli/", "base/ config/ core/ egress front/ sandbox stack/local tool"}, // the one that holds a stack
	{"internal/front/", "base/ config/ core/ egress loop/engine loop/notify statemachine store tool tool/browser tool/outbound"},
}

func within(name, pattern string) bool {
	return name == pattern || strings.HasSuffix(pattern, "/") && strings.HasPrefix(name+"/", pattern)
}

func TestImportsGoOneWay(t *testing.T) {
	module := regexp.MustCompile(`module (.+)`).FindStringSubmatch(read(t, "go.mod")["go.mod"])[1] + "/"
	for name, source := range read(t, ".go") {
		i := slices.IndexFunc(mayImport, func(rule struct{ folder, others string }) bool { return within(path.Dir(name), rule.folder) })
		if i < 0 || strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.ImportsOnly)
		if err != nil {
			t.Fatal(err)
		}
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			own, ours := strings.CutPrefix(imported, module)
			listed := slices.ContainsFunc(strings.Fields(mayImport[i].others), func(other string) bool { return within(strings.TrimPrefix(own, "internal/"), other) })
			cloud := strings.Contains(imported, "/aws/") && within(name, "internal/core/")
			if ours && !listed && !within(own, mayImport[i].folder) || cloud {
				t.Errorf("%s imports %s", name, imported)
			}
		}
	}
}
