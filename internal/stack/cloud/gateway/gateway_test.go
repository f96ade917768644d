package gateway

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"
)

type downloads map[string][]byte

func (d downloads) PutBlob(_ context.Context, name string, data []byte) error {
	d[name] = data
	return nil
}

func (downloads) Link(_ context.Context, name, _, _ string, _ time.Duration) (string, error) {
	return name, nil
}

func newEvent(method, path string) events.APIGatewayV2HTTPRequest {
	event := events.APIGatewayV2HTTPRequest{RawPath: path}
	event.RequestContext.DomainName = "api.example"
	event.RequestContext.HTTP.Method = method
	return event
}

func TestTheRequestArrivesAsItWasSent(t *testing.T) {
	event := newEvent("POST", "/v1/50% off?#%2e")
	event.RawQueryString = "x=1&x=2"
	event.Headers = map[string]string{"host": "evil.example", "idempotency-key": "order 7, line 2"}
	event.Cookies = []string{"a=1", "b=2"}
	event.Body, event.IsBase64Encoded = base64.StdEncoding.EncodeToString([]byte("\xff=")), true

	var got string
	reply, err := Gateway{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		got = fmt.Sprintf("%s %s %s %q %d %q", r.Host, r.URL.EscapedPath(), r.URL.Query()["x"], r.Header["Idempotency-Key"], len(r.Cookies()), body)
		http.SetCookie(w, &http.Cookie{Name: "c", Value: "3"})
		w.WriteHeader(http.StatusAccepted)
		_, _ = w.Write(body)
	})}.Serve(t.Context(), event)

	if want := `api.example /v1/50%25%20off%3F%23%252e [1 2] ["order 7, line 2"] 2 "\xff="`; got != want {
		t.Errorf("the handler saw %s\nwant %s", got, want)
	}
	if err != nil || reply.StatusCode != http.StatusAccepted || reply.Body != event.Body || !reply.IsBase64Encoded || len(reply.Cookies) != 1 {
		t.Errorf("reply = %+v, %v", reply, err)
	}
}

func TestABadURLIsRefusedAndNotReturnedAsAnErrorToLog(t *testing.T) {
	event := newEvent("GET", "/approve/token")
	event.RawQueryString = "\x00"
	reply, err := Gateway{}.Serve(t.Context(), event)
	if err != nil || reply.StatusCode != http.StatusBadRequest {
		t.Errorf("reply = %+v, %v", reply, err)
	}
}

func TestEveryReplyFitsLambda(t *testing.T) {
	for _, tc := range []struct{ size, status, want int }{
		{maxBodyBytes, http.StatusOK, http.StatusOK},
		{maxBodyBytes + 1, http.StatusOK, http.StatusSeeOther},
		{maxBodyBytes + 1, http.StatusAccepted, http.StatusBadGateway},
	} {
		body, stored := bytes.Repeat([]byte("<"), tc.size), downloads{}
		reply, err := Gateway{Downloads: stored, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(tc.status)
			_, _ = w.Write(body)
		})}.Serve(t.Context(), newEvent("GET", "/"))
		encoded, _ := json.Marshal(reply)
		if err != nil || reply.StatusCode != tc.want || len(encoded) > 6<<20 {
			t.Errorf("%+v: status %d in %d bytes, %v", tc, reply.StatusCode, len(encoded), err)
		}
		if tc.want == http.StatusSeeOther && !bytes.Equal(stored[reply.Headers["Location"]], body) {
			t.Error("the redirect does not lead to the body")
		}
	}
}
