package service

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/store"
)

func (s *Service) call(ctx context.Context, caller Caller, id, callID string) (*run.Call, error) {
	if _, err := s.head(ctx, caller, RoleRead, id); err != nil {
		return nil, err
	}
	if _, _, ok := run.ParseCallID(callID); ok {
		if c, err := s.Ledger.Call(ctx, id, callID); !errors.Is(err, store.ErrNotFound) {
			return c, err
		}
	}
	return nil, notFound("run %s has no call %.80q: `cordon show %[1]s` lists its calls", id, callID)
}

// CallRequest returns a call's whole prepared request.
func (s *Service) CallRequest(ctx context.Context, caller Caller, id, callID string) (*run.RequestRecord, error) {
	c, err := s.call(ctx, caller, id, callID)
	if err != nil {
		return nil, err
	}
	return s.wholeRequest(ctx, c)
}

func (s *Service) wholeRequest(ctx context.Context, c *run.Call) (*run.RequestRecord, error) {
	if c.Request.IsZero() {
		return nil, notFound("call %s has no request: it was code, or it ended before one was prepared", c.ID)
	}
	req, err := s.Ledger.Request(ctx, &c.Prepared)
	return run.ShowRequest(req, true), err
}

// Download is a stored value that may be too large to hold in memory.
type Download struct {
	MediaType string
	Size      int // of what is stored, before it is encoded
	Write     func(io.Writer) error
}

func (s *Service) copier(ctx context.Context, v run.Value) func(io.Writer) error {
	return func(w io.Writer) error { return s.Ledger.Copy(ctx, w, v) }
}

// CallArguments returns a call's whole arguments, as JSON.
func (s *Service) CallArguments(ctx context.Context, caller Caller, id, callID string) (json.RawMessage, error) {
	c, err := s.call(ctx, caller, id, callID)
	if err != nil {
		return nil, err
	}
	data, err := s.Ledger.Load(ctx, c.Arguments)
	return run.Whole(data, run.ArgumentsForm(data)), err
}

// CallResult returns a call's whole result, as JSON.
func (s *Service) CallResult(ctx context.Context, caller Caller, id, callID string) (*Download, error) {
	c, err := s.call(ctx, caller, id, callID)
	if err != nil {
		return nil, err
	}
	if c.Result.Envelope.IsZero() {
		return nil, notFound("call %s has no result: its status is %s", c.ID, c.Status)
	}
	envelope, err := s.Ledger.Load(ctx, c.Result.Envelope)
	if err != nil {
		return nil, err
	}
	d, members := &Download{MediaType: "application/json", Size: len(envelope)}, c.Result.Members()
	for _, a := range members {
		d.Size += a.Size
	}
	d.Write = func(w io.Writer) error {
		before := bytes.TrimSuffix(bytes.TrimSpace(envelope), []byte("}"))
		comma := len(bytes.TrimSpace(before)) > len("{")
		for _, a := range members {
			if comma {
				before = append(slices.Clip(before), ',')
			}
			_, err := fmt.Fprintf(w, "%s%s:", before, run.JSON(a.Field))
			if err = cmp.Or(err, run.WriteWhole(w, a.Form, s.copier(ctx, a.Value))); err != nil {
				return err
			}
			before, comma = nil, true
		}
		_, err := fmt.Fprintf(w, "%s}\n", before)
		return err
	}
	return d, nil
}

// CallAttachment returns a call's attachment, counting from 1. Its type is a
// tool's word, so it is passed on only for images that cannot hold a script.
func (s *Service) CallAttachment(ctx context.Context, caller Caller, id, callID string, n int) (*Download, error) {
	c, err := s.call(ctx, caller, id, callID)
	if err != nil {
		return nil, err
	}
	if n < 1 || n > len(c.Result.Attachments) {
		return nil, notFound("call %s has no attachment %d: it has %d", c.ID, n, len(c.Result.Attachments))
	}
	a := c.Result.Attachments[n-1]
	if !slices.Contains(ImageTypes, a.MediaType) {
		a.MediaType = "application/octet-stream"
	}
	return &Download{a.MediaType, a.Size, s.copier(ctx, a.Value)}, nil
}

// ImageTypes are the attachments that are served as what they say that they are.
var ImageTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}
