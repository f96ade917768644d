package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/core/evidence"
	"github.com/cordon/cordon/internal/front/client"
)

// maxEvidenceMB is far more than the events of the longest run.
const maxEvidenceMB = 64

func (a *app) auditCommand() *cobra.Command {
	export := a.command("export RUN", "Print an ended run's signed evidence, as JSON Lines.", a.connected(func(ctx context.Context, api *client.Client, args []string) error {
		if a.json {
			return badUsage("evidence is JSON Lines, signed byte for byte, and not one JSON value: leave out --json")
		}
		lines, err := api.Audit(ctx, args[0])
		switch {
		case err != nil:
			return err
		case a.out.terminal:
			a.out.block("", string(lines))
		default:
			a.out.put(string(lines), false) // any change would break the signature
		}
		return nil
	}))
	key := a.command("key", "Print the public key that checks this stack's evidence.", a.connected(func(ctx context.Context, api *client.Client, _ []string) error {
		key, err := api.AuditKey(ctx)
		if err != nil {
			return err
		}
		return a.result(key, func() { a.out.block("", key.PublicKey) })
	}))
	return group("audit", "Export a run's evidence, or verify it", export, key, a.verifyCommand())
}

func (a *app) verifyCommand() *cobra.Command {
	var keyPath string
	cmd := a.command("verify FILE", `Check exported evidence, offline.

It finds a line that was changed, added, removed, reordered or cut off, and then exits 1.`, func(ctx context.Context, args []string) error {
		if keyPath == "" {
			return badUsage("--key is missing: name the file that holds the output of `cordon audit key`")
		}
		pem, err := a.readText(ctx, keyPath, 1)
		if err != nil {
			return err
		}
		key, err := evidence.ParseKey(pem)
		if err != nil {
			return badUsage("%s: %v", keyPath, err)
		}
		export, err := a.readText(ctx, args[0], maxEvidenceMB)
		if err != nil {
			return err
		}
		seal, err := evidence.Verify(export, key)
		if err != nil {
			return fmt.Errorf("%s does not verify: %w", args[0], err)
		}
		return a.result(map[string]any{"verified": true, "run": seal.Run, "events": seal.Events}, func() {
			a.out.print("%s %s of %s, complete and as signed.\n", green("Verified:"), count(seal.Events, "event"), seal.Run)
		})
	})
	cmd.Example = "  cordon audit key > stack.pem\n  cordon audit export run_… > run.jsonl\n  cordon audit verify run.jsonl --key stack.pem"
	cmd.Flags().Var(fileFlag{&keyPath}, "key", "the stack's public key")
	return cmd
}
