package chromium

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/storage"
	"github.com/chromedp/chromedp"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/browser"
)

const (
	screenWidth, screenHeight = 1280, 800

	// These leave room for the page's text under Lambda's 6 MB.
	maxScreenshotBytes = 1 << 20
	maxCookieBytes     = 256 << 10

	// reportTime is kept back from the deadline to read the page and answer.
	reportTime = 8 * time.Second
)

// Browser makes visits, each in a new Chromium with a new profile.
type Browser struct {
	// Path is the program. If it is empty, each visit calls Find.
	Path string

	// Network has the operator's exceptions. A visit brings its own Hosts.
	Network egress.Policy

	// Lambda turns off Chromium's own sandbox, which cannot start there.
	Lambda bool
}

// Visit implements browser.VisitFunc. It always sees its own end, so its error is nil.
func (b Browser) Visit(ctx context.Context, visit browser.Visit) (browser.Report, error) {
	ctx, cancel := context.WithDeadline(ctx, visit.Deadline)
	defer cancel()
	policy := b.Network
	policy.Hosts = visit.Hosts
	policy.RequireTLS = len(visit.Secrets) > 0
	p, err := startProxy(ctx, policy, len(visit.Steps) == 0)
	if err != nil {
		return browser.Report{Problem: "nothing was sent: start the proxy: " + err.Error()}, nil
	}
	defer p.stop()
	session, stop, err := b.launch(ctx, p)
	if err != nil {
		return browser.Report{Problem: "nothing was sent: " + err.Error()}, nil
	}
	defer stop()

	t := &tab{proxy: p, visit: visit, policy: policy}
	report := t.run(session)
	var secrets []string
	for _, s := range visit.Secrets {
		secrets = append(secrets, s.Value)
	}
	report.Redact(secrets)
	report.Trim()
	return report, nil
}

func (t *tab) run(session context.Context) browser.Report {
	deadline, _ := session.Deadline()
	reserve := min(reportTime, time.Until(deadline)/4)
	work, cancel := context.WithDeadline(session, deadline.Add(-reserve))
	defer cancel()
	if err := t.prepare(session); err != nil {
		return browser.Report{Problem: "nothing was sent: prepare Chromium: " + err.Error()}
	}
	err := t.open(work)
	if err == nil {
		err = t.doSteps(work)
	}
	t.proxy.close()
	_ = poll(work, func() (bool, error) { return !t.proxy.activity().writing, nil }) // the traffic shows what never ended

	reading, cancel := context.WithDeadline(session, deadline.Add(-reserve/4))
	defer cancel()
	report := browser.Report{Cookies: cookies(reading)}
	if state := t.state(); state.status != 0 && state.trouble == nil && state.request == "" {
		// The picture must show what was read, and checked for secrets.
		_, _ = chromedp.Call(reading, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true})
		content, whole, readErr := t.read(reading)
		if report.Page = content; whole {
			report.Screenshot = screenshot(reading)
		}
		if err == nil && readErr != nil {
			err = fmt.Errorf("read the page: %w", readErr)
		}
	}
	report.Traffic, report.Redirects = t.proxy.traffic(), t.state().hops
	if err != nil {
		var known *trouble
		seen := errors.As(err, &known) && known.kind != lost
		report.Problem, report.Refused, report.Interrupted = err.Error(), seen && known.kind == refused, t.acted && !seen
	}
	return report
}

func (t *tab) prepare(session context.Context) error {
	if err := t.watch(session); err != nil {
		return err
	}
	if err := holdDocuments(session); err != nil {
		return err
	}
	deny := cdpbrowser.SetDownloadBehaviorParams{Behavior: cdpbrowser.SetDownloadBehaviorBehaviorDeny}
	if _, err := chromedp.CallBrowser(session, cdpbrowser.SetDownloadBehavior, deny); err != nil {
		return err
	}
	if len(t.visit.Cookies) == 0 {
		return nil
	}
	var kept storage.SetCookiesParams
	if err := json.Unmarshal(t.visit.Cookies, &kept.Cookies); err != nil || len(kept.Cookies) == 0 {
		return err
	}
	_, err := chromedp.CallBrowser(session, storage.SetCookies, kept)
	return err
}

// cookies returns the jar in the form that prepare takes, or nil if it cannot be read.
func cookies(ctx context.Context) json.RawMessage {
	jar, err := chromedp.CallBrowser(ctx, storage.GetCookies, storage.GetCookiesParams{})
	if err != nil {
		return nil
	}
	kept, size := []json.RawMessage{}, 0
	for _, c := range jar.Cookies {
		param := network.CookieParam{
			Name: c.Name, Value: c.Value, Domain: c.Domain, Path: c.Path, Secure: c.Secure, HTTPOnly: c.HTTPOnly,
			SameSite: c.SameSite, PartitionKey: c.PartitionKey,
		}
		if !c.Session {
			param.Expires = cdp.TimeSinceEpoch(c.Expires)
		}
		encoded, err := json.Marshal(param)
		if err == nil && !c.PartitionKeyOpaque && size+len(encoded) <= maxCookieBytes {
			kept, size = append(kept, encoded), size+len(encoded)
		}
	}
	encoded, _ := json.Marshal(kept) // its parts are valid JSON
	return encoded
}

// screenshot returns the visible part of the page, or nil.
func screenshot(ctx context.Context) *tool.Artifact {
	for _, format := range []page.CaptureScreenshotFormat{page.CaptureScreenshotFormatPng, page.CaptureScreenshotFormatJpeg} {
		shot, err := chromedp.Call(ctx, page.CaptureScreenshot, page.CaptureScreenshotParams{Format: format})
		if err == nil && len(shot.Data) <= maxScreenshotBytes {
			return &tool.Artifact{MediaType: "image/" + string(format), Data: shot.Data}
		}
	}
	return nil
}
