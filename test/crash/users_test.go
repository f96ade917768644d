//go:build crash && linux

package crash

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
	"github.com/cordon/cordon/test/binary"
)

// result is how a command ended. Its code is -1 if it was killed.
type result struct {
	code           int
	stdout, stderr bytes.Buffer
}

// ok is true if the command's run succeeded, or waits for approval.
func (r *result) ok() bool { return r.code == 0 || r.code == 3 }

// command runs the program. started, if set, is given the process.
func (w *world) command(started func(*os.Process), args ...string) *result {
	r, cmd := new(result), w.home.Command(append(args, "--json")...)
	cmd.Stdout, cmd.Stderr = &r.stdout, &r.stderr
	must(w.T, cmd.Start())
	if started != nil {
		started(cmd.Process)
	}
	_ = cmd.Wait()
	r.code = cmd.ProcessState.ExitCode()
	return r
}

func (w *world) read(into any, args ...string) {
	r := w.command(nil, args...)
	if err := json.Unmarshal(r.stdout.Bytes(), into); err != nil {
		w.Fatalf("cordon %v: %v: %s", args, err, &r.stderr)
	}
}

// byCommands takes an order to its end as a person at a terminal would: after
// each command, whatever became of it, they look at the run and do what is next.
func (w *world) byCommands(o *order, do func(args ...string) *result) {
	for o.id == "" {
		r := do("run", "shop", o.name)
		var page service.Page[run.Record]
		w.read(&page, "runs")
		if i := slices.IndexFunc(page.Items, func(r run.Record) bool { return r.Prompt == o.name }); i >= 0 {
			o.id = page.Items[i].ID
		} else if r.ok() {
			w.Fatalf("the acknowledged run of %s was lost", o.name)
		}
	}
	for {
		var r run.Record
		w.read(&r, "show", o.id)
		for _, c := range r.Calls {
			if c.Approval != nil && c.Approval.Decision != "" {
				o.acknowledge(c.ID)
			}
		}
		switch r.Status {
		case run.Running:
			do("wait", o.id)
		case run.Paused:
			next := w.offer(o, r)
			args := []string{string(next.Decision), next.id}
			if next.Except != nil {
				args = append(args, "--except", strings.Join(next.Except, ","))
			}
			if do(args...).ok() {
				o.acknowledge(next.calls...)
			}
		default:
			return
		}
	}
}

// byRequests takes an order to its end through the API. After an error, it can
// be called again.
func (w *world) byRequests(o *order, server *binary.Server) error {
	var r run.Record
	if o.id == "" {
		if err := server.Call("POST", "/v1/agents/shop/runs", fmt.Sprintf(`{"prompt": %q}`, o.name), &r, "Idempotency-Key", o.name); err != nil {
			return err
		}
		o.id = r.ID
	}
	for {
		r, err := server.Await(o.id)
		if err != nil || r.Status.Ended() {
			return err
		}
		next := w.offer(o, r)
		if err := server.Call("POST", "/v1/approvals/"+next.id, string(run.JSON(next.Answer)), nil); err != nil {
			return err
		}
		o.acknowledge(next.calls...)
	}
}

// refused tells an answer from a connection that broke.
func refused(err error) bool {
	_, ok := errors.AsType[binary.Refusal](err)
	return ok
}
