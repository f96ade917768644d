package local

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/cordon/cordon/internal/core/secret"
)

func TestSecrets(t *testing.T) {
	ctx := t.Context()
	s := secrets{newHome(t), parseEnvironment([]string{"CORDON_SECRET_BOTH=a=b", "CORDON_SECRET_TOOL=", "OTHER=x"})}
	must(t, s.Put(ctx, "BOTH", "stored", false))
	must(t, s.Put(ctx, "GUEST", "for code", true))
	must(t, s.Put(ctx, "TOOL", "was for code", true))
	must(t, s.Put(ctx, "TOOL", "for tools", false))
	must(t, s.Put(ctx, "GONE", "x", true))
	must(t, s.Delete(ctx, "GONE"))

	show := func(value string, err error) string {
		if _, ok := errors.AsType[*secret.MissingError](err); ok && value == "" {
			return "missing"
		}
		must(t, err)
		return value
	}
	for name, want := range map[string][2]string{
		"BOTH":  {"a=b", "a=b"},
		"GUEST": {"for code", "for code"},
		"TOOL":  {"for tools", "missing"},
		"GONE":  {"missing", "missing"},
		"OTHER": {"missing", "missing"},
	} {
		if got := [2]string{show(s.Get(ctx, name)), show(s.GetGuest(ctx, name))}; got != want {
			t.Errorf("%s for a tool and a guest: got %q, want %q", name, got, want)
		}
	}
	if got := show("", s.Delete(ctx, "GONE")); got != "missing" {
		t.Error("deleting a missing secret succeeded")
	}
	if list, err := s.List(ctx); fmt.Sprint(list) != "[{BOTH true} {GUEST true} {TOOL false}]" {
		t.Errorf("got %v, %v", list, err)
	}
}

func TestProcessesShareTheHomesFiles(t *testing.T) {
	const processes = 8
	h := newHome(t)
	var keys [processes]string
	var wg sync.WaitGroup
	for i := range processes {
		wg.Go(func() {
			key, err := h.signingKey(func() (bool, error) { return false, nil })
			keys[i] = string(key)
			if err := errors.Join(err, secrets{home: h}.Put(t.Context(), fmt.Sprint("S", i), "x", false)); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	if list, err := (secrets{home: h}).List(t.Context()); len(list) != processes {
		t.Errorf("got %v, %v", list, err)
	}
	for _, key := range keys {
		if key != keys[0] {
			t.Fatal("two processes made different signing keys")
		}
	}
	for _, name := range []string{secretsFile, seedFile, locksDir} {
		info, err := os.Stat(h.path(name))
		must(t, err)
		if runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", name, info.Mode())
		}
	}
}

func TestUnreadableFilesAreRefusedAndKept(t *testing.T) {
	h := newHome(t)
	for content, want := range map[string]string{
		`{"format": 2, "secrets": []}`:     "upgrade cordon",
		`{"format": 1, "secrets": hunter2`: "damaged",
	} {
		must(t, os.WriteFile(h.path(secretsFile), []byte(content), 0o600))
		if err := (secrets{home: h}).Put(t.Context(), "A", "x", false); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if data, _ := h.read(secretsFile); string(data) != content {
			t.Errorf("the file became %s", data)
		}
	}
	must(t, os.WriteFile(h.path(seedFile), nil, 0o600))
	if _, err := h.signingKey(func() (bool, error) { return false, nil }); err == nil {
		t.Error("an empty seed made a key")
	}
}
