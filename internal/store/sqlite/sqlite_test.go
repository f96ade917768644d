package sqlite

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/store"
	"github.com/cordon/cordon/internal/store/storetest"
)

func TestMain(m *testing.M) {
	if path := os.Getenv("SQLITE_TEST_WRITER"); path != "" {
		fmt.Println(appendUntilKilled(path))
		os.Exit(1)
	}
	os.Exit(m.Run())
}

func open(t testing.TB, path string) *Store {
	t.Helper()
	s, err := Open(path)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newPath(t testing.TB) string { return filepath.Join(t.TempDir(), "a #1 100%.db") }

func key(sort string) store.Key { return store.Key{Partition: "p", Sort: sort} }

func expectPragma(t *testing.T, s *Store, name, want string) {
	t.Helper()
	var got string
	must(t, s.writer.db.QueryRow("PRAGMA "+name).Scan(&got))
	if got != want {
		t.Errorf("PRAGMA %s is %q, want %q", name, got, want)
	}
}

func TestStore(t *testing.T) { storetest.Store(t, open(t, newPath(t))) }
func TestBlobs(t *testing.T) { storetest.Blobs(t, open(t, newPath(t))) }

func TestFilesArePrivateAndSynced(t *testing.T) {
	path := newPath(t)
	s := open(t, path)
	must(t, s.Commit(t.Context(), store.Write{Key: key("a")}))
	expectPragma(t, s, "journal_mode", "wal")
	expectPragma(t, s, "synchronous", "2")
	expectPragma(t, s, "fullfsync", "1")
	for _, suffix := range []string{"", "-wal", "-shm"} {
		info, err := os.Stat(path + suffix)
		must(t, err)
		if runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %v", info.Name(), info.Mode())
		}
	}
}

func TestOnlyWhatAsksForItIsLeftUnsynced(t *testing.T) {
	s, ctx := open(t, newPath(t)), t.Context()
	nothing := func(transaction) error { return nil }
	for _, write := range []func() error{
		func() error { return s.Commit(ctx, store.Write{Key: key("claim")}) },
		func() error { return s.PutBlob(ctx, "values/a", nil) },
		func() error {
			return s.applyAll([]*change{{nothing, unsynced, nil}, {nothing, synced, nil}, {nothing, unsynced, nil}}, make([]error, 3))
		},
	} {
		must(t, s.Unsynced().Commit(ctx, store.Write{Key: key("progress"), Unconditional: true}))
		expectPragma(t, s, "synchronous", "1")
		must(t, write())
		expectPragma(t, s, "synchronous", "2")
	}
}

func TestABackupOpensAsTheOriginalDoes(t *testing.T) {
	s, backup := open(t, newPath(t)), newPath(t)
	must(t, s.Commit(t.Context(), store.Write{Key: key("a")}))
	_, err := s.writer.db.Exec("VACUUM INTO ?", backup)
	must(t, err)
	restored := open(t, backup)
	_, err = restored.Get(t.Context(), key("a"))
	must(t, err)
	expectPragma(t, restored, "journal_mode", "wal")
}

func TestNewerSchemaIsRefused(t *testing.T) {
	path := newPath(t)
	_, err := open(t, path).writer.db.Exec("PRAGMA user_version = 3")
	must(t, err)
	if _, err := Open(path); err == nil || !strings.Contains(err.Error(), "version 3 and this release reads up to 2: upgrade") {
		t.Errorf("got %v", err)
	}
}

func TestDamagedFileIsRefused(t *testing.T) {
	path := newPath(t)
	must(t, os.WriteFile(path, []byte(strings.Repeat("not a database ", 100)), 0o600))
	if _, err := Open(path); err == nil || !strings.Contains(err.Error(), "restore a backup") {
		t.Errorf("got %v", err)
	}
}

func TestDropExpired(t *testing.T) {
	s, ctx, now := open(t, newPath(t)), t.Context(), time.Now()
	must(t, s.Commit(ctx,
		store.Write{Key: key("expired"), ExpiresAt: now.Add(-time.Second)},
		store.Write{Key: key("later"), ExpiresAt: now.Add(time.Minute)},
		store.Write{Key: key("never")},
		store.Write{Key: key("renewed"), ExpiresAt: now.Add(-time.Second)}))
	must(t, s.Commit(ctx, store.Write{Key: key("renewed"), Version: 1}))
	must(t, s.DropExpired(ctx, now))
	items, err := s.Query(ctx, store.Query{Partition: "p"})
	if err != nil || len(items) != 3 || items[0].Sort != "later" {
		t.Errorf("got %v, %v; want all but the expired item", items, err)
	}
}

// A page limit makes SQLite fail as it does when a write finds no space.
func TestFullDisk(t *testing.T) {
	s := open(t, newPath(t))
	limit := func(pages int) {
		_, err := s.writer.db.Exec(fmt.Sprint("PRAGMA max_page_count = ", pages))
		must(t, err)
	}
	limit(100)
	expectFullThenWhole(t, s, func() { limit(1 << 20) })
}

