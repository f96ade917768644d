package chromium

import (
	"context"
	"fmt"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/fetch"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
)

// maxHops lets each of a call's steps lead to a page and a redirect. Every hop is on the record.
const maxHops = 64

// holdDocuments makes Chromium wait for onDocument before it requests a page.
// The proxy cannot tell which of its requests are the top frame's.
func holdDocuments(session context.Context) error {
	_, err := chromedp.Call(session, fetch.Enable, fetch.EnableParams{Patterns: []*fetch.RequestPattern{{ResourceType: network.ResourceTypeDocument}}})
	return err
}

// onDocument lets a held request go, or ends it. The caller holds t.mu.
func (t *tab) onDocument(session context.Context, e *fetch.EventRequestPaused, top cdp.FrameID) {
	if e.FrameID == top && t.current.turnedBack == nil {
		t.current.turnedBack = t.navigate(e.Request.URL)
	}
	if e.FrameID == top && t.current.turnedBack != nil {
		abort := fetch.FailRequestParams{RequestID: e.RequestID, ErrorReason: network.ErrorReasonAborted}
		go func() { _, _ = chromedp.Call(session, fetch.FailRequest, abort) }()
		return
	}
	go func() {
		_, _ = chromedp.Call(session, fetch.ContinueRequest, fetch.ContinueRequestParams{RequestID: e.RequestID})
	}()
}

// navigate records that the top frame goes to a URL, or says why it may not.
func (t *tab) navigate(url string) *trouble {
	s := &t.current
	switch {
	case s.opened == "":
		s.opened = url
	case t.visit.Pinned && url != s.opened && !t.proxy.activity().acting:
		return &trouble{impossible, "the page's redirect was not followed: if you need it, call " + url}
	case len(s.hops) == maxHops:
		return &trouble{impossible, fmt.Sprintf("the call went through more than %d pages, which is the limit: split it", maxHops)}
	default:
		s.hops = append(s.hops, url)
	}
	return nil
}

// forgetUnsent takes the last hop off the record if the proxy never sent it.
func (s *tabState) forgetUnsent() {
	if s.trouble != nil && s.trouble.kind != lost && len(s.hops) > 0 {
		s.hops = s.hops[:len(s.hops)-1]
	}
}
