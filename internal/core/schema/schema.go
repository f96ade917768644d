// Package schema checks JSON, and checks it against JSON Schemas. It never
// reads a file or the network, whatever a schema refers to.
package schema

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/cordon/cordon/internal/base/text"
)

const (
	location = "cordon:///schema.json"

	// maxCached bounds the memory of a server that sees many agent versions.
	maxCached = 1024
)

// Schema is a compiled JSON Schema. It is safe for concurrent use.
type Schema struct {
	document any
	idle     sync.Pool // of *checker
}

// A checker is a compiled copy of a schema. Its budget is built into it, so it
// serves one check at a time, and a check that finds none idle compiles another.
type checker struct {
	compiled *jsonschema.Schema
	patterns map[string]*Pattern
	states   int   // of patterns
	tooLarge error // kept here, since the compiler buries it under the whole pattern
	budget
}

var cache = struct {
	sync.Mutex
	schemas map[[sha256.Size]byte]*Schema
}{schemas: map[[sha256.Size]byte]*Schema{}}

// Compile reads a schema, of draft 2020-12 unless it names another.
func Compile(raw json.RawMessage) (*Schema, error) {
	key := sha256.Sum256(raw)
	cache.Lock()
	s := cache.schemas[key]
	cache.Unlock()
	if s != nil {
		return s, nil
	}
	s, err := compile(raw)
	if err != nil {
		return nil, fmt.Errorf("not a usable JSON Schema: %w", err)
	}
	cache.Lock()
	defer cache.Unlock()
	if len(cache.schemas) >= maxCached {
		clear(cache.schemas)
	}
	cache.schemas[key] = s
	return s, nil
}

func compile(raw json.RawMessage) (*Schema, error) {
	document, err := decode(raw)
	if err != nil {
		return nil, err
	}
	c, err := newChecker(document)
	if err != nil {
		return nil, err
	}
	s := &Schema{document: document}
	s.idle.Put(c)
	return s, nil
}

func newChecker(document any) (c *checker, err error) {
	c = &checker{patterns: map[string]*Pattern{}, budget: budget{left: math.MaxInt}}
	var subschemas []*jsonschema.Schema
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseLoader(nil) // the default one reads files
	compiler.UseRegexpEngine(c.pattern)
	compiler.AssertVocabs()
	compiler.RegisterVocabulary(&jsonschema.Vocabulary{
		URL: "cordon:///guards",
		Compile: func(ctx *jsonschema.CompilerContext, _ map[string]any) (jsonschema.SchemaExt, error) {
			subschemas = append(subschemas, ctx.Enqueue(nil)) // the one being compiled
			return nil, nil
		},
	})
	if err := compiler.AddResource(location, document); err != nil {
		return nil, err
	}
	if c.compiled, err = compiler.Compile(location); c.tooLarge != nil {
		return nil, c.tooLarge
	} else if err != nil {
		return nil, explainCompile(err)
	}
	for _, s := range subschemas {
		addGuard(s, &c.budget)
	}
	return c, nil
}

func (c *checker) pattern(source string) (jsonschema.Regexp, error) {
	switch {
	case c.compiled != nil: // a value whose format is regex, which is not kept
		return CompilePattern(source, c.spend)
	case c.tooLarge != nil:
		return nil, c.tooLarge
	case c.patterns[source] != nil:
		return c.patterns[source], nil
	}
	p, err := CompilePattern(source, c.spend)
	if errors.Is(err, errLargePattern) {
		c.tooLarge = fmt.Errorf("%q: %w", text.Cut(source, 40), err)
	}
	if err != nil {
		return nil, err
	}
	if c.patterns[source], c.states = p, c.states+p.states; c.states > maxSchemaStates {
		c.tooLarge = errManyPatterns
	}
	return p, nil
}

// Validate returns nil if value passes [CheckJSON] and fits the schema, and
// otherwise a short list of what to change.
func (s *Schema) Validate(value []byte) (err error) {
	c, ok := s.idle.Get().(*checker)
	if !ok {
		if c, err = newChecker(s.document); err != nil {
			return err
		}
	}
	defer s.idle.Put(c)
	return c.check(value)
}

func (c *checker) check(value []byte) (err error) {
	decoded, err := decode(value)
	if err != nil {
		return err
	}
	_, depth := text.MeasureJSON(value)
	c.budget = budget{left: min(baseWork+workPerByte*len(value), maxWork), visit: perVisit + 4*depth}
	defer func() {
		if c.left < 0 && recover() != nil {
			err = errors.New("the value takes too long to check against the schema: make it smaller, or nest it less deeply")
		}
	}()
	return explain(c.compiled.Validate(decoded))
}

func decode(data []byte) (any, error) {
	if err := CheckJSON(data); err != nil {
		return nil, err
	}
	return jsonschema.UnmarshalJSON(bytes.NewReader(data))
}
