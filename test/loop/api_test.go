package loop

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/api"
	"github.com/cordon/cordon/internal/front/service"
)

const adminKey = "cordon_admin_for_tests"

// client calls the API, and holds every reply to the API's own OpenAPI document.
type client struct {
	*world
	handler  http.Handler
	schemas  *jsonschema.Compiler
	patterns *http.ServeMux
	routes   map[string]bool // whether each has answered with success
}

func newClient(w *world) *client {
	w.service.AdminKey = adminKey
	c := &client{
		world: w, schemas: jsonschema.NewCompiler(), patterns: http.NewServeMux(), routes: map[string]bool{},
		handler: api.New(api.Config{Service: w.service, BaseURL: func(*http.Request) string { return baseURL }}),
	}
	document, err := jsonschema.UnmarshalJSON(c.raw("", "GET /openapi.json", "").Body)
	w.check(err)
	w.check(c.schemas.AddResource("urn:api", document))
	for path, item := range document.(map[string]any)["paths"].(map[string]any) {
		for method := range item.(map[string]any) {
			pattern := strings.ToUpper(method) + " " + path
			c.patterns.Handle(pattern, c.handler)
			c.routes[pattern] = false
		}
	}
	return c
}

func newRequest(target, body string) *http.Request {
	method, path, _ := strings.Cut(target, " ")
	return httptest.NewRequest(method, path, strings.NewReader(body))
}

