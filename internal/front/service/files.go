package service

import (
	"context"
	"log/slog"
	"mime"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/ledger"
	"github.com/cordon/cordon/internal/core/run"
)

const (
	// MaxFiles bounds a start's files, each of which the model is told of.
	MaxFiles = 32

	// MaxFileBytes is the most that code can read, or a request send.
	MaxFileBytes = 32 << 20

	// MaxDataBytes is what fits, as base64 and beside a prompt and an agent, in Lambda's 6 MB request.
	MaxDataBytes = 2 << 20

	// maxFilesBytes is what a start can hold in memory, and copy within API Gateway's 30 seconds.
	maxFilesBytes = 128 << 20
)

// NewFile is a file that a run starts with. It has Data, or names an Upload.
type NewFile struct {
	Name   string `json:"name"`
	Data   []byte `json:"data,omitzero"`
	Upload string `json:"upload,omitempty"`
}

// Digest returns the SHA-256 of the file's bytes, however they come.
func (f NewFile) Digest() string {
	if match := uploadID.FindStringSubmatch(f.Upload); match != nil {
		return match[1]
	}
	return run.Digest(f.Data)
}

// CheckFiles refuses files that no run could start with, even as uploads.
func CheckFiles(files []NewFile) error {
	if len(files) > MaxFiles {
		return invalid("there are %d files, over the limit of %d: put them in an archive, or start several runs", len(files), MaxFiles)
	}
	for i, f := range files {
		switch err := run.CheckFileName(f.Name); {
		case err != nil:
			return invalid("%v", err)
		case slices.ContainsFunc(files[:i], func(other NewFile) bool { return other.Name == f.Name }):
			return invalid("two files are named %q: rename one", f.Name)
		case (f.Data == nil) == (f.Upload == ""):
			return invalid("file %q must have one of data, in base64, and upload, an id from POST /v1/uploads", f.Name)
		case f.Upload != "" && !uploadID.MatchString(f.Upload):
			return invalid("file %q has the upload %.100q: give the id that POST /v1/uploads returned", f.Name, f.Upload)
		}
	}
	return checkTotal(dataBytes(files))
}

func dataBytes(files []NewFile) (size int) {
	for _, f := range files {
		size += len(f.Data)
	}
	return size
}

func checkTotal(size int) error {
	if size > maxFilesBytes {
		return tooLarge("the files come to %d bytes, over the limit of %d MB: start several runs", size, maxFilesBytes>>20)
	}
	return nil
}

// fingerprint knows a file by its name and bytes, so that a start may be repeated with new uploads.
func (n NewRun) fingerprint() string {
	n.Files = slices.Clone(n.Files)
	for i, f := range n.Files {
		n.Files[i] = NewFile{Name: f.Name, Data: []byte(f.Digest())}
	}
	return run.Digest(run.JSON(n))
}

// takeFiles gives a new run its files, and returns the uploads that it used. It
// stores none until it has checked all, so that a refusal leaves nothing behind.
func (s *Service) takeFiles(ctx context.Context, caller Caller, r *run.Run, setup *run.Setup, files []NewFile) (used []*ledger.Upload, err error) {
	files, size := slices.Clone(files), dataBytes(files)
	for i, f := range files {
		if f.Upload == "" {
			continue
		}
		u, err := s.upload(ctx, caller, f.Upload)
		if err != nil {
			return nil, err
		}
		size, used = size+u.Size, append(used, u)
		if err := checkTotal(size); err != nil {
			return nil, err
		}
		if files[i].Data, err = s.readUpload(ctx, u); err != nil {
			return nil, err
		}
	}
	for _, f := range files {
		file, err := s.Ledger.SaveFile(ctx, r.ID, f.Name, f.Data)
		if err != nil {
			return nil, err
		}
		setup.Files = append(setup.Files, file)
	}
	setup.Opening += describeFiles(&setup.Agent, setup.Files, files)
	return used, nil
}

// dropUploads never fails a start: an upload that is left expires.
func (s *Service) dropUploads(ctx context.Context, used []*ledger.Upload) {
	for _, u := range used {
		if err := s.Ledger.DropUpload(context.WithoutCancel(ctx), u); err != nil {
			slog.WarnContext(ctx, "upload not dropped yet", "error", err)
		}
	}
}

// FileDownload is one of a run's files.
type FileDownload struct {
	Download
	Disposition string // for Content-Disposition
}

// File returns a run's file. Its name and bytes may be a model's, so it is
// never given a type that a browser would show or run.
func (s *Service) File(ctx context.Context, caller Caller, id, name string) (*FileDownload, error) {
	if _, err := s.head(ctx, caller, RoleRead, id); err != nil {
		return nil, err
	}
	files, err := s.Ledger.Files(ctx, id)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(files, func(f run.Artifact) bool { return f.Field == name })
	if i < 0 {
		return nil, notFound("run %s has no file %.255q: `cordon show %[1]s` lists its files", id, name)
	}
	download := Download{MediaType: "application/octet-stream", Size: files[i].Size, Write: s.copier(ctx, files[i].Value)}
	return &FileDownload{download, fileDisposition(name)}, nil
}

// fileDisposition suggests a name that is no path, no hidden file, and reads as it is.
func fileDisposition(name string) string {
	name = strings.Map(func(r rune) rune {
		if text.Hidden(r) || strings.ContainsRune(`/\:"%`, r) {
			return '_'
		}
		return r
	}, name)
	if strings.HasPrefix(name, ".") {
		name = "_" + name
	}
	return mime.FormatMediaType("attachment", map[string]string{"filename": name})
}
