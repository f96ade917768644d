package openapi

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/schema"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/connector"
)

const uploads = header + `
paths:
  /files:
    post:
      operationId: upload
      requestBody:
        content:
          multipart/form-data:
            schema:
              allOf:
                - properties:
                    storeId: {type: string}
                    old: {$ref: '#/components/schemas/File'}
                    many: {type: array, items: {$ref: '#/components/schemas/File'}}
                    png: {contentMediaType: image/png}
                    any: {}
                    maybe: {anyOf: [{type: string, contentMediaType: application/octet-stream}, {type: 'null'}]}
                    encoded: {type: string, contentMediaType: image/png, contentEncoding: base64}
                    range: {type: object}
                    loose: {type: object}
            encoding:
              old: {contentType: application/pdf}
              many: {contentType: 'image/*, text/csv'}
              loose: {explode: true}
  /notes:
    post:
      operationId: note
      requestBody: {content: {multipart/form-data: {}, text/plain: {}}}
components: {schemas: {File: {type: string, format: binary, maxLength: 1}}}
`

func TestMultipart(t *testing.T) {
	spec, catalog := mustDefine(t, uploads, agent.Tool{Fixed: fixed("storeId", `"42"`)})
	if got := call(t, spec, catalog, "note", `{"body":"hi"}`); got != "POST https://shop.test/v1/notes hi" {
		t.Errorf("an operation that also takes text gives %s", got)
	}
	def := definition(t, catalog, "upload")
	compiled, err := schema.Compile(def.Schema)
	if err != nil {
		t.Fatal(err)
	}
	artifact := func(string) (tool.Artifact, error) {
		return tool.Artifact{MediaType: "text/csv", Data: []byte("1")}, nil
	}
	for body, want := range map[string]string{
		`{"old":{"from":"a","filename":"b"}}`:  `[{"old" "b" "application/pdf" "1"} {"storeId" "" "" "42"}]`,
		`{"many":[{"from":"a"},{"from":"b"}]}`: `[{"many" "a" "text/csv" "1"} {"many" "b" "text/csv" "1"} `,
		`{"png":{"from":"a"}}`:                 `{"png" "a" "image/png" "1"}`,
		`{"any":{"from":"a"}}`:                 `{"any" "a" "text/csv" "1"}`,
		`{"maybe":{"from":"a"}}`:               `{"maybe" "a" "application/octet-stream" "1"}`,
		`{"encoded":"AA==","maybe":null}`:      `[{"encoded" "" "" "AA=="} {"storeId"`,
		`{"range":{"from":"a"}}`:               `{"range" "" "application/json" "{\"from\":\"a\"}"}`,
		`{"old":"text"}`:                       "does not fit",
		`{"store_id":{"from":"a"}}`:            "set by the operator",
		`{"loose":{"StoreID":"1"}}`:            "set by the operator",
	} {
		arguments, got := []byte(`{"body":`+body+`}`), "does not fit"
		if compiled.Validate(arguments) == nil {
			req, err := connector.Prepare(tool.Input{Spec: spec, Definition: def, Arguments: arguments, Artifact: artifact})
			parts, _ := tool.ParseMultipart(req.Headers["Content-Type"], req.Body)
			got = fmt.Sprintf("%q %v", parts, err)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", body, got, want)
		}
	}
}
