//go:build gitea && linux

// Package gitea has the real binary triage issues in a real Gitea. Run it with `make test-gitea`.
package gitea

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cordon/cordon/test/binary"
)

var must = binary.Must

type object = map[string]any

// gitea is a server of the test's own, with the accounts maintainer and triage-bot.
type gitea struct {
	t                         *testing.T
	program, dir, url         string
	addr                      *net.TCPAddr
	maintainerToken, botToken string
}

func startGitea(t *testing.T) *gitea {
	g := &gitea{t: t, program: os.Getenv("GITEA"), dir: t.TempDir()}
	if g.program == "" {
		t.Fatal("GITEA is not set: run `make test-gitea`")
	}
	// Gitea cannot pick a port, so this one is held until it starts.
	reserved, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer reserved.Close()
	g.addr = reserved.Addr().(*net.TCPAddr)
	g.url = "http://" + g.addr.String()
	fill(t, g.dir, "app.ini", "$DIR", g.dir, "$PORT", fmt.Sprint(g.addr.Port), "$ROOT", fmt.Sprint(os.Getuid() == 0))
	g.output("migrate")
	g.maintainerToken, g.botToken = g.newAccount("maintainer", "all"), g.newAccount("triage-bot", "write:issue")

	log, err := os.Create(filepath.Join(g.dir, "output"))
	must(t, err)
	defer log.Close()
	web := g.command("web")
	web.Stdout, web.Stderr = log, log
	must(t, reserved.Close(), web.Start())
	ended := make(chan struct{})
	go func() { _ = web.Wait(); close(ended) }()
	t.Cleanup(func() { <-ended }) // the test's context has killed it by then
	for deadline := time.After(2 * time.Minute); ; {
		select {
		case <-ended:
			t.Fatalf("Gitea stopped:\n%s", g.log())
		case <-deadline:
			t.Fatalf("Gitea did not start:\n%s", g.log())
		case <-time.After(100 * time.Millisecond):
			if strings.Contains(g.log(), "Starting new Web server") && g.try("GET", "/user", nil, nil) == nil {
				return g
			}
		}
	}
}

// fill copies a file of testdata into dir, replacing each old string with the one after it.
func fill(t *testing.T, dir, name string, pairs ...string) string {
	data, err := os.ReadFile(filepath.Join("testdata", name))
	must(t, err)
	path := filepath.Join(dir, name)
	must(t, os.WriteFile(path, []byte(strings.NewReplacer(pairs...).Replace(string(data))), 0o600))
	return path
}

// command inherits no proxy, key or Git setting. conda-forge puts git beside gitea.
func (g *gitea) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(g.t.Context(), g.program, append([]string{"--work-path", g.dir, "--config", filepath.Join(g.dir, "app.ini")}, args...)...)
	cmd.Dir, cmd.Env = g.dir, []string{"HOME=" + g.dir, "PATH=" + filepath.Dir(g.program) + ":" + os.Getenv("PATH")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // a test that times out runs no cleanup
	return cmd
}

func (g *gitea) output(args ...string) string {
	out, err := g.command(args...).CombinedOutput()
	if err != nil {
		g.t.Fatalf("gitea %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return string(out)
}

func (g *gitea) newAccount(name, scopes string) (token string) {
	out := g.output("admin", "user", "create", "--username", name, "--email", name+"@example.com",
		"--random-password", "--must-change-password=false", "--access-token", "--access-token-scopes", scopes)
	if token = regexp.MustCompile(`\b[0-9a-f]{40}\b`).FindString(out); token == "" {
		g.t.Fatalf("Gitea printed no token for %s:\n%s", name, out)
	}
	return token
}

func (g *gitea) log() string {
	data, err := os.ReadFile(filepath.Join(g.dir, "output"))
	must(g.t, err)
	return string(data)
}

// call makes a request of the API as the maintainer.
func (g *gitea) call(method, path string, body object, into any) {
	g.t.Helper()
	must(g.t, g.try(method, path, body, into))
}

func (g *gitea) try(method, path string, body object, into any) (err error) {
	var data []byte
	if body != nil {
		if data, err = json.Marshal(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(g.t.Context(), method, g.url+"/api/v1"+path, bytes.NewReader(data))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "token "+g.maintainerToken)
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Client{Timeout: time.Minute}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch data, err = io.ReadAll(response.Body); {
	case err != nil:
		return err
	case response.StatusCode >= http.StatusMultipleChoices:
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, data)
	case into != nil:
		return json.Unmarshal(data, into)
	}
	return nil
}
