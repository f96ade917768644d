package browser

import (
	"context"
	"encoding/json"
	"time"

	"github.com/cordon/cordon/internal/tool"
)

// VisitFunc makes one visit, at most once. An error says that the visit's end
// was not seen; any other trouble is the report's Problem.
type VisitFunc func(ctx context.Context, visit Visit) (Report, error)

// Visit is one call, ready for a browser that may be in another process. It
// holds secrets and cookies, so it is never stored or logged.
type Visit struct {
	URL      string           `json:"url"`
	Steps    []Step           `json:"steps,omitempty"`
	Hosts    []string         `json:"hosts"`
	Secrets  map[string]Bound `json:"secrets,omitempty"` // those that the steps type
	Cookies  json.RawMessage  `json:"cookies,omitempty"`
	Deadline time.Time        `json:"deadline"`

	// Pinned keeps the top frame at URL until a step acts on the page.
	Pinned bool `json:"pinned,omitempty"`
}

// Bound is a secret and the one host whose pages may be given it.
type Bound struct {
	Value string `json:"value"`
	Host  string `json:"host"`
}

// Report is what a visit saw.
type Report struct {
	// Problem says why the visit stopped early. Refused says that a guard stopped it.
	Problem string `json:"problem,omitempty"`
	Refused bool   `json:"refused,omitempty"`

	// Interrupted says that the steps began, and that the browser, or a page
	// that they asked for, then stopped answering.
	Interrupted bool `json:"interrupted,omitempty"`

	Page       *Page          `json:"page,omitempty"`
	Screenshot *tool.Artifact `json:"screenshot,omitempty"`
	Traffic

	// Redirects are the URLs that the top frame requested after the first.
	Redirects []string `json:"redirects,omitempty"`

	// Cookies is for the next Visit. It is empty if they could not be read.
	Cookies json.RawMessage `json:"cookies,omitempty"`
}

// Traffic is what the page sent, and what it was not allowed to.
type Traffic struct {
	// Sent lists the first requests other than GET. Writes counts those made
	// since the first step began, WebSockets in use included.
	Sent   []Exchange `json:"sent,omitempty"`
	Writes int        `json:"writes,omitempty"`

	// Unanswered names a request other than GET that left and got no answer.
	Unanswered string `json:"unanswered,omitempty"`

	Blocked   []Exchange `json:"blocked,omitempty"`
	Addresses []string   `json:"addresses,omitempty"`
}

// Exchange is one of the page's own requests.
type Exchange struct {
	Method string `json:"method"`
	URL    string `json:"url"` // without its query
	Status int    `json:"status,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// Page is a page as the model reads it.
type Page struct {
	Status  int      `json:"status"`
	URL     string   `json:"url"`
	Title   string   `json:"title"`
	Text    string   `json:"text,omitempty"`
	Fields  []Field  `json:"fields"`
	Links   []Link   `json:"links"`
	Dialogs []string `json:"dialogs,omitempty"`
	Notes   []string `json:"notes,omitempty"`
}

// Field is a form field or a button.
type Field struct {
	Selector string   `json:"selector"`
	Type     string   `json:"type"`
	Name     string   `json:"name,omitempty"`
	Label    string   `json:"label,omitempty"`
	Value    string   `json:"value,omitempty"`
	Options  []string `json:"options,omitempty"`
	Checked  bool     `json:"checked,omitempty"`
	Required bool     `json:"required,omitempty"`
	Disabled bool     `json:"disabled,omitempty"`
	Error    string   `json:"error,omitempty"`
}

// Link is a link to an HTTP or HTTPS address.
type Link struct {
	Text string `json:"text"`
	URL  string `json:"url"`
}
