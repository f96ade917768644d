package budget

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
)

// spoolBytes is what a Spool keeps in memory. Most bodies are smaller.
const spoolBytes = 128 << 10

// Spool holds bytes on their way to or from the network, on disk if there are
// many. So a slow peer holds no memory, and a wait for memory stalls no peer.
//
// They may hold secrets that are not scrubbed yet, so the file has no name, and
// is encrypted with a key that is never stored.
type Spool struct {
	dir    string // empty to keep everything in memory
	size   int
	memory bytes.Buffer

	file   *os.File
	key    cipher.Block
	writer io.Writer
}

// NewSpool returns an empty Spool, which must be closed.
func NewSpool(ctx context.Context) *Spool {
	if b, ok := ctx.Value(budgetKey{}).(*Budget); ok {
		return &Spool{dir: b.spoolDir}
	}
	return &Spool{}
}

func (s *Spool) Write(p []byte) (n int, err error) {
	if s.dir == "" || s.file == nil && s.size+len(p) <= spoolBytes {
		s.size += len(p)
		return s.memory.Write(p)
	}
	if s.file == nil {
		err = s.create()
	}
	// In pieces, since the cipher copies what it is given.
	for err == nil && n < len(p) {
		var wrote int
		wrote, err = s.writer.Write(p[n:min(n+spoolBytes, len(p))])
		n += wrote
	}
	if s.size += n; err != nil {
		return n, fmt.Errorf("holding a large body on disk: %w", err)
	}
	return n, nil
}

func (s *Spool) create() (err error) {
	key := make([]byte, 32)
	rand.Read(key)
	s.key, _ = aes.NewCipher(key) // the length is right
	if s.file, err = os.CreateTemp(s.dir, "spool-"); err == nil {
		_ = os.Remove(s.file.Name()) // Windows refuses, and Close tries again
		s.writer = cipher.StreamWriter{S: s.stream(), W: s.file}
		_, err = s.memory.WriteTo(s.writer)
		s.memory = bytes.Buffer{}
	}
	return err
}

// stream can start from zero, since the key is used for nothing else.
func (s *Spool) stream() cipher.Stream { return cipher.NewCTR(s.key, make([]byte, aes.BlockSize)) }

// Reader reads all that was written.
func (s *Spool) Reader() io.Reader {
	if s.file == nil {
		return bytes.NewReader(s.memory.Bytes())
	}
	return cipher.StreamReader{S: s.stream(), R: io.NewSectionReader(s.file, 0, int64(s.size))}
}

// Close frees the disk.
func (s *Spool) Close() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
}

// ErrTooLarge is returned by ReadAll.
var ErrTooLarge = errors.New("too large")

// ReadAll reads up to limit bytes from a peer, and then waits for the memory to hold them.
func ReadAll(ctx context.Context, r io.Reader, limit int) ([]byte, error) {
	s := NewSpool(ctx)
	defer s.Close()
	if _, err := io.Copy(s, io.LimitReader(r, int64(limit)+1)); err != nil {
		return nil, err
	}
	if s.size > limit {
		return nil, ErrTooLarge
	}
	if s.file == nil {
		return s.memory.Bytes(), Take(ctx, Copies*s.size)
	}
	return Read(ctx, s.Reader(), s.size)
}

// Read waits for the memory to hold size bytes, and then reads them.
func Read(ctx context.Context, r io.Reader, size int) ([]byte, error) {
	if err := Take(ctx, Copies*size); err != nil {
		return nil, err
	}
	data := make([]byte, size)
	_, err := io.ReadFull(r, data)
	return data, err
}
