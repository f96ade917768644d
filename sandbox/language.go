package sandbox

import (
	"cmp"
	"time"
)

// Language names a guest interpreter.
type Language string

// The languages that a Program may use.
const (
	JavaScript Language = "javascript" // QuickJS-NG
	Python     Language = "python"     // CPython
)

// Limits are the time and memory that a language's programs may have.
type Limits struct {
	DefaultTimeout, MaxTimeout                time.Duration
	MinMemoryMB, DefaultMemoryMB, MaxMemoryMB int
}

// Limits returns the language's limits, or the zero value for an unknown language.
func (l Language) Limits() Limits {
	switch l {
	case JavaScript:
		return Limits{
			DefaultTimeout: 5 * time.Second, MaxTimeout: 5 * time.Second,
			MinMemoryMB: 8, DefaultMemoryMB: 64, MaxMemoryMB: 64,
		}
	case Python:
		return Limits{
			DefaultTimeout: 10 * time.Second, MaxTimeout: 60 * time.Second,
			MinMemoryMB: 32, DefaultMemoryMB: 256, MaxMemoryMB: 1024,
		}
	}
	return Limits{}
}

// JournalBytes returns the largest journal, as the sum of its [Answer.Size], that a program
// may have with a memory limit. Zero is the language's default limit.
func (l Language) JournalBytes(memoryMB int) int {
	limits := l.Limits()
	free := min(cmp.Or(memoryMB, limits.DefaultMemoryMB), limits.MaxMemoryMB) - limits.MinMemoryMB/2
	// A program may keep every result, and parsed JSON takes several times the room of its text.
	return max(free, 0) * megabyte / 8
}

// Describe tells the author of a program, such as a model, what the language has and lacks.
func (l Language) Describe() string {
	switch l {
	case JavaScript:
		return "JavaScript is ES2025 with console, timers, TextEncoder, TextDecoder, URL, URLSearchParams, " +
			"structuredClone, atob, btoa, Buffer, crypto (createHash, createHmac, subtle, randomUUID) and " +
			"Intl.DateTimeFormat (en-US, any timeZone). It has no fetch, import, packages or file system. " +
			"Integers past 2^53 arrive as BigInt."
	case Python:
		return "Python is 3.13 with its standard library (json, re, csv, decimal, datetime, zoneinfo, statistics, " +
			"sqlite3, hashlib, asyncio) and an empty /tmp. It has no pandas, numpy, requests or other packages, " +
			"and no network, threads or subprocesses."
	}
	return ""
}
