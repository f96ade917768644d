package openapi

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/schema"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/connector"
	"github.com/cordon/cordon/internal/tool/outbound"
)

const header = "openapi: 3.0.3\nservers: [{url: 'https://{region}.test/v1/', variables: {region: {default: shop}}}]\n"

const shop = header + `
paths:
  /stores/{storeId}/orders/{id}:
    parameters:
      - {name: storeId, in: path, required: true, schema: {type: string}}
      - $ref: '#/components/parameters/id'
    get:
      operationId: getOrder
      summary: Read one order
      parameters:
        - {name: id, in: query, schema: {type: integer}}
        - {name: 'filter[state]', in: query, schema: {type: string, enum: [open, paid]}}
        - {name: extra, in: query, schema: {type: object}}
        - {name: X-Trace, in: header, schema: {type: string}}
        - {name: Authorization, in: header, required: true, schema: {type: string}}
        - {name: X-HTTP-Method-Override, in: header, schema: {type: string}}
      responses:
        200: {$ref: 'https://elsewhere.test/responses.yaml'}
    delete: {}
  /refunds:
    post:
      operationId: createRefund
      requestBody:
        required: yes
        content:
          application/xml: {}
          application/json: {schema: {$ref: '#/components/schemas/Refund'}}
  /charges:
    post:
      operationId: createCharge
      requestBody:
        content:
          application/x-www-form-urlencoded:
            schema: {type: object, properties: {storeId: {type: string}}}
            encoding:
              metadata: {style: deepObject, explode: true}
              items: {style: deepObject}
              loose: {explode: true}
  /categories:
    put:
      operationId: putCategory
      parameters: [{$ref: '#/paths/~1stores~1%7BstoreId%7D~1orders~1%7Bid%7D/get/parameters/0'}]
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/Category'}}}}
components:
  parameters:
    id: {name: id, in: path, required: true, schema: {type: string}}
  schemas:
    Unused: {type: object}
    Category:
      type: object
      required: [name]
      properties:
        name: {type: string}
        children: {type: array, items: {$ref: '#/components/schemas/Category'}}
    Refund:
      allOf:
        - required: [id, storeId, amount]
          properties:
            id: {type: string, readOnly: true}
            storeId: {type: string}
            amount: {type: integer, minimum: 0, exclusiveMinimum: true, example: 5}
            example: {type: string, nullable: true, enum: [a]}
            to:
              oneOf:
                - {type: object, required: [card]}
                - {type: object, required: [iban]}
`

// define imports a document as the CLI and the server do between them.
func define(t *testing.T, document string, spec agent.Tool) (agent.Tool, tool.Catalog, error) {
	t.Helper()
	spec.Type, spec.Name = agent.Connector, "shop"
	var err error
	if spec.OpenAPI, err = Trim([]byte(document), spec.Operations); err != nil {
		return spec, tool.Catalog{}, err
	}
	if again, err := Trim(spec.OpenAPI, spec.Operations); err != nil || !bytes.Equal(again, spec.OpenAPI) {
		t.Errorf("trimming twice gives %s, %v", again, err)
	}
	catalog, err := Define(t.Context(), spec, tool.Env{})
	return spec, catalog, err
}

func mustDefine(t *testing.T, document string, spec agent.Tool) (agent.Tool, tool.Catalog) {
	t.Helper()
	spec, catalog, err := define(t, document, spec)
	if err != nil {
		t.Fatal(err)
	}
	return spec, catalog
}

func definition(t *testing.T, catalog tool.Catalog, operation string) tool.Definition {
	t.Helper()
	i := slices.IndexFunc(catalog.Definitions, func(def tool.Definition) bool { return def.Operation == operation })
	if i < 0 {
		t.Fatalf("no operation %s", operation)
	}
	return catalog.Definitions[i]
}

// call checks and prepares a call, and returns the request or the error as a line.
func call(t *testing.T, spec agent.Tool, catalog tool.Catalog, operation, arguments string) string {
	t.Helper()
	def := definition(t, catalog, operation)
	compiled, err := schema.Compile(def.Schema)
	if err != nil {
		t.Fatal(err)
	}
	if compiled.Validate([]byte(arguments)) != nil {
		return "does not fit"
	}
	req, err := connector.Prepare(tool.Input{Spec: spec, Definition: def, Arguments: []byte(arguments)})
	if err != nil {
		return "refused"
	}
	return strings.Join(strings.Fields(req.Method+" "+req.URL+" "+req.Headers["X-Trace"]+" "+string(req.Body)), " ")
}

