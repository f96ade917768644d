package sandbox

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cordon/cordon/sandbox/internal/isolate"
)

// A Program is guest code and the data that it may see. The data arrives as the
// globals input, run_input, secrets and artifacts, and is never made part of the source.
type Program struct {
	Language Language

	// Code is at most 1 MB of UTF-8, and may be inside a Markdown fence. Its
	// result is its last expression or a top-level return. Top-level await works.
	Code string

	// Input is one JSON value. Empty means null.
	Input json.RawMessage

	// RunInput is a second JSON value, the global run_input. Empty means null.
	RunInput json.RawMessage

	// Secrets are strings. Code that has one can print it, in any encoding.
	Secrets map[string]string

	// Artifacts arrive as text if they are valid UTF-8, and otherwise as bytes.
	Artifacts map[string][]byte

	// Timeout is wall-clock time, counted from when the program leaves the queue.
	// MemoryMB includes the interpreter, the data above and Python's /tmp.
	// Zero is the language's default, and a value outside its Limits is an error.
	Timeout  time.Duration
	MemoryMB int

	// Tools are the names that code may call, as tools.NAME or tools["NAME"]. A program that
	// has any is replayed: when it can go no further without answers, Run returns its
	// [Result.Calls]. Answer them, add them to Journal as a Round, and run it again from
	// the start, with every other field unchanged.
	Tools []string

	// Seed is all the randomness of a replayed program, so take it from crypto/rand.
	Seed [32]byte

	// Start is a replayed program's clock before the first round. It is required with Tools.
	Start time.Time

	// Journal is the rounds that have ended. It is at most [Language.JournalBytes].
	Journal []Round
}

const (
	megabyte = 1 << 20
	maxCode  = megabyte

	// maxField is the largest size that a guest's 32-bit arithmetic holds safely.
	maxField = 1024 * megabyte
)

// withDefaults checks p and fills in what it leaves out.
func (p Program) withDefaults() (Program, error) {
	limits := p.Language.Limits()
	if limits == (Limits{}) {
		return p, unknownLanguage(p.Language)
	}
	p.Timeout = cmp.Or(p.Timeout, limits.DefaultTimeout)
	p.MemoryMB = cmp.Or(p.MemoryMB, limits.DefaultMemoryMB)
	p.Input, p.RunInput = orNull(p.Input), orNull(p.RunInput)
	switch {
	case p.Timeout < 0 || p.Timeout > limits.MaxTimeout:
		return p, fmt.Errorf("the timeout is %v; for %s it must be above 0 and at most %v", p.Timeout, p.Language, limits.MaxTimeout)
	case p.MemoryMB < limits.MinMemoryMB || p.MemoryMB > limits.MaxMemoryMB:
		return p, fmt.Errorf("the memory limit is %d MB; for %s it must be from %d to %d MB", p.MemoryMB, p.Language, limits.MinMemoryMB, limits.MaxMemoryMB)
	case len(p.Code) > maxCode:
		return p, fmt.Errorf("the code is %d bytes and the limit is %d; pass data as input or as an artifact", len(p.Code), maxCode)
	case !utf8.ValidString(p.Code):
		return p, errors.New("the code is not valid UTF-8")
	case len(p.Input) > maxField:
		return p, fmt.Errorf("the input is %d bytes and the limit is %d", len(p.Input), maxField)
	case !validJSON(p.Input):
		return p, errors.New("the input is not one valid JSON value in UTF-8")
	case len(p.RunInput) > maxField:
		return p, fmt.Errorf("the run input is %d bytes and the limit is %d", len(p.RunInput), maxField)
	case !validJSON(p.RunInput):
		return p, errors.New("the run input is not one valid JSON value in UTF-8")
	}
	for name, value := range p.Secrets {
		if !utf8.ValidString(name) || !utf8.ValidString(value) {
			return p, fmt.Errorf("secret %q is not valid UTF-8; store it as base64", name)
		}
	}
	for name, data := range p.Artifacts {
		if len(data) > maxField {
			return p, fmt.Errorf("artifact %q is %d bytes and the limit is %d", name, len(data), maxField)
		}
	}
	return p, p.checkReplay()
}

func orNull(value json.RawMessage) json.RawMessage {
	if len(value) == 0 {
		return json.RawMessage("null")
	}
	return value
}

func unknownLanguage(l Language) error {
	return fmt.Errorf("unknown language %q; use %q or %q", l, JavaScript, Python)
}

func validJSON(data []byte) bool { return json.Valid(data) && utf8.Valid(data) }

// job lays p out as the fields that guests/common/host.h lists.
func (p Program) job(library []byte) (isolate.Job, error) {
	type artifact struct {
		Name string `json:"name"`
		Text bool   `json:"text"`
	}
	index := struct {
		Secrets   map[string]string `json:"secrets,omitempty"`
		Artifacts []artifact        `json:"artifacts,omitempty"`
		Tools     []string          `json:"tools,omitempty"`
	}{Secrets: p.Secrets, Tools: p.Tools}
	var artifacts [][]byte
	for _, name := range slices.Sorted(maps.Keys(p.Artifacts)) {
		data := p.Artifacts[name]
		index.Artifacts = append(index.Artifacts, artifact{name, utf8.Valid(data)})
		artifacts = append(artifacts, data)
	}
	indexJSON, err := json.Marshal(index)
	fields := append([][]byte{library, []byte(unfence(p.Code)), p.Input, p.RunInput, indexJSON}, artifacts...)
	return isolate.Job{Fields: fields, Timeout: p.Timeout, Memory: p.MemoryMB * megabyte, Replay: p.replay()}, err
}

// unfence removes a byte-order mark, and a Markdown fence around the whole of code.
// Every line keeps its number. No valid program starts with a fence's line.
func unfence(code string) string {
	code = strings.TrimPrefix(code, "\ufeff")
	text := strings.TrimLeft(code, " \t\r\n")
	opening, body, ok := strings.Cut(text, "\n")
	label := strings.TrimLeft(opening, "`")
	fence := opening[:len(opening)-len(label)]
	if !ok || len(fence) < 3 || strings.Contains(label, "`") {
		return code
	}
	blankLines := strings.Count(code[:len(code)-len(body)], "\n")
	return strings.Repeat("\n", blankLines) + strings.TrimSuffix(strings.TrimRight(body, " \t\r\n"), fence)
}
