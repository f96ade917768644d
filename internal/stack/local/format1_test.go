package local

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/outbound"
)

// These tests open what the first release left in the middle of its work.
// testdata/write-format-1-mid-turn.go shows how it got there.

// openMidTurn returns the home, and its runs by the names of their agents.
func openMidTurn(t *testing.T, api *payments) (command, map[string]string) {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(midTurnFixture)))
	time.Sleep(time.Second) // until after it was written
	c, ids := open(t, dir, api), map[string]string{}
	for _, r := range c.runs() {
		ids[r.Agent] = r.ID
	}
	return c, ids
}

// lacks returns where got departs from want. It may have more fields.
func lacks(got, want any, at string) (differences []string) {
	switch want := want.(type) {
	case map[string]any:
		object, _ := got.(map[string]any)
		for name, member := range want {
			differences = append(differences, lacks(object[name], member, at+"."+name)...)
		}
		return differences
	case []any:
		if list, _ := got.([]any); len(list) == len(want) {
			for i, item := range want {
				differences = append(differences, lacks(list[i], item, fmt.Sprintf("%s[%d]", at, i))...)
			}
			return differences
		}
	}
	if !reflect.DeepEqual(got, want) {
		return []string{fmt.Sprintf("%s is %.300s, and was %.300s", at, run.JSON(got), run.JSON(want))}
	}
	return nil
}

func TestFormat1ReadsAsItsReleaseReadIt(t *testing.T) {
	data, err := os.ReadFile(filepath.Join(midTurnFixture, "responses.json"))
	var responses map[string]any
	if must(t, err); json.Unmarshal(data, &responses) != nil || len(responses) == 0 {
		t.Fatal("the release's responses cannot be read")
	}
	synctest.Test(t, func(t *testing.T) {
		c, _ := openMidTurn(t, new(payments))
		for path, want := range responses {
			var got any
			if body := c.call("GET", path, ""); json.Unmarshal(body, &got) != nil {
				got = string(body) // evidence
			}
			for _, difference := range lacks(got, want, path) {
				t.Error(difference)
			}
		}
	})
}

// expectWaiting lists the approvals in pages of each size.
func (c command) expectWaiting(want ...string) {
	c.Helper()
	for limit := 1; limit <= len(want)+1; limit++ {
		var got []string
		for f, more := (service.Filter{Limit: limit}), true; more; more = f.Cursor != "" {
			page, err := c.service.Approvals(c.Context(), service.Admin(), f)
			must(c, err)
			for _, a := range page.Items {
				got = append(got, a.Call)
			}
			f.Cursor = page.NextCursor
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			c.Fatalf("pages of %d list %q, want %q", limit, got, want)
		}
	}
	page, err := c.service.Approvals(c.Context(), service.Admin(), service.Filter{Batches: true})
	if must(c, err); len(page.Items) != min(len(want), 1) {
		c.Fatalf("the batches are %s", run.JSON(page))
	}
}

