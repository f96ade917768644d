package wire

import "github.com/cordon/cordon/internal/provider"

// bytesPerToken is a rough figure for English and JSON.
const bytesPerToken = 4

// Counts is what a server says that it counted. Zero means that it did not say.
type Counts struct {
	Input, CacheRead  int64
	Output, Reasoning int64
	Total             int64
}

// Usage leaves out no token that the server counted, and estimates from the
// bytes exchanged what it did not count, so that a budget still holds.
func (c Counts) Usage(request, message []byte) provider.Usage {
	input, output := including(c.Input, c.CacheRead), including(c.Output, c.Reasoning)
	if input == 0 {
		input = estimate(request)
		if c.Total > output {
			input = min(input, c.Total-output)
		}
	}
	if output == 0 && c.Total == 0 {
		output = estimate(message)
	}
	// Gemini and xAI count thinking in the total, but not in the output.
	return provider.Usage{Input: input, Output: max(output, c.Total-input), CacheRead: c.CacheRead}
}

// including adds a part that is larger than its whole, and so was counted outside it.
func including(whole, part int64) int64 {
	if part > whole {
		return whole + part
	}
	return whole
}

func estimate(data []byte) int64 { return int64(len(data)/bytesPerToken + 1) }
