package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/client"
	"github.com/cordon/cordon/internal/front/service"
)

// readFiles returns the files that --file names, byte for byte.
func readFiles(ctx context.Context, paths []string) (files []service.NewFile, _ error) {
	for _, path := range paths {
		if path == "" || path == "-" {
			return nil, badUsage("--file takes a path, whose last part names the file: save what stdin has in a file first")
		}
		data, err := interruptible(ctx, func() ([]byte, error) { return readBytes(path) })
		if err != nil {
			return nil, err
		}
		files = append(files, service.NewFile{Name: filepath.Base(path), Data: data})
		if err := service.CheckFiles(files); err != nil {
			return nil, err
		}
	}
	return files, nil
}

func readBytes(path string) ([]byte, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, badUsage("%s: no such file: check the path", path)
	} else if err != nil {
		return nil, badFile(err)
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return nil, badUsage("%s is a folder: give --file once for each file in it", path)
	}
	data, err := io.ReadAll(io.LimitReader(file, service.MaxFileBytes+1))
	if err != nil {
		return nil, badFile(err)
	}
	if len(data) > service.MaxFileBytes {
		return nil, badUsage("%s is larger than the limit of %d MB: split it", path, service.MaxFileBytes>>20)
	}
	return data, nil
}

// downloaded is what download prints under --json: the file, or where it was put.
type downloaded struct {
	run.FileRecord
	Path string `json:"path,omitempty"`
	Data []byte `json:"data,omitzero"`
}

func (a *app) downloadCommand() *cobra.Command {
	var path string
	cmd := a.command("download RUN NAME", `Write one of a run's files to stdout, or to a path.

A pipe or a file gets the exact bytes. A terminal gets only text, with control characters spelt out.
With --json and no -o, the bytes are in "data", in base64.`,
		a.connected(func(ctx context.Context, api *client.Client, args []string) error {
			file, err := fetchFile(ctx, api, args[0], args[1])
			switch {
			case err != nil:
				return err
			case path != "" && path != "-":
				if err := os.WriteFile(path, file.Data, 0o666); err != nil {
					return badUsage("%v: give -o the path of a file that you can write", err)
				}
				file.Path, file.Data = path, nil
				return a.result(file, func() { a.stderr.print("Wrote %s to %s.\n", count(file.Size, "byte"), path) })
			case a.json:
				a.printJSON(file)
			case !a.out.terminal:
				a.out.put(string(file.Data), false)
			default:
				words, err := text.Decode(file.Data)
				if err != nil {
					return badUsage("%q is not text that a terminal can show: add -o PATH, or redirect stdout", file.Name)
				}
				a.out.prose(string(words))
			}
			return nil
		}))
	cmd.Example = "  cordon download run_… report.csv -o report.csv"
	cmd.Flags().VarP(fileFlag{&path}, "output", "o", "write to this path, replacing what is there")
	return cmd
}

func fetchFile(ctx context.Context, api *client.Client, id, name string) (file downloaded, _ error) {
	r, err := api.Run(ctx, id)
	if err != nil {
		return file, err
	}
	i := slices.IndexFunc(r.Files, func(f run.FileRecord) bool { return f.Name == name })
	if i < 0 {
		return file, badUsage("run %s has no file %.255q: `cordon show %[1]s` lists its files", r.ID, name)
	}
	file.FileRecord = r.Files[i]
	if file.Data, err = api.File(ctx, id, name); err == nil && run.Digest(file.Data) != file.SHA256 {
		err = fmt.Errorf("%q does not match its digest, so it was saved again meanwhile or changed on the way: try again", name)
	}
	return file, err
}

// printFiles never puts a name into the command that it suggests, since a shell would act on it.
func printFiles(s *screen, r *run.Record) {
	if len(r.Files) == 0 {
		return
	}
	var rows [][]any
	for _, f := range r.Files {
		rows = append(rows, []any{f.Name, faint(count(f.Size, "byte")), faint(f.MediaType)})
	}
	s.print("\nFiles  %s\n", faint("cordon download "+r.ID+" NAME -o PATH"))
	s.table("  ", nil, rows)
}
