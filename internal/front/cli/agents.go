package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/config/agentfile"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/client"
	"github.com/cordon/cordon/internal/front/service"
)

func (a *app) validateCommand() *cobra.Command {
	var explain bool
	cmd := a.command("validate AGENT", `Check an agent file, and print it with its defaults.

It needs no stack, secret or network.`, func(_ context.Context, args []string) error {
		loaded, err := a.loadAgent(args[0])
		if err != nil {
			return err
		}
		return a.printAgent(loaded, explain)
	})
	explainFlag(cmd, &explain)
	return cmd
}

func explainFlag(cmd *cobra.Command, explain *bool) {
	cmd.Flags().BoolVar(explain, "explain", false, "say in plain words what the agent can reach, and what needs approval")
}

func (a *app) printAgent(loaded *agent.Agent, explain bool) error {
	if explain {
		words := agentfile.Explain(loaded)
		return a.result(map[string]string{"explanation": words}, func() { a.out.block("", words) })
	}
	return a.result(loaded, func() { a.out.block("", string(agentfile.Format(loaded))) })
}

func (a *app) pushCommand() *cobra.Command {
	return a.command("push AGENT", `Store an agent file as that agent's next version.

Keys with the run role can then start it by name, and its schedules take effect. Runs that have
begun keep the version that they began with.`, func(ctx context.Context, args []string) error {
		loaded, warnings, err := agentfile.Load(args[0])
		if err != nil {
			return badFile(err)
		}
		api, err := a.connect()
		if err != nil {
			return err
		}
		pushed, err := api.PushAgent(ctx, loaded)
		if err != nil {
			return a.whereSettingsLive(err)
		}
		// The stack repeats the file's warnings, without the file's name and lines.
		_, repeated, _ := agentfile.Parse("agent", run.JSON(loaded))
		a.warn(warnings...)
		for _, warning := range pushed.Warnings {
			if !slices.Contains(repeated, warning) {
				a.warn(warning)
			}
		}
		if len(loaded.Schedules) > 0 && a.local != nil {
			a.stderr.print("On this machine, schedules fire while `cordon serve` runs.\n")
		}
		return a.result(pushed, func() {
			a.out.print("Pushed %s, version %s. Run it: cordon run %s PROMPT\n", bold(pushed.Name), pushed.Version, pushed.Name)
		})
	})
}

func (a *app) agentsCommand() *cobra.Command {
	agents := listing[service.AgentRecord]{
		headings: []string{"AGENT", "VERSION", "PUSHED", "BY", "TOOLS"},
		empty:    "No agents. Store one with `cordon push FILE`.",
		row: func(r service.AgentRecord) []any {
			return []any{r.Name, r.Version, clock(r.PushedAt), r.PushedBy, text.Cut(strings.Join(r.Tools, ", "), 70)}
		},
	}
	cmd := a.command("agents", "List, show or remove pushed agents.", a.connected(func(ctx context.Context, api *client.Client, _ []string) error {
		page, err := api.Agents(ctx)
		return agents.print(a, page, err)
	}))

	var explain bool
	show := a.command("show NAME", "Print an agent as it is stored.", a.connected(func(ctx context.Context, api *client.Client, args []string) error {
		stored, err := api.Agent(ctx, args[0])
		if err != nil {
			return err
		}
		return a.printAgent(stored.Agent, explain)
	}))
	explainFlag(show, &explain)
	cmd.AddCommand(show, a.deleteCommand("remove", "agents", "Removed agent", "Remove an agent and its schedules. Its runs stay."))
	return cmd
}

func (a *app) deleteCommand(verb, collection, done, help string) *cobra.Command {
	return a.command(verb+" NAME", help, a.connected(func(ctx context.Context, api *client.Client, args []string) error {
		if err := api.Delete(ctx, collection, args[0]); err != nil {
			return err
		}
		return a.result(map[string]string{"name": args[0]}, func() { a.out.print("%s %s.\n", done, args[0]) })
	}))
}
