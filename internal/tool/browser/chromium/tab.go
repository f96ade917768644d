package chromium

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/fetch"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/tool/browser"
)

const (
	// A page has settled when its requests have been over for quietTime. One
	// that never rests is taken as it is after settleTime.
	quietTime  = 400 * time.Millisecond
	settleTime = 5 * time.Second

	pollInterval = 25 * time.Millisecond
	maxDialogs   = 10
)

// trouble is a reason to stop whose cause is known.
type trouble struct{ kind, message string }

func (t *trouble) Error() string { return t.message }

// impossible is the kind of trouble of a step or a page that cannot be done or shown.
const impossible = "impossible"

// tab is the one page of a visit.
type tab struct {
	proxy  *proxy
	visit  browser.Visit
	policy egress.Policy
	acted  bool

	mu      sync.Mutex
	current tabState
}

// tabState is what Chromium's events say of the top frame.
type tabState struct {
	request network.RequestID // of a document that has not answered yet
	loading bool
	status  int
	trouble *trouble // the document is the proxy's or Chromium's own error page
	dialogs []string

	opened     string   // the call's URL, as Chromium spells it
	hops       []string // the URLs that came after it
	turnedBack *trouble // why the frame may go no further
}

func (t *tab) state() tabState {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.current
	s.hops = slices.Clone(s.hops)
	return s
}

// watch keeps the tab's state, and answers its dialogs.
func (t *tab) watch(session context.Context) error {
	tree, err := chromedp.Call(session, page.GetFrameTree, cdp.Empty{})
	if err != nil {
		return err
	}
	top := tree.FrameTree.Frame.ID
	return chromedp.Listen(session, func(event any) {
		t.mu.Lock()
		defer t.mu.Unlock()
		s := &t.current
		switch e := event.(type) {
		case *page.EventFrameStartedLoading:
			s.loading = s.loading || e.FrameID == top
		case *page.EventFrameStoppedLoading:
			s.loading = s.loading && e.FrameID != top
		case *fetch.EventRequestPaused:
			t.onDocument(session, e, top)
		case *network.EventRequestWillBeSent:
			if e.FrameID == top && e.Type == network.ResourceTypeDocument {
				s.request = e.RequestID
			}
		case *network.EventResponseReceived:
			if e.RequestID == s.request {
				s.request, s.status, s.trouble = "", int(e.Response.Status), troubleOf(e.Response)
				s.forgetUnsent()
			}
		case *network.EventLoadingFailed:
			if e.RequestID == s.request {
				if s.request = ""; !e.Canceled {
					s.trouble = &trouble{lost, "the page did not load: " + e.ErrorText}
				}
			}
		case *page.EventJavascriptDialogOpening:
			if len(s.dialogs) < maxDialogs {
				s.dialogs = append(s.dialogs, e.Message)
			}
			// "Are you sure?" has been asked already, of whoever approved the steps.
			answer := page.HandleJavaScriptDialogParams{Accept: len(t.visit.Steps) > 0}
			go func() { _, _ = chromedp.Call(session, page.HandleJavaScriptDialog, answer) }()
		}
	})
}

func troubleOf(response *network.Response) *trouble {
	value, _ := response.Headers[troubleHeader].(string)
	kind, escaped, found := strings.Cut(value, " ")
	if !found {
		return nil
	}
	message, _ := url.QueryUnescape(escaped) // the proxy escaped it
	return &trouble{kind, message}
}

func (t *tab) open(ctx context.Context) error {
	result, err := chromedp.Call(ctx, page.Navigate, page.NavigateParams{URL: t.visit.URL})
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return errTime
	case err != nil:
		return fmt.Errorf("open the page: %w", err)
	case result.IsDownload:
		return &trouble{impossible, "the URL is a file to download, not a page: fetch it with an api_call tool"}
	}
	if err := t.settle(ctx); err != nil {
		return err
	}
	if t.state().status == 0 {
		return &trouble{impossible, "the page did not load: " + result.ErrorText}
	}
	return nil
}

// settle waits for the page to rest, and for as long as it takes for a
// document or a write to be answered.
func (t *tab) settle(ctx context.Context) error {
	start := time.Now()
	err := poll(ctx, func() (bool, error) {
		a, s, waited := t.proxy.activity(), t.state(), time.Since(start)
		if a.writing || s.request != "" {
			return false, nil
		}
		return waited > settleTime || !s.loading && min(a.quietFor, waited) > quietTime, nil
	})
	if err != nil {
		return err
	}
	return t.check()
}

// check says why no further step may be done.
func (t *tab) check() error {
	s := t.state()
	if stop := cmp.Or(s.turnedBack, s.trouble); stop != nil {
		return stop
	}
	if t.proxy.activity().lostWrite {
		return &trouble{lost, "a write got no answer"}
	}
	return nil
}

var errTime = errors.New("the call's time ran out before the page answered")

func poll(ctx context.Context, done func() (bool, error)) error {
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			if errors.Is(ctx.Err(), context.DeadlineExceeded) {
				return errTime
			}
			return errors.New("the browser stopped")
		case <-time.After(pollInterval):
		}
	}
}
