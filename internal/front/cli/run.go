package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/config/agentfile"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/client"
	"github.com/cordon/cordon/internal/front/service"
)

func (a *app) runCommand() *cobra.Command {
	var n service.NewRun
	var input, script string
	var files []string
	var safeMode bool
	cmd := a.command("run AGENT PROMPT", `Run an agent until it ends or waits for a person.

AGENT is a file, such as agent.yaml or ./agent, or the name of a pushed agent. A PROMPT of - is read
from stdin. The answer goes to stdout, and progress to stderr. On a terminal and without --json,
approvals are asked for in place.`, func(ctx context.Context, args []string) (err error) {
		switch n.Name, n.Prompt = args[0], args[1]; {
		case n.AllowReads && !n.DryRun:
			return badUsage("--allow-reads is for a dry run: add --dry-run, or leave it out")
		case n.Prompt == "-" && input == "-":
			return badUsage("stdin can hold the prompt or the input, not both: put one in a file")
		case safeMode:
			n.SafeMode = &safeMode
		}
		if err := a.readRun(ctx, &n, input, script); err != nil {
			return err
		}
		if n.Files, err = readFiles(ctx, files); err != nil {
			return err
		}
		api, err := a.connect()
		if err != nil {
			return err
		}
		r, err := api.StartRun(ctx, n)
		if err != nil {
			return a.whereSettingsLive(err)
		}
		return a.follow(ctx, api, r, a.newProgress(r))
	})
	cmd.Example = `  cordon run agent.yaml "Refund the duplicate charges."
  cordon run refunds "Refund the duplicate charges." --dry-run --allow-reads`
	flags := cmd.Flags()
	flags.Var(fileFlag{&input}, "input", "JSON or YAML that the model and the rules see (- for stdin)")
	flags.StringArrayVar(&files, "file", nil, "give the run the file at `PATH`, under its base name (up to 32 MB; may be repeated)")
	flags.BoolVar(&n.DryRun, "dry-run", false, "send nothing, and print the plan")
	flags.BoolVar(&n.AllowReads, "allow-reads", false, "let a dry run's reads go out, so that its plan can be applied")
	flags.Var(fileFlag{&script}, "script", "play the model's turns from a list")
	flags.BoolVar(&safeMode, "safe-mode", false, "ask before every write, whatever the agent's rules allow")
	flags.StringVar(&n.IdempotencyKey, "idempotency-key", "", "start no second run if one was started with this `KEY`")
	return cmd
}

// readRun fills in what a new run takes from files and stdin.
func (a *app) readRun(ctx context.Context, n *service.NewRun, input, script string) (err error) {
	if isPath(n.Name) {
		if n.Inline, err = a.loadAgent(n.Name); err != nil {
			return err
		}
	}
	if script != "" {
		if n.Script, err = agentfile.LoadScript(script); err != nil {
			return badFile(err)
		}
	}
	if n.Prompt == "-" {
		prompt, err := a.readText(ctx, "-", service.MaxPrompt>>20)
		if err != nil {
			return err
		}
		n.Prompt = string(prompt)
	}
	n.Input, err = readValue(ctx, input)
	return err
}

// whereSettingsLive keeps a user from setting, in their own shell, a variable that a server lacks.
func (a *app) whereSettingsLive(err error) error {
	if refusal, ok := errors.AsType[*service.Error](err); ok && refusal.Code == "not_configured" && a.local == nil {
		return fmt.Errorf("%w\nThe run is on %s, which does not see this shell's variables", err, os.Getenv("CORDON_URL"))
	}
	return err
}

func (a *app) waitCommand() *cobra.Command {
	return a.command("wait RUN", `Follow a run until it ends or waits for a person.

On this machine, that also resumes a run whose process was stopped or killed.`,
		a.connected(func(ctx context.Context, api *client.Client, args []string) error {
			r, err := api.Run(ctx, args[0])
			if err != nil {
				return err
			}
			return a.follow(ctx, api, r, a.newProgress(r))
		}))
}

func (a *app) cancelCommand() *cobra.Command {
	return a.command("cancel RUN", `Stop a run.

Calls that have not been sent are skipped. One that is in flight keeps its outcome.`,
		a.connected(func(ctx context.Context, api *client.Client, args []string) error {
			r, err := api.Cancel(ctx, args[0])
			if err != nil {
				return err
			}
			if r, err = a.settle(ctx, api, r, func(*run.Record) {}); err != nil {
				return a.stoppedFollowing(ctx, r, err)
			}
			if r.Status != run.Cancelled {
				a.warn("the run had already ended, and stays as it was")
			}
			return a.result(r, func() { printOutcome(a.out, r, false) })
		}))
}

// follow shows a run's progress, asks for approvals if it can, and prints how the run stands.
func (a *app) follow(ctx context.Context, api *client.Client, r *run.Record, p *progress) (err error) {
	shown := false // what the run waits on
	for {
		if r, err = a.settle(ctx, api, r, p.show); err != nil {
			return a.stoppedFollowing(ctx, r, err)
		}
		if r.Status != run.Paused || a.json || !a.canAsk() || !mayApprove(ctx, api, r) {
			break
		}
		decided, err := a.askWaiting(ctx, api, r)
		if err != nil {
			return a.stoppedFollowing(ctx, r, err)
		}
		if shown = !decided; shown {
			break
		}
	}

	if a.json {
		a.printJSON(r)
	} else if r.Output != "" {
		a.stderr.print("\n")
		a.out.prose(r.Output)
	}
	if r.DryRun && !a.json {
		a.out.print("\n")
		printPlan(a.out, r, false)
	}
	printFiles(a.stderr, r)
	if !shown {
		printWaiting(a.stderr, r)
	}
	a.stderr.print("\n")
	printOutcome(a.stderr, r, false)
	printNextSteps(a.stderr, r)
	return exitOf(r)
}

// stoppedFollowing says how to get back to a run that this command is leaving.
func (a *app) stoppedFollowing(ctx context.Context, r *run.Record, err error) error {
	if a.json {
		a.printJSON(r)
	}
	switch {
	case ctx.Err() != nil && a.local != nil:
		a.stderr.print("\nInterrupted. The run is saved.\n")
	case ctx.Err() != nil:
		a.stderr.print("\nInterrupted. The run goes on at the server.\n")
	case a.local != nil && strings.Contains(err.Error(), "cordon wait"):
		return err
	default:
		a.report(err)
	}
	a.stderr.table("  ", nil, [][]any{{"Carry on:", "cordon wait " + r.ID}, {"Stop it:", "cordon cancel " + r.ID}})
	return exitFailed
}
