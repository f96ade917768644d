package openapi

import (
	"maps"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/connector"
)

const howToUpload = `A file is {"from": a file's name or an earlier call's id, "filename": optional}.`

// multipartSchema converts the schema of a multipart body, in which each file
// becomes {from, filename}, and notes in body what is needed to write the parts.
func (im *importer) multipartSchema(media object, body *connector.Body) any {
	im.keepContent = true
	schema := im.convert(media["schema"], 0)
	im.keepContent = false

	body.PartTypes = map[string]string{}
	takesFile := map[string]bool{}
	var visit func(s object)
	visit = func(s object) {
		for name, property := range asObject(s["properties"]) {
			found, mediaType := markFiles(property)
			if takesFile[name] = takesFile[name] || found; mediaType != "" {
				body.PartTypes[name] = mediaType
			}
		}
		if others := asObject(s["additionalProperties"]); len(others) > 0 {
			markFiles(others)
		}
		for _, branch := range slices.Concat(asList(s["allOf"]), asList(s["anyOf"])) {
			visit(asObject(branch))
		}
	}
	visit(asObject(schema))
	for _, name := range slices.Sorted(maps.Keys(takesFile)) {
		if !takesFile[name] {
			body.NotFiles = append(body.NotFiles, name)
		}
	}
	for name, encoding := range asObject(media["encoding"]) {
		if declared := asString(asObject(encoding)["contentType"]); declared != "" {
			body.PartTypes[name] = declared
		}
	}
	if s := asObject(schema); s != nil && len(takesFile) == 0 {
		explainUpload(s)
	}
	return schema
}

// markFiles rewrites what stands for a file in a field's schema, and returns
// the media type that the schema gives it, if any.
func markFiles(schema any) (found bool, mediaType string) {
	s := asObject(schema)
	if s == nil {
		return schema == true, ""
	}
	if isFile(s) {
		mediaType, nullable := asString(s["contentMediaType"]), slices.Contains(asList(s["type"]), any("null"))
		maps.DeleteFunc(s, func(keyword string, _ any) bool { return keyword != "description" })
		s["type"], s["required"], s["additionalProperties"] = "object", []any{"from"}, false
		s["properties"] = object{"from": object{"type": "string"}, "filename": object{"type": []any{"string", "null"}}}
		if explainUpload(s); nullable {
			orNull(s)
		}
		return true, mediaType
	}
	// In OpenAPI 3.1, a schema that says nothing may be a file.
	if len(s) == 0 || len(s) == 1 && s["description"] != nil {
		explainUpload(s)
		return true, ""
	}
	for _, inner := range slices.Concat([]any{s["items"]}, asList(s["allOf"]), asList(s["anyOf"])) {
		if has, declared := markFiles(inner); has {
			found, mediaType = true, declared
		}
	}
	return found, mediaType
}

// isFile knows 3.0's format, and 3.1's media type of content that is not text or base64.
func isFile(s object) bool {
	mediaType := asString(s["contentMediaType"])
	isText := s["type"] != nil && (tool.IsJSON(mediaType) || strings.HasPrefix(mediaType, "text/"))
	return s["items"] == nil && (s["format"] == "binary" || mediaType != "" && s["contentEncoding"] == nil && !isText)
}

func explainUpload(s object) {
	s["description"] = strings.TrimSpace(asString(s["description"]) + " " + howToUpload)
}
