package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/front/client"
	"github.com/cordon/cordon/internal/front/service"
)

// checkTimeout has room for a cold function that must compile Python, or a model that must be loaded.
const checkTimeout = 3 * time.Minute

// doctor checks a stack through its API alone.
type doctor struct {
	*app
	api      *client.Client
	findings []finding
	failed   bool

	// endedRun and link are left by the approval check for those after it.
	endedRun, link string
}

type finding struct {
	Name   string `json:"name"`
	Status string `json:"status"` // ok, warning, skipped or failed
	Detail string `json:"detail"`
}

// remark is a check's outcome that is neither good nor a failure.
type remark struct{ status, detail string }

func (r remark) Error() string { return r.detail }

func (a *app) doctorCommand() *cobra.Command {
	return a.command("doctor [AGENT]", `Check a stack from outside, and say what to fix.

It checks the key, both sandboxes, a pause with its decisions, and the evidence, with scripted runs
of an agent named cordon-doctor that send nothing. Then it checks the secrets and the model of AGENT,
or of every pushed agent, which costs a few tokens. All but the first two checks need an admin key.`, func(ctx context.Context, args []string) (err error) {
		d := &doctor{app: a}
		var file *agent.Agent
		if len(args) > 0 && isPath(args[0]) {
			if file, err = a.loadAgent(args[0]); err != nil {
				return err
			}
		}
		if d.check(ctx, "stack", d.checkStack) && d.check(ctx, "key", d.checkKey) {
			d.check(ctx, "javascript", d.checkSandbox("javascript", "[1, 2, 3].reduce((a, b) => a + b) * 7"))
			d.check(ctx, "python", d.checkSandbox("python", "sum([1, 2, 3]) * 7"))
			if d.check(ctx, "approval", d.checkApproval) {
				d.check(ctx, "evidence", d.checkEvidence)
				d.check(ctx, "links", d.checkLinks)
			}
			d.checkAgents(ctx, file, args)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if a.json {
			a.printJSON(map[string]any{"ok": !d.failed, "checks": d.findings})
		}
		if d.failed {
			return exitFailed
		}
		return nil
	})
}

// check reports on one check, and returns whether those that rest on it can go on.
func (d *doctor) check(ctx context.Context, name string, do func(context.Context) (string, error)) bool {
	if ctx.Err() != nil {
		return false
	}
	d.stderr.status("checking " + name + "…")
	limited, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	detail, err := do(limited)
	if ctx.Err() != nil {
		return false
	}
	f, colour := finding{name, "ok", detail}, green
	if r, ok := errors.AsType[remark](err); ok {
		f, colour = finding{name, r.status, r.detail}, yellow
	} else if err != nil {
		if limited.Err() != nil {
			err = fmt.Errorf("no outcome after %s: see the stack's log, and `cordon runs --agent %s`", span(checkTimeout), probeName)
		}
		f, colour, d.failed = finding{name, "failed", err.Error()}, red, true
	}
	d.findings = append(d.findings, f)
	d.stderr.print("")
	if !d.json {
		first, rest, _ := strings.Cut(f.Detail, "\n")
		d.out.print("%s  %s  %s\n", colour(fmt.Sprintf("%-7s", f.Status)), bold(fmt.Sprintf("%-10s", name)), first)
		d.out.block(strings.Repeat(" ", 21), rest)
	}
	return f.Status == "ok" || f.Status == "warning"
}

func (d *doctor) checkStack(ctx context.Context) (_ string, err error) {
	if d.api, err = d.connect(); err != nil {
		return "", err
	}
	if err := d.api.Health(ctx); err != nil {
		return "", err
	}
	if d.local != nil {
		return "the local stack opens; set CORDON_URL to check a server", nil
	}
	u, _ := url.Parse(d.api.URL())
	if ip, _ := netip.ParseAddr(u.Hostname()); u.Scheme == "http" && !ip.IsLoopback() && u.Hostname() != "localhost" {
		return "", remark{"warning", d.api.URL() + " answers, but keys travel to it in the clear: put it behind TLS"}
	}
	return d.api.URL() + " answers", nil
}

func (d *doctor) checkKey(ctx context.Context) (string, error) {
	me, err := d.api.Whoami(ctx)
	if err != nil {
		return "", err
	}
	who := "you are " + me.Name + ", with the role " + strings.Join(me.Roles, " and ")
	if !me.Has(service.RoleAdmin) || len(me.Agents) > 0 {
		return "", remark{"skipped", who + ": the other checks need an admin key that covers every agent"}
	}
	return who, nil
}

func (d *doctor) checkLinks(context.Context) (string, error) {
	base, _, _ := strings.Cut(d.link, "/approve/")
	switch {
	case d.local != nil:
		return "approval links point to " + base + ", and open while `cordon serve` runs", nil
	case base != d.api.URL():
		return "", remark{"warning", fmt.Sprintf("approval links point to %q, not to CORDON_URL: if approvers cannot reach that, set the stack's base URL", base)}
	}
	return "approval links point to " + base, nil
}

// checkAgents checks the agent in a file, or the pushed one that is named, or all of those.
func (d *doctor) checkAgents(ctx context.Context, file *agent.Agent, names []string) {
	var agents []*agent.Agent
	found := d.check(ctx, "agents", func(ctx context.Context) (_ string, err error) {
		if agents = []*agent.Agent{file}; file == nil {
			agents, err = d.pushedAgents(ctx, names)
		}
		if err == nil && len(agents) == 0 {
			err = remark{"skipped", "none is pushed, so no model was checked: name a file, as in `cordon doctor agent.yaml`"}
		}
		return count(len(agents), "agent") + " to check", err
	})
	if !found {
		return
	}
	models := map[string]agent.Model{}
	for _, a := range agents {
		d.check(ctx, "secrets", d.checkSecrets(a))
		models[strings.Join([]string{a.Model.Provider, a.Model.Name, a.Model.BaseURL, a.Model.APIKey}, "\n")] = a.Model
	}
	for _, key := range slices.Sorted(maps.Keys(models)) {
		d.check(ctx, "model", d.checkModel(models[key]))
	}
}

func (d *doctor) pushedAgents(ctx context.Context, names []string) (agents []*agent.Agent, _ error) {
	if len(names) == 0 {
		page, err := d.api.Agents(ctx)
		if err != nil {
			return nil, err
		}
		for _, stored := range page.Items {
			names = append(names, stored.Name)
		}
	}
	for _, name := range names {
		stored, err := d.api.Agent(ctx, name)
		if err != nil {
			return nil, err
		}
		agents = append(agents, stored.Agent)
	}
	return agents, nil
}
