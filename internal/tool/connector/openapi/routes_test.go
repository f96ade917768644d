package openapi

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/connector"
	"github.com/cordon/cordon/internal/tool/outbound"
)

const users = header + `
paths:
  /user/{name}: {get: {operationId: user}}
  /user/logout: {get: {operationId: logout}}
  /user/reset/: {post: {operationId: reset}}
  /user/{name}.vcf: {get: {operationId: card}}
  /user/{name}/keys: {get: {operationId: keys}}
  /user/me/{part}: {get: {operationId: mine}}
  /user/elsewhere: {$ref: ./other.yaml}
  /purge: {get: {operationId: purge, servers: [{url: 'https://shop.test/v1/user'}]}}
  /user/old: {get: {operationId: old, servers: [{url: 'https://shop.test/v0'}]}}
  /file/{name}: {get: {operationId: file, parameters: [{name: name, in: path, x-multi-segment: true}]}}
  /file/{name}/lock: {get: {operationId: lock, parameters: [{name: name, in: path, x-multi-segment: true}]}}
  /file/{id}: {delete: {operationId: erase}}
  /tag/{name}: {get: {operationId: tag}}
  /tag/{id}: {get: {operationId: twin}}
  /cars{name}: {get: {operationId: cars, parameters: [{name: name, in: path, style: matrix}]}}
  /cars: {get: {operationId: allCars}}
  /orders: {get: {operationId: orders}}
`

func TestPathBelongsToTheMostSpecificOperation(t *testing.T) {
	only := func(operations ...string) agent.Tool { return agent.Tool{Operations: operations} }
	with := func(spec agent.Tool, change func(*agent.Tool)) agent.Tool { change(&spec); return spec }
	writes := func(name string) func(*agent.Tool) { return func(s *agent.Tool) { s.Writes = []string{name} } }
	for _, c := range []struct {
		spec          agent.Tool // its first operation is called
		sent, refused []string
	}{
		{with(only("user", "logout"), writes("logout")), []string{"ann"}, []string{"logout"}},
		{only("user", "logout"), nil, []string{"logout"}},
		{only("user"), []string{"ann", "logouts", "a.logout", "old", "me", "#1"}, []string{
			"logout", "LogOut", "logout ", "logout;x", "logout.json", "logout.", "%6cogout", "%256Cogout", "reſet", "reset", "ann.vcf", "elsewhere", "purge", ";x",
		}},
		{with(only("user"), func(s *agent.Tool) { s.BaseURL = "https://mine.test" }), []string{"ann"}, []string{"logout", "old", "purge"}},
		{only("card"), []string{"ann"}, []string{"logout"}},
		{only("file"), []string{"a", "a/b", "lock"}, []string{"a/lock", "a/b/lock", "a/lock/", "a%2Flock"}},
		{only("lock"), []string{"a", "a/b"}, nil},
		{only("cars"), []string{"red"}, nil},

		// Neither is more specific.
		{only("keys"), []string{"ann"}, []string{"me"}},
		{only("keys", "mine"), []string{"me"}, nil},
		{with(only("keys", "mine"), writes("keys")), []string{"me"}, nil},
		{with(only("keys", "mine"), writes("mine")), []string{"ann"}, []string{"me"}},
		{with(only("keys", "mine"), func(s *agent.Tool) { s.Rules = make([]agent.Rule, 1) }), []string{"ann"}, []string{"me"}},
		{with(only("keys", "mine"), func(s *agent.Tool) { s.Fixed = fixed("part", `"a"`) }), []string{"ann"}, []string{"me"}},
		{only("tag"), nil, []string{"a"}},
		{only("tag", "twin"), []string{"a"}, nil},
	} {
		spec, catalog := mustDefine(t, users, c.spec)
		for _, name := range slices.Concat(c.sent, c.refused) {
			got := call(t, spec, catalog, spec.Operations[0], fmt.Sprintf(`{"name":%q}`, name))
			if strings.HasPrefix(got, "GET") != slices.Contains(c.sent, name) {
				t.Errorf("%q with writes %q, name %q: %s", spec.Operations, spec.Writes, name, got)
			}
		}
	}
}

func TestTrimKeepsOnlyRoutesThatCouldCollide(t *testing.T) {
	const want = `"x-cordon-routes":{"bases":["/v1"],"list":[{"method":"GET","path":"/user/me/{part}"},{"method":"GET","path":"/user/{name}/keys","id":"keys"}]}`
	document := strings.Replace(users, "/cars{name}", "/cars/{name}", 1)
	if spec, _ := mustDefine(t, document, agent.Tool{Operations: []string{"keys"}}); !strings.Contains(string(spec.OpenAPI), want) {
		t.Errorf("got %s", spec.OpenAPI)
	}
}

