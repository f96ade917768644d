package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/client"
	"github.com/cordon/cordon/internal/tool"
)

// fileStart is enough of a file to tell what it is, and leaves the request on the screen.
const fileStart = 500

// partsOf describes a multipart body. Given all of it, it leaves the fields whole.
func partsOf(req *run.RequestRecord) (shown []run.PartRecord) {
	body, err := req.WholeBody()
	if err != nil {
		return req.Parts
	}
	parts, _ := tool.ParseMultipart(req.Headers["Content-Type"], body) // any other body has none
	for _, p := range parts {
		limit := len(p.Data)
		if p.Filename != "" {
			limit = fileStart
		}
		shown = append(shown, run.ShowPart(p, limit))
	}
	return shown
}

// printParts puts only a part's own bytes behind the margin, so that none can pass for another part.
func printParts(s *screen, runID, callID string, parts []run.PartRecord) {
	for i, p := range parts {
		about := count(p.Size, "byte")
		if p.ContentType != "" {
			about += ", " + p.ContentType
		}
		if p.Filename == "" {
			s.print("    Part %s, %s: %s\n", i+1, bold(`"`+p.Name+`"`), about)
		} else {
			s.print("    Part %s, %s: the file %s, %s\n    %s\n", i+1, bold(`"`+p.Name+`"`), bold(`"`+p.Filename+`"`), about, faint("SHA-256 "+p.SHA256))
		}
		s.block(requestMargin, p.Start)
		if p.Binary {
			s.print("    It is not text, so its bytes are in hexadecimal.\n")
		}
		if p.Cut() {
			s.print("    %s To save it: cordon show %s %s --part %s -o FILE\n", yellow("Not shown: "+count(p.Size-p.Shown, "more byte")+"."), runID, callID, i+1)
		}
	}
}

// savePart writes a request's body, or one part of it, to a new file or else to stdout.
func (a *app) savePart(ctx context.Context, api *client.Client, runID, callID, which, path string) error {
	if path == "" && a.out.terminal {
		return badUsage("these bytes could command the terminal: add -o FILE, or use a pipe")
	}
	req, err := api.CallRequest(ctx, runID, callID)
	if err != nil {
		return err
	}
	data, err := req.WholeBody()
	if err != nil {
		return err
	}
	if which != "body" {
		parts, _ := tool.ParseMultipart(req.Headers["Content-Type"], data) // any other body has none
		n, _ := strconv.Atoi(which)
		if n < 1 || n > len(parts) {
			return badUsage("the request has %s, and no part %.20q: give a part's number, or --part body for the whole body", count(len(parts), "part"), which)
		}
		data = parts[n-1].Data
	}
	if path == "" {
		_, err := a.out.Write(data)
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("%w: give -o a new file, in a folder that you can write to", err)
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}
