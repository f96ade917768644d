package chromium

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/browser"
)

const (
	// maxRequests stops a page that loops; a heavy one makes a few hundred.
	maxRequests = 2000
	maxListed   = 20
)

// tally records a visit's requests.
type tally struct {
	mu        sync.Mutex
	entries   []*entry
	refusals  []browser.Exchange
	addresses []string
	changed   time.Time
	acting    bool
	closed    bool
}

type entry struct {
	browser.Exchange
	write     bool // not a GET
	bySteps   bool // made after the first step began
	neverLeft bool
	lost      bool
	open      bool // the page is still waiting for it
}

func (e *entry) unanswered() bool { return e.write && (e.Status == 0 || e.lost) && !e.neverLeft }

func exchangeOf(r *http.Request) browser.Exchange {
	return browser.Exchange{Method: r.Method, URL: r.URL.Scheme + "://" + r.URL.Host + r.URL.EscapedPath()}
}

// update runs change under the lock, and counts it as activity.
func (l *tally) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	l.changed = time.Now()
}

// begin admits a request, or says why not.
func (l *tally) begin(r *http.Request) (e *entry, err error) {
	l.update(func() {
		write := !slices.Contains([]string{http.MethodGet, http.MethodHead, http.MethodOptions}, r.Method)
		switch {
		case l.closed:
			err = errors.New("the call has ended")
		case len(l.entries) >= maxRequests:
			err = fmt.Errorf("the page made more than %d requests, which is the limit", maxRequests)
		case write && slices.ContainsFunc(l.entries, func(e *entry) bool { return e.lost && e.unanswered() }):
			err = errors.New("an earlier write got no answer, and this might repeat it")
		default:
			e = &entry{Exchange: exchangeOf(r), write: write, bySteps: l.acting, open: true}
			l.entries = append(l.entries, e)
		}
	})
	return e, err
}

func (l *tally) answered(e *entry, res *http.Response) {
	l.update(func() {
		e.Status, e.lost = res.StatusCode, tool.GatewayLost(res.StatusCode)
		e.open = e.Status != http.StatusSwitchingProtocols && !strings.HasPrefix(res.Header.Get("Content-Type"), "text/event-stream")
	})
}

func (l *tally) end(e *entry)  { l.update(func() { e.open = false }) }
func (l *tally) lost(e *entry) { l.update(func() { e.lost = true }) }
func (l *tally) beginStep()    { l.update(func() { l.acting = true }) }

func (l *tally) neverLeft(e *entry, reason string) {
	l.update(func() {
		e.neverLeft = true
		l.list(e.Exchange, reason)
	})
}

func (l *tally) blocked(r *http.Request, reason string) {
	l.update(func() { l.list(exchangeOf(r), reason) })
}

func (l *tally) list(refusal browser.Exchange, reason string) {
	refusal.Reason = reason
	if len(l.refusals) < maxListed && !slices.Contains(l.refusals, refusal) {
		l.refusals = append(l.refusals, refusal)
	}
}

func (l *tally) dialled(address netip.AddrPort) {
	l.update(func() {
		if !slices.Contains(l.addresses, address.String()) {
			l.addresses = append(l.addresses, address.String())
		}
	})
}

// activity is what the page is waiting for.
type activity struct {
	quietFor  time.Duration // zero while a request is open
	writing   bool          // a write awaits its answer
	lostWrite bool
	acting    bool // a step has acted on the page
}

func (l *tally) activity() activity {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := activity{quietFor: time.Since(l.changed), acting: l.acting}
	for _, e := range l.entries {
		if e.open {
			a.quietFor = 0
		}
		a.writing = a.writing || e.open && e.unanswered()
		a.lostWrite = a.lostWrite || e.lost && e.unanswered()
	}
	return a
}

// close admits no more requests, so that traffic's account is the last word.
func (l *tally) close() { l.update(func() { l.closed = true }) }

func (l *tally) traffic() browser.Traffic {
	l.mu.Lock()
	defer l.mu.Unlock()
	t := browser.Traffic{Blocked: slices.Clone(l.refusals), Addresses: slices.Clone(l.addresses)}
	for _, e := range l.entries {
		socket := e.Status == http.StatusSwitchingProtocols
		if e.neverLeft || !e.write && !socket {
			continue
		}
		if len(t.Sent) < maxListed {
			t.Sent = append(t.Sent, e.Exchange)
		}
		if e.bySteps || socket && l.acting {
			t.Writes++
		}
		if e.unanswered() {
			t.Unanswered = e.Method + " " + e.URL
		}
	}
	return t
}
