// Package console serves the approval page and the console: HTML that is
// rendered on the server, and works without its one small script.
//
// It keeps no state and checks no rights of its own. Each page asks package
// service as the holder of an API key or of an approval link.
package console

import (
	"net/http"

	"github.com/cordon/cordon/internal/front/service"
)

const (
	// maxFormBytes holds the largest prompt, with every byte percent-encoded, or else as it is and with files.
	maxFormBytes = max(3*service.MaxPrompt, service.MaxPrompt+service.MaxDataBytes+service.MaxFiles<<10) + 4<<10

	// maxOpenFormBytes is for a form that anyone can send: a key and a reason.
	maxOpenFormBytes = 32 << 10
)

type console struct {
	service *service.Service
	baseURL func(*http.Request) string
}

// visit is one request, and who made it. Behind a link, nobody is signed in.
type visit struct {
	*http.Request
	w      http.ResponseWriter
	caller service.Caller
}

// handler writes an answer, or returns an error to be shown as a page.
type handler func(*visit) error

// New returns the handler of /approve/… and /console/…. baseURL says where the
// stack is reached, as it does for the API.
func New(svc *service.Service, baseURL func(*http.Request) string) http.Handler {
	c := &console{service: svc, baseURL: baseURL}
	mux := http.NewServeMux()
	for pattern, h := range map[string]handler{
		"GET /approve/{id}/{token}":  c.showLink,
		"POST /approve/{id}/{token}": withForm(maxOpenFormBytes, c.decideByLink),

		"GET /console/sign-in":   c.showSignIn,
		"POST /console/sign-in":  withForm(maxOpenFormBytes, c.signIn),
		"POST /console/sign-out": withForm(maxOpenFormBytes, c.signOut),

		"GET /{$}":                        func(v *visit) error { return v.redirect("/console") },
		"GET /console/{$}":                func(v *visit) error { return v.redirect("/console") },
		"GET /console":                    c.signedIn(c.home),
		"GET /console/approvals":          c.signedIn(c.inbox),
		"GET /console/approvals/{id}":     c.signedIn(c.showApproval),
		"POST /console/approvals/{id}":    c.signedIn(c.decide),
		"GET /console/new":                c.signedIn(c.showStart),
		"POST /console/new":               c.signedIn(c.start),
		"GET /console/runs":               c.signedIn(c.runs),
		"GET /console/runs/{id}":          c.signedIn(c.showRun),
		"GET /console/runs/{id}/calls":    c.signedIn(c.showCalls),
		"POST /console/runs/{id}/cancel":  c.signedIn(c.cancel),
		"GET /console/runs/{id}/apply":    c.signedIn(c.showPlan),
		"POST /console/runs/{id}/apply":   c.signedIn(c.apply),
		"GET " + callPath + "/request":    c.signedIn(c.wholeRequest),
		"GET " + callPath + "/arguments":  c.signedIn(c.wholeArguments),
		"GET " + callPath + "/result":     c.signedIn(c.wholeResult),
		"GET " + callPath + "/images/{n}": c.signedIn(c.image),

		"GET /console/runs/{id}/files/{name...}": c.signedIn(c.download),

		"/": func(*visit) error {
			return refusal(http.StatusNotFound, "There is no such page. If this was an approval link, check that all of it was copied.")
		},
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { c.serve(&visit{Request: r, w: w}, h) })
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		setHeaders(w.Header(), r)
		mux.ServeHTTP(w, r)
	})
}

const callPath = "/console/runs/{id}/calls/{call}"

func (c *console) serve(v *visit, h handler) {
	if v.Method == http.MethodPost && !c.fromOwnPage(v.Request) {
		c.showError(v, refusal(http.StatusForbidden, "This form was sent by another site, so nothing was done. Open the page itself and try again."))
	} else if err := h(v); err != nil {
		c.showError(v, err)
	}
}

func refusal(status int, message string) error {
	return &service.Error{Status: status, Message: message}
}
