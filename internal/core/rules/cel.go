package rules

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/ext"
	"cel.dev/cel-go/interpreter"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/schema"
)

const (
	// maxExpression is far more than a person can review as one condition.
	maxExpression = 8192

	// maxCost is about a step for each operation: enough to walk a body of
	// tens of thousands of items once.
	maxCost = 250_000

	// maxPrograms bounds the cache of a server that sees many inline agents.
	maxPrograms = 2048
)

// A scope compiles and evaluates the expressions that share a set of variables.
type scope struct {
	variables fields

	mu       sync.Mutex
	env      *cel.Env // built on first use: most commands need none
	programs map[string]cel.Program
}

func (s *scope) check(expr string) error {
	_, err := s.program(expr)
	return err
}

func (s *scope) evaluate(m *meter, expr string, variables map[string]any) (bool, error) {
	program, err := s.program(expr)
	if err != nil {
		return false, err
	}
	m.used, variables[meterVariable] = 0, m
	result, _, err := program.Eval(variables)
	if m.used > m.limit {
		return false, errTooMuchWork
	}
	if stopped, ok := errors.AsType[interpreter.EvalCancelledError](err); ok && stopped.Cause == interpreter.CostLimitExceeded {
		return false, fmt.Errorf("the expression takes more than the limit of %d steps", maxCost)
	}
	if err != nil {
		return false, errors.New(text.Cut(err.Error(), 400))
	}
	truth, ok := result.(types.Bool)
	if !ok {
		return false, fmt.Errorf("the expression gives a %s, not true or false", kind(result))
	}
	return bool(truth), nil
}

func (s *scope) program(expr string) (program cel.Program, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if program, ok := s.programs[expr]; ok {
		return program, nil
	}
	if s.env == nil {
		if s.env, err = newEnv(s.variables); err != nil {
			return nil, err
		}
	}
	if program, err = s.compile(expr); err != nil {
		return nil, err
	}
	if s.programs == nil || len(s.programs) >= maxPrograms {
		s.programs = map[string]cel.Program{}
	}
	s.programs[expr] = program
	return program, nil
}

func (s *scope) compile(expr string) (cel.Program, error) {
	if len(expr) > maxExpression {
		return nil, fmt.Errorf("the expression has %d bytes and the limit is %d: split it", len(expr), maxExpression)
	}
	checked, issues := s.env.Compile(expr)
	if issues.Err() != nil {
		return nil, s.explain(issues.Errors()[0])
	}
	if t := checked.OutputType(); t.Kind() != types.BoolKind && t.Kind() != types.DynKind {
		return nil, fmt.Errorf("the expression gives a value of type %s: it must give true or false", t)
	}
	if err := cmp.Or(checkWords(checked.NativeRep()), checkPatterns(checked.NativeRep())); err != nil {
		return nil, err
	}
	metered, err := meterSteps(s.env, checked.NativeRep())
	if err != nil {
		return nil, err
	}
	return s.env.Program(checked, cel.CustomDecoratorV2(metered), cel.CostLimit(maxCost))
}

func newEnv(variables fields) (*cel.Env, error) {
	registry, err := types.NewRegistry()
	if err != nil {
		return nil, err
	}
	anyList := cel.ListType(cel.DynType)
	options := []cel.EnvOption{
		cel.OptionalTypes(),
		cel.CustomTypeProvider(recordTypes{registry}),
		cel.CrossTypeNumericComparisons(true),
		cel.EnableErrorOnBadPresenceTest(true), // has() must not be false of a body that is text
		cel.ASTValidators(cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals()),
		ext.Strings(),
		cel.Function("sum", cel.MemberOverload("list_sum", []*cel.Type{anyList}, cel.DynType, cel.UnaryBinding(sum))),
		cel.Function("values", cel.MemberOverload("map_values", []*cel.Type{cel.DynType, cel.StringType}, anyList, cel.BinaryBinding(values))),
	}
	for name, t := range variables {
		options = append(options, cel.Variable(name, t))
	}
	return cel.NewEnv(options...)
}

// A function is called with arguments that are not errors.
type function func(m *meter, args ...ref.Val) ref.Val

// strict has the standard functions that Cordon replaces.
var strict = map[string]function{
	operators.Equals:            binary(equal),
	operators.NotEquals:         binary(notEqual),
	operators.In:                binary(in),
	operators.Add:               plain(add),
	operators.Subtract:          plain(arithmetic(traits.Subtractor.Subtract)),
	operators.Multiply:          plain(arithmetic(traits.Multiplier.Multiply)),
	operators.Divide:            plain(arithmetic(traits.Divider.Divide)),
	overloads.TypeConvertInt:    plain(convertTo(types.IntType)),
	overloads.TypeConvertUint:   plain(convertTo(types.UintType)),
	overloads.TypeConvertDouble: plain(convertTo(types.DoubleType)),
	overloads.StartsWith:        search(literally(strings.HasPrefix)),
	overloads.EndsWith:          search(literally(strings.HasSuffix)),
	overloads.Contains:          search(literally(strings.Contains)),
	overloads.Matches:           search(byPattern),
}

