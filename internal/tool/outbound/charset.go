package outbound

import (
	"bytes"
	"cmp"
	"fmt"
	"mime"
	"net/http"
	"regexp"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/tool"
)

const utf8Mark = "\uFEFF"

var (
	textual = regexp.MustCompile(`^text/|[/+-](json|ndjson|jsonl|xml|yaml|csv|javascript|urlencoded)$`)

	// A Content-Type that mime would refuse may still name a charset.
	declaredInHeader = regexp.MustCompile(`(?i);\s*charset\s*=\s*["']?([^"';,\s]+)`)
	declaredInMarkup = regexp.MustCompile(`(?is)^\s*<(?:\?xml[^>]*encoding|(?:.*?<)?meta[^>]*charset) *= *["']?([\w-]+)`)
)

// decodeBody makes text UTF-8, and leaves other bytes as they came. The media
// type of text is JSON exactly if the text is. A note is for the model.
func decodeBody(body []byte, contentType string, vault *secret.Vault) (artifact tool.Artifact, note string, err error) {
	if len(body) == 0 {
		return tool.Artifact{MediaType: "text/plain", Data: []byte{}}, "", nil
	}
	mediaType := cmp.Or(tool.MediaType(contentType), tool.MediaType(http.DetectContentType(body)))
	charset, label := charsetOf(body, contentType)
	if charset == nil {
		note = fmt.Sprintf("the body is kept as bytes, since its charset %.40q is not known: decode it in code, or ask the server for UTF-8", vault.ScrubString(label))
		return tool.Artifact{MediaType: mime.FormatMediaType(mediaType, map[string]string{"charset": label}), Data: body, Binary: true}, note, nil
	}
	if !textual.MatchString(mediaType) && !isMarkedText(body) {
		return tool.Artifact{MediaType: mediaType, Data: body}, "", nil
	}
	if charset != unicode.UTF8 || !utf8.Valid(body) {
		// An echoed secret keeps its own bytes, which another charset would disguise.
		if body, err = toUTF8(vault.Scrub(body), charset.NewDecoder()); err != nil {
			return tool.Artifact{}, "", err
		}
		if len(body) > tool.MaxResultBytes {
			return tool.Artifact{}, "", errTooLarge
		}
	}
	body = bytes.TrimPrefix(body, []byte(utf8Mark))
	holds := tool.HoldsJSON(mediaType, body)
	switch {
	case holds && !tool.IsJSON(mediaType):
		mediaType = JSON
	case !holds && tool.IsJSON(mediaType):
		mediaType = "text/plain"
	}
	return tool.Artifact{MediaType: mediaType, Data: body, ValidJSON: holds}, "", nil
}

// toUTF8 believes a byte-order mark, and otherwise uses the decoder.
func toUTF8(body []byte, decoder transform.Transformer) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(decoder), body)
	return bytes.ToValidUTF8(text, []byte("\uFFFD")), err
}

// charsetOf returns the charset that a body declares, or else the usual one.
// It is nil, with its label, if the library does not know it.
func charsetOf(body []byte, contentType string) (charset encoding.Encoding, label string) {
	label = "windows-1252"
	inHeader := declaredInHeader.FindStringSubmatch(contentType)
	if inHeader != nil {
		label = inHeader[1]
	} else if m := declaredInMarkup.FindSubmatch(body[:min(len(body), 1024)]); m != nil {
		label = string(m[1])
	}
	charset, err := htmlindex.Get(label)
	known := err == nil && charset != encoding.Replacement
	switch {
	case bytes.HasPrefix(body, []byte(utf8Mark)), !known && isPlainJSON(contentType, body):
		return unicode.UTF8, label
	case !known:
		return nil, label
	case inHeader == nil && utf8.Valid(body): // markup often keeps a declaration that it has outlived
		return unicode.UTF8, label
	default:
		return charset, label
	}
}

// isPlainJSON reports whether a body reads the same whatever its charset, as
// under the common mislabel utf8mb4. UTF-7 and HZ leave ASCII by + and ~.
func isPlainJSON(contentType string, body []byte) bool {
	return tool.HoldsJSON(contentType, body) && !bytes.ContainsFunc(body, func(r rune) bool { return r >= '~' || r == '+' })
}

// isMarkedText recognises text by its byte-order mark. File stores label a
// spreadsheet's CSV application/octet-stream or application/vnd.ms-excel.
func isMarkedText(body []byte) bool {
	text, err := toUTF8(body, transform.Discard)
	return err == nil && len(text) > 0 && !bytes.ContainsFunc(text, func(r rune) bool {
		return r == utf8.RuneError || r < ' ' && r != '\t' && r != '\r' && r != '\n'
	})
}
