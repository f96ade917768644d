//go:build openapi

package openapi

import (
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/connector"
	"github.com/cordon/cordon/internal/tool/outbound"
)

var fiveFromGitHub = []string{"issues/list-for-repo", "issues/get", "issues/create-comment", "repos/get-content", "pulls/merge"}

func corpusPath(t testing.TB, variable string) string {
	t.Helper()
	path := os.Getenv(variable)
	if path == "" {
		t.Fatalf("%s is not set: run make test-openapi", variable)
	}
	return path
}

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// tally counts documents or operations by how their import ended.
type tally map[string]int

// add fails the test unless the problem is one of the known limits.
func (c tally) add(t *testing.T, where, problem string) {
	t.Helper()
	for _, known := range []string{"only JSON, forms, text", "requires the cookie", "no operations under paths", "Swagger 2.0", "checked only"} {
		if strings.Contains(problem, known) {
			c[known]++
			return
		}
	}
	t.Errorf("%s: %s", where, problem)
}

func (c tally) log(t *testing.T, title string) {
	t.Helper()
	for _, key := range slices.Sorted(maps.Keys(c)) {
		t.Logf("%s: %4d %s", title, c[key], key)
	}
}

func TestCorpusOfExamples(t *testing.T) {
	root := corpusPath(t, "OAS_EXAMPLES")
	documents, operations := tally{}, tally{}
	for _, pattern := range []string{"*/json/*.json", "*/yaml/*.yaml", "*/json/*/*.json", "*/yaml/*/*.yaml"} {
		files, err := filepath.Glob(filepath.Join(root, pattern))
		if err != nil {
			t.Fatal(err)
		}
		for _, file := range files {
			where, data := strings.TrimPrefix(file, root), readFile(t, file)
			spec := agent.Tool{Type: agent.Connector, Name: "api", BaseURL: "https://api.example.com"}
			var catalog tool.Catalog
			if spec.OpenAPI, err = Trim(data, nil); err == nil {
				catalog, err = Define(t.Context(), spec, tool.Env{})
			}
			if err != nil {
				documents.add(t, where, err.Error())
				continue
			}
			documents["imported"]++
			operations["imported"] += len(catalog.Definitions)
			for _, warning := range catalog.Warnings {
				operations.add(t, where, warning)
			}
			for _, def := range catalog.Definitions {
				checkPrepares(t, spec, def)
			}
			spec.OpenAPI = data
			if whole, err := Define(t.Context(), spec, tool.Env{}); err != nil || !reflect.DeepEqual(whole, catalog) {
				t.Errorf("%s: the whole document gives other tools than the trimmed one (%v)", where, err)
			}
		}
	}
	documents.log(t, "documents")
	operations.log(t, "operations")
	if documents["imported"] < 100 {
		t.Errorf("only %d documents were imported", documents["imported"])
	}
}

// checkPrepares gives every parameter a value, and expects a whole URL.
func checkPrepares(t *testing.T, spec agent.Tool, def tool.Definition) {
	t.Helper()
	var op connector.Operation
	if err := outbound.DecodeJSON(def.Detail, &op); err != nil {
		t.Fatal(err)
	}
	arguments := object{}
	for _, p := range op.Parameters {
		arguments[p.Argument] = "7"
	}
	req, err := connector.Prepare(tool.Input{Spec: spec, Definition: def, Arguments: outbound.EncodeJSON(arguments)})
	if err != nil || strings.ContainsAny(req.URL, "{} ") {
		t.Errorf("%s: %s, %v", op.Route(), req.URL, err)
	}
}

func TestCorpusEveryGitHubOperation(t *testing.T) {
	d, err := read(readFile(t, corpusPath(t, "GITHUB_OPENAPI")))
	if err != nil {
		t.Fatal(err)
	}
	spec, operations := agent.Tool{Type: agent.Connector, Name: "github"}, tally{}
	for _, op := range d.operations {
		def, im, err := d.define(spec, op, op)
		if err != nil {
			operations.add(t, op.id, err.Error())
			continue
		}
		operations["imported"]++
		if im.maxDepth < depths[0] {
			operations["checked only"]++
		}
		routes, err := d.routes([]operation{op})
		if err != nil {
			t.Fatal(err)
		}
		spec.OpenAPI = outbound.EncodeJSON(object{connector.RoutesKey: routes})
		checkPrepares(t, spec, def)
	}
	operations.log(t, "operations")
}

func importFive(t testing.TB, data []byte) (agent.Tool, tool.Catalog) {
	t.Helper()
	trimmed, err := Trim(data, fiveFromGitHub)
	if err != nil {
		t.Fatal(err)
	}
	spec := agent.Tool{Type: agent.Connector, Name: "github", OpenAPI: trimmed, Operations: fiveFromGitHub}
	catalog, err := Define(t.Context(), spec, tool.Env{})
	if err != nil || len(catalog.Definitions) != 5 {
		t.Fatal(err, catalog.Warnings)
	}
	return spec, catalog
}

func TestCorpusFiveFromGitHub(t *testing.T) {
	data := readFile(t, corpusPath(t, "GITHUB_OPENAPI"))
	spec, catalog := importFive(t, data)
	t.Logf("%d bytes trimmed to %d", len(data), len(spec.OpenAPI))
	for _, c := range []struct{ operation, arguments, want string }{
		{"issues/list-for-repo", `{"owner":"o","repo":"r","state":"open","per_page":5}`, "GET https://api.github.com/repos/o/r/issues?state=open&per_page=5"},
		{"issues/create-comment", `{"owner":"o","repo":"r","issue_number":7,"body":{"body":"Hi"}}`, `POST https://api.github.com/repos/o/r/issues/7/comments {"body":"Hi"}`},
		{"repos/get-content", `{"owner":"o","repo":"r","path":"docs/a b.md"}`, "GET https://api.github.com/repos/o/r/contents/docs%2Fa%20b.md"},
	} {
		if got := call(t, spec, catalog, c.operation, c.arguments); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

// The bytes allocated in one import are an upper bound on its peak memory.
func BenchmarkCorpusFiveFromGitHub(b *testing.B) {
	data := readFile(b, corpusPath(b, "GITHUB_OPENAPI"))
	b.ReportAllocs()
	for b.Loop() {
		importFive(b, data)
	}
}
