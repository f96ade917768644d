package schema

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/cordon/cordon/internal/base/text"
)

const (
	maxProblems      = 5
	maxProblemLength = 300

	// maxDescribed is how much text is written to choose those few from.
	maxDescribed = 1000 * maxProblemLength
)

var english = message.NewPrinter(language.English)

func explainCompile(err error) error {
	if load, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		return fmt.Errorf("it refers to %q, and no other document is ever fetched: copy that part into $defs",
			text.Cut(strings.TrimPrefix(load.URL, "cordon:///"), maxProblemLength))
	}
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		return explain(invalid.Err)
	}
	return errors.New(text.Cut(strings.ReplaceAll(err.Error(), location, ""), maxProblemLength))
}

// explain flattens the validator's tree of errors into one line.
func explain(err error) error {
	if invalid, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		room := maxDescribed
		line := join(problems(invalid, &room), "; ")
		if room <= 0 {
			line += "; there may be others"
		}
		return errors.New(line)
	}
	return err
}

// problems stops when it has used up its room.
func problems(e *jsonschema.ValidationError, room *int) []string {
	if len(e.Causes) == 0 {
		problem := describe(e.ErrorKind)
		if len(e.InstanceLocation) > 0 {
			problem = strings.Join(e.InstanceLocation, ".") + ": " + problem
		}
		*room -= max(len(problem), maxProblemLength)
		return []string{problem}
	}
	_, anyOf := e.ErrorKind.(*kind.AnyOf)
	_, oneOf := e.ErrorKind.(*kind.OneOf)
	var found []string
	for _, cause := range e.Causes {
		if *room <= 0 {
			break
		}
		if anyOf || oneOf {
			found = append(found, join(problems(cause, room), " and "))
		} else {
			found = append(found, problems(cause, room)...)
		}
	}
	if anyOf || oneOf {
		return []string{join(found, ", or else ")}
	}
	return found
}

// join sorts, since the validator visits properties in no fixed order.
func join(problems []string, separator string) string {
	slices.Sort(problems)
	problems = slices.Compact(problems)
	if more := len(problems) - maxProblems; more > 0 {
		problems = append(problems[:maxProblems], fmt.Sprintf("%d more", more))
	}
	for i, problem := range problems {
		problems[i] = text.Cut(problem, maxProblemLength)
	}
	return strings.Join(problems, separator)
}

// describe replaces those of the validator's messages that round numbers, or
// that quote a whole value before saying what is wrong with it.
func describe(problem jsonschema.ErrorKind) string {
	switch k := problem.(type) {
	case *kind.Format:
		if own, ok := errors.AsType[guardError](k.Err); ok {
			return own.Error()
		}
		return k.LocalizedString(english)
	case *kind.Minimum:
		return "must be at least " + exact(k.Want)
	case *kind.Maximum:
		return "must be at most " + exact(k.Want)
	case *kind.ExclusiveMinimum:
		return "must be more than " + exact(k.Want)
	case *kind.ExclusiveMaximum:
		return "must be less than " + exact(k.Want)
	case *kind.MultipleOf:
		return "must be a multiple of " + exact(k.Want)
	case *kind.Pattern:
		return "must match the pattern " + k.Want
	case *kind.Type:
		return fmt.Sprintf("must be of type %s, not %s", strings.Join(k.Want, " or "), k.Got)
	case *kind.AdditionalProperties:
		return "remove the unknown property '" + strings.Join(slices.Sorted(slices.Values(k.Properties)), "', '") + "'"
	case *kind.FalseSchema:
		return "is not allowed"
	default:
		return problem.LocalizedString(english)
	}
}

func exact(number *big.Rat) string {
	digits, _ := number.FloatPrec()
	return number.FloatString(digits)
}