func fixed(name, value string) map[string]json.RawMessage {
	return map[string]json.RawMessage{name: json.RawMessage(value)}
}

func TestCalls(t *testing.T) {
	spec, catalog := mustDefine(t, shop, agent.Tool{})
	for _, c := range []struct{ operation, arguments, want string }{
		{"getOrder", `{"storeId":"1","id":"a b:c?#","id_query":12345678901234567890,"filter_state":"open","X-Trace":"t"}`,
			"GET https://shop.test/v1/stores/1/orders/a%20b%3Ac%3F%23?id=12345678901234567890&filter%5Bstate%5D=open t"},
		{"getOrder", `{"storeId":"{id}","id":"2"}`, "GET https://shop.test/v1/stores/%7Bid%7D/orders/2"},
		{"getOrder", `{"storeId":"1"}`, "does not fit"},
		{"getOrder", `{"storeId":"1","id":"2","filter_state":"lost"}`, "does not fit"},
		{"getOrder", `{"storeId":"1","id":"2","Authorization":"x"}`, "does not fit"},
		{"getOrder", `{"storeId":"1","id":"2","X-HTTP-Method-Override":"DELETE"}`, "does not fit"},
		{"getOrder", `{"storeId":"1","id":"2","X-Trace":"a\r\nHost: b"}`, "refused"},
		{"delete_stores_storeId_orders_id", `{"storeId":"1","id":"2"}`, "DELETE https://shop.test/v1/stores/1/orders/2"},
		{"createRefund", `{"body":{"storeId":"1","amount":5,"example":null,"to":{"iban":"x"}}}`,
			`POST https://shop.test/v1/refunds {"storeId":"1","amount":5,"example":null,"to":{"iban":"x"}}`},
		{"createRefund", `{}`, "does not fit"},
		{"createRefund", `{"body":{"storeId":"1","amount":0}}`, "does not fit"},
		{"createRefund", `{"body":{"storeId":"1","amount":5,"example":"b"}}`, "does not fit"},
		{"createRefund", `{"body":{"storeId":"1","amount":5,"to":{}}}`, "does not fit"},
		{"createCharge", `{"body":{"items":[{"price":5}],"tags":["a","b&c"],"other":{"k":1}}}`,
			"POST https://shop.test/v1/charges items[0][price]=5&tags=a&tags=b%26c&other=%7B%22k%22%3A1%7D"},
		{"createCharge", `{}`, "POST https://shop.test/v1/charges"},
		{"putCategory", `{"id":3,"body":{"name":"a","children":[{"name":"b"}]}}`, `PUT https://shop.test/v1/categories?id=3 {"name":"a","children":[{"name":"b"}]}`},
		{"putCategory", `{"body":{"name":"a","children":[{"name":"b","children":[{"name":"c","children":[{}]}]}]}}`, "does not fit"},
	} {
		if got := call(t, spec, catalog, c.operation, c.arguments); got != c.want {
			t.Errorf("%s %s:\n got %s\nwant %s", c.operation, c.arguments, got, c.want)
		}
	}
}

func TestPathValueCannotReachAnotherOperation(t *testing.T) {
	spec, catalog := mustDefine(t, shop, agent.Tool{})
	for _, id := range []string{"", " ", ".", "..", "../../admin", "2/refund", "2%2Frefund", `2\refund`, "%2e%2e", ";x", "%20"} {
		if got := call(t, spec, catalog, "getOrder", fmt.Sprintf(`{"storeId":"1","id":%q}`, id)); got != "refused" {
			t.Errorf("id %q: %s", id, got)
		}
	}
}

