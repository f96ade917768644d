package local

import (
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/cordon/cordon/internal/core/evidence"
)

// What a home holds. docs/local.md describes each.
const (
	databaseFile = "cordon.db"
	secretsFile  = "secrets.json"
	seedFile     = "signing-seed"
	baseURLFile  = "base-url"
	locksDir     = "locks"
)

// home is the folder of local data. Only its owner can read what is put in it.
type home string

func openHome(dir string) (home, error) {
	if dir == "" {
		config, err := os.UserConfigDir()
		if err != nil {
			return "", fmt.Errorf("find a folder for local data: %w: set CORDON_HOME", err)
		}
		dir = filepath.Join(config, "cordon")
	}
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = os.MkdirAll(filepath.Join(dir, locksDir), 0o700)
	}
	if err != nil {
		return "", fmt.Errorf("create the folder for local data: %w: set CORDON_HOME to a folder that you can write", err)
	}
	return home(dir), nil
}

func (h home) path(name string) string { return filepath.Join(string(h), name) }

// lock returns a file lock. The system releases it if its process dies.
func (h home) lock(name string) *flock.Flock {
	return flock.New(filepath.Join(string(h), locksDir, name), flock.SetPermissions(0o600))
}

// read returns a small file, or nil if there is none. It takes the file's lock
// because Windows cannot replace a file that is being read.
func (h home) read(name string) ([]byte, error) {
	lock := h.lock(name)
	if err := lock.RLock(); err != nil {
		return nil, err
	}
	defer lock.Close()
	return h.readLocked(name)
}

func (h home) readLocked(name string) ([]byte, error) {
	data, err := os.ReadFile(h.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

// update replaces a small file, durably and whole, with what change makes of it.
func (h home) update(name string, change func(old []byte) ([]byte, error)) error {
	lock := h.lock(name)
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	data, err := h.readLocked(name)
	if err == nil {
		data, err = change(data)
	}
	if err != nil {
		return err
	}

	temp := h.path(name + ".new")
	defer os.Remove(temp)
	f, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Rename(temp, h.path(name)); err != nil {
		return err
	}
	if dir, err := os.Open(string(h)); err == nil {
		_ = dir.Sync() // not every system can sync a folder
		_ = dir.Close()
	}
	return nil
}

const restoreSeed = "restore it from a backup. If it is lost, write the output of `openssl rand -base64 48` there; " +
	"earlier evidence then verifies only against the earlier public key"

// signingKey returns the key that seals evidence, and makes it on first use.
func (h home) signingKey(hasSigned func() (bool, error)) (ed25519.PrivateKey, error) {
	seed, err := h.read(seedFile)
	if err == nil && seed == nil {
		err = h.update(seedFile, func(old []byte) ([]byte, error) {
			if seed = old; seed != nil {
				return seed, nil
			}
			signed, err := hasSigned()
			if signed {
				err = fmt.Errorf("%s is missing, and this folder has runs that it signed: %s", h.path(seedFile), restoreSeed)
			}
			seed = []byte(rand.Text() + rand.Text() + "\n")
			return seed, err
		})
	}
	if err != nil {
		return nil, fmt.Errorf("read the signing key: %w", err)
	}
	const minSeed = 32
	text := strings.TrimSpace(string(seed))
	if len(text) < minSeed {
		return nil, fmt.Errorf("%s has %d characters and needs %d: %s", h.path(seedFile), len(text), minSeed, restoreSeed)
	}
	return evidence.KeyFromSeed([]byte(text)), nil
}
