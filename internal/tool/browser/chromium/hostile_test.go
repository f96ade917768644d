//go:build browser

package chromium

import (
	"crypto/sha1"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/internal/tool/browser"
)

func TestACutLeavesNoPartOfASecret(t *testing.T) {
	s := newSite(t, "http")
	var page strings.Builder
	for _, padding := range []int{280, 290, 2035, 8180} {
		padded := strings.Repeat("x", padding) + html.EscapeString(password)
		fmt.Fprintf(&page, `<input value="%s"><a href="/%d">%[1]s</a>`, padded, padding)
	}
	s.page("/", `<title>`+strings.Repeat("x", 2035)+html.EscapeString(password)+`</title><style>a{display:block;overflow:hidden}</style><button>Loading…</button>`+page.String())
	o := newCaller(t, s).call(t, tool.Succeeded, s.URL+"/")
	if result := string(o.Result); strings.Contains(result, password[:5]) || !strings.Contains(result, "Loading…") || len(o.Attachments) > 0 {
		t.Errorf("%d screenshots, and the result %s", len(o.Attachments), strings.ReplaceAll(result, "xxxx", ""))
	}
}

func TestASelectorCannotReadASecretByParts(t *testing.T) {
	s := newSite(t, "http")
	c := newCaller(t, s)
	for selector, allowed := range map[string]bool{`[value^="c"]`: false, `[value */**/ = c]`: false, `[value$=e]`: false, `#a ~ [name="b"]`: true} {
		arguments, _ := json.Marshal(map[string]any{"url": s.URL, "steps": []browser.Step{click(selector)}})
		if _, err := browser.Prepare(tool.Input{Spec: c.spec, Arguments: arguments, Network: c.browser.Network}); allowed != (err == nil) {
			t.Errorf("%s: %v", selector, err)
		}
	}
}

func TestAScriptsWriteThatAGatewayLost(t *testing.T) {
	s := newSite(t, "http")
	sends := make(chan bool, 2)
	s.HandleFunc("POST /pay", func(w http.ResponseWriter, _ *http.Request) {
		sends <- true
		w.WriteHeader(http.StatusGatewayTimeout)
	})
	s.page("/", `<button onclick="pay = () => fetch('/pay', {method: 'POST'}); pay().then(pay)">Pay</button>`)
	if newCaller(t, s).call(t, tool.Unknown, s.URL+"/", click("button")); len(sends) != 1 {
		t.Errorf("it was sent %d times", len(sends))
	}
}

func TestStepsMayUseAWebSocket(t *testing.T) {
	s := newSite(t, "http")
	s.HandleFunc("GET /socket", func(w http.ResponseWriter, r *http.Request) {
		accept := sha1.Sum([]byte(r.Header.Get("Sec-WebSocket-Key") + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"))
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		const textFrame = "\x81\x05hello"
		fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: %s\r\n\r\n%s",
			base64.StdEncoding.EncodeToString(accept[:]), textFrame)
		_, _ = io.Copy(io.Discard, conn)
	})
	s.page("/", `<p id=got>nothing</p><button onclick="new WebSocket('ws://' + location.host + '/socket').onmessage = (e) => got.innerText = e.data">Go</button>`)
	newCaller(t, s).call(t, tool.Succeeded, s.URL+"/", click("button"), browser.Step{Action: browser.Wait, Selector: "#got", Value: "hello"})
}
