package isolate

import (
	"bytes"
	"cmp"
	"errors"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	// MaxCalls and MaxCallBytes bound what a guest may ask for in one round.
	MaxCalls     = 5000
	MaxCallBytes = 4 << 20

	// A clock that stood still would hang a loop that watches it.
	timePerReading = time.Microsecond
)

// The reasons for which the host ends a replay.
var (
	ErrWaiting   = errors.New("waiting for answers")
	ErrCallLimit = errors.New("too many calls")
)

// A Replay makes an instance repeat itself exactly. The guest's clock and random numbers
// come from here, and it learns of a round only when it waits for that round. So up to any
// wait, its memory is the same bit for bit, however many rounds are still to come.
type Replay struct {
	Seed   [32]byte
	Start  time.Time
	Rounds int // how many have ended

	// Answer is given the calls of a round that has ended. It returns the fields that then
	// follow the job's own and the time at which they arrived, or an error that ends the instance.
	Answer func(round int, calls [][]byte) (fields [][]byte, arrived time.Time, err error)
}

// replayState is how far a Replay has come.
type replayState struct {
	source     *rand.ChaCha8
	ownFields  [][]byte
	elapsed    time.Duration // since Replay.Start
	roundStart time.Duration
	callBytes  int
}

func newReplayState(job Job) *replayState {
	if job.Replay == nil {
		return nil
	}
	return &replayState{source: rand.NewChaCha8(job.Replay.Seed), ownFields: slices.Clip(job.Fields)}
}

// replaying is whether the guest is doing again what an earlier instance did.
func (c *call) replaying() bool { return c.replay != nil && c.Rounds < c.Replay.Rounds }

func (c *call) replayedTime() (now time.Time, elapsed, remaining time.Duration) {
	r := c.replay
	r.elapsed += timePerReading
	return c.Replay.Start.Add(r.elapsed), r.elapsed, c.Timeout - (r.elapsed - r.roundStart)
}

func (c *call) addCall(data []byte) error {
	if c.replay == nil {
		return errBadRequest
	}
	if c.replay.callBytes += len(data); len(c.Calls) == MaxCalls || c.replay.callBytes > MaxCallBytes {
		return ErrCallLimit
	}
	c.Calls = append(c.Calls, bytes.Clone(data))
	return nil
}

// endRound gives the guest the answers to its calls, or ends it if there are none yet.
func (c *call) endRound() error {
	if len(c.Calls) == 0 {
		return errBadRequest
	}
	if !c.replaying() {
		return cmp.Or(c.checkFiles(), ErrWaiting)
	}
	fields, arrived, err := c.Replay.Answer(c.Rounds, c.Calls)
	if err != nil {
		return err
	}
	r := c.replay
	r.elapsed = max(r.elapsed, arrived.Sub(c.Replay.Start))
	r.roundStart, r.callBytes = r.elapsed, 0
	c.Fields, c.Calls = slices.Concat(r.ownFields, fields), nil
	c.Rounds++
	return nil
}
