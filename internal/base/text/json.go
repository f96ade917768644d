package text

// JSONMeter measures JSON as it passes, alone or in an event stream. It
// allocates nothing, so it can say whether parsing is affordable.
type JSONMeter struct {
	Values  int // about how many, beyond the first
	Deepest int

	depth             int
	inString, escaped bool
}

// Add takes the next bytes.
func (m *JSONMeter) Add(data []byte) {
	for _, c := range data {
		switch {
		case c == '\n' || c == '\r': // no string spans a line
			m.inString, m.escaped = false, false
		case m.escaped:
			m.escaped = false
		case c == '"':
			m.inString = !m.inString
		case m.inString:
			m.escaped = c == '\\'
		case c == ',':
			m.Values++
		case c == '[' || c == '{':
			m.Values, m.depth = m.Values+1, m.depth+1
			m.Deepest = max(m.Deepest, m.depth)
		case c == ']' || c == '}':
			m.depth--
		}
	}
}

// MeasureJSON returns about how many values a JSON text holds, and how deeply they nest.
func MeasureJSON(data []byte) (values, deepest int) {
	var m JSONMeter
	m.Add(data)
	return m.Values + 1, m.Deepest
}
