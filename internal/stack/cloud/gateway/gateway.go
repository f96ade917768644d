// Package gateway serves an http.Handler behind an API Gateway HTTP API.
//
// It passes each header on whole and logs nothing, since a path may hold the
// token of an approval link.
package gateway

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-lambda-go/events"
)

const (
	// maxBodyBytes is what fits, as base64 and with headers, in Lambda's 6 MB reply.
	maxBodyBytes = 4400 << 10

	linkTime = time.Minute
)

// filePath ends in a file's name, which is encoded again, or a router would take its // or /../ for a path's.
var filePath = regexp.MustCompile(`^(/\w+/runs/\w+/files/)(.+)$`)

// Downloads holds the bodies that are too large for Lambda to return.
type Downloads interface {
	PutBlob(ctx context.Context, name string, data []byte) error
	Link(ctx context.Context, name, mediaType, disposition string, valid time.Duration) (string, error)
}

// Gateway turns events of payload format 2.0 into calls of Handler.
type Gateway struct {
	Handler   http.Handler
	Downloads Downloads
}

// Serve answers one event. A body past Lambda's limit is left in Downloads, and
// the client is redirected to it.
func (g Gateway) Serve(ctx context.Context, event events.APIGatewayV2HTTPRequest) (events.APIGatewayV2HTTPResponse, error) {
	reply := &recorder{header: http.Header{}}
	if request, ok := newRequest(ctx, event); ok {
		g.Handler.ServeHTTP(reply, request)
	} else {
		reply.problem(http.StatusBadRequest, "The request's URL or body is not validly encoded.")
	}
	if event.RequestContext.HTTP.Method == http.MethodHead {
		reply.body.Reset()
	}
	if reply.body.Len() > maxBodyBytes {
		return g.redirect(ctx, reply)
	}
	return reply.response(), nil
}

func newRequest(ctx context.Context, event events.APIGatewayV2HTTPRequest) (*http.Request, bool) {
	body := []byte(event.Body)
	if event.IsBase64Encoded {
		var err error
		if body, err = base64.StdEncoding.DecodeString(event.Body); err != nil {
			return nil, false
		}
	}
	// Despite its name, an HTTP API's RawPath has been percent-decoded.
	decoded := &url.URL{Path: "/" + strings.TrimPrefix(event.RawPath, "/"), RawQuery: event.RawQueryString}
	if match := filePath.FindStringSubmatch(decoded.Path); match != nil {
		decoded.RawPath = match[1] + url.PathEscape(match[2])
	}
	target := decoded.RequestURI()
	// The host is API Gateway's word, not the client's Host header: approval
	// links are built from it.
	address := "https://" + event.RequestContext.DomainName + target
	request, err := http.NewRequestWithContext(ctx, event.RequestContext.HTTP.Method, address, bytes.NewReader(body))
	if err != nil {
		return nil, false
	}
	request.RequestURI = target
	request.RemoteAddr = net.JoinHostPort(event.RequestContext.HTTP.SourceIP, "0")
	for name, value := range event.Headers {
		request.Header.Set(name, value)
	}
	request.Header.Del("Host")
	if len(event.Cookies) > 0 {
		request.Header.Set("Cookie", strings.Join(event.Cookies, "; "))
	}
	return request, true
}

func (g Gateway) redirect(ctx context.Context, large *recorder) (events.APIGatewayV2HTTPResponse, error) {
	reply := &recorder{header: http.Header{"Cache-Control": {"no-store"}}}
	if large.status != http.StatusOK {
		reply.problem(http.StatusBadGateway, fmt.Sprintf(
			"The request ended with status %d, but its reply has %d bytes and the limit is %d. Read the result with a GET.",
			large.status, large.body.Len(), maxBodyBytes))
		return reply.response(), nil
	}
	name := "downloads/" + rand.Text()
	if err := g.Downloads.PutBlob(ctx, name, large.body.Bytes()); err != nil {
		return events.APIGatewayV2HTTPResponse{}, err
	}
	mediaType, disposition := cmp.Or(large.header.Get("Content-Type"), "application/octet-stream"), cmp.Or(large.header.Get("Content-Disposition"), "attachment")
	link, err := g.Downloads.Link(ctx, name, mediaType, disposition, linkTime)
	if err != nil {
		return events.APIGatewayV2HTTPResponse{}, err
	}
	reply.header.Set("Location", link)
	reply.WriteHeader(http.StatusSeeOther)
	return reply.response(), nil
}

// recorder is an http.ResponseWriter that keeps the reply in memory.
type recorder struct {
	status int
	header http.Header
	body   bytes.Buffer
}

func (r *recorder) Header() http.Header { return r.header }

func (r *recorder) WriteHeader(status int) { r.status = cmp.Or(r.status, status) }

func (r *recorder) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	return r.body.Write(p)
}

func (r *recorder) problem(status int, detail string) {
	r.header.Set("Content-Type", "application/problem+json")
	r.WriteHeader(status)
	_ = json.NewEncoder(r).Encode(map[string]any{"title": http.StatusText(status), "status": status, "detail": detail}) // cannot fail
}

func (r *recorder) response() events.APIGatewayV2HTTPResponse {
	out := events.APIGatewayV2HTTPResponse{
		StatusCode:      cmp.Or(r.status, http.StatusOK),
		Headers:         map[string]string{},
		Cookies:         r.header.Values("Set-Cookie"),
		Body:            base64.StdEncoding.EncodeToString(r.body.Bytes()),
		IsBase64Encoded: r.body.Len() > 0,
	}
	for name, values := range r.header {
		if name != "Set-Cookie" {
			out.Headers[name] = strings.Join(values, ", ")
		}
	}
	return out
}
