package service

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/base/budget"
	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/store"
)

const (
	uploadLife = time.Hour

	// What one key may have waiting, so that unused uploads cannot fill the disk.
	maxWaitingUploads = 8 * MaxFiles
	maxWaitingBytes   = 8 * maxFilesBytes
)

var (
	sha256Hex = regexp.MustCompile(`^[0-9a-f]{64}$`)

	// An id ends in its file's digest, so a repeated start is recognised after its uploads are gone.
	uploadID = regexp.MustCompile(`^upl_[0-9a-z]{16}_([0-9a-f]{64})$`)
)

// UploadLinks lets a caller write a blob without going through the API. Such blobs must expire by themselves.
type UploadLinks interface {
	// UploadLink returns a URL that takes a PUT of just those bytes, and the headers to send with it.
	UploadLink(ctx context.Context, blob string, size int, sha256 string, valid time.Duration) (string, map[string]string, error)
}

// NewUpload describes a file that is about to be sent.
type NewUpload struct {
	Size   int    `json:"size"`
	SHA256 string `json:"sha256"`
}

// Upload says where to PUT a file. A start then names it by its ID.
type Upload struct {
	ID        string            `json:"id"`
	URL       string            `json:"url"`
	Headers   map[string]string `json:"headers"`
	NeedsKey  bool              `json:"needs_key"` // URL is the API's own
	ExpiresAt time.Time         `json:"expires_at"`
}

// owner differs for a later key of the same name.
func (c Caller) owner() string { return run.Digest(run.JSON([]string{c.Name, c.KeyID})) }

// CreateUpload makes room for one file.
func (s *Service) CreateUpload(ctx context.Context, caller Caller, n NewUpload) (*Upload, error) {
	if err := caller.Need(RoleRun); err != nil {
		return nil, err
	}
	switch n.SHA256 = strings.ToLower(n.SHA256); {
	case n.Size < 1:
		return nil, invalid("size must be the file's length in bytes: give an empty file in the start itself, with \"data\": \"\"")
	case n.Size > MaxFileBytes:
		return nil, tooLarge("the file has %d bytes, over the limit of %d MB: split it", n.Size, MaxFileBytes>>20)
	case !sha256Hex.MatchString(n.SHA256):
		return nil, invalid("sha256 must be the file's SHA-256 in 64 hexadecimal digits, as sha256sum prints it")
	}
	waiting, err := s.Ledger.SweepUploads(ctx, caller.owner())
	if err != nil {
		return nil, err
	}
	size := n.Size
	for _, u := range waiting {
		size += u.Size
	}
	if len(waiting) >= maxWaitingUploads || size > maxWaitingBytes {
		return nil, conflict("key %s may have %d uploads and %d MB that no run has taken: start their runs, or wait for them to expire, which takes an hour",
			caller.Name, maxWaitingUploads, maxWaitingBytes>>20)
	}

	u := &ledger.Upload{
		ID:    "upl_" + strings.ToLower(rand.Text()[:16]) + "_" + n.SHA256,
		Owner: caller.owner(), Size: n.Size, SHA256: n.SHA256, ExpiresAt: s.Ledger.Now().Add(uploadLife),
	}
	reply := &Upload{ID: u.ID, ExpiresAt: u.ExpiresAt}
	if s.UploadLinks == nil {
		reply.URL, reply.Headers, reply.NeedsKey = caller.BaseURL+"/v1/uploads/"+u.ID, map[string]string{}, true
		return reply, s.Ledger.AddUpload(ctx, u, time.Time{})
	}
	if reply.URL, reply.Headers, err = s.UploadLinks.UploadLink(ctx, u.Blob(), u.Size, u.SHA256, uploadLife); err != nil {
		return nil, err
	}
	return reply, s.Ledger.AddUpload(ctx, u, u.ExpiresAt)
}

// upload finds one of the caller's. Another key's looks like none at all.
func (s *Service) upload(ctx context.Context, caller Caller, id string) (*ledger.Upload, error) {
	if err := caller.Need(RoleRun); err != nil {
		return nil, err
	}
	if uploadID.MatchString(id) {
		u, err := s.Ledger.Upload(ctx, caller.owner(), id)
		if err == nil && s.Ledger.Now().Before(u.ExpiresAt) || err != nil && !errors.Is(err, store.ErrNotFound) {
			return u, err
		}
	}
	return nil, notFound("key %s has no upload %.100q: one lasts an hour and serves one run, so make another with POST /v1/uploads", caller.Name, id)
}

// PutUpload stores an upload's bytes.
func (s *Service) PutUpload(ctx context.Context, caller Caller, id string, body io.Reader) error {
	u, err := s.upload(ctx, caller, id)
	if err != nil {
		return err
	}
	data, err := budget.ReadAll(ctx, body, u.Size)
	if err != nil && !errors.Is(err, budget.ErrTooLarge) {
		return invalid("the body could not be read: %v", err)
	}
	if len(data) != u.Size || run.Digest(data) != u.SHA256 {
		return wrongBytes(u)
	}
	if err := s.Ledger.Blobs.PutBlob(ctx, u.Blob(), data); err != nil {
		return err
	}
	// If it was dropped while the bytes were arriving, nothing else would remove them.
	ctx = context.WithoutCancel(ctx)
	_, err = s.upload(ctx, caller, id)
	if _, gone := errors.AsType[*Error](err); gone {
		return errors.Join(err, s.Ledger.DropUpload(ctx, u))
	}
	return err
}

// readUpload checks the bytes itself, whatever the place that took them has promised.
func (s *Service) readUpload(ctx context.Context, u *ledger.Upload) ([]byte, error) {
	blob, size, err := s.Ledger.Blobs.OpenBlob(ctx, u.Blob())
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	if size == 0 {
		return nil, invalid("upload %s has no bytes yet: PUT the file to its url first", u.ID)
	} else if size != u.Size {
		return nil, wrongBytes(u)
	}
	data, err := budget.Read(ctx, blob, size)
	if err == nil && run.Digest(data) != u.SHA256 {
		return nil, wrongBytes(u)
	}
	return data, err
}

func wrongBytes(u *ledger.Upload) error {
	return invalid("what was sent is not the %d bytes with SHA-256 %s that the upload was made for: PUT that file unchanged, as `curl -T` does", u.Size, u.SHA256)
}

func tooLarge(format string, args ...any) error {
	return refuse(http.StatusRequestEntityTooLarge, "too_large", format, args...)
}
