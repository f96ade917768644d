package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cordon/cordon/sandbox/internal/isolate"
)

// A Result is what a Program produced. Its text is valid UTF-8, and is as untrusted as the program.
type Result struct {
	// Result is valid JSON. It is null if the program had no result or failed.
	Result json.RawMessage `json:"result"`

	// Bytes is the data of a result that is binary as a whole, and is nil for any other:
	// Python's bytes, bytearray or memoryview, or JavaScript's ArrayBuffer, SharedArrayBuffer,
	// DataView or array of 8-bit integers. Empty data is not nil. Result is then only a
	// readable form of it, which cannot be told from text or a list of numbers.
	Bytes []byte `json:"bytes,omitzero"`

	// Calls is not empty if the program can go no further until these are answered. Result is
	// then null. Each names one of the program's tools, but is otherwise the program's word.
	Calls []Call `json:"calls,omitempty"`

	// Files are what the program gave to save(name, data), once it has ended without error.
	// A later save of a name replaces the earlier. Beside Calls, they are only those saved
	// since the last round, which the calls may name.
	Files []File `json:"files,omitempty"`

	// Stdout and Stderr hold what was printed, also when the program failed.
	// A replayed program prints again what it printed in earlier rounds.
	Stdout string `json:"stdout"`
	Stderr string `json:"stderr"`

	// DurationMS is the life of the instance. It leaves out queueing and compiling.
	DurationMS float64 `json:"duration_ms"`

	Error *Error `json:"error,omitempty"`
}

// A File is data that a program saved.
type File struct {
	// Name is up to 255 bytes of text with no control characters. It may hold
	// slashes and dots, so it is not safe as a path.
	Name string `json:"name"`
	Data []byte `json:"data"`
}

const nameRule = "text of 1 to 255 bytes with no control characters"

// ErrorKind says how a Program failed.
type ErrorKind string

// The ways in which a Program can fail.
const (
	KindException   ErrorKind = "exception"    // a syntax error, an uncaught exception, or a crash of the interpreter
	KindTimeout     ErrorKind = "timeout"      // it ran past Program.Timeout
	KindMemory      ErrorKind = "memory"       // it did not catch a failure to allocate
	KindOutputLimit ErrorKind = "output_limit" // it printed over 1 MB, or its result, its files or a round's calls are too large
	KindDiverged    ErrorKind = "diverged"     // it did not make the calls that are in Program.Journal
)

// An Error is a failure of guest code.
type Error struct {
	Kind    ErrorKind `json:"kind"`
	Message string    `json:"message"`
}

func (e *Error) Error() string { return string(e.Kind) + ": " + e.Message }

// What a guest's run function returns; see guests/common/host.h.
const (
	statusOK = iota
	statusException
	statusMemory
	statusBroken // it failed and cannot tell why, which is how a lack of memory often looks
)

func newResult(p Program, out isolate.Exit, took time.Duration) Result {
	r := Result{
		Result:     json.RawMessage("null"),
		Stdout:     text(out.Stdout),
		Stderr:     text(out.Stderr),
		DurationMS: float64(took.Microseconds()) / 1000,
	}
	if errors.Is(out.Stopped, isolate.ErrWaiting) {
		if r.Calls, r.Error = p.parseCalls(out.Calls); r.Error == nil {
			r.Files = savedSince(out.Rounds, out.Files)
		}
		return r
	}
	r.Error = failure(p, out)
	// A limit says more about why a replay fell short than "diverged" would.
	if out.Rounds < len(p.Journal) && (r.Error == nil || r.Error.Kind == KindException) {
		ending := "ended"
		if r.Error != nil {
			ending = "failed: " + r.Error.Message
		}
		r.Error = diverged("after %d of its %d rounds, the code %s", out.Rounds, len(p.Journal), ending)
	}
	if r.Error == nil {
		r.Result, r.Bytes, r.Files = out.Result, out.Bytes, savedSince(0, out.Files)
	}
	return r
}

func savedSince(round int, all []isolate.File) (files []File) {
	for _, file := range all {
		if file.Round >= round {
			files = append(files, File{file.Name, file.Data})
		}
	}
	return files
}

func failure(p Program, out isolate.Exit) *Error {
	broken := out.Stopped != nil || out.Status >= statusBroken
	var refusal *Error
	switch {
	case errors.As(out.Stopped, &refusal):
		return refusal
	case errors.Is(out.Stopped, isolate.ErrCallLimit):
		return &Error{KindOutputLimit, fmt.Sprintf("the code started more than %d calls together, or more than %d MB of arguments; await them in smaller groups", isolate.MaxCalls, isolate.MaxCallBytes/megabyte)}
	case errors.Is(out.Stopped, isolate.ErrFileLimit):
		return &Error{KindOutputLimit, fmt.Sprintf("the code saved more than %d files, or more than %d MB in all; save fewer or smaller ones", isolate.MaxFiles, isolate.MaxFileBytes/megabyte)}
	case errors.Is(out.Stopped, isolate.ErrFileName):
		return &Error{KindException, "a file's name must be " + nameRule + `; write: save("report.csv", data)`}
	case errors.Is(out.Stopped, isolate.ErrFileInUse):
		return &Error{KindException, "the code saved a file twice and started a call that names it, which could mean either; save it once, or give each call's file its own name"}
	case errors.Is(out.Stopped, isolate.ErrTimeout):
		return &Error{KindTimeout, fmt.Sprintf("the code ran past its time limit of %v; do less work in one call", p.Timeout)}
	case errors.Is(out.Stopped, isolate.ErrOutputLimit):
		return &Error{KindOutputLimit, fmt.Sprintf("the code printed more than the limit of %d MB; print less, and give data as the result", isolate.MaxOutput/megabyte)}
	case errors.Is(out.Stopped, isolate.ErrResultLimit) && out.Bytes != nil:
		return &Error{KindOutputLimit, fmt.Sprintf("the result's bytes, written as JSON, are larger than the limit of %d MB; return a part", isolate.MaxResult/megabyte)}
	case errors.Is(out.Stopped, isolate.ErrResultLimit):
		return &Error{KindOutputLimit, fmt.Sprintf("the result is larger than the limit of %d MB; return a summary or a part", isolate.MaxResult/megabyte)}
	case out.Status == statusMemory, broken && out.MemoryRefused:
		message := fmt.Sprintf("the code needed more than its memory limit of %d MB; work on the data in parts\n%s", p.MemoryMB, text(out.Message))
		return &Error{KindMemory, strings.TrimSpace(message)}
	case errors.Is(out.Stopped, isolate.ErrExit):
		return &Error{KindException, "the code ended the interpreter; end with the result instead"}
	case out.Stopped != nil:
		// The lines after the first are the interpreter's own frames.
		reason, _, _ := strings.Cut(out.Stopped.Error(), "\n")
		reason = strings.TrimSuffix(reason, " (recovered by wazero)")
		return &Error{KindException, "the code ended abruptly (" + reason + "); the usual cause is recursion or nesting that is too deep"}
	case out.Status != statusOK && len(out.Message) == 0:
		return &Error{KindException, "the code failed, and its error could not be read"}
	case out.Status != statusOK:
		return &Error{KindException, text(out.Message)}
	case !validJSON(out.Result):
		return &Error{KindException, "the result is not valid JSON, or is nested too deeply"}
	}
	return nil
}

func text(b []byte) string { return strings.ToValidUTF8(string(b), "\ufffd") }
