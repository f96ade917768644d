package api

import (
	"encoding/json"
	"strconv"
	"time"

	"github.com/cordon/cordon/internal/base/budget"
	"github.com/cordon/cordon/internal/config/agentfile"
	"github.com/cordon/cordon/internal/front/service"
)

// cancelWait is long enough for a paused run to end, so that the reply to a
// cancel usually says "cancelled".
const cancelWait = 5 * time.Second

// roomToParse waits for the most memory that reading an agent can take. YAML's
// aliases let a small file take as much as the largest.
func (r request) roomToParse() error { return budget.Take(r.Context(), 64<<20) }

func pushAgent(s *service.Service, r request) (any, error) {
	name := r.PathValue("name")
	data, err := r.body()
	if err == nil {
		err = r.roomToParse()
	}
	if err != nil {
		return nil, err
	}
	a, warnings, err := agentfile.Parse("agent", data)
	if err != nil {
		return nil, badRequest("%v", err)
	}
	if a.Name != name {
		return nil, badRequest("the agent is named %s, but the path says %.80q: make them the same", a.Name, name)
	}
	record, err := s.PushAgent(r.Context(), r.caller, a)
	if err != nil {
		return nil, err
	}
	record.Warnings = append(warnings, record.Warnings...)
	return record, nil
}

var startStored = withBody(func(s *service.Service, r request, options service.Options) (any, error) {
	return s.StartRun(r.Context(), r.caller, service.NewRun{Options: options, Name: r.PathValue("name"), IdempotencyKey: r.Header.Get("Idempotency-Key")})
})

// InlineRun is the body of POST /v1/runs.
type InlineRun struct {
	service.Options

	// Agent is an agent file as a JSON object, or a stored agent's name.
	Agent  json.RawMessage `json:"agent"`
	Script json.RawMessage `json:"script,omitempty"`
}

var startInline = withBody(func(s *service.Service, r request, body InlineRun) (_ any, err error) {
	n := service.NewRun{Options: body.Options, IdempotencyKey: r.Header.Get("Idempotency-Key")}
	if body.Agent == nil {
		return nil, badRequest("agent is missing: give an agent as an object, or a stored agent's name")
	}
	if err := r.roomToParse(); err != nil {
		return nil, err
	}
	if json.Unmarshal(body.Agent, &n.Name) != nil {
		n.Inline, _, err = agentfile.Parse("agent", body.Agent)
	}
	if err == nil && body.Script != nil && string(body.Script) != "null" {
		n.Script, err = agentfile.ParseScript("script", body.Script)
	}
	if err != nil {
		return nil, badRequest("%v", err)
	}
	return s.StartRun(r.Context(), r.caller, n)
})

func getRun(s *service.Service, r request) (any, error) {
	wait, err := r.number("wait")
	if err != nil {
		return nil, err
	}
	since, err := r.number("since")
	if err != nil {
		return nil, err
	}
	return s.WaitRun(r.Context(), r.caller, r.PathValue("id"), time.Duration(wait)*time.Second, int64(since))
}

func applyPlan(s *service.Service, r request) (any, error) {
	var body service.Applying
	data, err := r.body()
	if err == nil && len(data) > 0 {
		err = decode(data, &body)
	}
	if err != nil {
		return nil, err
	}
	return s.Apply(r.Context(), r.caller, r.PathValue("id"), body.Except...)
}

func cancelRun(s *service.Service, r request) (any, error) {
	if _, err := s.Cancel(r.Context(), r.caller, r.PathValue("id")); err != nil {
		return nil, err
	}
	return s.WaitRun(r.Context(), r.caller, r.PathValue("id"), cancelWait, 0)
}

func getAttachment(s *service.Service, r request) (any, error) {
	n, _ := strconv.Atoi(r.PathValue("n"))
	return s.CallAttachment(r.Context(), r.caller, r.PathValue("id"), r.PathValue("call"), n)
}

func getAudit(s *service.Service, r request) (any, error) {
	lines, err := s.Audit(r.Context(), r.caller, r.PathValue("id"))
	return file{jsonLines, lines}, err
}
