package rules

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/tool"
)

var namesAPart = regexp.MustCompile(`(?i)content-(disposition|id)`)

// holdsParts reports whether a server might take fields from a multipart body.
// Rack does so under multipart/mixed and multipart/related too, from any part with a name.
func holdsParts(mediaType string, body []byte) bool {
	return mediaType == tool.Multipart || strings.HasPrefix(mediaType, "multipart/") && namesAPart.Match(body)
}

// readMultipart gives a multipart body the shape of a form, with a map for each file.
func readMultipart(contentType string, body []byte) (map[string]any, error) {
	parts, err := tool.ParseMultipart(contentType, body)
	if err != nil {
		return nil, fmt.Errorf("servers could read this multipart body in more than one way (%w): give its fields and files in multipart", err)
	}
	fields := make(map[string]any, len(parts))
	for _, p := range parts {
		if p.Filename == "" {
			addField(fields, p.Name, string(p.Data))
			continue
		}
		addField(fields, p.Name, map[string]any{
			"filename": p.Filename, "size": json.Number(strconv.Itoa(len(p.Data))), "sha256": run.Digest(p.Data), "media_type": tool.MediaType(p.ContentType),
		})
	}
	return fields, nil
}
