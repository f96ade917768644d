package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/config/agentfile"
	"github.com/cordon/cordon/internal/core/agent"
)

// interruptible returns when ctx ends, even if read is blocked on stdin.
func interruptible[T any](ctx context.Context, read func() (T, error)) (T, error) {
	var value, none T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

func stdinIsTerminal() bool { return term.IsTerminal(int(os.Stdin.Fd())) }

// canAsk reports whether a person is there to read a question and answer it.
func (a *app) canAsk() bool { return stdinIsTerminal() && a.stderr.terminal }

func (a *app) ask(ctx context.Context, question string) (string, error) {
	a.stderr.print("%s ", bold(question))
	line, err := interruptible(ctx, func() (string, error) { return a.stdin.ReadString('\n') })
	if err != nil {
		a.stderr.print("\n")
	}
	return strings.TrimSpace(line), err
}

// beginApproval drops what was typed since the last one, so that an answer
// given twice cannot approve the next request unseen.
func (a *app) beginApproval() error {
	if !a.asked {
		a.asked = true
		return nil
	}
	_, _ = a.stdin.Discard(a.stdin.Buffered())
	return flushInput(os.Stdin.Fd())
}

// askHidden is ask with no echo. In raw mode a line is not cut at the
// terminal's own limit, and Ctrl-C arrives as the end of input.
func (a *app) askHidden(ctx context.Context, question string) (string, error) {
	fd := int(os.Stdin.Fd())
	state, err := term.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(fd, state) }()
	terminal := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{a.stdin, a.stderr}, "")
	line, err := interruptible(ctx, func() (string, error) { return terminal.ReadPassword(text.Line(question) + " ") })
	if errors.Is(err, io.EOF) {
		a.stderr.print("\r\n")
		return "", context.Canceled
	}
	return line, err
}

// readText returns a file, or stdin for "-", as UTF-8 with Unix line ends.
func (a *app) readText(ctx context.Context, path string, limitMB int) ([]byte, error) {
	name, source := "stdin", io.Reader(a.stdin)
	if path != "-" {
		file, err := os.Open(path)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, badUsage("%s: no such file: check the path", path)
		} else if err != nil {
			return nil, badFile(err)
		}
		defer file.Close()
		name, source = path, file
	}
	data, err := interruptible(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(source, int64(limitMB)<<20+1)) })
	if err == nil && len(data) > limitMB<<20 {
		err = fmt.Errorf("it is larger than the limit of %d MB", limitMB)
	}
	if err == nil {
		data, err = text.Decode(data)
	}
	if err != nil && ctx.Err() == nil {
		return nil, badUsage("%s: %v", name, err)
	}
	return data, err
}

// readValue returns the JSON or YAML value in a file, or nil if path is empty.
func readValue(ctx context.Context, path string) (json.RawMessage, error) {
	if path == "" {
		return nil, nil
	}
	value, err := interruptible(ctx, func() (json.RawMessage, error) { return agentfile.LoadInput(path) })
	if err != nil && ctx.Err() == nil {
		return nil, badFile(err)
	}
	return value, err
}

// isPath tells a file from a stored agent by spelling alone, so that a file
// lying in the folder can never stand in for the agent that was reviewed.
func isPath(agent string) bool { return strings.ContainsAny(agent, `./\`) }

func (a *app) loadAgent(path string) (*agent.Agent, error) {
	loaded, warnings, err := agentfile.Load(path)
	if err != nil {
		return nil, badFile(err)
	}
	a.warn(warnings...)
	return loaded, nil
}

// fileFlag is the value of a flag that names a file. It refuses an empty one,
// so that `--edit "$UNSET"` cannot approve the request as it was.
type fileFlag struct{ path *string }

func (f fileFlag) String() string { return *f.path }
func (f fileFlag) Type() string   { return "FILE" }

func (f fileFlag) Set(path string) error {
	if *f.path = path; path == "" {
		return errors.New("name a file, or leave the flag out")
	}
	return nil
}
