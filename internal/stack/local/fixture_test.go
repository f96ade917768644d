package local

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/cordon/cordon/internal/core/evidence"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
)

// Each folder in testdata/homes was written by a release, and every later one
// must open it. Before a release that changes what is stored, name a new folder
// here and run `make fixture`. Never rewrite one that has been released.
const (
	currentFixture = "testdata/homes/format-2"
	firstFixture   = "testdata/homes/format-1"
	midTurnFixture = "testdata/homes/format-1-mid-turn"
)

var writeFixture = flag.Bool("write-fixture", false, "write "+currentFixture+" anew")

// synctest's clock always starts at the same time, so the approval never expires.
func TestStoredData(t *testing.T) {
	if *writeFixture {
		synctest.Test(t, func(t *testing.T) { writeHome(t, currentFixture) })
	}
	homes, err := filepath.Glob(filepath.Join(filepath.Dir(currentFixture), "*"))
	if !slices.Contains(homes, filepath.FromSlash(currentFixture)) {
		t.Fatalf("%s is missing: %v", currentFixture, err)
	}
	for _, home := range homes {
		t.Run(filepath.Base(home), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				switch filepath.ToSlash(home) {
				case midTurnFixture:
					resumeMidTurn(t)
				case firstFixture:
					resumeHome(t, home, 1)
				default:
					resumeHome(t, home, 2, refundOf(3))
					resumeProgram(t, home)
				}
			})
		})
	}
}

func refundOf(charge int) string { return fmt.Sprintf(`POST /refunds {"charge":%d}`, charge) }

// refundsInABatch is refunds with three writes in its second turn.
var refundsInABatch = strings.Replace(refunds, "{charge: 1}}}", `{charge: 1}}},
        {tool: payments, arguments: {method: POST, url: refunds, body: {charge: 2}}},
        {tool: payments, arguments: {method: POST, url: refunds, body: {charge: 3}}}`, 1)

// refundsByProgram replays only while a seed and a start give the same numbers and times.
var refundsByProgram = `
name: program
model:
  provider: script
  script:
    - calls:
        - tool: code_execution
          arguments:
            language: javascript
            code: |
              const {body} = await tools.payments({method: "GET", url: "charges/1?" + Math.random() + Date.now()});
              await Promise.all([1, 2].map(charge => tools.payments({method: "POST", url: "refunds", body: {charge}})));
              save("length.txt", String(body.length));
    - answer: Refunded.
` + refunds[strings.Index(refunds, "tools:"):] + "  - {type: code_execution, tools: [payments]}\n"

func resumeProgram(t *testing.T, fixture string) {
	dir, api := t.TempDir(), new(payments)
	must(t, os.CopyFS(dir, os.DirFS(fixture)))
	c := open(t, dir, api)
	runs := c.runs()
	id := runs[slices.IndexFunc(runs, byProgram)].ID
	c.call("POST", "/v1/approvals/"+c.follow(id, run.Paused).Batch.ID, `{"decision": "approve"}`)
	if r := c.follow(id, run.Succeeded); len(r.Files) != 1 || r.Files[0].SHA256 != run.Digest([]byte("24000")) {
		t.Errorf("the program ended %s, with files %v: %s", r.Calls[0].Status, r.Files, r.Calls[0].Reason)
	}
	api.expect(t, refundOf(1), refundOf(2))
	c.verify(id)
}

func byProgram(r run.Record) bool { return r.Agent == "program" }

func writeHome(t *testing.T, dir string) {
	must(t, os.RemoveAll(dir))
	c := open(t, dir, new(payments))
	c.call("PUT", "/v1/secrets/PAY_KEY", `{"value": "key-for-tests"}`)
	must(t, c.service.AdoptAdminKey(t.Context(), adminKey))
	finished := c.follow(c.start(refundsInABatch), run.Paused)
	c.call("POST", "/v1/approvals/"+finished.Batch.ID, `{"decision": "approve", "except": ["t2c2"]}`)
	c.follow(finished.ID, run.Succeeded)
	paused := c.follow(c.start(refundsInABatch), run.Paused)
	c.call("POST", "/v1/approvals/"+paused.Calls[2].Approval.ID, `{"decision": "reject"}`)
	c.follow(paused.ID, run.Paused)
	c.call("PUT", "/v1/agents/program", refundsByProgram)
	c.follow(c.record("POST", "/v1/agents/program/runs", `{"prompt": "Refund both."}`).ID, run.Paused)
	must(t, c.Close(t.Context()))
	must(t, os.RemoveAll(filepath.Join(dir, locksDir)))

	checkout, err := filepath.Abs("../../..")
	must(t, err)
	files, err := filepath.Glob(filepath.Join(dir, "*"))
	must(t, err)
	for _, file := range files {
		data, err := os.ReadFile(file)
		if must(t, err); bytes.Contains(data, []byte(checkout)) {
			t.Errorf("%s holds the path %s", file, checkout)
		}
	}
}

