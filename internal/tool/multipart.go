package tool

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cordon/cordon/internal/base/text"
)

// Multipart is the media type of a form that can hold files.
const Multipart = "multipart/form-data"

const (
	// MaxParts is as many as Go's servers read.
	MaxParts = 1000

	// maxPartName is the longest name that file systems take, in bytes.
	maxPartName = 255

	// usualBoundary lets the calls of a batch share their Content-Type.
	usualBoundary = "cordon-7f3a9c51e8d2b604"
)

// Part is a field of a multipart body, or with a Filename a file.
type Part struct {
	Name, Filename string
	ContentType    string // may be empty
	Data           []byte
}

// Servers agree only on multipart as browsers write it, so nothing else is
// written or read here: no preamble, bare LF, folded line, escape or other header.
var (
	multipartType = regexp.MustCompile(`^(?i:multipart/form-data; ?boundary)=(?:([\w.+-]{1,70})|"([\w.+-]{1,70})")$`)
	partHead      = regexp.MustCompile(`^(?i:Content-Disposition): form-data; name="([^"]+)"(?:; filename="([^"]+)")?(?:\r\n(?i:Content-Type): ([^\r\n]+))?$`)
	partType      = regexp.MustCompile(`^[\w.+-]{1,127}/[\w.+-]{1,127}(?i:; ?charset=utf-8)?$`)

	// Some servers undo %22 or =?utf-8?…?=, and some find a parameter or a header inside quotes.
	misread = regexp.MustCompile(`(?i)["\\;\t\n]|^ | $|%[0-9a-f]{2}|=\?|name\*? *=|content-[a-z-]+ *:`)
	isPath  = regexp.MustCompile(`/|^\.\.?$|^[A-Za-z]:`)
)

// IsPartType reports whether a part may have this Content-Type. Some servers
// would decode another charset, or take more fields from a form inside the part.
func IsPartType(contentType string) bool {
	mediaType := MediaType(contentType)
	return partType.MatchString(contentType) && !strings.HasPrefix(mediaType, "multipart/") && mediaType != "application/x-www-form-urlencoded"
}

func (p Part) check() error {
	for _, name := range []string{p.Name, p.Filename} {
		if len(name) > maxPartName || !utf8.ValidString(name) || strings.ContainsFunc(name, text.Hidden) || misread.MatchString(name) {
			return fmt.Errorf("servers would read the name %.80q in different ways: give a field or a filename up to %d bytes of visible text, "+
				"with no quote, backslash, semicolon, %%XX escape, outer space or piece of a header", name, maxPartName)
		}
	}
	switch {
	case p.Name == "":
		return errors.New("a field has no name: give it one")
	case SameField(p.Name, "_charset_"):
		return fmt.Errorf("the field %.80q changes how some servers decode the others: leave it out", p.Name)
	case isPath.MatchString(p.Filename):
		return fmt.Errorf("the filename %.80q is a path: give a filename with no folder or drive", p.Filename)
	case p.ContentType != "" && !IsPartType(p.ContentType):
		return fmt.Errorf("the part %.80q has the Content-Type %.80q: give a plain media type, in UTF-8, that is not a form", p.Name, p.ContentType)
	case p.Filename == "" && !utf8.Valid(p.Data):
		return fmt.Errorf("the field %.80q is not UTF-8: send it as a file", p.Name)
	}
	return nil
}

func (p Part) head() string {
	head := `Content-Disposition: form-data; name="` + p.Name + `"`
	if p.Filename != "" {
		head += `; filename="` + p.Filename + `"`
	}
	if p.ContentType != "" {
		head += "\r\nContent-Type: " + p.ContentType
	}
	return head + "\r\n\r\n"
}

// EncodeMultipart joins parts into a body, in their order. Equal parts give equal bytes.
func EncodeMultipart(parts []Part) (body []byte, contentType string, err error) {
	var pieces [][]byte
	for _, p := range parts {
		if err := p.check(); err != nil {
			return nil, "", err
		}
		pieces = append(pieces, []byte(p.head()), p.Data)
	}
	boundary := usualBoundary
	for slices.ContainsFunc(pieces, func(piece []byte) bool { return bytes.Contains(piece, []byte(boundary)) }) {
		// Nothing can be made to hold its own hash, so this runs once.
		h := sha256.New()
		for _, piece := range append(pieces, []byte(boundary)) {
			h.Write(piece)
		}
		boundary = fmt.Sprintf("cordon-%x", h.Sum(nil)[:24])
	}
	var all [][]byte
	for part := range slices.Chunk(pieces, 2) {
		all = append(all, []byte("--"+boundary+"\r\n"), part[0], part[1], []byte("\r\n"))
	}
	return slices.Concat(append(all, []byte("--"+boundary+"--\r\n"))...), Multipart + "; boundary=" + boundary, nil
}

// ParseMultipart returns a body's parts, whose Data are slices of it. All else in
// the body is framing. An error means that it is not multipart that all servers read alike.
func ParseMultipart(contentType string, body []byte) ([]Part, error) {
	m := multipartType.FindStringSubmatch(contentType)
	if m == nil {
		return nil, fmt.Errorf("its Content-Type is %.100q, and not %s with one plain boundary", contentType, Multipart)
	}
	delimiter := "--" + m[1] + m[2]
	inner, opens := bytes.CutPrefix(bytes.TrimSuffix(body, []byte("\r\n")), []byte(delimiter+"\r\n"))
	inner, closes := bytes.CutSuffix(inner, []byte("\r\n"+delimiter+"--"))
	if !opens || !closes {
		return nil, errors.New("it does not start and end with its boundary, on lines that end in CRLF")
	}
	var parts []Part
	for raw := range bytes.SplitSeq(inner, []byte("\r\n"+delimiter+"\r\n")) {
		const maxHead = 1 << 10 // holds the longest names and type
		head, data, found := bytes.Cut(raw, []byte("\r\n\r\n"))
		var named [][]byte
		if found && len(head) <= maxHead {
			named = partHead.FindSubmatch(head)
		}
		switch {
		case len(parts) == MaxParts:
			return nil, fmt.Errorf("it has over %d parts", MaxParts)
		case bytes.Contains(raw, []byte(delimiter)):
			return nil, fmt.Errorf("part %d holds the boundary", len(parts)+1)
		case named == nil:
			return nil, fmt.Errorf("the headers of part %d are not a Content-Disposition with a quoted name, and then at most a Content-Type", len(parts)+1)
		}
		p := Part{Name: string(named[1]), Filename: string(named[2]), ContentType: string(named[3]), Data: data}
		if err := p.check(); err != nil {
			return nil, err
		}
		parts = append(parts, p)
	}
	return parts, nil
}