func TestFixedValuesAreHiddenAndCannotBeChanged(t *testing.T) {
	spec, catalog := mustDefine(t, shop, agent.Tool{Fixed: fixed("storeId", `"42"`)})
	for _, def := range catalog.Definitions {
		if bytes.Contains(def.Schema, []byte("storeId")) {
			t.Errorf("the model sees %s", def.Schema)
		}
	}
	for _, c := range []struct{ operation, arguments, want string }{
		{"getOrder", `{"id":"2"}`, "GET https://shop.test/v1/stores/42/orders/2"},
		{"getOrder", `{"id":"2","storeId":"7"}`, "does not fit"},
		{"getOrder", `{"id":"2","extra":{"storeId":"7"}}`, "refused"},
		{"createRefund", `{"body":{"amount":5}}`, `POST https://shop.test/v1/refunds {"amount":5,"storeId":"42"}`},
		{"createRefund", `{"body":{"amount":5,"storeId":"7"}}`, "refused"},
		{"createRefund", `{"body":{"amount":5,"storeid":"7"}}`, "refused"},
		{"createRefund", `{"body":"{\"storeId\":7}"}`, "refused"},
		{"createCharge", `{}`, "POST https://shop.test/v1/charges storeId=42"},
		{"createCharge", `{"body":{"storeId[]":"7"}}`, "refused"},
		{"createCharge", `{"body":{"loose":{"storeId":"7"}}}`, "refused"},
		{"putCategory", `{"body":{"name":"a","storeId":"7"}}`, "refused"},
	} {
		if got := call(t, spec, catalog, c.operation, c.arguments); got != c.want {
			t.Errorf("%s %s:\n got %s\nwant %s", c.operation, c.arguments, got, c.want)
		}
	}
}

func TestOrderIsAsWritten(t *testing.T) {
	document := header + `paths: {/a: {post: {operationId: a,
  parameters: [{name: a, in: query}, {name: z, in: query, content: {application/json: {}}}],
  requestBody: {content: {application/json: {schema: {properties: {scope: {}}}}}}}}}`
	spec, catalog := mustDefine(t, document, agent.Tool{Fixed: fixed("scope", `{"y": 1, "b": 2}`)})
	const want = `POST https://shop.test/v1/a?z=%7B%22y%22%3A1,%22b%22%3A2%7D&y=1&b=2 {"sort":{"score":-1,"created":1},"scope":{"y":1,"b":2}}`
	if got := call(t, spec, catalog, "a", `{"z":{"y":1,"b":2},"a":{"y":1,"b":2},"body":{"sort":{"score":-1,"created":1}}}`); got != want {
		t.Errorf(" got %s\nwant %s", got, want)
	}
}

func TestEffects(t *testing.T) {
	for _, c := range []struct {
		spec      agent.Tool
		operation string
		want      tool.Effect
	}{
		{agent.Tool{}, "getOrder", tool.Read},
		{agent.Tool{}, "createCharge", tool.Write},
		{agent.Tool{Writes: []string{"getOrder"}}, "getOrder", tool.Write},
		{agent.Tool{Writes: []string{"GET /stores/{storeId}/orders/{id}"}}, "getOrder", tool.Write},
		{agent.Tool{ReadOnly: []string{"createCharge"}}, "createCharge", tool.Read},
		{agent.Tool{ReadOnly: []string{"getOrder"}, Writes: []string{"getOrder"}}, "getOrder", tool.Write},
	} {
		spec, catalog := mustDefine(t, shop, c.spec)
		req, err := connector.Prepare(tool.Input{Spec: spec, Definition: definition(t, catalog, c.operation), Arguments: []byte(`{"storeId":"1","id":"2"}`)})
		if err != nil || req.Effect != c.want {
			t.Errorf("%s with %v and %v: %s, %v", c.operation, c.spec.ReadOnly, c.spec.Writes, req.Effect, err)
		}
	}
}

func TestServerGetsDeepObjectForm(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, r.URL.Path, " ", r.PostFormValue("metadata[order]"), " ", r.Header.Get("X-Key") == "key-123456")
	}))
	defer server.Close()
	exceptions, err := egress.ParseExceptions(server.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	env := tool.Env{Network: egress.Policy{UnsafeAllow: exceptions}, Secrets: secret.NewVault(secret.Map{"KEY": "key-123456"})}
	document := strings.Replace(shop, "https://{region}.test", server.URL, 1)
	spec, catalog := mustDefine(t, document, agent.Tool{Headers: map[string]string{"X-Key": "${secret:KEY}"}})
	def := definition(t, catalog, "createCharge")
	req, err := connector.Prepare(tool.Input{Spec: spec, Definition: def, Network: env.Network, Arguments: []byte(`{"body":{"metadata":{"order":"7"}}}`)})
	if err != nil || string(req.Body) != "metadata[order]=7" {
		t.Fatalf("prepared %s, %v", req.Body, err)
	}
	outcome := outbound.Send(t.Context(), spec, def, req, env)
	if outcome.Status != tool.Succeeded || string(outcome.Artifact.Data) != "/v1/charges 7 true" {
		t.Errorf("got %+v, %+v", outcome, outcome.Artifact)
	}
}

