package outbound

import (
	"bufio"
	"compress/gzip"
	"compress/zlib"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/base/budget"
	"github.com/cordon/cordon/internal/tool"
)

// maxShownHeaders bounds what a server can put before the model beside its body.
const maxShownHeaders = 8 << 10

// shownHeader matches the headers of paging and rate limits, in lower case.
var shownHeader = regexp.MustCompile(`^(content-type|content-range|link|location|retry-after)$` +
	`|rate-?limit|call-limit|(^|-)(pages?|paging|pagination|cursor|total|totalpages|continuation|has-more|next|offset)(-|$)`)

var errTooLarge = fmt.Errorf("it is over the limit of %d MB: ask for less, such as one page", tool.MaxResultBytes>>20)

// answered turns a response into an outcome.
func answered(ctx context.Context, req tool.Request, resp *http.Response, env tool.Env, show func(*url.URL) string) tool.Outcome {
	answer := strings.TrimSpace(fmt.Sprintf("the server answered %d %s", resp.StatusCode, http.StatusText(resp.StatusCode)))
	accepted := resp.StatusCode >= 200 && resp.StatusCode < 300
	mayChange := !Harmless(req, env)
	lost := mayChange && tool.GatewayLost(resp.StatusCode)

	var artifact tool.Artifact
	var note string
	body, err := readBody(ctx, resp)
	if err == nil {
		artifact, note, err = decodeBody(body, resp.Header.Get("Content-Type"), env.Secrets)
	}
	if err != nil {
		// With no Result, no success expression can overrule this.
		reason := answer + ", but its body was not read: " + describe(ctx, err)
		if lost || accepted && mayChange {
			return tool.Outcome{Status: tool.Unknown, Reason: reason}
		}
		return tool.Outcome{Status: tool.Failed, Reason: reason}
	}
	outcome := tool.Outcome{
		Status:        tool.Succeeded,
		Result:        EncodeJSON(map[string]any{"status": resp.StatusCode, "headers": shownResponseHeaders(resp.Header)}),
		Artifact:      &artifact,
		ArtifactField: "body",
	}
	if lost {
		outcome.Status, outcome.Reason = tool.Unknown, answer
	} else if !accepted {
		outcome.Status, outcome.Reason = tool.Failed, answer+hint(req, resp, show)
	}
	if note != "" {
		outcome.Reason = strings.TrimPrefix(outcome.Reason+"; "+note, "; ")
	}
	return outcome
}

func hint(req tool.Request, resp *http.Response, show func(*url.URL) string) string {
	location, err := resp.Location()
	switch {
	case resp.StatusCode == http.StatusNotFound:
		path, _, _ := strings.Cut(req.URL, "?")
		return " for " + path
	case req.Effect == tool.Read && resp.StatusCode < 400 && err == nil:
		// In full, since the model's own paths are appended to base_url.
		return ". The redirect was not followed: if you need it, call " + show(location)
	case req.Effect == tool.Read:
		return ""
	case resp.StatusCode < 400:
		return ". A write's redirect is not followed. The request may have taken effect: check with a read before you repeat it"
	default:
		return ""
	}
}

func shownResponseHeaders(header http.Header) map[string]string {
	shown := map[string]string{}
	room := maxShownHeaders
	for _, name := range slices.Sorted(maps.Keys(header)) {
		value := strings.Join(header[name], ", ")
		name = strings.ToLower(name)
		// A header is left out whole, since part of a secret would not be scrubbed.
		if size := len(name) + len(value); size <= room && shownHeader.MatchString(name) && !strings.Contains(name, "cookie") {
			shown[name] = value
			room -= size
		}
	}
	return shown
}

// readBody returns the decompressed body, and stops as soon as it is too large.
func readBody(ctx context.Context, resp *http.Response) ([]byte, error) {
	if resp.ContentLength > tool.MaxResultBytes && resp.Body != http.NoBody {
		return nil, errTooLarge
	}
	wire := bufio.NewReader(resp.Body)
	if _, err := wire.Peek(1); errors.Is(err, io.EOF) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var body io.Reader
	var err error
	// Go has undone gzip already, unless the entry sets Accept-Encoding or Range.
	switch encoding := strings.ToLower(strings.Join(resp.Header.Values("Content-Encoding"), ",")); encoding {
	case "", "identity", "none", "utf-8":
		body = wire
	case "gzip", "x-gzip":
		body, err = gzip.NewReader(wire)
	case "deflate":
		body, err = zlib.NewReader(wire)
	default:
		err = errors.New("its Content-Encoding is neither gzip nor deflate: remove Accept-Encoding from the tool's headers")
	}
	if err != nil {
		return nil, err
	}
	data, err := budget.ReadAll(ctx, body, tool.MaxResultBytes)
	if errors.Is(err, budget.ErrTooLarge) {
		return nil, errTooLarge
	}
	return data, err
}
