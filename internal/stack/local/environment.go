package local

import (
	"fmt"
	"runtime"
	"strings"

	"github.com/cordon/cordon/egress"
)

// environment holds the variables that are set and not empty.
type environment map[string]string

func parseEnvironment(environ []string) environment {
	env := environment{}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		if env[foldName(name)] = value; value == "" {
			delete(env, foldName(name))
		}
	}
	return env
}

func (e environment) get(name string) string { return e[foldName(name)] }

func foldName(name string) string {
	if runtime.GOOS == "windows" {
		return strings.ToUpper(name)
	}
	return name
}

// network returns the guard with the operator's exceptions from one variable.
func (e environment) network(variable string) (egress.Policy, error) {
	exceptions, err := egress.ParseExceptions(e.get(variable))
	if err != nil {
		return egress.Policy{}, fmt.Errorf("%s: %w", variable, err)
	}
	exceptions.Setting = variable
	return egress.Policy{UnsafeAllow: exceptions}, nil
}
