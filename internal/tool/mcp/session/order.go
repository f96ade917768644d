package session

import (
	"bytes"
	"encoding/json"
	"reflect"
	"sync"

	"github.com/cordon/cordon/internal/tool/outbound"
)

// wireOrder recovers the order of a result's structured content, which the SDK
// decodes into maps. Its log of messages is the one place that shows them as they came.
type wireOrder struct {
	mu     sync.Mutex
	latest json.RawMessage
}

// Write takes one line of the log of an sdk.LoggingTransport.
func (w *wireOrder) Write(line []byte) (int, error) {
	var message struct {
		Result struct {
			Structured json.RawMessage `json:"structuredContent"`
		} `json:"result"`
	}
	data, received := bytes.CutPrefix(line, []byte("read: "))
	if received && json.Unmarshal(data, &message) == nil && message.Result.Structured != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.latest = message.Result.Structured
	}
	return len(line), nil
}

// encode returns structured content as JSON. The log decides only its order,
// since the message that it showed may not be the one that the SDK took.
func (w *wireOrder) encode(structured any) []byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	if spells(w.latest, structured) {
		if ordered, err := outbound.ParseJSON(w.latest); err == nil {
			return outbound.EncodeJSON(ordered)
		}
	}
	return outbound.EncodeJSON(structured)
}

// spells reports whether data is the JSON of value, in any order.
func spells(data []byte, value any) bool {
	var decoded any
	return json.Valid(data) && outbound.DecodeJSON(data, &decoded) == nil && reflect.DeepEqual(decoded, value)
}