func TestANewerFormatIsRefusedEverywhere(t *testing.T) {
	for name, change := range map[string]string{
		"the database": `PRAGMA user_version = 3`,
		"a run":        newer + `sort = 'head'`,
		"its setup":    newer + `sort = 'setup'`,
		"a call":       newer + `sort LIKE 'calls/%'`,
		"a turn":       newer + `sort LIKE 'turn/%'`,
		"its events":   newer + `sort LIKE 'event/%'`,
		"an agent":     newer + `part = 'agents'`,
		"a key":        newer + `part LIKE 'key/%'`,
		"an execution": newer + `part = 'asl#executions'`,
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			must(t, os.CopyFS(dir, os.DirFS(currentFixture)))
			db, err := sql.Open("sqlite", filepath.Join(dir, databaseFile))
			must(t, err)
			_, err = db.Exec(change)
			must(t, errors.Join(err, db.Close()))
			if err := readAll(t.Context(), dir); err == nil || !regexp.MustCompile(`reads up to [12]: upgrade [cC]ordon`).MatchString(err.Error()) {
				t.Errorf("got %v", err)
			}
		})
	}
}

const newer = `UPDATE items SET data = CAST(json_set(CAST(data AS TEXT), '$.format', 3) AS BLOB) WHERE `

// readAll returns the first error from reading each kind of record.
func readAll(ctx context.Context, dir string) error {
	s, err := Open(Config{Home: dir, Environ: []string{}})
	if err != nil {
		return err
	}
	defer s.Close(ctx)
	admin := service.Admin()
	ended, err := s.service.Runs(ctx, admin, service.Filter{Status: run.Succeeded})
	if err != nil {
		return err
	}
	id := ended.Items[0].ID
	return cmp.Or(
		errorOf(s.service.Run(ctx, admin, id)), errorOf(s.service.Audit(ctx, admin, id)), errorOf(s.service.Agents(ctx, admin)),
		errorOf(s.service.Authenticate(ctx, adminKey)), errorOf(s.driver.engine.RunState(ctx, id)))
}

func errorOf[T any](_ T, err error) error { return err }

// resumeHome finishes a home's paused run. Each of its runs ends with that many writes
// sent, and the paused one sends later after its first.
func resumeHome(t *testing.T, fixture string, writes int, later ...string) {
	dir, api := t.TempDir(), new(payments)
	must(t, os.CopyFS(dir, os.DirFS(fixture)))
	c := open(t, dir, api)
	_, err := c.service.Authenticate(t.Context(), adminKey)
	must(t, err)

	runs := slices.DeleteFunc(c.runs(), byProgram)
	if len(runs) != 2 {
		t.Fatalf("it has %d runs, want 2", len(runs))
	}
	for _, r := range runs {
		if r.Status == run.Paused {
			c.call("POST", "/v1/approvals/"+c.follow(r.ID, run.Paused).Batch.ID, `{"decision": "approve"}`)
		}
		if r = c.follow(r.ID, run.Succeeded); r.Output != "Refunded." || r.Writes[run.CallSucceeded] != writes {
			t.Errorf("got %s", run.JSON(r))
		}
		if result := c.call("GET", "/v1/runs/"+r.ID+"/calls/t1c1/result", ""); len(result) <= run.MaxInline {
			t.Errorf("the large result has %d bytes", len(result))
		}
		c.verify(r.ID)
	}
	api.expect(t, append([]string{refund}, later...)...)
	c.follow(c.record("POST", "/v1/agents/refunds/runs", `{"prompt": "The stored agent still runs."}`).ID, run.Paused)
}

func (c command) verify(id string) {
	c.Helper()
	published, err := c.service.AuditKey(c.Context(), service.Admin())
	must(c, err)
	key, err := evidence.ParseKey([]byte(published.PublicKey))
	must(c, err)
	_, err = evidence.Verify(c.call("GET", "/v1/runs/"+id+"/audit", ""), key)
	must(c, err)
}
