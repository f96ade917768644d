//go:build gitea && linux

package gitea

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/test/binary"
)

const (
	repo   = "/repos/maintainer/app"
	issues = 300
	writes = 120
	// The approver leaves the first of these as it is, and keeps the second open.
	spared, keptOpen = 15, 22
)

// unsupported picks 40 issues, from every page.
func unsupported(number int) bool { return number%15 == 0 || number%15 == 7 }

func (g *gitea) seed() {
	g.call("POST", "/user/repos", object{"name": "app", "private": true}, nil)
	g.call("PUT", repo+"/collaborators/triage-bot", object{"permission": "write"}, nil)
	g.call("POST", repo+"/labels", object{"name": "unsupported", "color": "#cccccc"}, nil)
	for n := 1; n <= issues; n++ {
		major := 2
		if unsupported(n) {
			major = 1
		}
		g.call("POST", repo+"/issues", object{
			"title": fmt.Sprintf("The export stops at row %d", n),
			"body":  fmt.Sprintf("The file ends early, and no error is shown.\n\nVersion: %d.%d", major, n%9),
		}, nil)
	}
}

// changes describes each issue that is no longer as it was seeded, by its state and its timeline.
func (g *gitea) changes() map[int]string {
	changes := map[int]string{}
	for n := 1; n <= issues; n++ {
		var issue struct{ State string }
		var timeline []struct {
			Type, Body string
			User       struct{ Login string }
			Label      struct{ Name string }
		}
		g.call("GET", fmt.Sprintf("%s/issues/%d", repo, n), nil, &issue)
		g.call("GET", fmt.Sprintf("%s/issues/%d/timeline", repo, n), nil, &timeline)
		told := issue.State
		for _, event := range timeline {
			if event.Type == "label" && event.Body == "1" { // added, not removed
				event.Body = event.Label.Name
			}
			told += fmt.Sprintf("; %s %s %q", event.User.Login, event.Type, event.Body)
		}
		if told != "open" {
			changes[n] = told
		}
	}
	return changes
}

// writesServed reads the access log, since a second label or closing leaves no mark on a timeline.
func (g *gitea) writesServed() []string {
	return regexp.MustCompile(`served (POST|PUT|PATCH|DELETE) /api/v1`+repo+`/issues/\S+`).FindAllString(g.log(), -1)
}

func TestTriage(t *testing.T) {
	began := time.Now()
	lap := func(what string) {
		t.Helper()
		t.Logf("%s: %.1f s", what, time.Since(began).Seconds())
		began = time.Now()
	}
	g := startGitea(t)
	lap("Gitea started")
	g.seed()
	lap("Issues seeded")

	home, dir := binary.NewHome(t, t.TempDir(), g.addr), t.TempDir()
	cordon := func(exit int, args ...string) (r run.Record) {
		t.Helper()
		var stderr strings.Builder
		cmd := home.Command(append(args, "--json")...)
		cmd.Env, cmd.Stderr = append(cmd.Env, "CORDON_SECRET_GITEA_TOKEN="+g.botToken), &stderr
		out, err := cmd.Output()
		if cmd.ProcessState.ExitCode() != exit {
			t.Fatalf("cordon %s: %v, want exit %d\n%s\n%.4000s", args[0], err, exit, &stderr, out)
		}
		if strings.Contains(string(out)+stderr.String(), g.botToken) {
			t.Errorf("cordon %s printed the token", args[0])
		}
		must(t, json.Unmarshal(out, &r))
		return r
	}
	fill(t, dir, "script.yaml")
	r := cordon(3, "run", fill(t, dir, "agent.yaml", "$GITEA", g.url), "Label, answer and close the reports against version 1.")
	lap("cordon run, until it asks")
	if r.Batch == nil || len(r.Batch.Calls) != writes {
		t.Fatalf("the batch is %+v, and the writes are %v", r.Batch, r.Writes)
	}
	if early := g.writesServed(); len(early) > 0 {
		t.Fatalf("before the decision, Gitea %q", early)
	}

	var except []string
	leftOut := regexp.MustCompile(fmt.Sprintf(`/issues/(%d(/.*)?|%d)$`, spared, keptOpen))
	for _, c := range r.Calls {
		if c.Request != nil && leftOut.MatchString(c.Request.URL) {
			except = append(except, c.ID)
		}
	}
	r = cordon(0, "approve", r.Batch.ID, "--except", strings.Join(except, ","))
	lap("cordon approve, until the run ends")
	const rejected, sent = 4, writes - 4
	if r.Status != run.Succeeded || r.Turns != 2 || !r.SafeMode || !maps.Equal(r.Writes, map[run.CallStatus]int{run.CallSucceeded: sent, run.CallRejected: rejected}) {
		t.Errorf("the run is %s after %d turns, with Safe Mode %v and the writes %v", r.Status, r.Turns, r.SafeMode, r.Writes)
	}
	if want := fmt.Sprintf("read %d, sent %d", issues, sent); !strings.Contains(string(r.Calls[0].Result), want) {
		t.Errorf("the program gave %s, want %q", r.Calls[0].Result, want)
	}

	const answered = `; triage-bot label "unsupported"; triage-bot comment "Version 1 is no longer supported."`
	changes := g.changes()
	for n := 1; n <= issues; n++ {
		want := ""
		switch {
		case n == keptOpen:
			want = "open" + answered
		case n != spared && unsupported(n):
			want = "closed" + answered + `; triage-bot close ""`
		}
		if changes[n] != want {
			t.Errorf("issue %d is %q, want %q", n, changes[n], want)
		}
	}
	served := g.writesServed()
	if distinct := slices.Compact(slices.Sorted(slices.Values(served))); len(served) != sent || len(distinct) != sent {
		t.Errorf("Gitea served %d writes, %d of them distinct, want %d", len(served), len(distinct), sent)
	}
	lap("Changes checked")
}
