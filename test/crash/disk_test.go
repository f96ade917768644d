//go:build crash && linux

package crash

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/run"
)

const page = 4 << 10

var saysFull = regexp.MustCompile(`the disk is full|no space left on device`)

// disk is a small file system of the test's own.
type disk struct {
	*testing.T
	dir string
}

func newDisk(t *testing.T) disk {
	d := disk{t, t.TempDir()}
	if err := syscall.Mount("tmpfs", d.dir, "tmpfs", 0, "size=32m"); err != nil {
		t.Fatalf("mount a small disk: %v: run `make test-disk`, which makes a private mount namespace", err)
	}
	t.Cleanup(func() { must(t, syscall.Unmount(d.dir, syscall.MNT_DETACH)) })
	return d
}

// fill leaves only so many pages free, until free is called.
func (d disk) fill(pages int) (free func()) {
	var stat syscall.Statfs_t
	must(d.T, syscall.Statfs(d.dir, &stat))
	ballast := filepath.Join(d.dir, "ballast")
	must(d.T, os.WriteFile(ballast, make([]byte, (int(stat.Bavail)-pages)*page), 0o600))
	return func() { must(d.T, os.Remove(ballast)) }
}

// Each order is given a little more room, so the disk fills at one write after another.
func TestFullDiskUnderCommands(t *testing.T) {
	d := newDisk(t)
	w := newWorld(t, filepath.Join(d.dir, "home"))
	stopped := 0
	for pages := 0; pages <= 120; pages += 8 {
		full := false
		w.byCommands(w.newOrder(), func(args ...string) *result {
			if full = !full; full {
				defer d.fill(pages)()
			}
			r := w.command(nil, args...)
			switch {
			case r.ok():
				full = false
			case full && r.code == 1 && saysFull.Match(r.stderr.Bytes()):
				stopped++
			default:
				t.Fatalf("cordon %v with %d pages free: exit code %d: %s", args, pages, r.code, &r.stderr)
			}
			return r
		})
	}
	writes := w.audit(w.home.Serve())
	if stopped == 0 {
		t.Error("the disk never filled")
	}
	fmt.Printf("A full disk stopped %d commands in %d runs. All then ended; %d writes ended `unknown`.\n", stopped, len(w.orders), writes[run.CallUnknown])
}

func TestFullDiskUnderAServer(t *testing.T) {
	d := newDisk(t)
	w := newWorld(t, filepath.Join(d.dir, "home"))
	server, before, during := w.home.Serve(), w.newOrder(), w.newOrder()
	must(t, w.byRequests(before, server))

	// The disk fills while a write is on its way.
	filled := make(chan func(), 1)
	during.decisions[writeCalls[0]] = run.Approve
	w.observe(func() {
		if w.count(during.name+"/"+writeCalls[0], 0) == 1 {
			w.observe(func() {})
			filled <- d.fill(0)
		}
	})
	ended := make(chan error, 1)
	go func() { ended <- w.byRequests(during, server) }()
	free := <-filled
	for deadline := time.Now().Add(time.Minute); !saysFull.MatchString(server.Log()); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the log does not name the cause:\n%s", server.Log())
		}
	}
	after := w.newOrder()
	if err := w.byRequests(after, server); !refused(err) || !saysFull.MatchString(err.Error()) {
		t.Errorf("starting a run: got %v", err)
	}
	must(t, w.byRequests(before, server)) // which only reads

	free()
	if err := <-ended; err != nil && !saysFull.MatchString(err.Error()) {
		t.Error(err)
	}
	must(t, w.byRequests(during, server), w.byRequests(after, server))
	w.audit(server)
}
