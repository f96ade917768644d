package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/core/agent"
)

const starterPrompt = "What is the sum of the first 1000 primes?"

const starterAgent = `name: starter
instructions: Work out every figure with code, and say how you did.

model:
%s
tools:
  - type: code_execution # JavaScript and Python, in a new sandbox with no network
    # tools: [payments]  # lets one program page through the API below, and make many calls

  # To call an API, fill this in. Reads go out, and each write waits for a person.
  # - type: api_call
  #   name: payments
  #   description: GET /charges lists charges. POST /refunds takes {charge, amount}.
  #   base_url: https://pay.example.com/v1
  #   headers: {Authorization: "Bearer ${secret:PAY_KEY}"}
`

const starterScript = `  # A script stands in for a model, and plays these turns whatever the prompt. The code really runs.
  # For a real model, replace this section with, say: {provider: anthropic, name: claude-sonnet-5-5}
  provider: script
  script:
    - calls:
        - tool: code_execution
          arguments:
            language: javascript
            code: |
              const primes = [];
              for (let n = 2; primes.length < 1000; n++) {
                if (primes.every((p) => n % p !== 0)) primes.push(n);
              }
              primes.reduce((sum, p) => sum + p);
    - answer: This answer is scripted. The sandbox summed the first 1000 primes in call t1c1.
`

// starter is how to begin with one provider.
type starter struct {
	provider, model, baseURL string

	// variable must be set, for example to value, before the agent can run.
	variable, value string
}

var starters = map[string]starter{
	agent.Script:    {provider: agent.Script},
	agent.Anthropic: {provider: agent.Anthropic, model: "claude-sonnet-5-5", variable: "ANTHROPIC_API_KEY", value: "YOUR_KEY"},
	agent.OpenAI:    {provider: agent.OpenAI, model: "gpt-5-mini", variable: "OPENAI_API_KEY", value: "YOUR_KEY"},
	agent.Bedrock:   {provider: agent.Bedrock, model: "global.anthropic.claude-sonnet-5-5", variable: "AWS_REGION", value: "us-east-1"},
	"ollama":        {provider: agent.OpenAI, model: "qwen3:8b", baseURL: "http://localhost:11434/v1", variable: "CORDON_MODEL_ALLOW", value: "localhost:11434"},
}

func (a *app) initCommand() *cobra.Command {
	var provider, model string
	cmd := a.command("init [FILE]", `Write a starter agent.yaml, and say what to do next.

Without --provider it uses ANTHROPIC_API_KEY or OPENAI_API_KEY if one is set, and otherwise a script
in place of a model, which needs no key. It never overwrites a file.`, func(_ context.Context, args []string) error {
		path := "agent.yaml"
		if len(args) > 0 {
			path = args[0]
		}
		provider = cmp.Or(strings.ToLower(provider), providerWithKey())
		s, ok := starters[provider]
		switch {
		case !ok:
			return badUsage("--provider is %.80q: choose from anthropic, bedrock, ollama, openai and script", provider)
		case model != "" && provider == agent.Script:
			return badUsage("--model is for a real model: add --provider anthropic, bedrock, ollama or openai")
		}
		s.model = cmp.Or(model, s.model)
		if err := createFile(path, s.file()); err != nil {
			return err
		}
		next := s.nextSteps(provider, path)
		return a.result(map[string]any{"file": path, "provider": provider, "next": next}, func() {
			a.out.print("Wrote %s, an agent that can run code. Next:\n\n", bold(path))
			a.out.block("  ", strings.Join(next, "\n"))
			if provider == agent.Script {
				a.out.print("\nA script stands in for the model, so it needs no key. For a real model, edit the file or run:\n\n")
				a.out.print("  cordon init real.yaml --provider anthropic    # or bedrock, ollama, openai\n")
			}
		})
	})
	cmd.Flags().StringVar(&provider, "provider", "", "the `PROVIDER`: anthropic, bedrock, ollama, openai or script")
	cmd.Flags().StringVar(&model, "model", "", "the model's `NAME`, in place of the provider's default")
	return cmd
}

func providerWithKey() string {
	for _, provider := range []string{agent.Anthropic, agent.OpenAI} {
		if os.Getenv(starters[provider].variable) != "" {
			return provider
		}
	}
	return agent.Script
}

func (s starter) file() string {
	if s.provider == agent.Script {
		return fmt.Sprintf(starterAgent, starterScript)
	}
	model := "  provider: " + s.provider + "\n  name: " + strconv.Quote(s.model) + "\n"
	if s.baseURL != "" {
		model += "  base_url: " + s.baseURL + "\n"
	}
	return fmt.Sprintf(starterAgent, model)
}

func (s starter) nextSteps(provider, path string) (steps []string) {
	if provider == "ollama" {
		steps = append(steps, "ollama pull "+shellWord(s.model))
	}
	if s.variable != "" && os.Getenv(s.variable) == "" {
		steps = append(steps, setVariable(s.variable, s.value))
	}
	if !isPath(path) {
		path = "./" + path
	}
	return append(steps, "cordon run "+shellWord(path)+` "`+starterPrompt+`"`, "cordon validate "+shellWord(path)+" --explain")
}

func setVariable(name, value string) string {
	if runtime.GOOS == "windows" {
		return "$env:" + name + " = '" + value + "'"
	}
	return "export " + name + "=" + value
}

// shellWord quotes a word for a command that the user will paste.
func shellWord(word string) string {
	if strings.ContainsAny(word, " \t\n\"'`$&|;<>()*?[]{}#~!") {
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return word
}

func createFile(path, content string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return badUsage("%s exists, and was left as it is: name another file, as in `cordon init other.yaml`", path)
	} else if err != nil {
		return badFile(err)
	}
	_, err = file.WriteString(content)
	if err := errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
