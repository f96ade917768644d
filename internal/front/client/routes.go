package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/front/api"
	"github.com/cordon/cordon/internal/front/service"
)

// maxPage is the most that the API lists at once.
const maxPage = 100

// Health checks that the API answers. It needs no key.
func (c *Client) Health(ctx context.Context) error {
	_, err := call[struct{ Status string }](ctx, c, get("/healthz"))
	return err
}

// Whoami returns the holder of the client's key.
func (c *Client) Whoami(ctx context.Context) (*service.Caller, error) {
	return call[service.Caller](ctx, c, get(route("whoami")))
}

// StartRun starts a run, once even if the request has to be sent again. It uploads large files first.
func (c *Client) StartRun(ctx context.Context, n service.NewRun) (_ *run.Record, err error) {
	if n.Files, err = c.uploadLarge(ctx, n.Files); err != nil {
		return nil, err
	}
	r := request{
		method: http.MethodPost, path: route("agents", n.Name, "runs"), body: n.Options,
		header: map[string]string{"Idempotency-Key": cmp.Or(n.IdempotencyKey, rand.Text())}, repeatable: true,
	}
	if n.Inline != nil || n.Script != nil {
		body := api.InlineRun{Options: n.Options, Agent: run.JSON(n.Name), Script: run.JSON(n.Script)}
		if n.Inline != nil {
			body.Agent = run.JSON(n.Inline)
		}
		r.path, r.body = route("runs"), body
	}
	return call[run.Record](ctx, c, r)
}

// Run returns a run as it is now.
func (c *Client) Run(ctx context.Context, id string) (*run.Record, error) {
	return call[run.Record](ctx, c, get(route("runs", id)))
}

// Next returns a run once it has changed, ended or paused, or after 20 seconds.
func (c *Client) Next(ctx context.Context, r *run.Record) (*run.Record, error) {
	return call[run.Record](ctx, c, get(fmt.Sprintf("%s?wait=20&since=%d", route("runs", r.ID), r.Revision)))
}

// Runs lists up to f.Limit runs, however many pages that takes.
func (c *Client) Runs(ctx context.Context, f service.Filter) (*service.Page[run.Record], error) {
	return list[run.Record](ctx, c, route("runs"), f)
}

// Cancel stops a run.
func (c *Client) Cancel(ctx context.Context, id string) (*run.Record, error) {
	return call[run.Record](ctx, c, request{method: http.MethodPost, path: route("runs", id, "cancel"), repeatable: true})
}

// Apply starts the run that sends a plan's writes.
func (c *Client) Apply(ctx context.Context, id string, except ...string) (*run.Record, error) {
	// A server from before except would ignore it, and send every write.
	if len(except) > 0 {
		routes, err := c.fetch(ctx, get("/openapi.json"))
		if err != nil {
			return nil, err
		}
		if !bytes.Contains(routes, []byte(`"except"`)) {
			return nil, errors.New("this server cannot leave writes out of a plan, so nothing was sent: upgrade it")
		}
	}
	return call[run.Record](ctx, c, request{method: http.MethodPost, path: route("runs", id, "apply"), body: service.Applying{Except: except}})
}

// CallRequest returns a call's whole request.
func (c *Client) CallRequest(ctx context.Context, id, callID string) (*run.RequestRecord, error) {
	return call[run.RequestRecord](ctx, c, get(route("runs", id, "calls", callID, "request")))
}

// CallValue returns the whole of a call's "arguments" or "result".
func (c *Client) CallValue(ctx context.Context, id, callID, part string) (json.RawMessage, error) {
	value, err := call[json.RawMessage](ctx, c, get(route("runs", id, "calls", callID, part)))
	if err != nil {
		return nil, err
	}
	return *value, nil
}

// Audit returns a run's evidence, byte for byte.
func (c *Client) Audit(ctx context.Context, id string) ([]byte, error) {
	return c.fetch(ctx, get(route("runs", id, "audit")))
}

