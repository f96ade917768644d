package loop

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/core/schema"
	"github.com/cordon/cordon/internal/provider"
)

var fenced = regexp.MustCompile("(?s)^```[A-Za-z]*\\s*(.*?)\\s*```$")

// conclude reads a reply that has no calls to run. It returns the run's
// ending, or what to tell the model so that its next turn can do better.
func (t *Tasks) conclude(ctx context.Context, r *run.Run, setup *run.Setup, reply provider.Reply) (ending *run.Ending, feedback string, err error) {
	answer := strings.TrimSpace(reply.Text)
	var structured string
	ending = &run.Ending{Status: run.Succeeded}
	switch {
	case reply.Stop == provider.Refused:
		ending = run.Failure("model_refused", "The model, or a filter in front of it, refused to answer.")
	case reply.Stop == provider.Truncated:
		ending = run.Failure("model_truncated", fmt.Sprintf(
			"The answer was cut off at model.max_tokens (%d) or at the model's context window. Raise max_tokens, or ask for less.", setup.Agent.Model.MaxTokens))
	case reply.Stop != provider.Complete || answer == "":
		feedback = "Your reply was empty or malformed. Call a tool, or give your answer."
	case setup.Agent.OutputSchema != nil:
		structured = fenced.ReplaceAllString(answer, "$1")
		if problem := fits(setup.Agent.OutputSchema, structured); problem != nil {
			structured = ""
			feedback = "Your answer does not fit the output schema: " + problem.Error() + "\nAnswer again, with that JSON and nothing else."
		}
	}
	if feedback != "" {
		if r.Turn+1 < r.MaxTurns {
			return nil, strings.TrimSpace(feedback + " " + lastTurnNote(r, r.Turn+2)), nil
		}
		ending = outOfTurns(r)
		ending.Error.Message += " The model would have been told: " + feedback
	}

	if ending.Output, err = t.Ledger.SaveValue(ctx, r.ID, []byte(answer), run.TextForm); err == nil && structured != "" {
		ending.OutputJSON, err = t.Ledger.SaveValue(ctx, r.ID, []byte(structured), run.BytesForm)
	}
	return ending, "", err
}

func fits(outputSchema []byte, answer string) error {
	compiled, err := schema.Compile(outputSchema)
	if err != nil {
		return err
	}
	return compiled.Validate([]byte(answer))
}

func outOfTurns(r *run.Run) *run.Ending {
	return &run.Ending{Status: run.TurnLimit, Error: &run.Error{
		Code:    string(run.TurnLimit),
		Message: fmt.Sprintf("The model had not answered after %d turns. Raise max_turns (to 32 at most), or ask for less.", r.MaxTurns),
	}}
}
