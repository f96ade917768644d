package isolate

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// MaxFiles and MaxFileBytes bound all the files that a guest saves.
	MaxFiles     = 100
	MaxFileBytes = 32 << 20

	// MaxName is in bytes, and is what common file systems allow.
	MaxName = 255
)

// The reasons for which the host refuses a file, and ends the call.
var (
	ErrFileLimit = errors.New("too many files")
	ErrFileName  = errors.New("bad file name")
	ErrFileInUse = errors.New("a call could mean either of two files")
)

// A File is data that a guest saved under a name.
type File struct {
	Name  string
	Data  []byte
	Round int // how many rounds had ended

	twice bool // it was saved more than once in that round
}

// ValidName is whether name is one short line of text.
func ValidName(name string) bool {
	return name != "" && len(name) <= MaxName && utf8.ValidString(name) && !strings.ContainsFunc(name, unicode.IsControl)
}

func (c *call) nameFile(name []byte) error {
	if len(name) > MaxName || !ValidName(string(name)) {
		return ErrFileName
	}
	c.fileName = string(name)
	return nil
}

// saveFile keeps data under the latest name, in place of any earlier file of that name.
func (c *call) saveFile(data []byte) error {
	if c.fileName == "" {
		return errBadRequest
	}
	at := slices.IndexFunc(c.Files, func(f File) bool { return f.Name == c.fileName })
	if at < 0 {
		at, c.Files = len(c.Files), append(c.Files, File{Name: c.fileName})
	} else {
		c.Files[at].twice = c.Files[at].Round == c.Rounds
	}
	if c.fileBytes += len(data) - len(c.Files[at].Data); len(c.Files) > MaxFiles || c.fileBytes > MaxFileBytes {
		return ErrFileLimit
	}
	c.Files[at].Data, c.Files[at].Round = bytes.Clone(data), c.Rounds
	return nil
}

// checkFiles refuses a round's calls if one names a file that the round saved twice:
// the call would get the later bytes, and may have been started for the earlier.
func (c *call) checkFiles() error {
	for _, f := range c.Files {
		quoted := []byte(strconv.Quote(f.Name))
		if f.twice && f.Round == c.Rounds && slices.ContainsFunc(c.Calls, func(call []byte) bool { return bytes.Contains(call, quoted) }) {
			return ErrFileInUse
		}
	}
	return nil
}
