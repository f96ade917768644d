package run

import (
	"fmt"
	"unicode/utf8"

	"github.com/cordon/cordon/internal/tool"
)

// How much of a part a record holds, in bytes.
const (
	fieldStart  = 2 << 10
	fileStart   = 200
	binaryStart = 16
)

// PartRecord describes a field of a multipart body, or with a Filename a file.
// They are numbered from 1.
type PartRecord struct {
	Name        string `json:"name"`
	Filename    string `json:"filename,omitempty"`
	ContentType string `json:"content_type,omitempty"`
	Size        int    `json:"size"`
	SHA256      string `json:"sha256"`

	// Start is the first Shown bytes: as text, or if Binary in hexadecimal.
	Start  string `json:"start"`
	Shown  int    `json:"shown"`
	Binary bool   `json:"binary,omitempty"`
}

// Cut reports whether there is more than Start.
func (p PartRecord) Cut() bool { return p.Shown < p.Size }

// ShowPart describes a part, with up to limit bytes of its text.
func ShowPart(p tool.Part, limit int) PartRecord {
	shown := PartRecord{Name: p.Name, Filename: p.Filename, ContentType: p.ContentType, Size: len(p.Data), SHA256: Digest(p.Data)}
	if shown.Binary = !utf8.Valid(p.Data); shown.Binary {
		shown.Shown = min(len(p.Data), binaryStart)
		shown.Start = fmt.Sprintf("% x", p.Data[:shown.Shown])
		return shown
	}
	end := min(len(p.Data), limit)
	for end < len(p.Data) && !utf8.RuneStart(p.Data[end]) {
		end--
	}
	shown.Start, shown.Shown = string(p.Data[:end]), end
	return shown
}

// showParts describes all of a multipart body's parts, or none if a record has no room for them.
func showParts(req tool.Request) (shown []PartRecord) {
	parts, _ := tool.ParseMultipart(req.Headers["Content-Type"], req.Body) // any other body has none
	for _, p := range parts {
		limit := fieldStart
		if p.Filename != "" {
			limit = fileStart
		}
		shown = append(shown, ShowPart(p, limit))
	}
	if len(JSON(shown)) > MaxInline {
		return nil
	}
	return shown
}