// AuditKey returns the key that checks the stack's evidence.
func (c *Client) AuditKey(ctx context.Context) (*service.AuditKey, error) {
	return call[service.AuditKey](ctx, c, get(route("audit", "key")))
}

// Approvals lists up to f.Limit approvals that can still be decided.
func (c *Client) Approvals(ctx context.Context, f service.Filter) (*service.Page[service.Approval], error) {
	return list[service.Approval](ctx, c, route("approvals"), f)
}

// Approval returns one approval with its whole request.
func (c *Client) Approval(ctx context.Context, id string) (*service.Approval, error) {
	return call[service.Approval](ctx, c, get(route("approvals", id)))
}

// Batch returns a batch with each of its approvals.
func (c *Client) Batch(ctx context.Context, id string) (*service.Batch, error) {
	return call[service.Batch](ctx, c, get(route("approvals", id)))
}

// Decide answers an approval or a batch, and returns its run.
func (c *Client) Decide(ctx context.Context, id string, answer service.Answer) (*run.Record, error) {
	return call[run.Record](ctx, c, request{method: http.MethodPost, path: route("approvals", id), body: answer, repeatable: true})
}

// PushAgent stores an agent's next version.
func (c *Client) PushAgent(ctx context.Context, a *agent.Agent) (*service.AgentRecord, error) {
	return call[service.AgentRecord](ctx, c, request{method: http.MethodPut, path: route("agents", a.Name), body: a})
}

// Agent returns a stored agent's latest version.
func (c *Client) Agent(ctx context.Context, name string) (*service.AgentRecord, error) {
	return call[service.AgentRecord](ctx, c, get(route("agents", name)))
}

// Agents lists the stored agents.
func (c *Client) Agents(ctx context.Context) (*service.Page[service.AgentRecord], error) {
	return call[service.Page[service.AgentRecord]](ctx, c, get(route("agents")))
}

// PutSecret stores a secret.
func (c *Client) PutSecret(ctx context.Context, name string, value service.NewSecret) (*secret.Info, error) {
	return call[secret.Info](ctx, c, request{method: http.MethodPut, path: route("secrets", name), body: value, repeatable: true})
}

// Secrets lists the secrets' names.
func (c *Client) Secrets(ctx context.Context) (*service.Page[secret.Info], error) {
	return call[service.Page[secret.Info]](ctx, c, get(route("secrets")))
}

// CreateKey makes an API key.
func (c *Client) CreateKey(ctx context.Context, key service.NewKey) (*service.Key, error) {
	return call[service.Key](ctx, c, request{method: http.MethodPost, path: route("keys"), body: key})
}

// Keys lists the API keys, without their values.
func (c *Client) Keys(ctx context.Context) (*service.Page[service.Key], error) {
	return call[service.Page[service.Key]](ctx, c, get(route("keys")))
}

// Delete removes one of the "agents", "secrets" or "keys".
func (c *Client) Delete(ctx context.Context, collection, name string) error {
	_, err := c.send(ctx, request{method: http.MethodDelete, path: route(collection, name)})
	return err
}

func list[T any](ctx context.Context, c *Client, path string, f service.Filter) (*service.Page[T], error) {
	all := &service.Page[T]{Items: []T{}, NextCursor: f.Cursor}
	for {
		query := url.Values{"limit": {strconv.Itoa(min(f.Limit-len(all.Items), maxPage))}}
		for name, value := range map[string]string{"agent": f.Agent, "status": string(f.Status), "cursor": all.NextCursor} {
			if value != "" {
				query.Set(name, value)
			}
		}
		if f.Batches {
			query.Set("batches", "true")
		}
		page, err := call[service.Page[T]](ctx, c, get(path+"?"+query.Encode()))
		if err != nil {
			return nil, err
		}
		all.Items, all.NextCursor = append(all.Items, page.Items...), page.NextCursor
		if all.NextCursor == "" || len(all.Items) >= f.Limit {
			return all, nil
		}
	}
}
