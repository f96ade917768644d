// Package cli is the cordon command. Whatever it does to a stack, it does
// through the HTTP API: a server's, or the same handler in this process.
package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/stack/local"
)

const overview = `Cordon runs AI agents inside a boundary that a security team can sign off.

Start with "cordon init". Commands work on this machine, or on the server at CORDON_URL.`

const reference = `
Environment:
  CORDON_HOME           folder of local data
  CORDON_URL            a server or a deployed stack to work on instead
  CORDON_API_KEY        who you are; locally, no key means the admin
  CORDON_SECRET_<NAME>  a local value for ${secret:NAME}
  CORDON_UNSAFE_ALLOW   private addresses that tools may reach, as IP:PORT,localhost:PORT
  CORDON_MODEL_ALLOW    the same for the model, such as a local Ollama

Exit codes:
  0 succeeded, 1 ended in any other way, 2 bad usage or a bad file, 3 waiting for approval
`

// app is one invocation of the command.
type app struct {
	stdin       *bufio.Reader
	out, stderr *screen

	json        bool // --json
	printedJSON bool
	asked       bool   // for an approval
	oneByOne    string // the batch whose calls the person wants to be asked about singly
	started     bool   // the command line was accepted

	local *local.Stack // open until the command ends, if it works on this machine
}

// Main runs the command with the process's streams and environment, and returns its exit code.
func Main(args []string) int {
	a := &app{stdin: bufio.NewReader(os.Stdin), out: newScreen(os.Stdout), stderr: newScreen(os.Stderr)}
	a.log(slog.LevelError)

	// A closed pipe or terminal must not kill the process in the middle of a write.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	interrupts := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		interrupts = append(interrupts, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), interrupts...)
	defer stop()
	context.AfterFunc(ctx, stop) // so that a second Ctrl-C ends the process at once

	root := a.root()
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !a.started {
		a.json = slices.Contains(args, "--json") // parsing may have stopped short of it
		err = misused(cmd, err)
	}
	code := a.report(err)
	if err := errors.Join(a.close(ctx), a.out.err); err != nil {
		return a.report(err)
	}
	return code
}

func misused(cmd *cobra.Command, err error) error {
	problem := strings.Join(strings.Fields(err.Error()), " ")
	if !cmd.HasSubCommands() {
		problem += "\nUsage: " + cmd.UseLine()
	}
	return badUsage("%s\nSee `%s --help`.", problem, cmd.CommandPath())
}

func (a *app) log(level slog.Level) {
	slog.SetDefault(slog.New(slog.NewTextHandler(a.stderr, &slog.HandlerOptions{Level: level})))
}

func (a *app) root() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{Use: "cordon", Long: overview, Version: version(), SilenceErrors: true, SilenceUsage: true}
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print one JSON value on stdout, and nothing else there")
	root.SetVersionTemplate("cordon {{.Version}}\n")
	root.SetUsageTemplate(root.UsageTemplate() + "{{if not .HasParent}}" + reference + "{{end}}")
	section := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	section("Write an agent", a.initCommand(), a.validateCommand(), a.pushCommand(), a.agentsCommand(), a.execCommand())
	section("Run it", a.runCommand(), a.runsCommand(), a.showCommand(), a.downloadCommand(), a.waitCommand(), a.cancelCommand())
	section("Decide", a.approvalsCommand(), a.approveCommand(), a.rejectCommand(), a.applyCommand())
	section("Operate", a.serveCommand(), a.secretCommand(), a.keyCommand(), a.auditCommand(), a.egressCommand(), a.doctorCommand())
	root.AddCommand(a.versionCommand())
	return root
}

// command returns a command that takes the arguments which its use line names.
// The first line of help is its summary.
func (a *app) command(use, help string, do func(ctx context.Context, args []string) error) *cobra.Command {
	summary, _, _ := strings.Cut(help, "\n")
	return &cobra.Command{
		Use: use, Short: strings.TrimSuffix(summary, "."), Long: help,
		Args: func(_ *cobra.Command, args []string) error { return checkArgs(strings.Fields(use)[1:], args) },
		RunE: func(cmd *cobra.Command, args []string) error {
			a.started = true
			return do(cmd.Context(), args)
		},
	}
}

// checkArgs never repeats an argument, which could be a secret given by mistake.
func checkArgs(names, args []string) error {
	if len(args) > len(names) {
		if slices.Contains(names, "PROMPT") {
			return errors.New("too many arguments: put the prompt in quotes")
		}
		return fmt.Errorf("too many arguments: got %d, and this command takes %d", len(args), len(names))
	}
	for i, name := range names {
		if i < len(args) && args[i] == "" {
			return fmt.Errorf("%s is empty", strings.Trim(name, "[]"))
		} else if i >= len(args) && !strings.HasPrefix(name, "[") {
			return fmt.Errorf("%s is missing", name)
		}
	}
	return nil
}

// group returns a command that only holds others.
func group(name, summary string, commands ...*cobra.Command) *cobra.Command {
	var names []string
	for _, cmd := range commands {
		names = append(names, cmd.Name())
	}
	cmd := &cobra.Command{Use: name, Short: summary, RunE: func(*cobra.Command, []string) error {
		return fmt.Errorf("%s needs one of these commands: %s", name, strings.Join(names, ", "))
	}}
	cmd.AddCommand(commands...)
	return cmd
}
