package api

import (
	"encoding/json"
	"net/http"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/front/service"
)

const jsonLines = "application/jsonl"

var routes = []route{{
	pattern: "GET /v1/whoami", id: "whoami", summary: "The name, roles and agents of your key.",
	role: service.RoleRead, gives: service.Caller{},
	serve: func(_ *service.Service, r request) (any, error) { return r.caller, nil },
}, {
	pattern: "PUT /v1/agents/{name}", id: "pushAgent", summary: "Store a new version of an agent. The body may be YAML.",
	role: service.RoleAdmin, takes: agent.Agent{}, gives: service.AgentRecord{}, serve: pushAgent,
}, {
	pattern: "DELETE /v1/agents/{name}", id: "deleteAgent", summary: "Remove an agent and its schedules. Its runs stay.",
	role: service.RoleAdmin, status: http.StatusNoContent, serve: removing((*service.Service).DeleteAgent),
}, {
	pattern: "GET /v1/agents", id: "listAgents", summary: "List the agents.",
	role: service.RoleRead, gives: service.Page[service.AgentRecord]{}, serve: plain((*service.Service).Agents),
}, {
	pattern: "GET /v1/agents/{name}", id: "getAgent", summary: "An agent's latest version.",
	role: service.RoleRead, gives: service.AgentRecord{},
	serve: func(s *service.Service, r request) (any, error) {
		return s.Agent(r.Context(), r.caller, r.PathValue("name"))
	},
}, {
	pattern: "POST /v1/agents/{name}/runs", id: "startRun", summary: "Start a run.",
	role: service.RoleRun, status: http.StatusAccepted, takes: service.Options{}, gives: run.Record{}, serve: startStored,
}, {
	pattern: "POST /v1/runs", id: "startInlineRun", summary: "Start a run of an agent given in the body, or with a script for its model.",
	role: service.RoleAdmin, status: http.StatusAccepted, takes: InlineRun{}, gives: run.Record{}, serve: startInline,
}, {
	pattern: "POST /v1/uploads", id: "createUpload", summary: "Make room for a file of up to 32 MB. PUT it to the url, with the headers, and name the id in a start.",
	role: service.RoleRun, status: http.StatusCreated, takes: service.NewUpload{}, gives: service.Upload{},
	serve: withBody(func(s *service.Service, r request, upload service.NewUpload) (any, error) {
		return s.CreateUpload(r.Context(), r.caller, upload)
	}),
}, {
	pattern: "PUT /v1/uploads/{id}", id: "putUpload", summary: "Send the bytes of an upload whose needs_key is true.",
	role: service.RoleRun, status: http.StatusNoContent, takes: file{mediaType: "application/octet-stream"},
	serve: func(s *service.Service, r request) (any, error) {
		return nil, s.PutUpload(r.Context(), r.caller, r.PathValue("id"), r.Body)
	},
}, {
	pattern: "GET /v1/runs", id: "listRuns", summary: "List runs, newest first, without their calls.",
	role: service.RoleRead, query: []string{"agent", "status", "cursor", "limit"}, gives: service.Page[run.Record]{}, serve: listing((*service.Service).Runs),
}, {
	pattern: "GET /v1/runs/{id}", id: "getRun", summary: "A run's record.",
	role: service.RoleRead, query: []string{"wait", "since"}, gives: run.Record{}, serve: getRun,
}, {
	pattern: "POST /v1/runs/{id}/cancel", id: "cancelRun", summary: "Stop a run. A call that is being sent keeps its outcome.",
	role: service.RoleRun, gives: run.Record{}, serve: cancelRun,
}, {
	pattern: "POST /v1/runs/{id}/apply", id: "applyPlan", summary: "Send a dry run's planned writes, once, as a new run.",
	role: service.RoleApprove, status: http.StatusAccepted, takes: service.Applying{}, mayOmitBody: true, gives: run.Record{}, serve: applyPlan,
}, {
	pattern: "GET /v1/runs/{id}/calls/{call}/arguments", id: "getCallArguments", summary: "A call's whole arguments.",
	role: service.RoleRead, gives: json.RawMessage{}, serve: byCall((*service.Service).CallArguments),
}, {
	pattern: "GET /v1/runs/{id}/calls/{call}/request", id: "getCallRequest", summary: "A call's whole request.",
	role: service.RoleRead, gives: run.RequestRecord{}, serve: byCall((*service.Service).CallRequest),
}, {
	pattern: "GET /v1/runs/{id}/calls/{call}/result", id: "getCallResult", summary: "A call's whole result.",
	role: service.RoleRead, gives: json.RawMessage{}, serve: byCall((*service.Service).CallResult),
}, {
	pattern: "GET /v1/runs/{id}/calls/{call}/attachments/{n}", id: "getCallAttachment", summary: "A call's screenshot or other attachment, counted from 1.",
	role: service.RoleRead, gives: file{mediaType: "*/*"}, serve: getAttachment,
}, {
	pattern: "GET /v1/runs/{id}/files/{name...}", id: "getFile", summary: "One of a run's files, as an attachment. Percent-encode the name, slashes included.",
	role: service.RoleRead, gives: file{mediaType: "application/octet-stream"},
	serve: func(s *service.Service, r request) (any, error) {
		return s.File(r.Context(), r.caller, r.PathValue("id"), r.PathValue("name"))
	},
}, {
	pattern: "GET /v1/runs/{id}/audit", id: "getEvidence", summary: "The signed events of a run that has ended.",
	role: service.RoleRead, gives: file{mediaType: jsonLines}, serve: getAudit,
}, {
	pattern: "GET /v1/audit/key", id: "getAuditKey", summary: "The public key that checks this stack's evidence.",
	role: service.RoleRead, gives: service.AuditKey{}, serve: plain((*service.Service).AuditKey),
}, {
	pattern: "GET /v1/approvals", id: "listApprovals", summary: "List the approvals that can still be decided.",
	role: service.RoleApprove, query: []string{"agent", "batches", "cursor", "limit"}, gives: service.Page[service.Approval]{}, serve: listing((*service.Service).Approvals),
}, {
	pattern: "GET /v1/approvals/{id}", id: "getApproval", summary: "An approval, with its whole request; or a batch, with each of its approvals.",
	role: service.RoleApprove, gives: either{service.Approval{}, service.Batch{}}, serve: byID((*service.Service).Approval),
}, {
	pattern: "POST /v1/approvals/{id}", id: "decide", summary: "Approve or reject one call, or all of a batch that still waits. The same decision again is 200; another, or a late one, is 409.",
	role: service.RoleApprove, takes: service.Answer{}, gives: run.Record{},
	serve: withBody(func(s *service.Service, r request, answer service.Answer) (any, error) {
		return s.Decide(r.Context(), r.caller, r.PathValue("id"), answer)
	}),
}, {
	pattern: "PUT /v1/secrets/{name}", id: "setSecret", summary: "Set a secret. Its value is never read back.",
	role: service.RoleAdmin, takes: service.NewSecret{}, gives: secret.Info{},
	serve: withBody(func(s *service.Service, r request, value service.NewSecret) (any, error) {
		return s.PutSecret(r.Context(), r.caller, r.PathValue("name"), value)
	}),
}, {
	pattern: "DELETE /v1/secrets/{name}", id: "deleteSecret", summary: "Remove a secret.",
	role: service.RoleAdmin, status: http.StatusNoContent, serve: removing((*service.Service).DeleteSecret),
}, {
	pattern: "GET /v1/secrets", id: "listSecrets", summary: "List the secrets' names.",
	role: service.RoleAdmin, gives: service.Page[secret.Info]{}, serve: plain((*service.Service).ListSecrets),
}, {
	pattern: "POST /v1/keys", id: "createKey", summary: "Make an API key. It is shown only in this reply.",
	role: service.RoleAdmin, status: http.StatusCreated, takes: service.NewKey{}, gives: service.Key{},
	serve: withBody(func(s *service.Service, r request, key service.NewKey) (any, error) {
		return s.CreateKey(r.Context(), r.caller, key)
	}),
}, {
	pattern: "GET /v1/keys", id: "listKeys", summary: "List the keys' names and roles.",
	role: service.RoleAdmin, gives: service.Page[service.Key]{}, serve: plain((*service.Service).Keys),
}, {
	pattern: "DELETE /v1/keys/{name}", id: "revokeKey", summary: "Revoke a key.",
	role: service.RoleAdmin, status: http.StatusNoContent, serve: removing((*service.Service).RevokeKey),
}}