func TestTrimKeepsOnlyWhatIsChosen(t *testing.T) {
	spec, catalog := mustDefine(t, shop, agent.Tool{Operations: []string{"PUT /categories", "putCategory"}})
	for _, word := range []string{"Refund", "Unused", "getOrder", "elsewhere"} {
		if bytes.Contains(spec.OpenAPI, []byte(word)) {
			t.Errorf("%s is left in %s", word, spec.OpenAPI)
		}
	}
	if len(catalog.Definitions) != 1 || catalog.Definitions[0].Name != "shop_putCategory" {
		t.Errorf("got %+v", catalog.Definitions)
	}
}

func TestDocumentsAsPeopleSaveThem(t *testing.T) {
	want, err := Trim([]byte(shop), nil)
	if err != nil {
		t.Fatal(err)
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(shop)
	if err != nil {
		t.Fatal(err)
	}
	for name, file := range map[string]string{
		"BOM": "\uFEFF" + shop, "CRLF": strings.ReplaceAll(shop, "\n", "\r\n"), "UTF-16": utf16, "JSON with a BOM": "\uFEFF" + string(want),
	} {
		if got, err := Trim([]byte(file), nil); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s: %s, %v", name, got, err)
		}
	}
}

// split keeps one of its paths in another file.
const split = header + "paths: {/a: {GET: {operationId: a}}, /b: {$ref: ./b.yaml}, x-owner: shop}"

func TestDocumentsAsPeopleTypeThem(t *testing.T) {
	spec, catalog := mustDefine(t, split, agent.Tool{Operations: []string{"a"}})
	if got := call(t, spec, catalog, "a", `{}`); got != "GET https://shop.test/v1/a" {
		t.Errorf("a method in capitals: got %s", got)
	}
	enums := withBody("{properties: {year: {type: string, enum: [2024, true]}, size: {type: integer, enum: ['1']}}}", "")
	spec, catalog = mustDefine(t, enums, agent.Tool{})
	if got := call(t, spec, catalog, "a", `{"body":{"year":"2024","size":1}}`); got != `POST https://shop.test/v1/a {"year":"2024","size":1}` {
		t.Errorf("enums of another type: got %s", got)
	}
}

func withBody(schema, components string) string {
	return header + "paths: {/a: {post: {operationId: a, requestBody: {content: {application/json: {schema: " + schema + "}}}}}}\n" +
		"components:\n  schemas:\n" + components
}

