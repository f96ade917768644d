package providertest

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cordon/cordon/internal/provider"
)

const maxCacheMarks = 4

var (
	toolName     = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)
	argumentName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)
)

// conversation is a request in no service's form, for the rules that they share.
type conversation struct {
	Model     string
	MaxTokens int
	System    []string
	Tools     []provider.Tool
	Messages  []message

	cacheMarks int
	validID    *regexp.Regexp
	thought    func(signature string) []string // what a reply's Thinking must come back as
}

type message struct {
	Role     string
	Texts    []string
	Thinking []string
	Calls    []provider.ToolUse
	Results  []provider.Result
}

// decodeStrictly refuses members that the service does not define.
func decodeStrictly(body []byte, into any) error {
	if !utf8.Valid(body) {
		return errors.New("the body is not UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

// signature binds a reply to all that came before message number n.
func (c conversation) signature(n int) string {
	sum := sha256.Sum256(fmt.Append(nil, c.Model, c.System, c.Tools, c.Messages[:n]))
	return base64.StdEncoding.EncodeToString(sum[:])
}

func (c conversation) check(thoughts map[string]bool) error {
	switch {
	case c.Model == "" || c.MaxTokens < 1:
		return errors.New("a model and a positive token limit are required")
	case slices.ContainsFunc(c.System, blank):
		return errors.New("the system prompt is blank")
	case c.cacheMarks > maxCacheMarks:
		return fmt.Errorf("%d cache marks, and at most %d are allowed", c.cacheMarks, maxCacheMarks)
	case len(c.Messages)%2 == 0:
		return errors.New("the conversation must start and end with the user")
	}
	seen := map[string]bool{}
	for _, tool := range c.Tools {
		if err := checkTool(tool, seen); err != nil {
			return fmt.Errorf("tool %q: %w", tool.Name, err)
		}
	}
	clear(seen)
	for i, m := range c.Messages {
		if err := c.checkMessage(i, seen); err != nil {
			return fmt.Errorf("message %d: %w", i, err)
		}
		signature := c.signature(i)
		if (thoughts[signature] || len(m.Thinking) > 0) && !slices.Equal(m.Thinking, c.thought(signature)) {
			return fmt.Errorf("message %d: thinking is missing, changed, or bound to a different conversation", i)
		}
	}
	return nil
}

func checkTool(tool provider.Tool, seen map[string]bool) error {
	if !toolName.MatchString(tool.Name) || seen[tool.Name] {
		return errors.New("the name is malformed or repeated")
	}
	seen[tool.Name] = true
	var schema object
	if json.Unmarshal(tool.Schema, &schema) != nil || schema["type"] != "object" {
		return errors.New("the schema's type must be object")
	}
	for _, keyword := range []string{"oneOf", "anyOf", "allOf", "enum", "not"} {
		if schema[keyword] != nil {
			return fmt.Errorf("%s is not supported at the top level", keyword)
		}
	}
	properties, _ := schema["properties"].(object)
	for name, property := range properties {
		if !argumentName.MatchString(name) {
			return fmt.Errorf("the property name %q is malformed", name)
		}
		if p, _ := property.(object); p["type"] == "array" && p["items"] == nil {
			return fmt.Errorf("the array %q has no items", name)
		}
	}
	return nil
}

func (c conversation) checkMessage(i int, seenIDs map[string]bool) error {
	m := c.Messages[i]
	switch {
	case m.Role != []string{"user", "assistant"}[i%2]:
		return errors.New("roles must alternate")
	case len(m.Texts)+len(m.Calls)+len(m.Results) == 0:
		return errors.New("it has no content")
	case slices.ContainsFunc(m.Texts, blank):
		return errors.New("a text block is blank")
	case len(m.Calls) > 0 && len(c.Tools) == 0:
		return errors.New("tools must be defined where the history holds calls")
	case len(m.Calls) > 0 && m.Role == "user":
		return errors.New("only the assistant may call tools")
	case len(m.Results) > 0 && len(m.Texts) > 0:
		return errors.New("text may not stand beside results")
	}
	for _, call := range m.Calls {
		switch {
		case !c.validID.MatchString(call.ID) || seenIDs[call.ID]:
			return fmt.Errorf("the call id %q is malformed or repeated", call.ID)
		case !toolName.MatchString(call.Name):
			return fmt.Errorf("the tool name %q is malformed", call.Name)
		case !json.Valid([]byte(call.Arguments)) || strings.TrimSpace(call.Arguments)[0] != '{':
			return fmt.Errorf("the arguments %q are not a JSON object", call.Arguments)
		}
		seenIDs[call.ID] = true
	}
	var calls []provider.ToolUse
	if i > 0 {
		calls = c.Messages[i-1].Calls
	}
	answers := func(call provider.ToolUse, result provider.Result) bool {
		return call.ID == result.CallID && !blank(result.Text)
	}
	if !slices.EqualFunc(calls, m.Results, answers) {
		return errors.New("each call of the previous message needs one result that is not blank, in order")
	}
	return nil
}

func (c conversation) request() Request {
	r := Request{Model: c.Model, MaxTokens: c.MaxTokens}
	r.System, r.Tools, r.Prompt = strings.Join(c.System, "\n"), c.Tools, strings.Join(c.Messages[0].Texts, "\n")
	for i := 2; i < len(c.Messages); i += 2 {
		r.Turns = append(r.Turns, provider.Turn{Results: c.Messages[i].Results, Feedback: strings.Join(c.Messages[i].Texts, "\n")})
	}
	return r
}

func blank(s string) bool { return strings.TrimSpace(s) == "" }

// signedAndRedacted is how the thinking of Claude, on either service, is listed.
func signedAndRedacted(signature string) []string {
	return []string{"signed " + signature, "redacted " + signature}
}