func TestDocumentStoredWithoutRoutesStillHasItsOwnPaths(t *testing.T) {
	spec := agent.Tool{Writes: []string{"logout"}, OpenAPI: []byte(`{"info":{},"openapi":"3.0.3","paths":{` +
		`"/user/logout":{"get":{"operationId":"logout"}},"/user/{name}":{"get":{"operationId":"user"},"parameters":[]}}}`)}
	def := tool.Definition{Operation: "user", Detail: []byte(
		`{"base_url":"https://shop.test","method":"GET","path":"/user/{name}","parameters":[{"name":"name","in":"path","argument":"name","style":"simple"}]}`)}
	for name, refused := range map[string]bool{"ann": false, "logout": true} {
		_, err := connector.Prepare(tool.Input{Spec: spec, Definition: def, Arguments: fmt.Appendf(nil, `{"name":%q}`, name)})
		if (err != nil) != refused || refused && !strings.Contains(err.Error(), "GET /user/logout") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// endpoint is an operation of a random document. In its segments, * is a
// parameter and ** one that takes slashes.
type endpoint struct {
	method, base string
	segments     []string
}

func (e endpoint) full() []string { return slices.Concat(strings.Split(e.base, "/")[1:], e.segments) }

// serves is a router of its own, which shares nothing with the connector's.
func serves(template, path []string) bool {
	if len(template) == 0 || len(path) == 0 {
		return len(template) == len(path)
	}
	suffix, isParameter := strings.CutPrefix(template[0], "*")
	switch {
	case template[0] == "**":
		return serves(template[1:], path[1:]) || serves(template, path[1:])
	case isParameter:
		return len(path[0]) > len(suffix) && strings.HasSuffix(path[0], suffix) && serves(template[1:], path[1:])
	default:
		return template[0] == path[0] && serves(template[1:], path[1:])
	}
}

// readAs splits a path as a server would that has the habits whose bits are set.
func readAs(path string, habits int) (read []string) {
	if habits&1 != 0 {
		path = strings.ReplaceAll(path, "%2F", "/")
	}
	for segment := range strings.SplitSeq(strings.Trim(path, "/"), "/") {
		segment, _ = url.PathUnescape(segment)
		if habits&2 != 0 {
			segment, _ = url.PathUnescape(strings.ToLower(segment))
		}
		if habits&4 != 0 {
			segment, _, _ = strings.Cut(segment, ";")
		}
		read = append(read, segment)
	}
	if habits&8 != 0 {
		read[len(read)-1] = strings.TrimSuffix(read[len(read)-1], ".json")
	}
	return read
}

// All but one operation is left out. So whichever other serves a prepared path
// must be a catch-all, which also serves the called one with unheard-of values.
func TestPreparedPathBelongsToTheCalledOperation(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	sent, refused := 0, 0
	for range 200 {
		var endpoints []endpoint
		paths := object{}
		for len(endpoints) < 6 {
			e := endpoint{method: pick("get", "get", "post"), base: pick("/v1", "/v1", "/v1", "/v1/a")}
			path, parameters := "", []any{}
			for i := range 1 + random.IntN(3) {
				segment, name := pick("a", "a", "b", "c", "*", "*", "*", "*.json", "**"), fmt.Sprint("p", i)
				e.segments = append(e.segments, segment)
				path += "/" + strings.NewReplacer("**", "{"+name+"}", "*", "{"+name+"}").Replace(segment)
				parameters = append(parameters, object{"name": name, "in": "path", "allowReserved": segment == "**"})
			}
			if paths[path] == nil {
				servers := []any{object{"url": "https://a.test" + e.base}}
				paths[path] = object{e.method: object{"operationId": fmt.Sprint("op", len(endpoints)), "parameters": parameters, "servers": servers}}
				endpoints = append(endpoints, e)
			}
		}
		document := outbound.EncodeJSON(object{"openapi": "3.1.0", "paths": paths})
		spec, catalog := mustDefine(t, string(document), agent.Tool{Operations: []string{"op0"}})
		called := endpoints[0]
		unheard := strings.NewReplacer("**", "z", "*", "z").Replace(strings.Join(called.full(), "/"))
		for range 6 {
			arguments := map[string]string{}
			for i, segment := range called.segments {
				arguments[fmt.Sprint("p", i)] = pick("a", "b", "c", "x", "B", "%61", "b;x", "a.json")
				if segment == "**" {
					arguments[fmt.Sprint("p", i)] += pick("", "/a", "/b/c", "/")
				}
			}
			encoded, _ := json.Marshal(arguments)
			req, err := connector.Prepare(tool.Input{Spec: spec, Definition: catalog.Definitions[0], Arguments: encoded})
			if err != nil {
				refused++
				continue
			}
			sent++
			for _, other := range endpoints[1:] {
				takes := func(path string) bool {
					for habits := range 16 {
						if serves(other.full(), readAs(path, habits)) {
							return true
						}
					}
					return false
				}
				if takes(strings.TrimPrefix(req.URL, "https://a.test")) && !takes(unheard) {
					t.Fatalf("%v with %s prepared %s, which %v serves", called, encoded, req.URL, other)
				}
			}
		}
	}
	if refused < 50 || sent < 2*refused {
		t.Errorf("%d were prepared and %d refused", sent, refused)
	}
}
