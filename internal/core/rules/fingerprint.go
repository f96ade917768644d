package rules

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/core/schema"
)

// Fingerprint is equal for requests that ask the same of the same server,
// whatever their headers, key order, spacing or spelling of numbers, and
// whichever tool makes them. A form equals the JSON with the same fields.
func (f Facts) Fingerprint() string {
	var name string
	if f.Type == agent.MCP {
		name = f.Operation // all of a server's tools share one URL
	}
	if f.Host == "" {
		name = f.Tool + " " + name
	}
	h := sha256.New()
	fmt.Fprintf(h, "%q %q %q %d %q ", name, f.Method, f.Host, f.Port, loosePath(f.Path))
	writeCanonical(h, f.Query)
	writeCanonical(h, f.Data)
	return hex.EncodeToString(h.Sum(nil))
}

func writeCanonical(w io.Writer, value any) {
	switch v := value.(type) {
	case map[string]any:
		fmt.Fprintf(w, "{%d:", len(v))
		for _, key := range slices.Sorted(maps.Keys(v)) {
			fmt.Fprintf(w, "%q", key)
			writeCanonical(w, v[key])
		}
	case []any:
		writeCanonicalList(w, v)
	case repeated:
		writeCanonicalList(w, v)
	case json.Number:
		writeCanonical(w, string(v))
	case string:
		if d, ok := schema.ParseDecimal(v); ok {
			v = fmt.Sprintf("%se%d", d.Digits, d.Exponent)
		}
		fmt.Fprintf(w, "%q", withSortedKeys(v))
	case bool:
		fmt.Fprintf(w, `"%t"`, v)
	default:
		fmt.Fprint(w, "null")
	}
}

func writeCanonicalList(w io.Writer, list []any) {
	fmt.Fprintf(w, "[%d:", len(list))
	for _, item := range list {
		writeCanonical(w, item)
	}
}

// withSortedKeys respells a value that is itself a JSON object or list, as a form's field can be.
func withSortedKeys(value string) string {
	if !strings.HasPrefix(value, "{") && !strings.HasPrefix(value, "[") || len(value) > 1<<20 || !json.Valid([]byte(value)) {
		return value
	}
	var parsed any
	decoder := json.NewDecoder(strings.NewReader(value))
	decoder.UseNumber()
	_ = decoder.Decode(&parsed) // it is valid
	return string(run.JSON(parsed))
}