func TestMistakesAreNamed(t *testing.T) {
	aliases := header + "a0: &a0 [x, x]\n"
	for i := range 40 {
		aliases += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	many := header + "paths:\n"
	for i := range maxOperations + 1 {
		many += fmt.Sprintf("  /p%d: {get: {}}\n", i)
	}
	for _, c := range []struct {
		document string
		spec     agent.Tool
		want     string
	}{
		{"swagger: '2.0'", agent.Tool{}, "convert it to OpenAPI 3"},
		{"openapi: 4.0.0", agent.Tool{}, "only 3.0 and 3.1"},
		{"<html>", agent.Tool{}, "not an OpenAPI document"},
		{strings.Repeat(" ", maxDocumentBytes+1), agent.Tool{}, "limit is 32 MB"},
		{strings.Repeat("[", 5000) + strings.Repeat("]", 5000), agent.Tool{}, "nested"},
		{aliases, agent.Tool{}, "alias"},
		{many, agent.Tool{}, "limit is 128"},
		{"openapi: 3.1\npaths: {/a: {get: {}}}", agent.Tool{}, "set base_url"},
		{"openapi: 3.1.0\nservers: [{url: /v1}]\npaths: {/a: {get: {}}}", agent.Tool{}, "set base_url"},
		{"openapi: 3.1.0\nservers: [{url: 'https://a.test/${secret:KEY}'}]\npaths: {/a: {get: {}}}", agent.Tool{}, "set base_url"},
		{withBody("{$ref: 'https://elsewhere.test/a.json'}", ""), agent.Tool{}, "never fetched"},
		{withBody("{$ref: './a.yaml#/b'}", ""), agent.Tool{}, "never fetched"},
		{withBody("{$ref: '#/components/schemas/Gone'}", ""), agent.Tool{}, "points at nothing"},
		{withBody("{$ref: '#/components/schemas/A'}", "    A: {$ref: '#/components/schemas/A'}"), agent.Tool{}, "back to itself"},
		{withBody("{$ref: '#/components/schemas/A'}", "    A:\n      $ref: #/components/schemas/B"), agent.Tool{}, "put quotes around"},
		{header + "paths: {orders: {get: {}}}", agent.Tool{}, `"orders" cannot be read: it must start with /`},
		{split, agent.Tool{}, `"/b" cannot be read: $ref "./b.yaml" is outside`},
		{split, agent.Tool{Operations: []string{"b"}}, "bundle the document"},
		{shop, agent.Tool{Operations: []string{"create_refund"}}, `the nearest are ["createRefund"`},
		{shop, agent.Tool{Writes: []string{"getOrders"}}, `"getOrders", which is not one of`},
		{shop, agent.Tool{Fixed: fixed("storeID", `"42"`)}, `fixed has "storeID"`},
		{shop, agent.Tool{Fixed: fixed("storeId", `42`)}, "fixed.storeId does not fit"},
		{shop, agent.Tool{Fixed: fixed("storeId", `"${secret:STORE}"`)}, "use headers or auth"},
	} {
		if _, _, err := define(t, c.document, c.spec); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func TestCredentialsStayWithOneServer(t *testing.T) {
	document := header + "paths: {/a: {get: {}}, /b: {get: {servers: [{url: 'https://uploads.test'}]}}}"
	spec, catalog := mustDefine(t, document, agent.Tool{})
	if got := call(t, spec, catalog, "get_b", `{}`); got != "GET https://uploads.test/b" {
		t.Errorf("with no credentials: %s", got)
	}
	key := map[string]string{"X-Key": "${secret:KEY}"}
	if _, catalog = mustDefine(t, document, agent.Tool{Headers: key}); len(catalog.Definitions) != 1 || len(catalog.Warnings) != 1 {
		t.Errorf("with credentials: %+v", catalog)
	}
	if _, _, err := define(t, document, agent.Tool{Headers: key, Operations: []string{"get_b"}}); err == nil {
		t.Error("an operation on another server was given the credentials")
	}
	spec, catalog = mustDefine(t, document, agent.Tool{Headers: key, BaseURL: "https://mine.test/"})
	if got := call(t, spec, catalog, "get_b", `{}`); got != "GET https://mine.test/b" {
		t.Errorf("with base_url: %s", got)
	}
}

func TestSchemasAreBounded(t *testing.T) {
	for name, next := range map[string]func(int) int{"doubling": func(i int) int { return i + 1 }, "cyclic": func(i int) int { return (i + 1) % 40 }} {
		components := "    S40: {type: string}\n"
		for i := range 40 {
			ref := fmt.Sprintf("{$ref: '#/components/schemas/S%d'}", next(i))
			components += fmt.Sprintf("    S%d: {type: object, properties: {a: %s, b: %[2]s, c: {not: %[2]s}}}\n", i, ref)
		}
		spec, catalog := mustDefine(t, withBody("{$ref: '#/components/schemas/S0'}", components), agent.Tool{})
		if size := len(catalog.Definitions[0].Schema); size > maxSchemaBytes || len(catalog.Warnings) != 1 {
			t.Errorf("%s: %d bytes, warnings %q", name, size, catalog.Warnings)
		}
		if got := call(t, spec, catalog, "a", `{"body":{"a":{"b":{}},"c":1}}`); !strings.HasPrefix(got, "POST") {
			t.Errorf("%s: good arguments: %s", name, got)
		}
		if got := call(t, spec, catalog, "a", `{"body":{"a":{"b":1}}}`); got != "does not fit" {
			t.Errorf("%s: bad arguments: %s", name, got)
		}
	}
}

func FuzzImport(f *testing.F) {
	trimmed, err := Trim([]byte(shop), nil)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(string(trimmed))
	f.Add(withBody("{type: [{}, string], required: [[]], enum: [[]], nullable: true, allOf: [{$ref: '#/components'}]}", ""))
	f.Fuzz(func(t *testing.T, document string) {
		spec := agent.Tool{Name: "shop", OpenAPI: []byte(document)}
		catalog, _ := Define(t.Context(), spec, tool.Env{})
		for _, def := range catalog.Definitions {
			call(t, spec, catalog, def.Operation, `{}`)
		}
	})
}
