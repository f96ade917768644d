// Package evidence makes a run's events checkable by someone who trusts only
// a public key.
//
// An export is JSON Lines. Each event holds its number, "seq", and the SHA-256
// of the line before it, "prev". The last line is the seal: an Ed25519
// signature over the run's id, the number of events and the last one's hash.
package evidence

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
)

// Chain is the end of a run's events so far.
type Chain struct {
	Length int    `json:"length"`
	Hash   string `json:"hash"`
}

// Append moves the chain past one line, given without its line end.
func (c *Chain) Append(line []byte) {
	sum := sha256.Sum256(line)
	c.Length, c.Hash = c.Length+1, hex.EncodeToString(sum[:])
}

// Seal is the last line of an export.
type Seal struct {
	Type      string `json:"type"`
	Run       string `json:"run"`
	Events    int    `json:"events"`
	Hash      string `json:"hash"`
	Signature []byte `json:"signature"`
}

const sealType = "seal"

// Line returns the seal as it is exported.
func (s *Seal) Line() []byte {
	line, _ := json.Marshal(s)
	return line
}

func (s *Seal) message() []byte {
	return fmt.Appendf(nil, "cordon-evidence-v1\n%s\n%d\n%s", s.Run, s.Events, s.Hash)
}

// KeyFromSeed derives a stack's signing key from a random secret of any length.
func KeyFromSeed(seed []byte) ed25519.PrivateKey {
	sum := sha256.Sum256(seed)
	return ed25519.NewKeyFromSeed(sum[:])
}

// Sign seals a run's chain.
func Sign(key ed25519.PrivateKey, run string, chain Chain) *Seal {
	seal := &Seal{Type: sealType, Run: run, Events: chain.Length, Hash: chain.Hash}
	seal.Signature = ed25519.Sign(key, seal.message())
	return seal
}

// FormatKey returns a public key as PEM.
func FormatKey(key ed25519.PublicKey) string {
	der, _ := x509.MarshalPKIXPublicKey(key)
	return string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}))
}

// ParseKey reads a public key as PEM, or as the JSON that the API returns.
func ParseKey(data []byte) (ed25519.PublicKey, error) {
	var wrapped struct {
		PublicKey string `json:"public_key"`
	}
	if json.Unmarshal(data, &wrapped) == nil {
		data = []byte(wrapped.PublicKey)
	}
	if block, _ := pem.Decode(data); block != nil {
		parsed, _ := x509.ParsePKIXPublicKey(block.Bytes)
		if key, ok := parsed.(ed25519.PublicKey); ok {
			return key, nil
		}
	}
	return nil, errors.New("not an Ed25519 public key: save the output of `cordon audit key`")
}

// Verify checks an export, and returns its seal if every line is as it was signed.
func Verify(export []byte, key ed25519.PublicKey) (*Seal, error) {
	lines := bytes.Split(bytes.TrimRight(export, "\n"), []byte("\n"))
	var chain Chain
	for i, line := range lines {
		var event struct {
			Seal
			Seq  int    `json:"seq"`
			Prev string `json:"prev"`
		}
		switch n := i + 1; {
		case json.Unmarshal(line, &event) != nil:
			return nil, fmt.Errorf("line %d is not a JSON event: it was changed or cut off", n)
		case event.Type == sealType && n < len(lines):
			return nil, fmt.Errorf("line %d is the seal, but more follows: lines were added or reordered", n)
		case event.Type == sealType:
			return checkSeal(&event.Seal, line, chain, key)
		case event.Seq != n:
			return nil, fmt.Errorf("line %d holds event %d: a line was removed, added or reordered", n, event.Seq)
		case event.Prev != chain.Hash:
			return nil, fmt.Errorf("line %d does not follow from the one before it: one of them was changed", n)
		}
		chain.Append(line)
	}
	return nil, fmt.Errorf("there is no seal after line %d: the file was cut off", len(lines))
}

func checkSeal(seal *Seal, line []byte, chain Chain, key ed25519.PublicKey) (*Seal, error) {
	switch {
	case !bytes.Equal(line, seal.Line()):
		return nil, fmt.Errorf("line %d, the seal, was changed", chain.Length+1)
	case !ed25519.Verify(key, seal.message(), seal.Signature):
		return nil, errors.New("the signature does not match: the seal was changed, or the key is another stack's")
	case seal.Events != chain.Length:
		return nil, fmt.Errorf("%d events were signed, but the file has %d: lines were removed or added", seal.Events, chain.Length)
	case seal.Hash != chain.Hash:
		return nil, fmt.Errorf("line %d is not the one that was signed: it or a line before it was changed", chain.Length)
	}
	return seal, nil
}
