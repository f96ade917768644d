// Package table prints the benchmarks' figures as Markdown.
package table

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"regexp"
	"runtime"
	"slices"
	"time"
)

// Header starts a table. against names the column that Cordon is compared with.
func Header(against string) {
	fmt.Printf("| Work | Cordon | %s | Ratio | Target | Met |\n|---|--:|--:|--:|--:|---|\n", against)
}

// Ratio prints a row whose target is a ratio.
func Ratio(name, ours, theirs string, ratio, target float64) {
	Row(name, ours, theirs, threeDigits(ratio)+"×", fmt.Sprintf("%g×", target), ratio <= target)
}

// Row prints a row. target is an upper bound.
func Row(name, ours, theirs, ratio, target string, met bool) {
	verdict := "**no**"
	if met {
		verdict = "yes"
	}
	fmt.Printf("| %s | %s | %s | %s | ≤ %s | %s |\n", name, ours, theirs, ratio, target, verdict)
}

// Milliseconds formats a time to three digits or more.
func Milliseconds(d time.Duration) string { return threeDigits(d.Seconds()*1000) + " ms" }

// Megabytes formats a size in millions of bytes.
func Megabytes(size int64) string { return threeDigits(float64(size)/1e6) + " MB" }

func threeDigits(x float64) string {
	if x <= 0 {
		return fmt.Sprint(x)
	}
	return fmt.Sprintf("%.*f", max(0, 2-int(math.Floor(math.Log10(x)))), x)
}

// Median returns the middle value, or the higher of the two in the middle.
func Median[T cmp.Ordered](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

// Machine describes the hardware and the version of Go.
func Machine() string {
	processor := runtime.GOARCH
	info, _ := os.ReadFile("/proc/cpuinfo")
	if match := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); match != nil {
		processor = string(match[1])
	}
	return fmt.Sprintf("%s, %d cores, %s, %s", processor, runtime.NumCPU(), runtime.GOOS, runtime.Version())
}