func binary(f func(m *meter, a, b ref.Val) ref.Val) function {
	return func(m *meter, args ...ref.Val) ref.Val { return f(m, args[0], args[1]) }
}

func plain(f func(...ref.Val) ref.Val) function {
	return func(_ *meter, args ...ref.Val) ref.Val { return f(args...) }
}

// explain adds to a compiler's error the names that the author could have meant.
func (s *scope) explain(issue *cel.Error) error {
	message, _, _ := strings.Cut(issue.Message, " (in container")
	switch {
	case strings.HasPrefix(message, "undeclared reference"):
		message += ": the variables are " + s.variables.String() + ", and text goes in quotes"
	case strings.HasPrefix(message, "undefined field"):
		message += ": " + s.knownFields()
	case strings.Contains(message, "no matching overload") && strings.Contains(message, "string"):
		message += ": int() or double() makes a number of text"
	}
	where := fmt.Sprintf("character %d", issue.Location.Column()+1)
	if issue.Location.Line() > 1 {
		where += fmt.Sprintf(" of line %d", issue.Location.Line())
	}
	return fmt.Errorf("at %s of the expression: %s", where, text.Cut(message, 600))
}

func (s *scope) knownFields() string {
	var known []string
	for _, name := range slices.Sorted(maps.Keys(s.variables)) {
		t := s.variables[name]
		if t.Kind() == types.ListKind {
			name, t = "each of "+name, t.Parameters()[0]
		}
		if members := records[t.TypeName()]; members != nil {
			known = append(known, name+" has "+members.String())
		}
	}
	return strings.Join(known, "; ")
}

func (f fields) String() string { return strings.Join(slices.Sorted(maps.Keys(f)), ", ") }

// checkPatterns stands in for CEL's own check, which compiles a pattern of any size.
func checkPatterns(checked *ast.AST) error {
	for _, e := range ast.MatchDescendants(ast.NavigateAST(checked), ast.FunctionMatcher(overloads.Matches)) {
		args := e.AsCall().Args()
		if pattern, ok := args[len(args)-1].AsLiteral().(types.String); ok {
			if err := schema.CheckPattern(string(pattern)); err != nil {
				return fmt.Errorf("matches cannot use its pattern: %s", text.Cut(err.Error(), 400))
			}
		}
	}
	return nil
}

// checkWords refuses a comparison that no request could satisfy, such as
// request.method == 'delete': as a deny rule it would silently deny nothing.
func checkWords(checked *ast.AST) error {
	for _, e := range ast.MatchDescendants(ast.NavigateAST(checked), ast.KindMatcher(ast.CallKind)) {
		call := e.AsCall()
		if name := call.FunctionName(); name != operators.Equals && name != operators.NotEquals && name != operators.In {
			continue
		}
		for i, side := range call.Args() {
			if side.Kind() != ast.SelectKind {
				continue
			}
			field := checked.GetType(side.AsSelect().Operand().ID()).TypeName() + "." + side.AsSelect().FieldName()
			others := []ast.Expr{call.Args()[1-i]}
			if others[0].Kind() == ast.ListKind {
				others = others[0].AsList().Elements()
			}
			for _, other := range others {
				if word, ok := other.AsLiteral().(types.String); ok {
					if fix := impossible(field, string(word)); fix != "" {
						return fmt.Errorf("%s is never %q: %s", strings.TrimPrefix(field, "cordon."), word, fix)
					}
				}
			}
		}
	}
	return nil
}

// impossible says why a field never has a value, if it never does.
func impossible(field, word string) string {
	switch field {
	case "cordon.request.method":
		if word != strings.ToUpper(word) {
			return "write it in upper case"
		}
	case "cordon.request.host":
		if word != strings.ToLower(word) || strings.ContainsAny(word, "/*") || strings.Count(word, ":") == 1 || strings.HasSuffix(word, ".") {
			return "write one host name in lower case, with no scheme, final dot or port (that is request.port)"
		}
	case "cordon.request.path":
		if !isPath(word) {
			return "write the whole path, from its first slash"
		}
	case "cordon.request.effect", "cordon.call.effect":
		if word != "none" && word != "read" && word != "write" {
			return "it is none, read or write"
		}
	case "cordon.call.status":
		if records["cordon.writes"][word] == nil {
			return "it is one of " + records["cordon.writes"].String()
		}
	}
	return ""
}
