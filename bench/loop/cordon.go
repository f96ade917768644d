package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	_ "modernc.org/sqlite"

	"github.com/cordon/cordon/internal/stack/local"
)

const agentFormat = `
name: %s
instructions: Look after the orders.
max_turns: 32
model: {provider: openai, name: mock, base_url: "%s/v1", api_key: "${secret:MODEL_KEY}"}
tools:
  - {type: api_call, name: shop, description: A shop., base_url: "%s", headers: {Authorization: "Bearer ${secret:SHOP_KEY}"}}
`

// agents has what each adds to agentFormat. A program is itself one of max_calls.
var agents = map[string]string{
	"bench": "",
	"coder": "  - {type: code_execution, tools: [shop]}\nmax_calls: 1001",
}

// A server is Cordon on a fresh data folder, with the agents stored.
type server struct {
	home, url, key string
	stop           func() // may be called twice
}

func newServer(dir string) *server {
	return &server{home: filepath.Join(dir, rand.Text()), key: rand.Text() + rand.Text()}
}

func (s *server) environ(m *mock) []string {
	cache, _ := os.UserCacheDir() // without it, each server compiles the sandboxes again
	return []string{
		"XDG_CACHE_HOME=" + cache,
		"CORDON_HOME=" + s.home, "CORDON_API_KEY=" + s.key, "AWS_EC2_METADATA_DISABLED=true",
		"CORDON_MODEL_ALLOW=" + m.model.Listener.Addr().String(), "CORDON_SECRET_MODEL_KEY=key-for-the-model",
		"CORDON_UNSAFE_ALLOW=" + m.api.Listener.Addr().String(), "CORDON_SECRET_SHOP_KEY=key-for-the-shop",
	}
}

// startBinary starts `cordon serve`.
func startBinary(ctx context.Context, m *mock, dir string) (*server, error) {
	s := newServer(dir)
	var log strings.Builder
	command := exec.CommandContext(ctx, *cordon, "serve", "--listen", "127.0.0.1:0", "--json")
	command.Env, command.Stderr = s.environ(m), &log
	stdout, err := command.StdoutPipe()
	if err = errors.Join(err, command.Start()); err != nil {
		return nil, err
	}
	s.stop = sync.OnceFunc(func() {
		if command.Process.Signal(os.Interrupt) != nil {
			_ = command.Process.Kill()
		}
		if command.Wait() != nil {
			fmt.Fprint(os.Stderr, log.String())
		}
	})
	var greeting struct{ URL string }
	if err := json.NewDecoder(stdout).Decode(&greeting); err != nil {
		s.stop()
		return nil, fmt.Errorf("the server did not start: %w", err)
	}
	s.url = greeting.URL
	return s, s.push(ctx, m)
}

// startInProcess serves the same stack from this process, where it can be watched.
func startInProcess(ctx context.Context, m *mock, dir string, visit func(execution, state string)) (*server, error) {
	s := newServer(dir)
	stack, err := local.Open(local.Config{Home: s.home, Environ: s.environ(m), Visit: visit})
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, errors.Join(err, stack.Close(ctx))
	}
	serving, cancel := context.WithCancel(ctx)
	served := make(chan error)
	go func() { served <- stack.Serve(serving, listener, local.ServeConfig{AdminKey: s.key}) }()
	s.url = "http://" + listener.Addr().String()
	s.stop = sync.OnceFunc(func() {
		cancel()
		if err := errors.Join(<-served, stack.Close(ctx)); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	})
	return s, s.push(ctx, m)
}

// push stores the agents, or stops the server.
func (s *server) push(ctx context.Context, m *mock) error {
	for name, more := range agents {
		if err := s.call(ctx, "PUT", "/v1/agents/"+name, fmt.Sprintf(agentFormat, name, m.model.URL, m.api.URL)+more, &struct{}{}); err != nil {
			s.stop()
			return err
		}
	}
	return nil
}

// run expects each reply's writes to take one decision.
func (s *server) run(ctx context.Context, w work) (outcome, error) {
	r, err := s.follow(ctx, "bench", w.prompt(), w.turns)
	if err == nil && w.method != http.MethodGet && r.decisions != w.turns {
		err = fmt.Errorf("%d replies of writes took %d decisions", w.turns, r.decisions)
	}
	return outcome{r.took, r.Output}, err
}

// A record is a run as the API gives it, with what it took to follow it.
type record struct {
	ID, Status, Output string
	Turns              int
	Error              json.RawMessage
	Batch              struct{ ID string }
	Usage              struct {
		InputTokens int `json:"input_tokens"`
	}

	took      time.Duration
	decisions int
}

// follow starts a run and follows it to its end, approving up to so many batches.
func (s *server) follow(ctx context.Context, agent, prompt string, batches int) (record, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	began := time.Now()
	var started record
	err := s.call(ctx, "POST", "/v1/agents/"+agent+"/runs", fmt.Sprintf(`{"prompt": %q}`, prompt), &started)
	for decisions := 0; err == nil; {
		var r record
		switch err = s.call(ctx, "GET", "/v1/runs/"+started.ID+"?wait=20", "", &r); {
		case err != nil, r.Status == "running":
		case r.Status == "succeeded":
			r.took, r.decisions = time.Since(began), decisions
			return r, nil
		case r.Status != "approval_required":
			err = fmt.Errorf("the run ended %s %s", r.Status, r.Error)
		case r.Batch.ID == "":
			err = errors.New("the run waits for a person, and its record has no batch")
		case decisions == batches:
			err = fmt.Errorf("the run still waits after %d decisions", decisions)
		default:
			decisions++
			err = s.call(ctx, "POST", "/v1/approvals/"+r.Batch.ID, `{"decision": "approve"}`, &struct{}{})
		}
	}
	return record{}, err
}

func (s *server) call(ctx context.Context, method, path, body string, into any) error {
	request, err := http.NewRequestWithContext(ctx, method, s.url+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+s.key)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, data)
	}
	return json.Unmarshal(data, into)
}

// stored returns the size of the database once its log has been moved into it.
func (s *server) stored(ctx context.Context) (int64, error) {
	path := filepath.Join(s.home, "cordon.db")
	db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(10000)")
	if err != nil {
		return 0, err
	}
	defer db.Close()
	var busy, logged, moved int
	if err := db.QueryRowContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)").Scan(&busy, &logged, &moved); err != nil {
		return 0, err
	}
	if busy != 0 {
		return 0, errors.New("the database is too busy for a checkpoint")
	}
	info, err := os.Stat(path)
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}
