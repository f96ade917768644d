//go:build linux

// Package binary runs the real cordon program, for the load and crash tests.
package binary

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/run"
)

// Home is a data folder, with the settings of every process that uses it.
type Home struct {
	Dir string

	t       *testing.T
	program string
	key     string
	env     []string
}

// NewHome returns a home whose processes may connect to mock and nothing else
// on this machine. They inherit no key or setting.
func NewHome(t *testing.T, dir string, mock net.Addr) *Home {
	h := &Home{Dir: dir, t: t, program: os.Getenv("CORDON_BINARY"), key: rand.Text() + rand.Text()}
	if h.program == "" {
		t.Fatal("CORDON_BINARY is not set: run this test through make")
	}
	cache, err := os.UserCacheDir()
	Must(t, err)
	h.env = []string{
		"CORDON_HOME=" + dir, "CORDON_SECRET_KEY=whsec_b25seS1mb3ItdGhlLW1vY2stMDEyMzQ1",
		"CORDON_UNSAFE_ALLOW=" + mock.String(), "CORDON_MODEL_ALLOW=" + mock.String(),
		"XDG_CACHE_HOME=" + cache, "AWS_EC2_METADATA_DISABLED=true",
	}
	return h
}

// Command returns a command that has not been started.
func (h *Home) Command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(h.t.Context(), h.program, args...)
	cmd.Env = append([]string{}, h.env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // a test that times out runs no cleanup
	return cmd
}

// Server is one `cordon serve`.
type Server struct {
	Cmd *exec.Cmd

	home     *Home
	url, log string
	client   *http.Client
}

// Serve starts a server, and returns once it answers.
func (h *Home) Serve() *Server {
	log, err := os.Create(filepath.Join(h.t.TempDir(), "log"))
	Must(h.t, err)
	defer log.Close()
	s := &Server{
		Cmd: h.Command("serve", "--listen", "127.0.0.1:0", "--json"), home: h, log: log.Name(),
		client: &http.Client{Timeout: 2 * time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: 1000}},
	}
	s.Cmd.Env, s.Cmd.Stderr = append(s.Cmd.Env, "CORDON_API_KEY="+h.key), log
	stdout, err := s.Cmd.StdoutPipe()
	Must(h.t, err, s.Cmd.Start())
	h.t.Cleanup(s.Kill)
	var greeting struct{ URL string }
	if err = json.NewDecoder(stdout).Decode(&greeting); err == nil {
		s.url = greeting.URL
		err = s.Call("GET", "/healthz", "", nil)
	}
	if err != nil {
		h.t.Fatalf("the server did not start: %v\n%s", err, s.Log())
	}
	return s
}

// Kill is kill -9.
func (s *Server) Kill() {
	_ = s.Cmd.Process.Kill()
	_ = s.Cmd.Wait()
	s.client.CloseIdleConnections()
}

// Log returns what the server has printed.
func (s *Server) Log() string {
	data, _ := os.ReadFile(s.log)
	return string(data)
}

// Stall sends the start of a request, as the admin or with no key, and then
// neither writes nor reads. The connection lasts until the test ends.
func (s *Server) Stall(method, path string, withKey bool, declared, sent int) error {
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
	if err != nil {
		return err
	}
	s.home.t.Cleanup(func() { _ = conn.Close() })
	head := fmt.Sprintf("%s %s HTTP/1.1\r\nHost: cordon\r\nContent-Type: application/x-www-form-urlencoded\r\nContent-Length: %d\r\n", method, path, declared)
	if withKey {
		head += "Authorization: Bearer " + s.home.key + "\r\n"
	}
	_ = conn.SetWriteDeadline(time.Now().Add(2 * time.Second))
	_, err = io.WriteString(conn, head+"\r\n")
	_, _ = io.CopyN(conn, rand.Reader, int64(sent)) // the server may well refuse to take it
	return err
}

// Refusal is an answer from the server that is not a success.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Call makes a request as the admin. It decodes the answer into a value, or
// copies it into a *[]byte. Headers are pairs of a name and a value.
func (s *Server) Call(method, path, body string, into any, headers ...string) error {
	req, err := http.NewRequestWithContext(s.home.t.Context(), method, s.url+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+s.home.key)
	for ; len(headers) > 1; headers = headers[2:] {
		req.Header.Set(headers[0], headers[1])
	}
	resp, err := s.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	switch raw, isRaw := into.(*[]byte); {
	case err != nil:
		return err
	case resp.StatusCode >= http.StatusMultipleChoices:
		return Refusal(fmt.Sprintf("%s %s: %s: %s", method, path, resp.Status, data))
	case isRaw:
		*raw = data
	case into != nil:
		return json.Unmarshal(data, into)
	}
	return nil
}

// Await returns a run once it has ended or waits for a person.
func (s *Server) Await(id string) (run.Record, error) {
	const patience = 5 * time.Minute
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		var r run.Record
		if err := s.Call("GET", "/v1/runs/"+id+"?wait=20", "", &r); err != nil || r.Status != run.Running {
			return r, err
		}
	}
	return run.Record{}, Refusal(fmt.Sprintf("run %s is still running after %v", id, patience))
}

// IDs pages through a list, and returns its distinct ids. query ends in ? or &.
func (s *Server) IDs(query string) map[string]bool {
	ids := map[string]bool{}
	for cursor := ""; ; {
		var page struct {
			Items []struct{ ID string }
			Next  string `json:"next_cursor"`
		}
		Must(s.home.t, s.Call("GET", query+"limit=100&cursor="+cursor, "", &page))
		for _, item := range page.Items {
			ids[item.ID] = true
		}
		if cursor = page.Next; cursor == "" {
			return ids
		}
	}
}

// Must ends the test at the first of errs that is not nil.
func Must(t *testing.T, errs ...error) {
	t.Helper()
	if err := cmp.Or(errs...); err != nil {
		t.Fatal(err)
	}
}
