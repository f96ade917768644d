package wire

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/provider"
)

const (
	maxQuoteBytes = 500
	maxRetryAfter = time.Hour
)

func unavailable(format string, args ...any) *provider.Error {
	return &provider.Error{Kind: provider.Unavailable, Message: fmt.Sprintf(format, args...)}
}

func rejected(format string, args ...any) *provider.Error {
	return &provider.Error{Kind: provider.Rejected, Message: fmt.Sprintf(format, args...)}
}

// Unreadable is the error for a successful response that holds no reply.
func Unreadable(body []byte) error {
	return unavailable("the model's endpoint answered with something other than a reply: %s", quote(body))
}

// Unencodable is the error for a request that cannot be written.
func Unencodable(err error) error {
	return rejected("the request to the model cannot be written: %v", err)
}

func (e Endpoint) statusError(response *http.Response, body []byte) *provider.Error {
	status := response.StatusCode
	failure := rejected("the model's endpoint answered HTTP %d: %s", status, quote(body))
	switch {
	case status == http.StatusTooManyRequests && bytes.Contains(body, []byte(`"insufficient_quota"`)):
		// The account is out of credit, and waiting will not help.
	case status == http.StatusTooManyRequests:
		failure.Kind = provider.RateLimited
		failure.Message = "the model's rate limit was reached (HTTP 429): " + quote(body)
		failure.RetryAfter = retryAfter(response.Header)
	case status >= 500, status == http.StatusRequestTimeout, status == http.StatusConflict, status == http.StatusFailedDependency:
		failure.Kind = provider.Unavailable
		failure.RetryAfter = retryAfter(response.Header)
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		failure.Message += " (" + e.credentialAdvice() + ")"
	case status == http.StatusNotFound:
		failure.Message += " (check model.name and model.base_url)"
	case status < 400:
		failure.Message += " (redirects are not followed: check model.base_url)"
	}
	return failure
}

func (e Endpoint) credentialAdvice() string {
	variable := provider.UsualKeyVariable(e.Model)
	switch {
	case e.Model.APIKey == "" && e.Model.Provider == agent.Bedrock:
		return "check the AWS credentials, such as AWS_PROFILE, and that they allow bedrock:InvokeModel on this model"
	case e.Model.APIKey == "" && variable != "":
		return "check " + variable
	default:
		return "check model.api_key"
	}
}

// unsentError is for when the AWS SDK gives up before sending, for want of credentials.
func (e Endpoint) unsentError(err error) *provider.Error {
	return rejected("no request was sent to the model: %s (%s)", text.Cut(text.Line(fmt.Sprint(err)), maxQuoteBytes), e.credentialAdvice())
}

func transportError(err error) *provider.Error {
	if failure, ok := errors.AsType[*provider.Error](err); ok {
		return failure
	}
	if refusal, ok := errors.AsType[*egress.Refusal](err); ok {
		return rejected("model.base_url: %s", refusal.Message)
	}
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err // a URL's path may be a secret
	}
	failure := unavailable("the request to the model failed: %s", text.Line(err.Error()))
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		failure.Kind = provider.Rejected
	}
	return failure
}

func retryAfter(header http.Header) time.Duration {
	seconds := 0.0
	if ms, err := strconv.ParseFloat(header.Get("Retry-After-Ms"), 64); err == nil {
		seconds = ms / 1000
	} else if s, err := strconv.ParseFloat(header.Get("Retry-After"), 64); err == nil {
		seconds = s
	} else if at, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		seconds = time.Until(at).Seconds()
	}
	if seconds > 0 {
		return time.Duration(min(seconds, maxRetryAfter.Seconds()) * float64(time.Second))
	}
	return 0
}

// quote returns the message of an error body, or else the body's start.
func quote(body []byte) string {
	outer := ParseObject(body)
	message := cmp.Or(outer.Object("error").String("message"), outer.String("error"), outer.String("message"), outer.String("Message"))
	message = strings.TrimSpace(cmp.Or(message, string(body)))
	return cmp.Or(text.Line(text.Cut(message, maxQuoteBytes)), "an empty body")
}
