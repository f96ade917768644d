package cli

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/client"
)

func (a *app) showCommand() *cobra.Command {
	var onlyArguments, all bool
	var part, output string
	cmd := a.command("show RUN [CALL]", `Print a run, a batch, or the whole of one call.

CALL is an id such as t2c1, or t2c1.17 for a program's call. An approval's id stands for its run and
its call. A batch's id, in place of RUN, prints a line for each of its calls.`,
		a.connected(func(ctx context.Context, api *client.Client, args []string) error {
			if runID, callID, ok := run.ParseApprovalID(args[0]); ok && len(args) == 1 {
				args = []string{runID, callID}
			}
			if onlyArguments && len(args) == 1 {
				return badUsage("--arguments is for one call: give an approval's id, or add a call's, such as t1c1")
			}
			if part != "" && (len(args) == 1 || onlyArguments) || part == "" && output != "" {
				return badUsage("--part is for one call's request, and -o for --part: write cordon show RUN CALL --part 1 -o FILE")
			}
			if runID, _, ok := run.ParseBatchID(args[0]); ok {
				if len(args) == 1 {
					return a.showBatch(ctx, api, args[0])
				}
				args[0] = runID
			}
			if part != "" {
				return a.savePart(ctx, api, args[0], args[1], part, output)
			}
			r, err := api.Run(ctx, args[0])
			if err != nil {
				return err
			}
			if len(args) == 1 {
				return a.result(r, func() { printRun(a.out, r, all) })
			}
			c, err := wholeCall(ctx, api, r, args[1])
			if err != nil {
				return err
			}
			if onlyArguments {
				a.printJSON(c.Arguments)
				return nil
			}
			return a.result(c, func() { printWholeCall(a.out, r, c) })
		}))
	cmd.Flags().BoolVar(&onlyArguments, "arguments", false, `print only the call's arguments, as "cordon approve --edit" takes them`)
	cmd.Flags().StringVar(&part, "part", "", "write only the bytes of part `N` of the call's multipart body, or with \"body\" of its whole body")
	cmd.Flags().StringVarP(&output, "output", "o", "", "write the part to this new `FILE`, and not to stdout")
	cmd.Flags().BoolVar(&all, "all", false, "give each call of a run its own line, and each planned write its request, however many there are")
	return cmd
}

func printRun(s *screen, r *run.Record, all bool) {
	printHeading(s, r)
	rows := [][]any{{faint("Started"), clock(r.CreatedAt) + " by " + r.StartedBy}, {faint("Prompt"), text.Cut(r.Prompt, 2000)}}
	for _, row := range [][2]string{{"Input", string(r.Input)}, {"Plan", r.Plan}, {"Cancelled by", r.CancelledBy}} {
		if row[1] != "" {
			rows = append(rows, []any{faint(row[0]), text.Cut(row[1], 2000)})
		}
	}
	s.table("  ", nil, rows)
	if len(r.Calls) > 0 {
		s.print("\n")
	}
	list := callList{screen: s, all: all}
	inBatch := among(nil)
	if severalWait(r) {
		inBatch = among(r.Batch.Calls)
	}
	for _, c := range r.Calls {
		if !inBatch(c) { // a batch has its lines below
			list.add(r, c)
		}
	}
	list.flush()
	if r.Output != "" {
		s.print("\nThe model's answer:\n")
		s.block(requestMargin, r.Output)
	}
	if r.DryRun {
		s.print("\n")
		printPlan(s, r, all)
	}
	printFiles(s, r)
	printWaiting(s, r)
	s.print("\n")
	printOutcome(s, r, all)
	printNextSteps(s, r)
}

// wholeCall returns a call with nothing abridged.
func wholeCall(ctx context.Context, api *client.Client, r *run.Record, id string) (c run.CallRecord, err error) {
	i := slices.IndexFunc(r.Calls, func(c run.CallRecord) bool { return c.ID == id })
	if i < 0 {
		return c, badUsage("run %s has no call %.80q: `cordon show %[1]s` lists its calls", r.ID, id)
	}
	c = r.Calls[i]
	c.Arguments, err = api.CallValue(ctx, r.ID, id, "arguments")
	if err == nil && c.Request != nil {
		c.Request, err = api.CallRequest(ctx, r.ID, id)
	}
	if err == nil && c.Result != nil {
		c.Result, err = api.CallValue(ctx, r.ID, id, "result")
	}
	return c, err
}

func printWholeCall(s *screen, r *run.Record, c run.CallRecord) {
	printHeading(s, r)
	s.table("  ", nil, [][]any{{faint("Started by"), r.StartedBy}, {faint("Prompt"), text.Cut(r.Prompt, 2000)}})
	s.print("\n")
	printCall(s, c)
	var program struct{ Code string }
	switch {
	case c.Status == run.CallWaiting:
		printApproval(s, r, c)
		if c.Approval.URL != "" {
			s.print("\nWhoever has this link can open the approval while the server runs:\n  %s\n", c.Approval.URL)
		}
	case c.Request != nil:
		s.print("\nRequest:\n")
		printRequest(s, r.ID, c)
		s.table("    ", nil, decisionRows(c))
	case c.Tool == agent.CodeExecution && json.Unmarshal(c.Arguments, &program) == nil:
		s.print("\nCode:\n")
		s.block(requestMargin, program.Code)
	default:
		s.print("\nArguments:\n")
		s.block(requestMargin, safeJSON(c.Arguments))
	}
	if c.Result != nil {
		s.print("\nResult:\n")
		s.block(requestMargin, safeJSON(c.Result))
	}
}

func decisionRows(c run.CallRecord) [][]any {
	rows := [][]any{{faint("Digest"), c.Digest}}
	if c.Verdict != nil {
		rows = append(rows, []any{faint("Gate"), string(c.Verdict.Ruling) + ", by " + c.Verdict.Rule})
	}
	if a := c.Approval; a != nil && a.Decision != "" {
		rows = append(rows, []any{faint("Decision"), string(a.Decision) + ", by " + strings.TrimSpace(a.DecidedBy+" "+a.Key) + " at " + clock(a.DecidedAt) + "  " + a.Reason})
	}
	for _, hop := range c.Redirects {
		rows = append(rows, []any{faint("Redirected to"), hop})
	}
	for _, address := range c.Addresses {
		rows = append(rows, []any{faint("Sent to"), address})
	}
	return rows
}
