package rules

import (
	"cmp"
	"slices"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/functions"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
)

// meterVariable hands the meter to the steps. No expression can spell it.
const meterVariable = "#meter"

// meterSteps rewrites a program's steps so that they pay a [meter], and puts
// the strict functions in the place of the standard ones.
func meterSteps(env *cel.Env, checked *ast.AST) (interpreter.InterpretableDecoratorV2, error) {
	standard := map[string]*functions.Overload{}
	for _, declared := range env.Functions() {
		bindings, err := declared.Bindings()
		if err != nil {
			return nil, err
		}
		for _, binding := range bindings {
			standard[binding.Operator] = binding
		}
	}
	// To CEL a constant is free, so a loop's condition pays for the length of its body.
	loops := map[int64]int{}
	for _, e := range ast.MatchDescendants(ast.NavigateAST(checked), ast.KindMatcher(ast.ComprehensionKind)) {
		loop := e.AsComprehension()
		ast.PostOrderVisit(loop.LoopStep(), ast.NewExprVisitor(func(ast.Expr) { loops[loop.LoopCondition().ID()] += 2 }))
	}

	return func(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
		if units := loops[step.ID()]; units > 0 {
			return meteredStep{step, func(m *meter, frame *interpreter.ExecutionFrame) ref.Val {
				m.spend(units)
				return step.Exec(frame)
			}}, nil
		}
		switch step := step.(type) {
		case interpreter.InterpretableCall:
			if f := strict[step.Function()]; f != nil {
				return meterCall(step, f), nil
			}
			if binding := cmp.Or(standard[step.OverloadID()], standard[step.Function()]); binding != nil && !binding.NonStrict {
				return meterCall(step, bound(step.Function(), binding)), nil
			}
		case interpreter.InterpretableConstructor:
			if step.Type() != types.ListType {
				return meterLiteral(step), nil
			}
		}
		return step, nil
	}, nil
}

type meteredStep struct {
	interpreter.InterpretableV2
	exec func(*meter, *interpreter.ExecutionFrame) ref.Val
}

func (s meteredStep) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	m, _ := frame.ResolveName(meterVariable)
	return s.exec(m.(*meter), frame)
}

func (s meteredStep) Eval(variables interpreter.Activation) ref.Val {
	return interpreter.EvalActivation(variables, s.Exec)
}

func meterCall(call interpreter.InterpretableCall, f function) meteredStep {
	operands := call.Args()
	return meteredStep{call, func(m *meter, frame *interpreter.ExecutionFrame) ref.Val {
		args := make([]ref.Val, len(operands))
		for i, operand := range operands {
			if args[i] = operand.Exec(frame); types.IsError(args[i]) {
				return args[i]
			}
		}
		m.payFor(call.Function(), args)
		result := f(m, args...)
		frame.CostTracker().EvalVarArgs(frame, call.ID(), call, args, result)
		return result
	}}
}

// bound calls a standard function as CEL's interpreter would.
func bound(name string, binding *functions.Overload) function {
	return func(_ *meter, args ...ref.Val) ref.Val {
		switch {
		case binding.OperandTrait != 0 && !args[0].Type().HasTrait(binding.OperandTrait):
		case len(args) == 1 && binding.Unary != nil:
			return binding.Unary(args[0])
		case len(args) == 2 && binding.Binary != nil:
			return binding.Binary(args[0], args[1])
		case binding.Function != nil:
			return binding.Function(args...)
		}
		return types.NewErr("no such overload: %s", name)
	}
}

// meterLiteral pays for a map or a message that the expression spells out.
func meterLiteral(literal interpreter.InterpretableConstructor) meteredStep {
	return meteredStep{literal, func(m *meter, frame *interpreter.ExecutionFrame) ref.Val {
		result := literal.Exec(frame)
		fields, ok := result.(traits.Mapper)
		if !ok || literal.Type() != types.MapType {
			m.payForAll(result, 8)
			return result
		}
		for key := range items(fields) {
			m.spend(perItem + bytesIn(key))
		}
		return literalMap{fields, m}
	}}
}

// literalMap pays for the keys that are looked up in it, and lists its own in order.
type literalMap struct {
	traits.Mapper
	meter *meter
}

func (l literalMap) Find(key ref.Val) (ref.Val, bool) {
	l.meter.spend(bytesIn(key))
	return l.Mapper.Find(key)
}

func (l literalMap) Iterator() traits.Iterator {
	keys := slices.SortedFunc(items(l.Mapper), func(a, b ref.Val) int {
		l.meter.spend(perComparison + bytesIn(a)/64)
		order := types.IntZero
		if a, ok := a.(traits.Comparer); ok {
			order, _ = a.Compare(b).(types.Int)
		}
		return cmp.Or(cmp.Compare(a.Type().TypeName(), b.Type().TypeName()), int(order))
	})
	return types.NewRefValList(adapter, keys).Iterator()
}
