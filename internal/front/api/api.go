// Package api is the HTTP API: one handler, served by Lambda, by `cordon
// serve`, and inside the CLI.
package api

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/cordon/cordon/internal/base/budget"
	"github.com/cordon/cordon/internal/front/service"
)

// Config describes a handler.
type Config struct {
	Service *service.Service

	// BaseURL says where approval links point. It must not trust a header that
	// the caller chose, or a caller could have links sent to a host of theirs.
	BaseURL func(*http.Request) string

	// Pages, if set, serves every path that is not the API's.
	Pages http.Handler

	// Embedded takes a request without a key as the admin's. It is for a
	// handler that is called in process, and never for one on a socket.
	Embedded bool
}

// request is an authenticated request.
type request struct {
	*http.Request
	caller service.Caller
}

// handler answers with a value to encode as JSON, a file, a download, or nil for no content.
type handler func(*service.Service, request) (any, error)

// route is one operation. The OpenAPI document is made from the same entries.
type route struct {
	pattern, id, summary string

	role   string
	status int      // 200 unless set
	query  []string // the parameters that it takes

	// takes and gives are values of the types of its bodies.
	takes, gives any
	mayOmitBody  bool

	serve handler
}

// New returns the handler.
func New(config Config) http.Handler {
	v1 := http.NewServeMux()
	for _, route := range routes {
		v1.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) { config.serve(w, r, route) })
	}

	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, r *http.Request) {
		reply(w, http.StatusOK, map[string]string{"status": "ok"})
	})
	mux.HandleFunc("GET /openapi.json", func(w http.ResponseWriter, r *http.Request) {
		reply(w, http.StatusOK, document())
	})
	mux.HandleFunc("/v1/", func(w http.ResponseWriter, r *http.Request) {
		if _, pattern := v1.Handler(r); pattern != "" {
			v1.ServeHTTP(w, r)
		} else if _, err := config.authenticate(r); err != nil {
			problem(w, r, err)
		} else {
			problem(w, r, noRoute(w, r, v1))
		}
	})
	if config.Pages != nil {
		mux.Handle("/", config.Pages)
	}
	return mux
}

func (config Config) serve(w http.ResponseWriter, r *http.Request, route route) {
	caller, err := config.authenticate(r)
	if err == nil {
		err = cmp.Or(caller.Need(route.role), checkQuery(r, route.query))
	}
	var value any
	if err == nil {
		value, err = route.serve(config.Service, request{r, caller})
	}
	if file, ok := value.(*service.FileDownload); ok && err == nil {
		w.Header().Set("Content-Disposition", file.Disposition)
		value = &file.Download
	}
	if download, ok := value.(*service.Download); ok && err == nil {
		describe(w, download.MediaType)
		if err = budget.Stream(w, download.Write); err == nil {
			return
		}
		w.Header().Del("Content-Disposition") // or the error would be saved as the file
	}
	if err != nil {
		problem(w, r, err)
		return
	}
	reply(w, cmp.Or(route.status, http.StatusOK), value)
}

func (config Config) authenticate(r *http.Request) (caller service.Caller, err error) {
	header := r.Header.Get("Authorization")
	scheme, key, _ := strings.Cut(header, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		key = ""
	}
	if config.Embedded && header == "" {
		caller = service.Admin()
	} else if caller, err = config.Service.Authenticate(r.Context(), strings.TrimSpace(key)); err != nil {
		return caller, keyCheckError{err}
	}
	if config.BaseURL != nil {
		caller.BaseURL = strings.TrimSuffix(config.BaseURL(r), "/")
	}
	return caller, nil
}

func noRoute(w http.ResponseWriter, r *http.Request, mux *http.ServeMux) error {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
		other := *r
		other.Method = method
		if _, pattern := mux.Handler(&other); pattern != "" {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		return &service.Error{Status: http.StatusNotFound, Code: "not_found", Message: "there is no such route: GET /openapi.json lists them"}
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	return &service.Error{Status: http.StatusMethodNotAllowed, Code: "method_not_allowed", Message: "this route takes " + strings.Join(allowed, " or ")}
}