func expectFullThenWhole(t *testing.T, s *Store, free func()) {
	ctx, data := t.Context(), make([]byte, 50<<10)
	add := func(n int64) error {
		return s.Commit(ctx, store.Write{Key: key("count"), Version: n}, store.Write{Key: key(fmt.Sprint("item", n)), Data: data})
	}
	var stored int64
	err := add(0)
	for err == nil && stored < 100 {
		stored++
		err = add(stored)
	}
	for _, err := range []error{err, s.PutBlob(ctx, "values/large", make([]byte, 1<<20))} {
		if !errors.Is(err, store.ErrFull) || !strings.Contains(err.Error(), "the disk is full") || !strings.Contains(err.Error(), s.path) {
			t.Fatalf("got %v, want an error that names the file and the full disk", err)
		}
	}
	items, err := s.Query(ctx, store.Query{Partition: "p"})
	must(t, err)
	if stored == 0 || int64(len(items)) != stored+1 || items[0].Version != stored {
		t.Fatalf("%d commits returned, and %d items are stored", stored, len(items))
	}
	if _, err := store.ReadBlob(ctx, s, "values/large"); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("the blob that failed: got %v, want ErrNotFound", err)
	}
	free()
	must(t, add(stored))
	expectPragma(t, s, "integrity_check", "ok")
}

// appendUntilKilled prints the name of each log entry whose commit returned.
func appendUntilKilled(path string) error {
	s, err := Open(path)
	if err != nil {
		return err
	}
	ctx := context.Background()
	for range 10000 {
		counter, err := s.Get(ctx, key("counter"))
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		entry := fmt.Sprint("log", counter.Version)
		err = s.Commit(ctx, store.Write{Key: key("counter"), Version: counter.Version}, store.Write{Key: key(entry), Unconditional: true})
		if err == nil {
			fmt.Println(entry)
			time.Sleep(time.Millisecond)
		} else if !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
	return errors.New("never killed")
}

func TestProcessesShareANewFileAndAreKilled(t *testing.T) {
	path := newPath(t)
	const processes, each = 4, 20
	lines := make(chan []string)
	for range processes {
		cmd := exec.CommandContext(t.Context(), os.Args[0])
		cmd.Env = append(os.Environ(), "SQLITE_TEST_WRITER="+path)
		out, err := cmd.StdoutPipe()
		must(t, err)
		must(t, cmd.Start())
		go func() {
			var got []string
			for scanner := bufio.NewScanner(out); scanner.Scan(); {
				if got = append(got, scanner.Text()); len(got) == each {
					_ = cmd.Process.Kill()
				}
			}
			_ = cmd.Wait()
			lines <- got
		}()
	}
	var acknowledged []string
	for range processes {
		acknowledged = append(acknowledged, <-lines...)
	}

	s, seen := open(t, path), map[string]bool{}
	for _, entry := range acknowledged {
		if _, err := s.Get(t.Context(), key(entry)); err != nil || seen[entry] {
			t.Errorf("%s: acknowledged twice: %v; stored: %v", entry, seen[entry], err)
		}
		seen[entry] = true
	}
	items, err := s.Query(t.Context(), store.Query{Partition: "p"})
	must(t, err)
	if len(seen) < processes*each || items[0].Version != int64(len(items)-1) {
		t.Errorf("%d commits returned, and %d items are stored", len(seen), len(items))
	}
	expectPragma(t, s, "integrity_check", "ok")
}

func BenchmarkCommit(b *testing.B) {
	s := open(b, newPath(b))
	for version := int64(0); b.Loop(); version++ {
		must(b, s.Commit(b.Context(), store.Write{Key: key("a"), Version: version, Data: make([]byte, 1000)}))
	}
}

func BenchmarkGet(b *testing.B) {
	s := open(b, newPath(b))
	must(b, s.Commit(b.Context(), store.Write{Key: key("a"), Data: make([]byte, 1000)}))
	for b.Loop() {
		_, err := s.Get(b.Context(), key("a"))
		must(b, err)
	}
}

func BenchmarkLargestBlob(b *testing.B) {
	s, data := open(b, newPath(b)), make([]byte, 32<<20)
	for i := 0; b.Loop(); i++ {
		must(b, s.PutBlob(b.Context(), fmt.Sprint("values/", i), data))
	}
}

func TestABlobOfSchema1IsOneRow(t *testing.T) {
	s, err := Open(filepath.Join(t.TempDir(), "db"))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	want := bytes.Repeat([]byte("0123456"), chunkBytes)
	_, err = s.writer.db.Exec(putChunk, "values/old", want)
	blob, size, openErr := s.OpenBlob(t.Context(), "values/old")
	if err := errors.Join(err, openErr); err != nil {
		t.Fatal(err)
	}
	if got, err := io.ReadAll(blob); err != nil || size != len(want) || !bytes.Equal(got, want) {
		t.Errorf("got %d bytes of %d: %v", len(got), size, err)
	}
}
