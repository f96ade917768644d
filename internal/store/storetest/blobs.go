package storetest

import (
	"bytes"
	"crypto/rand"
	"errors"
	"testing"

	"github.com/cordon/cordon/internal/store"
)

// Blobs checks b, which need not be empty.
func Blobs(t *testing.T, b store.Blobs) {
	ctx := t.Context()
	name := "values/" + rand.Text() + "/t1c1"
	if _, err := store.ReadBlob(ctx, b, name); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("ReadBlob of a missing blob: got %v, want ErrNotFound", err)
	}

	large := make([]byte, 2<<20+1)
	_, _ = rand.Read(large)
	for _, data := range [][]byte{[]byte("\x00\xffsmall"), large, large[:1<<20], nil} {
		if err := b.PutBlob(ctx, name, data); err != nil {
			t.Fatal(err)
		}
		if got, err := store.ReadBlob(ctx, b, name); err != nil || !bytes.Equal(got, data) {
			t.Errorf("ReadBlob: got %d bytes and %v, want the %d just put", len(got), err, len(data))
		}
	}

	// These would collide as files.
	names := []string{name, name + "/below", name + "a", name + "A"}
	for _, n := range names {
		if err := b.PutBlob(ctx, n, []byte(n)); err != nil {
			t.Fatal(err)
		}
	}
	for _, n := range names {
		if got, err := store.ReadBlob(ctx, b, n); err != nil || string(got) != n {
			t.Errorf("ReadBlob %q: got %q, %v", n, got, err)
		}
	}

	if err := errors.Join(b.PutBlob(ctx, name, large), b.DeleteBlob(ctx, name), b.DeleteBlob(ctx, name)); err != nil {
		t.Fatal(err)
	}
	for _, n := range names {
		if _, err := store.ReadBlob(ctx, b, n); errors.Is(err, store.ErrNotFound) != (n == name) {
			t.Errorf("after %q was deleted, reading %q gives %v", name, n, err)
		}
	}

	for _, bad := range []string{"", "/a", "a/", "a//b", "values/../a", `a\b`, "a b", "a\n"} {
		if err := b.PutBlob(ctx, bad, nil); err == nil {
			t.Errorf("PutBlob accepted the name %q", bad)
		}
		if _, err := store.ReadBlob(ctx, b, bad); err == nil {
			t.Errorf("ReadBlob accepted the name %q", bad)
		}
	}
}
