package local

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/client"
	"github.com/cordon/cordon/internal/front/service"
)

const adminKey = "admin-key-for-tests-0123456789"

func TestServe(t *testing.T) {
	dir, api := t.TempDir(), new(payments)
	server := open(t, dir, api, payKey)
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	base := "http://" + ln.Addr().String()
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error, 1)
	go func() { served <- server.Serve(ctx, ln, ServeConfig{AdminKey: adminKey}) }()

	for key, want := range map[string]int{"": http.StatusUnauthorized, "wrong": http.StatusUnauthorized, adminKey: http.StatusOK} {
		req, err := http.NewRequestWithContext(ctx, "GET", base+"/v1/runs", nil)
		must(t, err)
		if key != "" {
			req.Header.Set("Authorization", "Bearer "+key)
		}
		resp, err := http.DefaultClient.Do(req)
		must(t, err)
		if must(t, resp.Body.Close()); resp.StatusCode != want {
			t.Errorf("with the key %q: got %d, want %d", key, resp.StatusCode, want)
		}
	}

	// Only the server has the secret.
	other := open(t, dir, api)
	paused := other.follow(server.start(refunds), run.Paused)
	if link := paused.Calls[1].Approval.URL; !strings.HasPrefix(link, base+"/") {
		t.Fatalf("the link %s does not point at %s", link, base)
	}
	page, err := http.Get(paused.Calls[1].Approval.URL)
	must(t, err)
	if must(t, page.Body.Close()); page.StatusCode != http.StatusOK {
		t.Errorf("the link answers %s", page.Status)
	}
	server.approve(paused)
	other.follow(paused.ID, run.Succeeded)
	api.expect(t, readCharge, refund)

	stop()
	must(t, <-served)
}

func TestAClientFollowsARunThroughARestart(t *testing.T) {
	dir, api := t.TempDir(), new(payments)
	arrived, release := make(chan struct{}, 2), make(chan struct{})
	api.status = func() int { arrived <- struct{}{}; <-release; return http.StatusOK }
	serve := func(address string) (string, func()) {
		server := open(t, dir, api, payKey)
		ln, err := net.Listen("tcp", address)
		must(t, err)
		ctx, stop := context.WithCancel(t.Context())
		served := make(chan error, 1)
		go func() { served <- server.Serve(ctx, ln, ServeConfig{AdminKey: adminKey}) }()
		server.call("PUT", "/v1/agents/refunds", refunds)
		return ln.Addr().String(), func() { stop(); must(t, <-served); server.interrupt() }
	}
	address, stop := serve("127.0.0.1:0")
	remote, err := client.New("http://"+address, adminKey, new(http.Transport))
	must(t, err)
	r, err := remote.StartRun(t.Context(), service.NewRun{Name: "refunds", Options: service.Options{Prompt: "Go."}})
	must(t, err)
	<-arrived

	followed := make(chan error)
	go func() {
		for err == nil && r.Status == run.Running {
			r, err = remote.Next(t.Context(), r)
		}
		followed <- err
	}()
	time.Sleep(100 * time.Millisecond) // for the reply to be held; the test passes either way
	stop()
	close(release)
	_, stop = serve(address)
	defer stop()
	if must(t, <-followed); r.Status != run.Paused {
		t.Errorf("the run is %s", r.Status)
	}
}