func (c *client) raw(key, target, body string, header ...string) *httptest.ResponseRecorder {
	r, reply := newRequest(target, body), httptest.NewRecorder()
	if key != "" {
		r.Header.Set("Authorization", "Bearer "+key)
	}
	for pair := range slices.Chunk(header, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	c.handler.ServeHTTP(reply, r)
	return reply
}

func (c *client) do(status int, key, target, body string, header ...string) []byte {
	c.Helper()
	reply := c.raw(key, target, body, header...)
	data, mediaType := reply.Body.Bytes(), reply.Header().Get("Content-Type")
	if reply.Code != status || (status >= 400) != (mediaType == "application/problem+json") {
		c.Fatalf("%s gave %d %s, want %d: %.500s", target, reply.Code, mediaType, status, data)
	}
	_, pattern := c.patterns.Handler(newRequest(target, ""))
	response := "default"
	if status < 400 {
		response, c.routes[pattern] = fmt.Sprint(status), true
	}
	if method, path, ok := strings.Cut(pattern, " "); ok && strings.HasSuffix(mediaType, "json") {
		escape := strings.NewReplacer("/", "~1").Replace
		schema, err := c.schemas.Compile(fmt.Sprintf("urn:api#/paths/%s/%s/responses/%s/content/%s/schema", escape(path), strings.ToLower(method), response, escape(mediaType)))
		c.check(err)
		value, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
		c.check(err)
		c.check(schema.Validate(value))
	}
	return data
}

func decoded[T any](w *world, data []byte) *T {
	w.Helper()
	var value T
	w.check(json.Unmarshal(data, &value))
	return &value
}

func (c *client) newKey(name, role string, agents ...string) string {
	body := run.JSON(service.NewKey{Name: name, Roles: []string{role}, Agents: agents})
	return decoded[service.Key](c.world, c.do(201, adminKey, "POST /v1/keys", string(body))).Key
}

func (c *client) startRun(key, body string, header ...string) *run.Record {
	c.Helper()
	return c.after(decoded[run.Record](c.world, c.do(202, key, "POST /v1/agents/refunds/runs", body, header...)))
}

func TestEveryRouteKeepsToItsDescription(t *testing.T) {
	w := newWorld(t)
	w.says(calls(get("/a"), refund(1)), done, calls(refund(2)), done)
	c := newClient(w)
	c.do(200, "", "GET /healthz", "")
	c.do(200, "", "GET /openapi.json", "")
	c.do(200, adminKey, "PUT /v1/secrets/NEW", `{"value": "never-shown-again"}`)
	c.do(200, adminKey, "PUT /v1/agents/refunds", w.file(sumRule, webhook))
	lead := c.newKey("lead", service.RoleApprove)

	w.push(webhook)
	r := c.startRun(adminKey, `{"prompt": "Go.", "input": {"id": 12345678901234567890}, "files": [{"name": "a", "upload": "`+c.upload(adminKey, "a")+`"}]}`)
	w.expectIn(string(c.do(200, lead, "GET /v1/approvals", "")), r.Calls[1].Approval.URL)
	approval := "/v1/approvals/" + r.Calls[1].Approval.ID
	c.do(200, lead, "GET "+approval, "")
	c.do(200, lead, "POST "+approval, `{"decision": "approve"}`)
	c.do(200, lead, "POST "+approval, `{"decision": "approve"}`)
	c.do(409, lead, "POST "+approval, `{"decision": "reject"}`)
	w.settle()
	for _, path := range strings.Fields("whoami agents agents/refunds secrets keys audit/key runs?status=succeeded&agent=refunds") {
		if reply := string(c.do(200, adminKey, "GET /v1/"+path, "")); strings.Contains(reply, "never-shown") || strings.Contains(reply, lead) {
			t.Errorf("%s shows a secret: %s", path, reply)
		}
	}
	w.expectIn(string(c.do(200, lead, "GET /v1/runs/"+r.ID+"?wait=20", "")), `"status":"succeeded"`, "12345678901234567890")
	for _, path := range strings.Fields("audit files/a calls/t1c2/arguments calls/t1c2/request calls/t1c2/result") {
		c.do(200, lead, "GET /v1/runs/"+r.ID+"/"+path, "")
	}
	c.do(404, lead, "GET /v1/runs/"+r.ID+"/calls/t1c2/attachments/1", "")
	c.routes["GET /v1/runs/{id}/calls/{call}/attachments/{n}"] = true // only a browser or an MCP server leaves one
	c.do(200, adminKey, "POST /v1/runs/"+r.ID+"/cancel", "")

	plan := w.after(decoded[run.Record](w, c.do(202, adminKey, "POST /v1/runs", `{"agent": "refunds", "prompt": "Go.", "dry_run": true}`)))
	c.do(202, lead, "POST /v1/runs/"+plan.ID+"/apply", "")
	for _, path := range strings.Fields("keys/lead secrets/NEW agents/refunds") {
		c.do(204, adminKey, "DELETE /v1/"+path, "")
		c.do(404, adminKey, "DELETE /v1/"+path, "")
	}
	c.do(401, lead, "GET /v1/whoami", "")
	for route, answered := range c.routes {
		if !answered {
			t.Errorf("%s was not tried", route)
		}
	}
	if bytes.Contains(w.store.Contents(), []byte(lead)) {
		t.Error("a key was stored as it is")
	}
}

func TestRoles(t *testing.T) {
	c := newClient(newWorld(t))
	needs := func(route string) string {
		switch {
		case strings.Contains(route, "/uploads"):
			return service.RoleRun
		case strings.Contains(route, "/keys"), strings.Contains(route, "/secrets"), route == "POST /v1/runs", route[0] == 'D', route[:3] == "PUT":
			return service.RoleAdmin
		case strings.Contains(route, "/approvals"), strings.HasSuffix(route, "/apply"):
			return service.RoleApprove
		case route[:4] == "POST":
			return service.RoleRun
		}
		return service.RoleRead
	}
	for _, role := range []string{service.RoleRead, service.RoleRun, service.RoleApprove, service.RoleAdmin} {
		key := c.newKey("a-"+role, role)
		for route := range c.routes {
			if !strings.Contains(route, "/v1/") {
				continue
			}
			target := strings.NewReplacer("{", "", "}", "").Replace(route)
			c.do(401, "", target, "{}")
			c.do(401, key+"x", target, "{}")
			allowed := role == service.RoleAdmin || role == needs(route) || needs(route) == service.RoleRead
			if status := c.raw(key, target, "{}").Code; allowed == (status == http.StatusForbidden) {
				t.Errorf("%s gave the %s role %d", route, role, status)
			}
		}
	}
}

func TestKeyLimitedToAgents(t *testing.T) {
	w := newWorld(t)
	w.says(calls(refund(1)))
	c, r := newClient(w), w.start()
	other := c.newKey("other", service.RoleAdmin, "reports", "triage")
	for target, status := range map[string]int{
		"GET /v1/runs/" + r.ID: 404, "POST /v1/runs/" + r.ID + "/cancel": 404, "GET /v1/runs/" + r.ID + "/calls/t1c1/request": 404,
		"GET /v1/approvals/" + r.Calls[0].Approval.ID: 404, "GET /v1/agents/refunds": 403, "DELETE /v1/agents/refunds": 403,
		"GET /v1/keys": 403, "GET /v1/secrets": 403,
	} {
		c.do(status, other, target, "")
	}
	c.do(404, other, "POST /v1/approvals/"+r.Calls[0].Approval.ID, `{"decision": "approve"}`)
	c.do(403, other, "POST /v1/agents/refunds/runs", `{"prompt": "Go."}`)
	c.do(403, other, "POST /v1/keys", `{"name": "wider", "roles": ["admin"]}`)
	c.do(403, other, "PUT /v1/agents/refunds", w.file())
	for _, list := range strings.Fields("runs runs?agent=refunds approvals agents") {
		w.expectIn(string(c.do(200, other, "GET /v1/"+list, "")), `{"items":[]}`)
	}
}

func TestIdempotencyKey(t *testing.T) {
	w := newWorld(t)
	w.push()
	c := newClient(w)
	first := c.startRun(adminKey, `{"prompt": "Go."}`, "Idempotency-Key", "k")
	again := c.startRun(adminKey, `{"prompt":"Go."}`, "Idempotency-Key", "k")
	others := c.startRun(c.newKey("other", service.RoleRun), `{"prompt": "Go."}`, "Idempotency-Key", "k")
	if again.ID != first.ID || others.ID == first.ID {
		t.Errorf("the runs are %s, %s and %s", first.ID, again.ID, others.ID)
	}
	c.do(409, adminKey, "POST /v1/agents/refunds/runs", `{"prompt": "Stop."}`, "Idempotency-Key", "k")
}

func TestPaging(t *testing.T) {
	w := newWorld(t)
	c := newClient(w)
	var want, got []string
	for range 7 {
		w.pass(time.Second)
		want = slices.Insert(want, 0, w.start().ID)
	}
	for cursor := ""; ; {
		page := decoded[service.Page[run.Record]](w, c.do(200, adminKey, "GET /v1/runs?limit=3&cursor="+cursor, ""))
		for _, r := range page.Items {
			got = append(got, r.ID)
		}
		if cursor = page.NextCursor; cursor == "" {
			break
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("the pages hold %v, want %v", got, want)
	}
}

func TestBadRequestsSayWhatIsWrong(t *testing.T) {
	w := newWorld(t)
	w.push()
	c := newClient(w)
	const start = "POST /v1/agents/refunds/runs"
	for _, bad := range []struct {
		status             int
		target, body, says string
	}{
		{400, start, ``, "JSON object"},
		{400, start, `{}`, "prompt is empty"},
		{400, start, `{"prompt": 1}`, "prompt cannot be a JSON number"},
		{400, start, `{"prompt": "Go.", "dryrun": true}`, "dryrun"},
		{400, start, `{"prompt": "Go.", "dry_run": true, "dry_run": false}`, "dry_run"},
		{400, start, `{"prompt": "Go.", "dry_run": true, "DRY_RUN": false}`, "DRY_RUN"},
		{400, start, `{"prompt": "Go.", "allow_reads": true}`, "add dry_run"},
		{400, start, `{"prompt": "Go.", "script": []}`, "script"},
		{400, start + "?dry_run=true", `{"prompt": "Go."}`, "dry_run"},
		{413, start, `{"prompt": "` + strings.Repeat("x", 1<<20+1) + `"}`, "1 MB"},
		{413, start, strings.Repeat(" ", 6<<20), "5 MB"},
		{404, "POST /v1/agents/absent/runs", `{"prompt": "Go."}`, "cordon push"},
		{400, "PUT /v1/agents/other", w.file(), "make them the same"},
		{400, "PUT /v1/agents/refunds", w.file("max_turn: 3"), "max_turns"},
		{400, "GET /v1/runs?status=done", "", "succeeded"},
		{400, "GET /v1/runs?limit=-1", "", "whole number"},
		{400, "POST /v1/keys", `{"name": "a", "roles": ["root"]}`, "not a role"},
		{405, "PATCH /v1/runs", "", "GET or POST"},
		{404, "GET /v1/nothing", "", "openapi.json"},
	} {
		w.expectIn(string(c.do(bad.status, adminKey, bad.target, bad.body)), bad.says)
	}
	c.startRun(adminKey, "\ufeff{\"prompt\": \"Go.\"}\r\n")
}
