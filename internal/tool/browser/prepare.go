// Package browser is the browser tool: what the model may ask for, and what a
// visit's report means. Package chromium, beneath it, makes the visit.
package browser

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/tool"
)

// A person reads every step before it runs, and all must fit in one call's time.
const (
	maxSteps         = 32
	maxSelectorBytes = 1 << 10
	maxValueBytes    = 64 << 10
	maxPause         = 10 * time.Second
)

// The actions of a step.
const (
	Fill   = "fill"
	Select = "select"
	Click  = "click"
	Wait   = "wait"
)

// Step is one thing to do on a page.
type Step struct {
	Action   string `json:"action"`
	Selector string `json:"selector,omitempty"`
	Value    string `json:"value,omitempty"`
}

// Secret returns the name of the secret that the step types, if any.
func (s Step) Secret() string {
	names := secret.Names(s.Value)
	if s.Action != Fill || len(names) != 1 || s.Value != "${secret:"+names[0]+"}" {
		return ""
	}
	return names[0]
}

// Pause returns how long a wait with no selector lasts. A bare number is
// milliseconds.
func (s Step) Pause() (time.Duration, error) {
	value := s.Value
	if _, err := strconv.Atoi(value); err == nil {
		value += "ms"
	}
	d, err := time.ParseDuration(value)
	if err != nil || d <= 0 || d > maxPause {
		return 0, fmt.Errorf("wait needs a selector, or as its value a time of up to %s, such as 2s", maxPause)
	}
	return d, nil
}

// body is the Body of a prepared request with steps.
type body struct {
	Steps []Step `json:"steps"`
}

var schema = json.RawMessage(`{
  "type": "object",
  "properties": {
    "url": {"type": "string", "description": "The absolute URL to open."},
    "steps": {
      "type": "array",
      "description": "What to do on the page, in order. Leave it out to only read the page.",
      "items": {
        "type": "object",
        "properties": {
          "action": {"type": "string", "enum": ["fill", "select", "click", "wait"]},
          "selector": {"type": "string", "description": "A CSS selector for exactly one visible element. For wait, the element to wait for."},
          "value": {"type": "string", "description": "For fill, the text. For select, an option's value or label. For wait, text that the element must hold, or with no selector a time such as 2s."}
        },
        "required": ["action"],
        "additionalProperties": false
      }
    }
  },
  "required": ["url"],
  "additionalProperties": false
}`)

// Define implements tool.DefineFunc.
func Define(_ context.Context, spec agent.Tool, _ tool.Env) (tool.Catalog, error) {
	var b strings.Builder
	if spec.Description != "" {
		b.WriteString(spec.Description + "\n\n")
	}
	b.WriteString("Opens a URL in a browser, does the steps, and returns the page's text, its links, and its fields and buttons with their selectors. " +
		"With no steps it only reads, and the page can send only GET requests. Any step makes the call a write. " +
		"Cookies last between calls, but the page does not: fill a form and submit it in the same call. ")
	fmt.Fprintf(&b, "It can reach only: %s.", strings.Join(spec.Hosts, ", "))
	for _, name := range slices.Sorted(maps.Keys(spec.Secrets.Hosts)) {
		fmt.Fprintf(&b, " On %s, fill a field with the value ${secret:%s} to type that secret.", spec.Secrets.Hosts[name], name)
	}
	definition := tool.Definition{Name: spec.Name, Tool: spec.Name, Description: b.String(), Schema: schema}
	return tool.Catalog{Definitions: []tool.Definition{definition}}, nil
}

// Prepare implements tool.PrepareFunc.
func Prepare(call tool.Input) (tool.Request, error) {
	var args struct {
		URL   string `json:"url"`
		Steps []Step `json:"steps"`
	}
	if err := json.Unmarshal(call.Arguments, &args); err != nil {
		return tool.Request{}, fmt.Errorf("read the arguments: %w", err)
	}
	request := tool.Request{Type: agent.Browser, Tool: call.Spec.Name, Effect: tool.Read, Method: http.MethodGet}
	if len(args.Steps) > 0 {
		request.Effect, request.Method = tool.Write, http.MethodPost
	}
	refused := tool.Request{Effect: request.Effect}
	address, err := canonicalURL(args.URL)
	if err != nil {
		return refused, err
	}
	network := call.Network
	network.Hosts = call.Spec.Hosts
	if err := network.CheckURL(address); err != nil {
		return refused, err
	}
	request.URL = address.String()
	if len(args.Steps) == 0 {
		return request, nil
	}

	if len(args.Steps) > maxSteps {
		return refused, fmt.Errorf("the call has %d steps and the limit is %d: split it", len(args.Steps), maxSteps)
	}
	for i, step := range args.Steps {
		if err := checkStep(step, call.Spec.Secrets.Hosts); err != nil {
			return refused, fmt.Errorf("step %d: %w", i+1, err)
		}
	}
	request.Headers = map[string]string{"Content-Type": "application/json"}
	request.Body, err = readableJSON(body{Steps: args.Steps})
	return request, err
}

// partialMatch finds ^=, $=, *=, ~= and |=, with which steps could read a
// typed secret a letter at a time.
var partialMatch = regexp.MustCompile(`(?s)[\^$*~|](\s|/\*.*\*/)*=`)

func checkStep(s Step, bound map[string]string) error {
	switch {
	case !slices.Contains([]string{Fill, Select, Click, Wait}, s.Action):
		return fmt.Errorf("there is no action %q: use fill, select, click or wait", s.Action)
	case len(s.Selector) > maxSelectorBytes:
		return fmt.Errorf("the selector is %d bytes and the limit is %d: shorten it", len(s.Selector), maxSelectorBytes)
	case len(s.Value) > maxValueBytes:
		return fmt.Errorf("the value is %d bytes and the limit is %d: shorten it", len(s.Value), maxValueBytes)
	case s.Action == Wait && s.Selector == "":
		_, err := s.Pause()
		return err
	case strings.TrimSpace(s.Selector) == "":
		return fmt.Errorf("%s needs a selector", s.Action)
	case len(bound) > 0 && partialMatch.MatchString(s.Selector):
		return errors.New("this browser has secrets, so a selector may match only an attribute's whole value: use a selector from the page's fields")
	case s.Action == Click && s.Value != "":
		return errors.New("click takes no value: name the element in the selector")
	case s.Secret() == "" && strings.Contains(s.Value, "${secret:"):
		return errors.New("a secret can only be the whole value of a fill step")
	case s.Secret() != "" && bound[s.Secret()] == "":
		return fmt.Errorf("the operator has not given this browser a secret named %s", s.Secret())
	}
	return nil
}

// readableJSON leaves a selector's ">" as it is, for the approver's sake.
func readableJSON(v any) ([]byte, error) {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSpace(b.Bytes()), err
}
