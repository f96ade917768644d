package layout

import (
	"fmt"

	"github.com/cordon/cordon/internal/core/run"
)

// partFields gives a multipart body's field one value, and its file several.
func (r *request) partFields(parts []run.PartRecord) (fields []Field) {
	times := map[string]int{}
	for _, p := range parts {
		name := "part." + word(p.Name).Text
		if times[p.Name]++; times[p.Name] > 1 {
			name += fmt.Sprintf(" (%d)", times[p.Name])
		}
		value := quoted(p.Start)
		if p.Binary {
			value = Cell{Text: "(not text: " + p.Start + ")", Note: true}
		}
		if p.Filename != "" {
			fields = append(fields, Field{name + " filename", quoted(p.Filename)})
		}
		if p.ContentType != "" {
			fields = append(fields, Field{name + " type", word(p.ContentType)})
		}
		if p.Filename != "" || p.Cut() {
			fields = append(fields, Field{name + " bytes", Cell{Text: fmt.Sprint(p.Size)}})
		}
		if !p.Cut() {
			fields = append(fields, Field{name, value})
			continue
		}
		// The digest tells apart parts that start alike.
		r.partial = true
		fields = append(fields, Field{name + " start", value}, Field{name + " SHA-256", Cell{Text: p.SHA256}})
	}
	return fields
}
