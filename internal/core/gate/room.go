package gate

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/tool"
)

// A few bytes of arguments can stand for a great deal: body_from names 32 MB,
// and a form repeats a name for each item under it. These keep a turn within
// a function's memory.
const (
	maxTurnBytes = 2 * tool.MaxResultBytes
	maxNameBytes = 8 << 20
)

// load is the bodies that an admission has read: its turn's, and the earlier writes that rules see.
type load struct{ bytes, values int }

func (l *load) add(body []byte) {
	l.bytes += len(body)
	if start := bytes.TrimLeft(body, " \t\r\n"); len(start) > 0 && (start[0] == '{' || start[0] == '[') {
		values, _ := text.MeasureJSON(body)
		l.values += values
	}
}

func (l load) check() error {
	if l.bytes > maxTurnBytes || l.values > tool.MaxValues {
		return fmt.Errorf("this turn's bodies, with the earlier writes that rules see, come to %d bytes and %d JSON values, and the limits are %d MB and %d: send less",
			l.bytes, l.values, maxTurnBytes>>20, tool.MaxValues)
	}
	return nil
}

func checkNames(arguments []byte) error {
	var value any
	_ = json.Unmarshal(arguments, &value) // a number too large for a float is no matter here
	if size := nameBytes(value, 0); size > maxNameBytes {
		return fmt.Errorf("the names in the arguments, repeated for each value, come to %d bytes, over the limit of %d MB: use shorter names or fewer values", size, maxNameBytes>>20)
	}
	return nil
}

func nameBytes(value any, path int) int {
	size := path
	switch v := value.(type) {
	case map[string]any:
		for key, member := range v {
			size += nameBytes(member, path+len(key)+len("[]"))
		}
	case []any:
		for _, item := range v {
			size += nameBytes(item, path+len("[0]"))
		}
	}
	return size
}
