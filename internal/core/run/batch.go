package run

import (
	"fmt"
	"slices"
	"time"
)

// Batch is those of the calls that arrived together which were put to a person.
// It is not stored: its id, its digest and its link all follow from its calls.
type Batch []*Call

// BatchOf returns, from among calls, the batch that one came in. It may be empty.
func BatchOf(calls []*Call, one *Call) (b Batch) {
	for _, c := range calls {
		if c.CameWith(one) && c.Approval != nil && c.Approval.LinkToken != "" {
			b = append(b, c)
		}
	}
	return b
}

func (b Batch) hash(of func(*Call) string) string {
	var parts []string
	for _, c := range b {
		parts = append(parts, c.ID, of(c))
	}
	return Digest(JSON(parts))
}

// Digest covers every call's digest, so an edit changes it.
func (b Batch) Digest() string { return b.hash((*Call).Digest) }

// DigestOf changes if one of calls is edited, or one is added.
func DigestOf(calls []*Call) string { return Batch(calls).Digest() }

// LinkToken takes every call's own link to work out, so it gives no more than they do.
func (b Batch) LinkToken() string {
	return b.hash(func(c *Call) string { return c.Approval.LinkToken })[:32]
}

// ExpiresAt is the same for all of its calls.
func (b Batch) ExpiresAt() time.Time { return b[0].Approval.ExpiresAt }

// BatchRecord is a batch as the API returns it.
type BatchRecord struct {
	ID        string    `json:"id"`
	URL       string    `json:"url,omitempty"`
	Digest    string    `json:"digest"`
	ExpiresAt time.Time `json:"expires_at"`
	Calls     []string  `json:"calls"` // those that still wait
}

// Record returns the batch as the API shows it. The link is left out unless linkBase is set.
func (b Batch) Record(run, linkBase string) *BatchRecord {
	record := &BatchRecord{ID: b[0].BatchID(run), Digest: b.Digest(), ExpiresAt: b.ExpiresAt(), Calls: []string{}}
	if linkBase != "" {
		record.URL = linkBase + "/approve/" + record.ID + "/" + b.LinkToken()
	}
	for _, c := range b {
		if c.Status == CallWaiting {
			record.Calls = append(record.Calls, c.ID)
		}
	}
	return record
}

// DecideBatch gives one answer to all of a batch that still waits, but rejects
// the calls in except. The same answer again changes nothing.
func (s *State) DecideBatch(b Batch, answer Answer, except []string) error {
	if answer.Digest != "" && answer.Digest != b.Digest() {
		return fmt.Errorf("%w: the batch has digest %s, not the one that you sent; read it again", ErrTooLate, b.Digest())
	}
	var open, together Batch
	for _, c := range b {
		switch a := c.Approval; {
		case a.Decision == Approve && slices.Contains(except, c.ID):
			return fmt.Errorf("%w: %s has already approved %s", ErrTooLate, a.DecidedBy, c.ID)
		case c.Undecided(s.Now):
			open = append(open, c)
		case a.Together:
			together = append(together, c)
		}
	}
	// With nothing open, Decide accepts a repeat and explains anything else.
	if len(open) == 0 {
		if open = together; len(open) == 0 {
			open = b
		}
	}
	for _, c := range open {
		own := Answer{Decision: answer.Decision, By: answer.By, Key: answer.Key, Reason: answer.Reason, together: true}
		if slices.Contains(except, c.ID) {
			own.Decision = Reject
		}
		if err := s.Decide(c, own); err != nil {
			return err
		}
	}
	return nil
}
