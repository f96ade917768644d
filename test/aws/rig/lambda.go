package rig

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"
)

// maxPayloadBytes is Lambda's limit on an event, and on a reply.
const maxPayloadBytes = 6 << 20

// Lambda runs the binaries that `sam build` made as Lambda does: a process for
// each invocation in flight, kept for the next one. AWS's own emulator cannot,
// as it takes one invocation at a time.
type Lambda struct {
	Rig   *Rig
	Build string // SAM's build folder
	Temp  string // stands for /tmp
	Layer string // stands for /opt

	mu   sync.Mutex
	idle map[string][]*process
	all  []*process
	logs map[string]*bytes.Buffer
}

// Invoke runs a function. Its error is the function's own, or a timeout or a crash.
// A deadline in ctx stands for time that the invocation has already used.
func (l *Lambda) Invoke(ctx context.Context, function string, event []byte) ([]byte, error) {
	if len(event) > maxPayloadBytes {
		return nil, fmt.Errorf("the event has %d bytes, over Lambda's limit", len(event))
	}
	p, err := l.take(function)
	if err != nil {
		return nil, err
	}
	limit := time.Duration(Properties[Function](l.Rig.Template, function).Timeout) * time.Second
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline))
	}
	p.events <- invocation{event, time.Now().Add(limit)}

	select {
	case <-p.exited:
		return nil, fmt.Errorf("%s exited: %s", function, p.cmd.ProcessState)
	case <-time.After(limit):
		p.stop()
		return nil, fmt.Errorf("%s timed out after %s", function, limit)
	case out := <-p.outcomes:
		l.mu.Lock()
		defer l.mu.Unlock()
		l.idle[function] = append(l.idle[function], p)
		switch {
		case out.failed:
			return nil, fmt.Errorf("%s", out.body)
		case len(out.body) > maxPayloadBytes:
			return nil, fmt.Errorf("the reply has %d bytes, over Lambda's limit", len(out.body))
		}
		return out.body, nil
	}
}

// Command returns a function's binary, with its environment and no other.
func (l *Lambda) Command(function string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(l.Build, function, "bootstrap"))
	memory := Properties[Function](l.Rig.Template, function).MemorySize
	cmd.Env = []string{"TMPDIR=" + l.Temp, "AWS_LAMBDA_FUNCTION_NAME=" + function, "AWS_LAMBDA_FUNCTION_MEMORY_SIZE=" + strconv.Itoa(memory)}
	for name, value := range l.Rig.Environment(function, l.Rig.URL()) {
		if inLayer, ok := strings.CutPrefix(value, "/opt/"); ok {
			value = filepath.Join(l.Layer, inLayer)
		}
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

func (l *Lambda) take(function string) (*process, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.idle == nil {
		l.idle, l.logs = map[string][]*process{}, map[string]*bytes.Buffer{}
	}
	if idle := l.idle[function]; len(idle) > 0 {
		l.idle[function] = idle[1:]
		return idle[0], nil
	}
	if l.logs[function] == nil {
		l.logs[function] = &bytes.Buffer{}
	}
	cmd := l.Command(function)
	cmd.Stdout = &lockedWriter{&l.mu, l.logs[function]}
	cmd.Stderr = cmd.Stdout
	p, err := startProcess(cmd)
	if err != nil {
		return nil, fmt.Errorf("start %s (`make test-aws` builds it): %w", function, err)
	}
	l.all = append(l.all, p)
	return p, nil
}

// Log returns all that a function has written.
func (l *Lambda) Log(function string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.logs[function] == nil {
		return ""
	}
	return l.logs[function].String()
}

// PeakMemory returns the most bytes that any process of a function has held.
func (l *Lambda) PeakMemory(function string) (peak int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range l.idle[function] {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid)) // without it, the peak is 0
		_, line, _ := strings.Cut(string(status), "VmHWM:")
		var kilobytes int
		_, _ = fmt.Sscan(line, &kilobytes)
		peak = max(peak, kilobytes<<10)
	}
	return peak
}

// Close stops every process.
func (l *Lambda) Close() {
	l.mu.Lock()
	all := l.all
	l.mu.Unlock()
	for _, p := range all {
		p.stop()
	}
}

// process is one execution environment, and its end of the Lambda runtime API.
type process struct {
	cmd      *exec.Cmd
	events   chan invocation
	outcomes chan outcome
	exited   chan struct{}
}

type invocation struct {
	event    []byte
	deadline time.Time
}

type outcome struct {
	body   []byte
	failed bool
}

func startProcess(cmd *exec.Cmd) (*process, error) {
	p := &process{cmd, make(chan invocation, 1), make(chan outcome, 1), make(chan struct{})}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /2018-06-01/runtime/invocation/next", func(w http.ResponseWriter, r *http.Request) {
		select {
		case next := <-p.events:
			w.Header().Set("Lambda-Runtime-Aws-Request-Id", rand.Text())
			w.Header().Set("Lambda-Runtime-Deadline-Ms", strconv.FormatInt(next.deadline.UnixMilli(), 10))
			_, _ = w.Write(next.event) // if the process is gone, Invoke sees it exit
		case <-r.Context().Done():
		}
	})
	mux.HandleFunc("POST /2018-06-01/runtime/invocation/{id}/{how}", func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		p.outcomes <- outcome{body, err != nil || r.PathValue("how") != "response"}
		w.WriteHeader(http.StatusAccepted)
	})
	api := httptest.NewServer(mux)
	cmd.Env = append(cmd.Env, "AWS_LAMBDA_RUNTIME_API="+api.Listener.Addr().String())
	if err := cmd.Start(); err != nil {
		api.Close()
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // Invoke reports ProcessState
		close(p.exited)
		api.Close()
	}()
	return p, nil
}

func (p *process) stop() {
	_ = p.cmd.Process.Kill() // it may have exited
	<-p.exited
}

type lockedWriter struct {
	mu *sync.Mutex
	to io.Writer
}

func (w *lockedWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.to.Write(p)
}
