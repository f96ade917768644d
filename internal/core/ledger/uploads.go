package ledger

import (
	"context"
	"time"

	"github.com/cordon/cordon/internal/store"
)

const uploads = "uploads"

// Upload is a file on its way to a run that has not started yet.
type Upload struct {
	ID        string    `json:"id"`
	Owner     string    `json:"owner"` // stands for the key that made it
	Size      int       `json:"size"`
	SHA256    string    `json:"sha256"`
	ExpiresAt time.Time `json:"expires_at"`
}

// Blob names where its bytes go.
func (u *Upload) Blob() string { return uploads + "/" + u.ID }

func uploadKey(owner, id string) store.Key {
	return store.Key{Partition: uploads, Sort: owner + "/" + id}
}

// AddUpload stores an upload with no bytes yet. If dropAt is set the store may
// drop the record then, so something else must expire the blob.
func (l *Ledger) AddUpload(ctx context.Context, u *Upload, dropAt time.Time) error {
	err := l.Store.Commit(ctx, store.Write{Key: uploadKey(u.Owner, u.ID), Data: encode(u), Unconditional: true, ExpiresAt: dropAt})
	if err != nil {
		return err
	}
	// An empty blob, since S3 admits that one is missing only to a role that may list them all.
	return l.Blobs.PutBlob(ctx, u.Blob(), nil)
}

// Upload returns one of an owner's uploads, even if it has expired.
func (l *Ledger) Upload(ctx context.Context, owner, id string) (*Upload, error) {
	u, _, err := get[Upload](ctx, l, uploadKey(owner, id))
	return u, err
}

// DropUpload removes the bytes first, so that none are left that no record names.
func (l *Ledger) DropUpload(ctx context.Context, u *Upload) error {
	if err := l.Blobs.DeleteBlob(ctx, u.Blob()); err != nil {
		return err
	}
	return l.Store.Commit(ctx, store.Write{Key: uploadKey(u.Owner, u.ID), Delete: true, Unconditional: true})
}

// SweepUploads drops an owner's expired uploads, or everyone's if owner is empty, and returns the rest.
func (l *Ledger) SweepUploads(ctx context.Context, owner string) (left []*Upload, _ error) {
	all, err := list[Upload](ctx, l, uploads, owner)
	for _, u := range all {
		if l.Now().Before(u.ExpiresAt) {
			left = append(left, u)
		} else if err := l.DropUpload(ctx, u); err != nil {
			return nil, err
		}
	}
	return left, err
}
