package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/front/service"
)

// uploadTimeout lets the largest file through at half a megabit a second.
const uploadTimeout = 10 * time.Minute

// File returns the bytes of one of a run's files.
func (c *Client) File(ctx context.Context, id, name string) ([]byte, error) {
	return c.fetch(ctx, get(route("runs", id, "files", name)))
}

// uploadLarge returns files with an upload in place of each that a start has no room for.
func (c *Client) uploadLarge(ctx context.Context, files []service.NewFile) ([]service.NewFile, error) {
	files, room := slices.Clone(files), service.MaxDataBytes
	for i, f := range files {
		if len(f.Data) <= room {
			room -= len(f.Data)
			continue
		}
		id, err := c.upload(ctx, f)
		if err != nil {
			return nil, fmt.Errorf("upload %q: %w", f.Name, err)
		}
		files[i] = service.NewFile{Name: f.Name, Upload: id}
	}
	return files, nil
}

func (c *Client) upload(ctx context.Context, f service.NewFile) (string, error) {
	body := service.NewUpload{Size: len(f.Data), SHA256: f.Digest()}
	u, err := call[service.Upload](ctx, c, request{method: http.MethodPost, path: route("uploads"), body: body, repeatable: true})
	if refusal, ok := errors.AsType[*service.Error](err); ok && refusal.Status == http.StatusNotFound {
		return "", errors.New("this server takes no files: upgrade it")
	} else if err != nil {
		return "", err
	}
	patient := &Client{base: c.base, key: c.key, backoff: c.backoff, http: new(*c.http)}
	patient.http.Timeout = uploadTimeout
	if u.NeedsKey { // the key goes only to the address that it was given for, whatever the reply names
		_, err = patient.send(ctx, request{method: http.MethodPut, path: route("uploads", u.ID), raw: f.Data, repeatable: true})
		return u.ID, err
	}
	return u.ID, patient.putToLink(ctx, u, f.Data)
}

func (c *Client) putToLink(ctx context.Context, u *service.Upload, data []byte) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPut, u.URL, bytes.NewReader(data))
	if err != nil || !c.mayFollow(u.URL) {
		return fmt.Errorf("%s gave an address for the file that is not https: check its storage settings", c.base)
	}
	for name, value := range u.Headers {
		req.Header.Set(name, value)
	}
	got, err := c.do(req)
	if err == nil && got.status != http.StatusOK {
		err = fmt.Errorf("HTTP %d", got.status)
	}
	if err != nil {
		return fmt.Errorf("send it to %s: %w: check that this machine can reach it, and try again", req.URL.Host, err)
	}
	return nil
}

// mayFollow refuses a link that is less private than the API itself.
func (c *Client) mayFollow(link string) bool {
	return strings.HasPrefix(link, "https://") || strings.HasPrefix(link, "http://") && strings.HasPrefix(c.base, "http://")
}