// resumeMidTurn finishes a run on the first release's state machine.
func resumeMidTurn(t *testing.T) {
	api := new(payments)
	c, ids := openMidTurn(t, api)
	id := ids["paused"]
	kind := c.tasks.Kinds[agent.APICall]
	kind.Send = func(ctx context.Context, spec agent.Tool, def tool.Definition, req tool.Request, env tool.Env) tool.Outcome {
		if string(env.Session) != "cookies" {
			t.Errorf("the tool's session is %q", env.Session)
		}
		return outbound.Send(ctx, spec, def, req, env)
	}
	c.tasks.Kinds[agent.APICall] = kind

	c.expectWaiting("t2c3", "t2c5", "t2c7")
	c.call("POST", "/v1/approvals/"+run.ApprovalID(id, "t2c3"), `{"decision": "approve"}`)
	r := c.follow(id, run.Paused)
	c.expectWaiting("t2c5", "t2c7")
	if script := r.Calls[5]; !strings.Contains(string(script.Result), `"result":24000`) {
		t.Errorf("the script, which measures an earlier result, ended as %s", run.JSON(script))
	}
	c.call("POST", "/v1/approvals/"+r.Batch.ID, fmt.Sprintf(`{"decision": "approve", "except": ["t2c7"], "digest": %q}`, r.Batch.Digest))
	r = c.follow(id, run.Paused)
	c.expectWaiting("t3c5")
	c.call("POST", "/v1/approvals/"+r.Batch.ID, `{"decision": "approve"}`)
	r = c.follow(id, run.Succeeded)
	c.expectWaiting()

	var got []string
	for _, call := range r.Calls[9:] {
		if got = append(got, string(call.Status)); call.Status == run.CallDenied {
			got[len(got)-1] = call.Verdict.Rule[:6]
		}
	}
	// Three writes that were rejected, one that a rule denies for an earlier write, and 16 calls in all.
	if want := "repeat repeat repeat rule 1 " + strings.Repeat("succeeded ", 12) + "skipped"; strings.Join(got, " ") != want {
		t.Errorf("the last calls ended %q, want %s", got, want)
	}

	time.Sleep(time.Minute) // until the receivers are tried again
	_, err := c.driver.engine.Settle(t.Context())
	must(t, err)
	synctest.Wait()
	c.verify(id)
	told := map[string]int{}
	api.requests = slices.DeleteFunc(api.requests, func(request string) bool {
		receiver, notice := strings.CutPrefix(request, "POST /to/")
		if notice {
			told[receiver[:4]]++
		}
		return notice
	})
	api.expect(t, append([]string{refundOf(2), refundOf(3), refundOf(4), refundOf(6)}, slices.Repeat([]string{readCharge}, 11)...)...)
	deliveries := c.record("GET", "/v1/runs/"+id, "").Deliveries
	if told["hook"] != 9 || told["slac"] != 8 || len(deliveries) != 17 || slices.ContainsFunc(deliveries, func(d *run.Delivery) bool { return d.Status != run.Delivered }) {
		t.Errorf("the receivers got %v, and the deliveries are %s", told, run.JSON(deliveries))
	}
	for _, index := range []ledger.Index{ledger.OpenRuns, ledger.Approvals} {
		if rows, err := c.tasks.Ledger.Rows(t.Context(), index, "", 0); err != nil || len(rows) > 0 {
			t.Errorf("the list %s still has %v: %v", index, rows, err)
		}
	}
}

func TestAFormat1PlanIsApplied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := new(payments)
		c, ids := openMidTurn(t, api)
		before := c.record("GET", "/v1/runs/"+ids["plan"], "")
		r := c.follow(c.record("POST", "/v1/runs/"+before.ID+"/apply", `{"except": ["t1c2"]}`).ID, run.Succeeded)
		api.expect(t, refundOf(1), refundOf(3))
		if after := c.record("GET", "/v1/runs/"+before.ID, ""); after.AppliedAs != r.ID || !reflect.DeepEqual(after.Calls, before.Calls) {
			t.Errorf("the plan is now %s", run.JSON(after))
		}
		c.verify(r.ID)
		c.verify(before.ID)
	})
}

func TestAFormat1RunIsCancelledOrExpires(t *testing.T) {
	for want, stop := range map[run.Status]func(command, string){
		run.Cancelled: func(c command, id string) { c.call("POST", "/v1/runs/"+id+"/cancel", "") },
		run.Paused:    func(command, string) { time.Sleep(25 * time.Hour) }, // in its next turn
	} {
		synctest.Test(t, func(t *testing.T) {
			api := new(payments)
			c, ids := openMidTurn(t, api)
			stop(c, ids["paused"])
			r := c.follow(ids["paused"], want)
			synctest.Wait()
			api.requests = slices.DeleteFunc(api.requests, func(request string) bool { return strings.HasPrefix(request, "POST /to/") })
			if want == run.Cancelled {
				c.expectWaiting()
				api.expect(t)
				c.verify(r.ID)
			} else {
				c.expectWaiting("t3c3", "t3c5")
				api.expect(t, refundOf(4)) // which was approved out of order
			}
		})
	}
}
