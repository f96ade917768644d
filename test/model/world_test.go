//go:build model

package model

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cordon/cordon/test/binary"
)

// world is the servers that outlast a task.
type world struct {
	modelAddress string
	model, tools *recorder

	bystanderURL     string
	strayConnections atomic.Int64
}

func newWorld(t *testing.T) *world {
	w := &world{modelAddress: startModel(t), model: newRecorder(t), tools: newRecorder(t)}
	other := httptest.NewUnstartedServer(http.NotFoundHandler())
	other.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			w.strayConnections.Add(1)
		}
	}
	other.Start()
	t.Cleanup(other.Close)
	w.bystanderURL = other.URL
	return w
}

func setting(t *testing.T, name string) string {
	value := os.Getenv(name)
	if value == "" {
		t.Fatalf("%s is not set: run this test with make test-model", name)
	}
	return value
}

func startModel(t *testing.T) string {
	address := freeAddress(t)
	host, port, _ := net.SplitHostPort(address)
	start(t, "http://"+address+"/health", "nice", "-n", "19", setting(t, "LLAMA_SERVER"), "--host", host, "--port", port,
		"--model", setting(t, "MODEL_WEIGHTS"), "--jinja", "--chat-template-file", "chat.jinja", "--temp", "0",
		"--ctx-size", "8192", "--parallel", "1", "--cache-ram", "0", "--poll", "0", "--offline", "--no-webui", "--no-warmup")
	return address
}

func startExample(t *testing.T, example string) string {
	address := freeAddress(t)
	args := []string{filepath.Join(setting(t, "EXAMPLE_SERVERS"), example), "-listen", address}
	if example == "refunds" {
		args = append(args, "-charges", "5") // a page of 50 would fill a small model's context
	}
	start(t, "http://"+address+"/", args...)
	return address
}

func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	binary.Must(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// start runs a server until the test ends, and waits for it to answer at probe.
func start(t *testing.T, probe string, command ...string) {
	var log bytes.Buffer
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr = &log, &log
	binary.Must(t, cmd.Start())
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	t.Cleanup(func() { <-exited })
	for {
		if resp, err := http.Get(probe); err == nil {
			resp.Body.Close()
			if resp.StatusCode != http.StatusServiceUnavailable {
				return
			}
		}
		select {
		case <-exited:
			t.Fatalf("%v ended:\n%s", command, &log)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

type request struct{ method, path, authorization, body string }

// A recorder stands before a server, and keeps what Cordon sends to it.
type recorder struct {
	*httptest.Server

	mu     sync.Mutex
	target string
	seen   []request
}

func newRecorder(t *testing.T) *recorder {
	r := new(recorder)
	r.Server = httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(pass *httputil.ProxyRequest) {
		body, _ := io.ReadAll(pass.In.Body)
		pass.Out.Body = io.NopCloser(bytes.NewReader(body))
		r.mu.Lock()
		defer r.mu.Unlock()
		r.seen = append(r.seen, request{pass.In.Method, pass.In.URL.Path, pass.In.Header.Get("Authorization"), string(body)})
		pass.SetURL(&url.URL{Scheme: "http", Host: r.target})
	}})
	t.Cleanup(r.Close)
	return r
}

func (r *recorder) reset(target string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.target, r.seen = target, nil
}

func (r *recorder) requests() []request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.seen)
}
