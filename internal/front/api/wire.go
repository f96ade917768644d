package api

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/base/budget"
	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/core/schema"
	"github.com/cordon/cordon/internal/front/service"
)

// maxBody has room for an agent and a prompt of 1 MB each, escaped as JSON.
const maxBody = 5 << 20

// Problem is the body of an error, as RFC 9457 has it.
type Problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Code   string `json:"code"`
	Detail string `json:"detail"`
}

const problemType = "application/problem+json"

// file is a reply that is sent as it is.
type file struct {
	mediaType string
	data      []byte
}

func badRequest(format string, args ...any) error {
	return &service.Error{Status: http.StatusBadRequest, Code: "invalid", Message: fmt.Sprintf(format, args...)}
}

// body is called only for a caller whose key and role have been checked.
func (r request) body() (data []byte, err error) {
	if r.ContentLength <= maxBody {
		data, err = budget.ReadAll(r.Context(), r.Body, maxBody)
	}
	if r.ContentLength > maxBody || errors.Is(err, budget.ErrTooLarge) {
		return nil, &service.Error{Status: http.StatusRequestEntityTooLarge, Code: "too_large", Message: "the body is over the limit of 5 MB: an agent, and a prompt with its input, may have 1 MB each, and files 2 MB in all; send larger ones through POST /v1/uploads"}
	} else if err != nil {
		return nil, badRequest("the body could not be read: %v", err)
	}
	return data, nil
}

// decode reads a JSON body, and refuses a member that would be ignored.
func decode(data []byte, into any) (err error) {
	if data, err = text.Decode(data); err == nil {
		err = schema.CheckJSON(data)
	}
	if err != nil {
		return badRequest("the body must be a JSON object: %v", err)
	}
	// Go would take DRY_RUN for dry_run, and let it overrule the other.
	var members map[string]json.RawMessage
	_ = json.Unmarshal(data, &members)
	for name := range members {
		if strings.ContainsFunc(name, func(r rune) bool { return r != '_' && (r < 'a' || r > 'z') && (r < '0' || r > '9') }) {
			return badRequest("the body has an unknown field %.80q: GET /openapi.json lists the fields, which are in lower case", name)
		}
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		field := wrong.Field[strings.LastIndex(wrong.Field, ".")+1:]
		if field == "" {
			field = "the body"
		}
		return badRequest("%s cannot be a JSON %s: GET /openapi.json gives its type", field, wrong.Value)
	} else if _, ok := errors.AsType[base64.CorruptInputError](err); ok {
		return badRequest("a file's data is not base64 (%v): use the standard alphabet, with padding", err)
	} else if err != nil {
		return badRequest("the body has an %.200s: GET /openapi.json lists the fields", strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

func checkQuery(r *http.Request, known []string) error {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return badRequest("the query cannot be read: %v", err)
	}
	for name := range query {
		if !slices.Contains(known, name) {
			return badRequest("this route has no query parameter %.80q: it takes %v", name, known)
		}
	}
	return nil
}

// number reads a query parameter that is 0 if absent.
func (r request) number(name string) (int, error) {
	value := r.URL.Query().Get(name)
	if value == "" {
		return 0, nil
	}
	n, err := strconv.ParseUint(value, 10, 31)
	if err != nil {
		return 0, badRequest("%s is %.80q: it must be a whole number", name, value)
	}
	return int(n), nil
}

func reply(w http.ResponseWriter, status int, value any) {
	if value == nil {
		w.WriteHeader(status)
		return
	}
	body, ok := value.(file)
	if !ok {
		body = file{"application/json", append(run.JSON(value), '\n')}
	}
	if record, ok := value.(*run.Record); ok && status == http.StatusAccepted {
		w.Header().Set("Location", "/v1/runs/"+record.ID)
	}
	describe(w, body.mediaType)
	w.WriteHeader(status)
	_, _ = w.Write(body.data)
}

func describe(w http.ResponseWriter, mediaType string) {
	w.Header().Set("Content-Type", mediaType)
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
}

func problem(w http.ResponseWriter, r *http.Request, err error) {
	refusal, ok := errors.AsType[*service.Error](err)
	if !ok {
		// A caller that stops waiting for a held reply is no fault of the stack's.
		if !errors.Is(r.Context().Err(), context.Canceled) {
			slog.ErrorContext(r.Context(), "request failed", "route", r.Pattern, "run", r.PathValue("id"), "error", err)
		}
		refusal = &service.Error{Status: http.StatusInternalServerError, Code: "internal", Message: "the stack failed, and its log says why"}
		// Only a caller with a key reaches a route, and is told the cause.
		if _, unchecked := errors.AsType[keyCheckError](err); !unchecked {
			refusal.Message = err.Error()
		}
	}
	if refusal.Status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	body := Problem{http.StatusText(refusal.Status), refusal.Status, refusal.Code, refusal.Message}
	reply(w, refusal.Status, file{problemType, append(run.JSON(body), '\n')})
}

// keyCheckError is a failure before the caller was known.
type keyCheckError struct{ error }

func (e keyCheckError) Unwrap() error { return e.error }
