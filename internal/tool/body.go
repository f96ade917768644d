package tool

import (
	"bytes"
	"encoding/json"
	"mime"
	"strings"
)

// MediaType returns a Content-Type in lower case, without its parameters.
func MediaType(contentType string) string {
	mediaType, _, _ := strings.Cut(contentType, ";")
	mediaType, _, _ = mime.ParseMediaType(mediaType)
	return mediaType
}

// IsJSON reports whether a Content-Type is JSON or a kind of it.
func IsJSON(contentType string) bool {
	mediaType := MediaType(contentType)
	return strings.HasSuffix(mediaType, "/json") || strings.HasSuffix(mediaType, "+json")
}

// StartsAsJSON reports whether a body opens an object or an array.
func StartsAsJSON(body []byte) bool {
	start := bytes.TrimLeft(body, " \t\r\n\uFEFF")
	return len(start) > 0 && (start[0] == '{' || start[0] == '[')
}

// HoldsJSON reports whether a body is JSON. Servers mislabel it, so an object
// or an array counts under any Content-Type, and a lone value only under JSON's.
func HoldsJSON(contentType string, body []byte) bool {
	return (IsJSON(contentType) || StartsAsJSON(body)) && json.Valid(body)
}
