package outbound

import (
	"cmp"
	"fmt"

	"github.com/cordon/cordon/internal/tool"
)

// maxMultipartBytes is what the gate takes in a turn. It is checked here too,
// since short arguments can name one large file many times.
const maxMultipartBytes = 64 << 20

// Parts gathers a multipart body.
type Parts struct {
	list []tool.Part
	size int
}

// Add appends a part, if there is room.
func (p *Parts) Add(part tool.Part) error {
	if p.size += len(part.Data); p.size > maxMultipartBytes || len(p.list) == tool.MaxParts {
		return fmt.Errorf("a multipart body can have %d parts and %d MB: send fewer in each request", tool.MaxParts, maxMultipartBytes>>20)
	}
	p.list = append(p.list, part)
	return nil
}

// Encode returns the body and its Content-Type, or nothing if there are no parts.
func (p *Parts) Encode() (body []byte, contentType string, err error) {
	if len(p.list) == 0 {
		return nil, "", nil
	}
	return tool.EncodeMultipart(p.list)
}

// IsUpload reports whether a value is meant as {from, filename}.
func IsUpload(value any) bool {
	object, _ := value.(Object)
	return object.Index("from") >= 0 || object.Index("filename") >= 0
}

// Upload loads the file that a value names, as the part of a field.
func Upload(call tool.Input, field string, value any) (tool.Part, error) {
	object, _ := value.(Object)
	from, _ := object.Get("from").(string)
	filename, _ := object.Get("filename").(string)
	wellFormed := from != ""
	for _, m := range object {
		_, isText := m.Value.(string)
		wellFormed = wellFormed && (m.Name == "from" || m.Name == "filename") && (isText || m.Value == nil)
	}
	if !wellFormed {
		return tool.Part{}, fmt.Errorf(`%.64q: write a file as {"from": a file's name or an earlier call's id, "filename": optional text}, with no other keys`, field)
	}
	artifact, err := call.Artifact(from)
	if err != nil {
		return tool.Part{}, fmt.Errorf("%.64q: %w", field, err)
	}
	mediaType := tool.MediaType(artifact.MediaType)
	if !tool.IsPartType(mediaType) {
		mediaType = "application/octet-stream"
	}
	return tool.Part{Name: field, Filename: cmp.Or(filename, from), ContentType: mediaType, Data: artifact.Data}, nil
}
