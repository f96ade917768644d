// Package store is the narrow interface between Cordon and its data: versioned
// items that change in transactions, and blobs. It knows nothing of runs.
package store

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/cordon/cordon/internal/base/budget"
)

// DynamoDB's limits, with room for keys and attribute names. Every back end
// enforces them, so that what works on one machine works on AWS.
const (
	MaxItemBytes   = 380 << 10
	MaxCommitItems = 100
	MaxCommitBytes = 3800 << 10
)

var (
	// ErrNotFound is returned for an item or a blob that does not exist.
	ErrNotFound = errors.New("not found")

	// ErrConflict is returned when a commit's condition failed, or it raced
	// another. A back end that retries may conflict with its own first
	// attempt, so callers read again before they conclude anything.
	ErrConflict = errors.New("changed by someone else")

	// ErrFull is returned when there may be no room for a change. Trying again
	// is of no use until an operator has made some.
	ErrFull = errors.New("the disk is full")
)

// Key names an item. Items of one partition are ordered by the bytes of Sort.
// Neither part is empty.
type Key struct{ Partition, Sort string }

// Item is a stored value.
type Item struct {
	Key
	Version int64
	Data    []byte
}

// Write is one change in a commit.
type Write struct {
	Key
	Data   []byte
	Delete bool

	// Version is what the item must have now: 0 means that it must not exist.
	// The item is stored with Version+1.
	Version int64

	// Unconditional skips that check, and the item is stored with version 1.
	// It is for items whose changes another item's version guards.
	Unconditional bool

	// ExpiresAt, if set, lets the back end drop the item some time afterwards.
	ExpiresAt time.Time
}

// Query selects a range of one partition.
type Query struct {
	Partition  string
	Prefix     string // of Sort
	After      string // continue past this Sort, in the query's direction
	Descending bool
	Limit      int // 0 means all
}

// Store holds items. Reads see every commit that has returned.
type Store interface {
	// Get returns ErrNotFound for a missing item.
	Get(ctx context.Context, key Key) (Item, error)

	// Query returns fewer than Limit items only at the end of the range.
	Query(ctx context.Context, q Query) ([]Item, error)

	// Commit applies all of the writes durably, or none. A key may appear
	// once. An unconditional delete of a missing item succeeds.
	Commit(ctx context.Context, writes ...Write) error
}

// Blobs holds large values. A name is slash-separated and made of letters,
// digits, '_' and '-'. Its first part is what IAM policies grant by:
//
//	agents/     agent versions; kept for good
//	values/     a run's prompts, replies, requests and results
//	artifacts/  results that guest code may read
//	jobs/       what the code function is asked to run
//	results/    what the code function leaves to be recorded
//	uploads/    files that no run has taken yet
type Blobs interface {
	// PutBlob stores data durably and whole, replacing any blob of that name.
	PutBlob(ctx context.Context, name string, data []byte) error

	// OpenBlob returns a blob and its size, or ErrNotFound.
	OpenBlob(ctx context.Context, name string) (io.ReadCloser, int, error)

	// DeleteBlob succeeds for a missing blob too.
	DeleteBlob(ctx context.Context, name string) error
}

// ReadBlob returns all of a blob, once there is memory for it.
func ReadBlob(ctx context.Context, blobs Blobs, name string) ([]byte, error) {
	blob, size, err := blobs.OpenBlob(ctx, name)
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	return budget.Read(ctx, blob, size)
}
