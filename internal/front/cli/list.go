package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/client"
	"github.com/cordon/cordon/internal/front/service"
)

// listing is how a list of T is printed.
type listing[T any] struct {
	headings []string
	row      func(T) []any
	empty    string
}

func (l listing[T]) print(a *app, page *service.Page[T], err error) error {
	if err != nil {
		return err
	}
	return a.result(page, func() {
		if len(page.Items) == 0 {
			a.stderr.print("%s\n", l.empty)
			return
		}
		var rows [][]any
		for _, item := range page.Items {
			rows = append(rows, l.row(item))
		}
		a.out.table("", l.headings, rows)
		if page.NextCursor != "" {
			a.stderr.print("There are more: raise --limit, or add --cursor %s\n", page.NextCursor)
		}
	})
}

func filterFlags(cmd *cobra.Command, f *service.Filter) {
	cmd.Flags().StringVar(&f.Agent, "agent", "", "list only those of the agent with this `NAME`")
	cmd.Flags().IntVar(&f.Limit, "limit", 50, "list at most `N`")
	cmd.Flags().StringVar(&f.Cursor, "cursor", "", "go on from the `CURSOR` that an earlier list ended with")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if f.Limit < 1 {
			return badUsage("--limit is %d: it must be 1 or more", f.Limit)
		}
		return nil
	}
}

func (a *app) runsCommand() *cobra.Command {
	runs := listing[run.Record]{
		headings: []string{"RUN", "AGENT", "STATUS", "STARTED", "PROMPT"},
		empty:    "No runs.",
		row: func(r run.Record) []any {
			status := string(r.Status)
			if r.DryRun {
				status += " (dry run)"
			} else if n := r.Writes[run.CallUnknown]; n > 0 {
				status += " (" + count(n, "write") + " unknown)"
			}
			return []any{r.ID, r.Agent, inColourOf(r.Status, status), clock(r.CreatedAt), text.Cut(strings.Join(strings.Fields(r.Prompt), " "), 50)}
		},
	}
	var f service.Filter
	cmd := a.command("runs", "List runs, newest first.", a.connected(func(ctx context.Context, api *client.Client, _ []string) error {
		page, err := api.Runs(ctx, f)
		return runs.print(a, page, err)
	}))
	filterFlags(cmd, &f)
	cmd.Flags().StringVar((*string)(&f.Status), "status", "", "list only those with this `STATUS`, such as approval_required or failed")
	return cmd
}

func (a *app) approvalsCommand() *cobra.Command {
	approvals := listing[service.Approval]{
		headings: []string{"APPROVAL", "AGENT", "EXPIRES IN", "REQUEST"},
		empty:    "Nothing waits for approval.",
		row: func(p service.Approval) []any {
			id, request := p.ID, text.Cut(target(p.Request), 100)
			if p.BatchWaiting > 1 {
				id, request = p.BatchID, count(p.BatchWaiting, "request")+", the first: "+request
			}
			return []any{id, p.Agent, span(time.Until(p.ExpiresAt)), request}
		},
	}
	var f service.Filter
	cmd := a.command("approvals", `List the calls that wait for a person.

Calls that wait together have one line, with their batch's id; --json has an item for each call.
"cordon show ID" prints what would be sent.`, a.connected(func(ctx context.Context, api *client.Client, _ []string) error {
		f.Batches = !a.json
		page, err := api.Approvals(ctx, f)
		return approvals.print(a, page, err)
	}))
	filterFlags(cmd, &f)
	return cmd
}
