package cli

import (
	"context"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/stack/local"
	"github.com/cordon/cordon/sandbox"
)

func (a *app) execCommand() *cobra.Command {
	var program sandbox.Program
	var lang, input string
	var cmd *cobra.Command
	cmd = a.command("exec FILE", `Run one script in the sandbox.

FILE is JavaScript, or Python if its name ends in .py; - is stdin. What the script prints comes first,
then its result as JSON. It always runs on this machine, with no secrets and no network.`, func(ctx context.Context, args []string) (err error) {
		if program.Language, err = languageOf(lang, args[0]); err != nil {
			return err
		}
		if err := checkLimits(cmd, program); err != nil {
			return err
		}
		if args[0] == "-" && input == "-" {
			return badUsage("stdin can hold the script or its input, not both: put one in a file")
		}
		code, err := a.readText(ctx, args[0], 1)
		if err != nil {
			return err
		}
		if program.Code = string(code); strings.TrimSpace(program.Code) == "" {
			return badUsage("%s holds no code: write a script there, such as 1 + 1", args[0])
		}
		if program.Input, err = readValue(ctx, input); err != nil {
			return err
		}
		// It is not closed, since the process ends sooner without.
		result, err := local.NewSandbox(a.compiling).Run(ctx, program)
		if err != nil {
			return err
		}
		_ = a.result(result, func() { a.printExecResult(result) })
		if result.Error != nil {
			return exitFailed
		}
		return nil
	})
	cmd.Example = "  echo '2n ** 64n' | cordon exec -\n  cordon exec total.py --input charges.json --timeout 2s"
	flags := cmd.Flags()
	flags.StringVar(&lang, "lang", "", "the `LANGUAGE`, javascript or python, whatever the file's name")
	flags.Var(fileFlag{&input}, "input", "JSON or YAML that the script sees as input (- for stdin)")
	flags.DurationVar(&program.Timeout, "timeout", 0, "stop it after this long (default 5s for JavaScript, 10s for Python)")
	flags.IntVar(&program.MemoryMB, "memory-mb", 0, "give it `N` MB (default 64 for JavaScript, 256 for Python)")
	return cmd
}

func languageOf(flag, path string) (sandbox.Language, error) {
	switch strings.ToLower(flag) {
	case "":
		if strings.EqualFold(filepath.Ext(path), ".py") {
			return sandbox.Python, nil
		}
		return sandbox.JavaScript, nil
	case "javascript", "js":
		return sandbox.JavaScript, nil
	case "python", "py":
		return sandbox.Python, nil
	}
	return "", badUsage("--lang is %.80q: it must be javascript or python", flag)
}

func checkLimits(cmd *cobra.Command, p sandbox.Program) error {
	switch limits := p.Language.Limits(); {
	case cmd.Flags().Changed("timeout") && (p.Timeout < time.Millisecond || p.Timeout > limits.MaxTimeout):
		return badUsage("--timeout is %s: for %s it must be 1ms to %.0fs", p.Timeout, p.Language, limits.MaxTimeout.Seconds())
	case cmd.Flags().Changed("memory-mb") && (p.MemoryMB < limits.MinMemoryMB || p.MemoryMB > limits.MaxMemoryMB):
		return badUsage("--memory-mb is %d: for %s it must be %d to %d", p.MemoryMB, p.Language, limits.MinMemoryMB, limits.MaxMemoryMB)
	}
	return nil
}

func (a *app) printExecResult(result sandbox.Result) {
	a.out.prose(result.Stdout)
	a.stderr.prose(result.Stderr)
	if result.Error != nil {
		a.stderr.labelled(red(string(result.Error.Kind)+":"), result.Error.Message)
	} else if string(result.Result) != "null" {
		a.out.put(safeJSON(result.Result), false)
	}
}
