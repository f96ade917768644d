package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/client"
	"github.com/cordon/cordon/internal/front/service"
)

// mayApprove avoids a question whose answer the stack would refuse.
func mayApprove(ctx context.Context, api *client.Client, r *run.Record) bool {
	me, err := api.Whoami(ctx)
	head := run.Run{StartedBy: r.StartedBy}
	return err == nil && me.Has(service.RoleApprove) && head.MayDecide(r.Approvers, me.Name, run.Approve) == nil && len(where(r.Calls, waits)) > 0
}

// askWaiting puts what a run waits on to the person at the terminal. Unless
// decided, they have left it for later, as Ctrl-C and Ctrl-D do too.
func (a *app) askWaiting(ctx context.Context, api *client.Client, r *run.Record) (decided bool, err error) {
	if severalWait(r) && a.oneByOne != r.Batch.ID {
		return a.askBatch(ctx, api, r)
	}
	return a.askApproval(ctx, api, r)
}

// askApproval shows the whole of the next waiting request, and sends the
// person's decision with the digest of what was shown.
func (a *app) askApproval(ctx context.Context, api *client.Client, r *run.Record) (decided bool, err error) {
	waiting, _ := waitingCalls(r)
	c := waiting[0]
	whole, err := api.Approval(ctx, c.Approval.ID)
	if err != nil {
		return false, err
	}
	c.Request, c.Verdict, c.Approval = whole.Request, whole.Verdict, &whole.ApprovalRecord
	printApproval(a.stderr, r, c)
	if err := a.checkReach(ctx, api, r.ID, func(other run.CallRecord) bool { return other.ID == c.ID }); err != nil {
		return false, err
	}

	if err := a.beginApproval(); err != nil {
		return false, err
	}
	answer := service.Answer{Digest: c.Approval.Digest}
	for answer.Decision == "" {
		// The target again, since a long body has pushed it off the screen.
		line, err := a.ask(ctx, "Send "+target(c.Request)+"? [y]es, [n]o, Enter for later:")
		switch line = strings.ToLower(line); {
		case err != nil || line == "":
			return false, nil //nolint:nilerr // later
		case line == "y" || line == "yes":
			answer.Decision = run.Approve
		case line == "n" || line == "no":
			answer.Decision = run.Reject
		}
	}
	return a.sendAnswer(ctx, api, c.Approval.ID, answer)
}

// askBatch is askApproval for all that waits. The rows and the digest come from one record.
func (a *app) askBatch(ctx context.Context, api *client.Client, r *run.Record) (decided bool, err error) {
	waiting, _ := waitingCalls(r)
	printWaiting(a.stderr, r)
	if err := a.beginApproval(); err != nil {
		return false, err
	}
	answer := service.Answer{Digest: r.Batch.Digest}
	for answer.Decision == "" {
		line, err := a.ask(ctx, fmt.Sprintf("Send these %d? [a]ll, [n]one, all [e]xcept IDS, [o]ne by one, [s]ee ID, Enter for later:", len(waiting)))
		words := splitIDs(strings.ToLower(line))
		if err != nil || len(words) == 0 {
			return false, nil //nolint:nilerr // later
		}
		if len(words) > 1 && words[0] == "all" && (words[1] == "e" || words[1] == "except") {
			words = words[1:]
		}
		is := func(command string) bool { return words[0] == command || words[0] == command[:1] }
		switch ids := words[1:]; {
		case is("one"):
			a.oneByOne = r.Batch.ID
			return a.askApproval(ctx, api, r)
		case is("all") && len(ids) == 0:
			answer.Decision = run.Approve
		case is("none") && len(ids) == 0:
			answer.Decision = run.Reject
		case !is("except") && !is("see") || len(ids) == 0:
			a.stderr.print("Answer as in: all, none, except %s %s, one, see %[1]s\n", waiting[0].ID, waiting[1].ID)
		case is("see") && len(ids) == 1 && ids[0] == waiting[0].Parent:
			b, err := api.Batch(ctx, r.Batch.ID)
			if err != nil {
				return false, err
			}
			printProgram(a.stderr, b.Program)
		case stranger(ids, waiting) != "":
			a.stderr.print("%s is not one of the calls that wait: they are %s.\n", stranger(ids, waiting), idRanges(waiting))
		case is("except"):
			answer.Decision, answer.Except = run.Approve, ids
		default:
			if err := a.seeWhole(ctx, api, r.ID, ids); err != nil {
				return false, err
			}
		}
	}
	if err := a.checkReach(ctx, api, r.ID, sentAfter(answer, among(r.Batch.Calls))); err != nil {
		return false, err
	}
	return a.sendAnswer(ctx, api, r.Batch.ID, answer)
}

func (a *app) seeWhole(ctx context.Context, api *client.Client, runID string, ids []string) error {
	for _, id := range ids {
		request, err := api.CallRequest(ctx, runID, id)
		if err != nil {
			return err
		}
		a.stderr.print("\n  %s\n", id)
		printRequest(a.stderr, runID, run.CallRecord{ID: id, Request: request})
	}
	return nil
}

// sendAnswer first asks why, if anything is rejected.
func (a *app) sendAnswer(ctx context.Context, api *client.Client, id string, answer service.Answer) (decided bool, err error) {
	if answer.Decision == run.Reject || len(answer.Except) > 0 {
		if answer.Reason, err = a.ask(ctx, "Reason, for the model (optional):"); err != nil {
			return false, nil //nolint:nilerr // later
		}
	}
	_, err = api.Decide(ctx, id, answer)
	if refusal, ok := errors.AsType[*service.Error](err); ok && refusal.Status == http.StatusConflict {
		a.warn(refusal.Message) // it expired, or somebody else was first
		err = nil
	}
	a.stderr.print("\n")
	return true, err
}
