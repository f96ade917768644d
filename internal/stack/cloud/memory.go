package cloud

import (
	"os"
	"runtime/debug"

	"github.com/cordon/cordon/internal/base/budget"
)

// LimitMemory fits the process to its function's MemorySize, past which Lambda
// kills it, and returns the budget for its large values.
func LimitMemory() *budget.Budget {
	size := number("AWS_LAMBDA_FUNCTION_MEMORY_SIZE") << 20
	// Left alone, the collector lets the heap grow to twice what is in use.
	debug.SetMemoryLimit(int64(size / 4 * 3))
	// The oldest call may pass the budget by what one call takes: up to about 400 MB.
	return budget.New(size/4, os.TempDir())
}
