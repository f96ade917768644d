package evidence

import (
	"bytes"
	"crypto/ed25519"
	"fmt"
	"slices"
	"testing"
)

var (
	private = KeyFromSeed([]byte("a seed"))
	public  = private.Public().(ed25519.PublicKey)
)

func export(key ed25519.PrivateKey, statuses ...string) (lines [][]byte) {
	var chain Chain
	for i, status := range statuses {
		line := fmt.Appendf(nil, `{"seq":%d,"prev":%q,"run":"r","type":"call.ended","status":%q}`, i+1, chain.Hash, status)
		chain.Append(line)
		lines = append(lines, line)
	}
	return append(lines, Sign(key, "r", chain).Line())
}

func file(lines [][]byte) []byte { return append(bytes.Join(lines, []byte("\n")), '\n') }

func TestEveryChangeIsFound(t *testing.T) {
	lines := export(private, "failed", "unknown", "rejected")
	whole := file(lines)
	if seal, err := Verify(whole, public); err != nil || seal.Events != 3 || seal.Run != "r" {
		t.Fatalf("the untouched export gave %+v, %v", seal, err)
	}

	forged := export(KeyFromSeed([]byte("another")), "failed", "succeeded", "rejected")
	changes := map[string][]byte{
		"signed with another key":    file(forged),
		"chained again, old seal":    file(append(forged[:3:3], lines[3])),
		"a line added after the end": file(append(lines[:4:4], lines[0])),
	}
	for i := range lines {
		changes[fmt.Sprint("without line ", i)] = file(slices.Delete(slices.Clone(lines), i, i+1))
		changes[fmt.Sprint("twice line ", i)] = file(slices.Insert(slices.Clone(lines), i, lines[i]))
		for j := range i {
			swapped := slices.Clone(lines)
			swapped[i], swapped[j] = swapped[j], swapped[i]
			changes[fmt.Sprint("swapped ", i, j)] = file(swapped)
		}
	}
	for i := range len(whole) - 1 {
		changed := bytes.Clone(whole)
		changed[i] ^= 1
		changes[fmt.Sprint("changed byte ", i)], changes[fmt.Sprint("cut at byte ", i)] = changed, whole[:i]
	}
	for name, changed := range changes {
		if _, err := Verify(changed, public); err == nil {
			t.Errorf("%s: it still verifies", name)
		}
	}
}

func TestKeyForms(t *testing.T) {
	pem := FormatKey(public)
	for _, saved := range []string{pem, fmt.Sprintf(`{"public_key": %q}`, pem)} {
		if key, err := ParseKey([]byte(saved)); err != nil || !key.Equal(public) {
			t.Errorf("%s gave %v", saved, err)
		}
	}
	if _, err := ParseKey([]byte("{}")); err == nil {
		t.Error("a file with no key was accepted")
	}
}
