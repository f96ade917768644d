package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/tool"
)

// VisitBytes is what a visit draws on the budget, so that browsers wait their turn too.
const VisitBytes = 64 << 20

// Sender returns the tool.SendFunc that hands each call to visit.
func Sender(visit VisitFunc) tool.SendFunc {
	return func(ctx context.Context, spec agent.Tool, _ tool.Definition, req tool.Request, env tool.Env) tool.Outcome {
		deadline, ok := ctx.Deadline()
		if !ok {
			deadline = time.Now().Add(tool.SendTimeout)
		}
		plan, err := newVisit(ctx, spec, req, env, deadline)
		if err != nil {
			return tool.Outcome{Status: tool.Failed, Reason: "nothing was sent: " + err.Error()}
		}
		secrets := boundValues(ctx, spec, env)

		report, err := visit(ctx, plan)
		if err != nil {
			report = Report{Problem: "the browser was lost: " + err.Error(), Interrupted: len(plan.Steps) > 0 || env.Approved}
		}
		report.Redact(secrets)
		report.scrubCutEnds(env.Secrets, len(secrets) > 0)
		outcome := tool.Outcome{Addresses: report.Addresses, Redirects: report.Redirects, Session: report.Cookies}
		outcome.Status, outcome.Reason = verdict(report, spec)
		if report.Screenshot != nil {
			outcome.Attachments = []tool.Artifact{*report.Screenshot}
		}
		if report.Page != nil {
			page := *report.Page
			outcome.Artifact, outcome.ArtifactField = &tool.Artifact{MediaType: "text/plain", Data: []byte(page.Text)}, "text"
			page.Text = ""
			outcome.Result, _ = readableJSON(result{page, report.Sent, report.Blocked}) // plain structs always encode
		}
		return outcome
	}
}

// result is what the model reads, beside the page's text.
type result struct {
	Page
	Sent    []Exchange `json:"sent,omitempty"`
	Blocked []Exchange `json:"blocked,omitempty"`
}

func newVisit(ctx context.Context, spec agent.Tool, req tool.Request, env tool.Env, deadline time.Time) (Visit, error) {
	visit := Visit{URL: req.URL, Hosts: spec.Hosts, Cookies: env.Session, Deadline: deadline, Pinned: tool.Pinned(spec, env), Secrets: map[string]Bound{}}
	if req.Effect == tool.Read {
		return visit, nil
	}
	var b body
	if err := json.Unmarshal(req.Body, &b); err != nil {
		return Visit{}, fmt.Errorf("read the stored steps: %w", err)
	}
	visit.Steps = b.Steps
	for i, step := range b.Steps {
		if err := checkStep(step, spec.Secrets.Hosts); err != nil {
			return Visit{}, fmt.Errorf("step %d: %w", i+1, err)
		}
		if name := step.Secret(); name != "" {
			value, err := env.Secrets.Get(ctx, name)
			if err != nil {
				return Visit{}, err
			}
			visit.Secrets[name] = Bound{Value: value, Host: spec.Secrets.Hosts[name]}
		}
	}
	return visit, nil
}

// boundValues returns each of the tool's secrets that is set. A page may show
// one that an earlier call typed.
func boundValues(ctx context.Context, spec agent.Tool, env tool.Env) []string {
	var values []string
	for name := range spec.Secrets.Hosts {
		if value, err := env.Secrets.Get(ctx, name); err == nil {
			values = append(values, value)
		}
	}
	return values
}

// verdict never calls a write failed or denied if some of it may have taken effect unseen.
func verdict(r Report, spec agent.Tool) (tool.Status, string) {
	switch {
	case r.Unanswered != "":
		return tool.Unknown, "the page sent " + r.Unanswered + " and got no answer"
	case r.Interrupted:
		return tool.Unknown, r.Problem
	case r.Problem != "" && r.Writes > 0:
		return tool.Unknown, r.Problem + "; the steps had already made the page send a write"
	case r.Refused:
		return tool.Denied, r.Problem
	case r.Problem != "":
		return tool.Failed, r.Problem
	case r.Page == nil:
		return tool.Unknown, "the browser reported no page"
	case r.Page.Status >= http.StatusBadRequest && spec.Success == "":
		return tool.Failed, fmt.Sprintf("the page answered %d %s", r.Page.Status, http.StatusText(r.Page.Status))
	}
	return tool.Succeeded, ""
}
