// Package norace is for tests of size, which the race detector makes ten times
// slower, and whose allocations it multiplies by emptying every sync.Pool.
package norace

import (
	"os/exec"
	"runtime/debug"
	"slices"
	"testing"
)

// Delegated reports whether the race detector is on. If so, it has run the test in a build without it.
func Delegated(t *testing.T) bool {
	t.Helper()
	if build, _ := debug.ReadBuildInfo(); !slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return false
	}
	if output, err := exec.Command("go", "test", "-race=false", "-vet=off", "-run=^"+t.Name()+"$", ".").CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
	return true
}
