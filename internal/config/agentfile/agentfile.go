// Package agentfile reads an agent file, checks it and fills in its defaults.
//
// It reports every fault that it can at once, each with its file and line and
// what to change.
package agentfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/config/yamljson"
	"github.com/cordon/cordon/internal/core/agent"
)

const (
	// MaxBytes bounds an agent file, a script and an input.
	MaxBytes = 1 << 20

	// maxValues bounds the memory that a server spends on reading an agent or a
	// script. As compact JSON, GitHub's OpenAPI document has under 40,000 a MB.
	maxValues = 100_000

	maxOpenAPIBytes = 32 << 20
)

// Load reads the agent file at path and inlines the files that it names, which
// are relative to it. It also returns warnings.
func Load(path string) (*agent.Agent, []string, error) {
	data, err := readFile(path, MaxBytes)
	if err != nil {
		return nil, nil, err
	}
	return parse(&file{name: path, dir: filepath.Dir(path)}, data)
}

// Parse is Load for an agent that names no files. It never reads a path: name
// is only for messages. An agent's JSON parses to the same agent.
func Parse(name string, data []byte) (*agent.Agent, []string, error) {
	return parse(&file{name: name}, data)
}

func parse(f *file, data []byte) (*agent.Agent, []string, error) {
	root, err := f.root(data, maxValues)
	if err != nil {
		return nil, nil, err
	}
	a := new(agent.Agent)
	f.templates = map[string]bool{}
	if root.node.Kind != yamljson.Map {
		root.errorf("an agent file is a map with the keys name and model, not %s: `cordon init` writes one to start from", describe(root.node))
	} else if decode(root, reflect.ValueOf(a).Elem()); f.errors.count == 0 {
		checkAgent(root, a)
	}
	if err := f.err(); err != nil {
		return nil, nil, err
	}
	if stored, err := json.Marshal(a); err != nil {
		return nil, nil, err
	} else if len(stored) > MaxBytes {
		return nil, nil, fmt.Errorf("%s: with its files inlined the agent has %d bytes, and the limit is 1 MB: list fewer operations, or shorten it", text.Line(f.name), len(stored))
	} else if values, _ := text.MeasureJSON(stored); values > maxValues {
		return nil, nil, fmt.Errorf("%s: with its files inlined the agent has %d values, and the limit is %d: list fewer operations, or shorten it", text.Line(f.name), values, maxValues)
	}
	return a, f.format(f.warnings), nil
}

// LoadScript reads the model's turns from a file.
func LoadScript(path string) ([]agent.ScriptTurn, error) {
	data, err := readFile(path, MaxBytes)
	if err != nil {
		return nil, err
	}
	return ParseScript(path, data)
}

// ParseScript reads the model's turns from a YAML or JSON list.
func ParseScript(name string, data []byte) ([]agent.ScriptTurn, error) {
	f := &file{name: name}
	root, err := f.root(data, maxValues)
	if err != nil {
		return nil, err
	}
	script := decodeScript(root)
	if err := f.err(); err != nil {
		return nil, err
	}
	return script, nil
}

// LoadInput reads one JSON or YAML value from a file, or from stdin for "-".
func LoadInput(path string) (json.RawMessage, error) {
	var data []byte
	var err error
	if path == "-" {
		path = "stdin"
		data, err = readAll(path, os.Stdin, MaxBytes)
	} else {
		data, err = readFile(path, MaxBytes)
	}
	if err != nil {
		return nil, err
	}
	f := &file{name: path}
	root, err := f.root(data, yamljson.MaxValues)
	if err != nil {
		return nil, err
	}
	// To YAML, a CSV file or a=1 is one long string.
	if root.node.Kind == yamljson.String && root.node.Bare {
		root.errorf("this is plain text, not JSON or YAML: write {\"name\": value}, or put text in double quotes")
	}
	input := decodeJSON(root)
	if err := f.err(); err != nil {
		return nil, err
	}
	return input, nil
}

// Format returns the agent as YAML, with its defaults. It parses to the same agent.
func Format(a *agent.Agent) []byte {
	stored, err := json.Marshal(a)
	if err != nil {
		return []byte("# " + err.Error() + "\n")
	}
	root, err := yamljson.Parse(stored)
	if err != nil {
		return append(stored, '\n')
	}
	return root.YAML()
}

func readFile(path string, limit int) ([]byte, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, &missingError{path}
	}
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a folder: name a file in it", text.Line(path))
	}
	return readAll(path, f, limit)
}

type missingError struct{ path string }

func (e *missingError) Error() string {
	return text.Line(e.path) + ": no such file: check the path"
}

func (e *missingError) Unwrap() error { return fs.ErrNotExist }

func readAll(name string, r io.Reader, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if err == nil && len(data) > limit {
		err = tooLarge(name, limit)
	}
	return data, err
}

func tooLarge(name string, limit int) error {
	return fmt.Errorf("%s is larger than the limit of %d MB (%d bytes): make it smaller", text.Line(name), limit>>20, limit)
}

// readNamed reads the file that a value names, or reports why it cannot.
func readNamed(at place, limit int) (path string, data []byte, ok bool) {
	path = strings.ReplaceAll(strings.TrimSpace(at.node.Text), `\`, "/")
	switch {
	case strings.Contains(path, "://"):
		at.errorf("Cordon does not fetch %s: download it, review it, and name the file", quote(path))
		return "", nil, false
	case at.file.dir == "":
		at.errorf("a server never reads a path such as %s: put the file's content here, or use `cordon push`, which does so", quote(path))
		return "", nil, false
	case !filepath.IsAbs(path):
		path = filepath.Join(at.file.dir, path)
	}
	data, err := readFile(path, limit)
	if errors.Is(err, fs.ErrNotExist) {
		at.errorf("%v, which is relative to the agent file", err)
	} else if err != nil {
		at.errorf("%v", err)
	}
	return path, data, err == nil
}
