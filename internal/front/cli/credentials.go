package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/front/client"
	"github.com/cordon/cordon/internal/front/service"
)

func (a *app) secretCommand() *cobra.Command {
	secrets := listing[secret.Info]{
		headings: []string{"SECRET", "GUEST CODE"},
		empty:    "No secrets. Store one with `cordon secret set NAME`.",
		row: func(s secret.Info) []any {
			if s.Guest {
				return []any{s.Name, "may receive it"}
			}
			return []any{s.Name, "never sees it"}
		},
	}
	list := a.command("list", "List the secrets' names. A value is never read back.", a.connected(func(ctx context.Context, api *client.Client, _ []string) error {
		page, err := api.Secrets(ctx)
		return secrets.print(a, page, err)
	}))
	return group("secret", "Set, list or remove secrets", a.setSecretCommand(), list, a.deleteCommand("remove", "secrets", "Removed secret", "Remove a secret."))
}

func (a *app) setSecretCommand() *cobra.Command {
	var value service.NewSecret
	cmd := a.command("set NAME", `Store the value of ${secret:NAME}.

The value comes from a hidden prompt, or from stdin without its last line break. It is never an
argument, which other users and the shell's history could read.`, a.connected(func(ctx context.Context, api *client.Client, args []string) (err error) {
		name := args[0]
		if !secret.ValidName(name) {
			return badUsage("that cannot name a secret: use up to 64 letters, digits and _, not starting with a digit")
		}
		if stdinIsTerminal() {
			value.Value, err = a.askHidden(ctx, "Value of "+name+" (hidden):")
		} else {
			var data []byte
			data, err = a.readText(ctx, "-", 1)
			value.Value = strings.TrimSuffix(string(data), "\n")
		}
		if err != nil {
			return err
		}
		stored, err := api.PutSecret(ctx, name, value)
		if err != nil {
			return err
		}
		if a.local != nil && os.Getenv("CORDON_SECRET_"+name) != "" {
			a.warn("CORDON_SECRET_" + name + " is set, and is used before the stored value: unset it")
		}
		return a.result(stored, func() { a.out.print("Stored secret %s.\n", name) })
	}))
	cmd.Example = "  cordon secret set PAY_KEY\n  cordon secret set SIGNING_KEY --guest < key.pem"
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) > 1 || len(args) == 1 && strings.Contains(args[0], "=") {
			return errors.New("a secret's value is never an argument, where others could read it: give only its name, and type or pipe the value")
		}
		return checkArgs([]string{"NAME"}, args)
	}
	cmd.Flags().BoolVar(&value.Guest, "guest", false, "let guest code receive it; code that holds a secret can show it to the model")
	return cmd
}

func (a *app) keyCommand() *cobra.Command {
	var key service.NewKey
	create := a.command("create NAME", `Make an API key, and print it once.

NAME is who a run's record says acted, and what an agent lists under approvers.`, a.connected(func(ctx context.Context, api *client.Client, args []string) error {
		if key.Name = args[0]; len(key.Roles) == 0 {
			return badUsage("--role is missing: choose from read, run, approve and admin")
		}
		created, err := api.CreateKey(ctx, key)
		if err != nil {
			return err
		}
		return a.result(created, func() {
			a.stderr.print("Made key %s. Its holder sets CORDON_API_KEY to this, which is not shown again:\n", bold(created.Name))
			a.out.print("%s\n", created.Key)
		})
	}))
	create.Example = "  cordon key create finance-lead --role approve --agent refunds"
	create.Flags().StringSliceVar(&key.Roles, "role", nil, "a `ROLE`: read, run, approve or admin; may be repeated")
	create.Flags().StringArrayVar(&key.Agents, "agent", nil, "limit the key to the agent with this `NAME`; may be repeated")

	keys := listing[service.Key]{
		headings: []string{"KEY", "ROLES", "AGENTS", "CREATED", "ID"},
		empty:    "No keys. Make one with `cordon key create NAME --role ROLE`.",
		row: func(k service.Key) []any {
			return []any{k.Name, strings.Join(k.Roles, ","), cmp.Or(strings.Join(k.Agents, ","), "(all)"), clock(k.CreatedAt), k.ID}
		},
	}
	list := a.command("list", "List the API keys, without their values.", a.connected(func(ctx context.Context, api *client.Client, _ []string) error {
		page, err := api.Keys(ctx)
		return keys.print(a, page, err)
	}))
	return group("key", "Create, list or revoke API keys", create, list, a.deleteCommand("revoke", "keys", "Revoked key", "Stop an API key from working."))
}
