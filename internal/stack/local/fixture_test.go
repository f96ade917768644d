package local

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"testing/synctest"

	"github.com/cordon/cordon/internal/core/evidence"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
)

// Each folder in testdata/homes was written by a release, and every later one
// must open it. Before a release that changes what is stored, name a new folder
// here and run `make fixture`. Never rewrite one that has been released.
const currentFixture = "testdata/homes/format-1"

var writeFixture = flag.Bool("write-fixture", false, "write "+currentFixture+" anew")

// synctest's clock always starts at the same time, so the approval never expires.
func TestStoredData(t *testing.T) {
	if *writeFixture {
		synctest.Test(t, func(t *testing.T) { writeHome(t, currentFixture) })
	}
	homes, err := filepath.Glob(filepath.Join(filepath.Dir(currentFixture), "*"))
	if len(homes) == 0 {
		t.Fatalf("there is no fixture: %v", err)
	}
	for _, home := range homes {
		t.Run(filepath.Base(home), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { resumeHome(t, home) })
		})
	}
}

func writeHome(t *testing.T, dir string) {
	must(t, os.RemoveAll(dir))
	c := open(t, dir, new(payments))
	c.call("PUT", "/v1/secrets/PAY_KEY", `{"value": "key-for-tests"}`)
	must(t, c.service.AdoptAdminKey(t.Context(), adminKey))
	finished := c.follow(c.start(refunds), run.Paused)
	c.approve(finished)
	c.follow(finished.ID, run.Succeeded)
	c.follow(c.start(refunds), run.Paused)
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
		"a call":       newer + `sort LIKE 'call/%'`,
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

func resumeHome(t *testing.T, fixture string) {
	dir, api := t.TempDir(), new(payments)
	must(t, os.CopyFS(dir, os.DirFS(fixture)))
	c := open(t, dir, api)
	_, err := c.service.Authenticate(t.Context(), adminKey)
	must(t, err)
	published, err := c.service.AuditKey(t.Context(), service.Admin())
	must(t, err)
	key, err := evidence.ParseKey([]byte(published.PublicKey))
	must(t, err)

	runs := c.runs()
	if len(runs) != 2 {
		t.Fatalf("it has %d runs, want 2", len(runs))
	}
	for _, r := range runs {
		if r.Status == run.Paused {
			c.approve(c.follow(r.ID, run.Paused))
		}
		if r = c.follow(r.ID, run.Succeeded); r.Output != "Refunded." || r.Writes[run.CallSucceeded] != 1 {
			t.Errorf("got %s", run.JSON(r))
		}
		if result := c.call("GET", "/v1/runs/"+r.ID+"/calls/t1c1/result", ""); len(result) <= run.MaxInline {
			t.Errorf("the large result has %d bytes", len(result))
		}
		_, err := evidence.Verify(c.call("GET", "/v1/runs/"+r.ID+"/audit", ""), key)
		must(t, err)
	}
	api.expect(t, refund)
	c.follow(c.record("POST", "/v1/agents/refunds/runs", `{"prompt": "The stored agent still runs."}`).ID, run.Paused)
}
