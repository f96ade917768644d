package run

import (
	"fmt"
	"mime"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A file is an Artifact whose Field is its name. A name is text, and never a path.

// CheckFileName says why a file cannot have that name, or returns nil.
func CheckFileName(name string) error {
	const most = 255
	switch turn, _, _ := ParseArtifactID(name); {
	case strings.TrimSpace(name) == "" || len(name) > most || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("%.80q cannot name a file: use 1 to %d bytes of text, with no control characters", name, most)
	case name == "." || name == "..":
		return fmt.Errorf("%q cannot name a file, since no URL can hold it: choose another name", name)
	case turn > 0:
		return fmt.Errorf("%.80q cannot name a file, since it is like a call's id: add an extension, such as .txt", name)
	}
	return nil
}

// FileType returns a file's media type, which goes by its name if it can.
func FileType(name string, form Form) string {
	switch mediaType, _, _ := strings.Cut(mime.TypeByExtension(strings.ToLower(path.Ext(name))), ";"); {
	case mediaType != "":
		return mediaType
	case form == BytesForm:
		return "application/octet-stream"
	}
	return "text/plain"
}

// Files returns a run's files: those that it was given, and those that its code
// saved. A later one takes the place of an earlier one of its name.
func Files(setup *Setup, calls []*Call) []Artifact {
	files := slices.Clone(setup.Files)
	for _, c := range calls {
		files = withFiles(files, c.Result.Files)
	}
	return files
}

func withFiles(files, later []Artifact) []Artifact {
	for _, saved := range later {
		files = append(slices.DeleteFunc(slices.Clone(files), func(f Artifact) bool { return f.Field == saved.Field }), saved)
	}
	return files
}

// Gave reports whether the run was started with that file.
func (s *Setup) Gave(file *Artifact) bool {
	return slices.ContainsFunc(s.Files, func(f Artifact) bool { return f.Field == file.Field && f.SHA256 == file.SHA256 })
}

// FileRecord is a file as the API lists it.
type FileRecord struct {
	Name      string `json:"name"`
	Size      int    `json:"size"`
	SHA256    string `json:"sha256"`
	MediaType string `json:"media_type"`
}

// FileRecords describes files.
func FileRecords(files []Artifact) (records []FileRecord) {
	for _, f := range files {
		records = append(records, FileRecord{f.Field, f.Size, f.SHA256, f.MediaType})
	}
	return records
}