func TestBaseURL(t *testing.T) {
	if got, err := checkBaseURL("https://example.com/cordon/"); got != "https://example.com/cordon" {
		t.Errorf("got %q, %v", got, err)
	}
	for _, bad := range []string{"example.com", "javascript:alert(1)", "https://", "https://a@example.com", "https://example.com?a"} {
		if _, err := checkBaseURL(bad); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}

// serveFor runs the background work of so many servers.
func serveFor(t *testing.T, dir string, api *payments, servers int, d time.Duration) {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	defer cancel()
	var wg sync.WaitGroup
	for range servers {
		server := open(t, dir, api)
		wg.Go(func() { server.background(ctx) })
	}
	wg.Wait()
}

func TestSchedules(t *testing.T) {
	const agent = `
name: report
model: {provider: script, script: [{answer: Done.}]}
schedules: [{name: minutely, cron: "* * * * *", prompt: Report.}]`
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		c := open(t, dir, nil)
		expect := func(why, want string) {
			t.Helper()
			var got []string
			for _, r := range c.runs() {
				got = append(got, regexp.MustCompile(`\d\d:\d\d`).FindString(r.Prompt)+" "+string(r.Status))
			}
			if fmt.Sprint(got) != want {
				t.Errorf("%s: got %s, want %s", why, got, want)
			}
		}
		time.Sleep(55 * time.Second)
		c.call("PUT", "/v1/agents/report", agent)
		serveFor(t, dir, nil, 2, 10*time.Second)
		expect("two servers", "[00:01 succeeded]")
		serveFor(t, dir, nil, 1, time.Second)
		expect("a restart", "[00:01 succeeded]")

		time.Sleep(time.Hour)
		serveFor(t, dir, nil, 1, time.Second)
		expect("an hour down", "[01:01 succeeded 00:01 succeeded]")

		c.call("DELETE", "/v1/agents/report", "")
		time.Sleep(50 * time.Second)
		serveFor(t, dir, nil, 1, 10*time.Second)
		expect("a deleted agent", "[01:01 succeeded 00:01 succeeded]")
	})
}

func TestAFiringThatNoServerSawIsMadeUpWithinADay(t *testing.T) {
	const agent = `
name: report
model: {provider: script, script: [{answer: Done.}]}
schedules: [{name: weekly, cron: "0 7 * * SAT", prompt: Report.}]`
	// synctest's clock starts at midnight on a Saturday.
	for name, c := range map[string]struct {
		pushed, served time.Duration
		runs           int
	}{
		"before its time":       {0, 6 * time.Hour, 0},
		"hours late":            {0, 20 * time.Hour, 1},
		"over a day late":       {0, 32 * time.Hour, 0},
		"pushed after its time": {8 * time.Hour, 9 * time.Hour, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dir := t.TempDir()
				command := open(t, dir, nil)
				time.Sleep(c.pushed)
				command.call("PUT", "/v1/agents/report", agent)
				time.Sleep(c.served - c.pushed)
				serveFor(t, dir, nil, 1, time.Second)
				serveFor(t, dir, nil, 1, time.Second)
				if got := len(command.runs()); got != c.runs {
					t.Errorf("got %d runs, want %d", got, c.runs)
				}
			})
		})
	}
}

func TestACommandTriesAWebhookOnceAndAServerRetries(t *testing.T) {
	const agent = `
name: refunds
model: {provider: script, script: [{answer: Done.}]}
webhooks: [{url: "http://127.0.0.1:9/hook", secret: "${secret:HOOK_KEY}", events: [run.finished]}]`
	synctest.Test(t, func(t *testing.T) {
		var tries atomic.Int32
		dir, receiver := t.TempDir(), &payments{status: func() int {
			if tries.Add(1) < 3 {
				return http.StatusServiceUnavailable
			}
			return http.StatusOK
		}}
		reader := open(t, dir, nil)
		reader.call("PUT", "/v1/secrets/HOOK_KEY", `{"value": "whsec_a2V5LWZvci10ZXN0cy0wMTIzNDU2Nzg5"}`)
		c := open(t, dir, receiver)
		id := c.follow(c.start(agent), run.Succeeded).ID
		expect := func(status run.DeliveryStatus, attempts int) {
			t.Helper()
			if d := reader.record("GET", "/v1/runs/"+id, "").Deliveries[0]; d.Status != status || d.Attempts != attempts || int(tries.Load()) != attempts {
				t.Errorf("after %d requests: got %+v, want %s after %d", tries.Load(), d, status, attempts)
			}
		}
		must(t, c.Close(t.Context()))
		time.Sleep(time.Hour)
		expect(run.DeliveryPending, 1)
		serveFor(t, dir, receiver, 1, time.Second)
		expect(run.DeliveryPending, 2)
		serveFor(t, dir, receiver, 2, 20*time.Second)
		expect(run.Delivered, 3)
	})
}
