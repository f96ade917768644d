package isolate

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
)

// This file is everything that a guest can ask of the host. guests/common/host.h is its other side.

const (
	// MaxOutput bounds stdout and stderr together, and MaxResult each form of a result, in bytes.
	MaxOutput = 1 << 20
	MaxResult = 32 << 20

	maxMessage = 16 << 10
	maxRandom  = 64 << 10 // in one request, so that none outlasts the deadline

	// fuelPerTick is about a tenth of a millisecond of a guest's work.
	fuelPerTick = 20_000
)

// The reasons for which the host ends a call.
var (
	ErrTimeout     = errors.New("out of time")
	ErrOutputLimit = errors.New("too much output")
	ErrResultLimit = errors.New("too large a result")
	ErrExit        = errors.New("the interpreter exited")

	errBadRequest = errors.New("bad request to the host")
)

const (
	streamStdout = 1 + iota
	streamStderr
	streamResult
	streamMessage
	streamBytes
	streamCall
	streamWait
	streamFileName
	streamFile
)

const (
	clockWall = iota
	clockElapsed
	clockRemaining
)

// A call is the host's side of one instance.
type call struct {
	Job
	Exit
	start  time.Time
	replay *replayState // nil with the real clock

	fileName  string
	fileBytes int
}

type callKey struct{}

const i32, i64 = api.ValueTypeI32, api.ValueTypeI64

type types = []api.ValueType

var hostFunctions = []struct {
	name            string
	params, results types
	do              func(c *call, ctx context.Context, mem api.Memory, stack []uint64) error
}{
	{"tick", nil, types{i32}, (*call).tick},
	{"clock", types{i32}, types{i64}, (*call).clock},
	{"sleep", types{i64}, nil, (*call).sleep},
	{"random", types{i32, i32}, nil, (*call).random},
	{"size", types{i32}, types{i32}, (*call).size},
	{"read", types{i32, i32, i32, i32}, nil, (*call).read},
	{"write", types{i32, i32, i32}, nil, (*call).write},
	{"exit", nil, nil, (*call).exit},
}

func instantiateHost(ctx context.Context, runtime wazero.Runtime) error {
	host := runtime.NewHostModuleBuilder("cordon")
	for _, f := range hostFunctions {
		host.NewFunctionBuilder().WithGoModuleFunction(api.GoModuleFunc(func(ctx context.Context, m api.Module, stack []uint64) {
			c := ctx.Value(callKey{}).(*call)
			err := c.mayContinue(ctx)
			if err == nil {
				err = f.do(c, ctx, m.Memory(), stack)
			}
			if err != nil {
				// wazero abandons the guest's stack, so no handler in the guest runs.
				panic(err)
			}
		}), f.params, f.results).Export(f.name)
	}
	_, err := host.Instantiate(ctx)
	return err
}

func (c *call) remaining() time.Duration { return c.Timeout - time.Since(c.start) }

func (c *call) mayContinue(ctx context.Context) error {
	if c.remaining() <= 0 {
		return ErrTimeout
	}
	return ctx.Err()
}

// tick() returns more fuel.
func (c *call) tick(_ context.Context, _ api.Memory, stack []uint64) error {
	stack[0] = fuelPerTick
	return nil
}

// clock(id) returns nanoseconds.
func (c *call) clock(_ context.Context, _ api.Memory, stack []uint64) error {
	now := time.Now()
	elapsed, remaining := now.Sub(c.start), c.Timeout-now.Sub(c.start)
	if c.replay != nil {
		now, elapsed, remaining = c.replayedTime()
	}
	switch uint32(stack[0]) {
	case clockWall:
		stack[0] = uint64(now.UnixNano())
	case clockElapsed:
		stack[0] = uint64(elapsed)
	case clockRemaining:
		stack[0] = uint64(remaining)
	default:
		return errBadRequest
	}
	return nil
}

// sleep(nanoseconds) waits, but not past the deadline, and not where an earlier instance already has.
func (c *call) sleep(ctx context.Context, _ api.Memory, stack []uint64) error {
	wait := max(time.Duration(stack[0]), 0)
	if c.replay != nil {
		c.replay.elapsed += wait
	}
	if c.replaying() {
		return nil
	}
	timer := time.NewTimer(min(wait, c.remaining()))
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return c.mayContinue(ctx)
}

// random(address, length) fills a buffer.
func (c *call) random(_ context.Context, mem api.Memory, stack []uint64) error {
	buf, ok := mem.Read(uint32(stack[0]), uint32(stack[1]))
	if !ok || len(buf) > maxRandom {
		return errBadRequest
	}
	source := rand.Reader
	if c.replay != nil {
		source = c.replay.source
	}
	_, err := io.ReadFull(source, buf)
	return err
}

// size(field) returns the length of one of the job's fields.
func (c *call) size(_ context.Context, _ api.Memory, stack []uint64) error {
	field := uint64(uint32(stack[0]))
	if field >= uint64(len(c.Fields)) {
		return errBadRequest
	}
	stack[0] = uint64(len(c.Fields[field]))
	return nil
}

// read(field, offset, address, length) copies part of a field to the guest.
func (c *call) read(_ context.Context, mem api.Memory, stack []uint64) error {
	field, offset := uint64(uint32(stack[0])), uint64(uint32(stack[1]))
	buf, ok := mem.Read(uint32(stack[2]), uint32(stack[3]))
	if !ok || field >= uint64(len(c.Fields)) || offset > uint64(len(c.Fields[field])) {
		return errBadRequest
	}
	copy(buf, c.Fields[field][offset:])
	return nil
}

// write(stream, address, length) adds to a part of the outcome.
func (c *call) write(_ context.Context, mem api.Memory, stack []uint64) error {
	data, ok := mem.Read(uint32(stack[1]), uint32(stack[2]))
	if !ok {
		return errBadRequest
	}
	switch uint32(stack[0]) {
	case streamStdout:
		return appendUpTo(&c.Stdout, data, MaxOutput-len(c.Stderr), ErrOutputLimit)
	case streamStderr:
		return appendUpTo(&c.Stderr, data, MaxOutput-len(c.Stdout), ErrOutputLimit)
	case streamResult:
		return appendUpTo(&c.Result, data, MaxResult, ErrResultLimit)
	case streamMessage:
		return appendUpTo(&c.Message, data, maxMessage, nil)
	case streamBytes:
		if c.Bytes == nil {
			c.Bytes = []byte{}
		}
		return appendUpTo(&c.Bytes, data, MaxResult, ErrResultLimit)
	case streamCall:
		return c.addCall(data)
	case streamWait:
		return c.endRound()
	case streamFileName:
		return c.nameFile(data)
	case streamFile:
		return c.saveFile(data)
	}
	return errBadRequest
}

// exit() ends the call without a result.
func (c *call) exit(context.Context, api.Memory, []uint64) error { return ErrExit }

// appendUpTo appends as much of data as fits the limit, and returns full if that was not all.
func appendUpTo(buf *[]byte, data []byte, limit int, full error) error {
	n := min(len(data), limit-len(*buf))
	*buf = append(*buf, data[:n]...)
	if n < len(data) {
		return full
	}
	return nil
}
