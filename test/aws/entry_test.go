//go:build aws

package aws

import (
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/test/aws/rig"
)

// testCLI takes the steps of docs/deploy.md that follow `sam deploy`.
func (s *stack) testCLI(t *testing.T) {
	folder := t.TempDir()
	cordon := func(args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), filepath.Join(root, "bin", "cordon"), args...)
		cmd.Dir, cmd.Env = folder, []string{"HOME=" + folder, "CORDON_URL=" + s.api.url, "CORDON_API_KEY=" + s.api.key}
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("cordon %s: %v\n%s", args, err, out)
		}
		return string(out)
	}
	cordon("doctor")

	page, err := os.ReadFile(filepath.Join(root, "docs", "deploy.md"))
	check(t, err)
	_, example, _ := strings.Cut(string(page), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	check(t, os.WriteFile(filepath.Join(folder, "hello.yaml"), []byte(example), 0o600))
	cordon("push", "hello.yaml")
	stored := schedules(t, s.Rig)
	if len(stored) != 1 {
		t.Fatalf("the example left %d schedules", len(stored))
	}
	s.invoke(t, "ScheduleFunction", fire(stored[0], *stored[0].StartDate))
	id := decode[struct{ Items []run.Record }](t, []byte(cordon("runs", "--agent", "hello", "--json"))).Items[0].ID
	cordon("wait", id)
	wantResult(t, s.api.expect(t, id, "succeeded: succeeded").Calls[0], `"result":42`)
	cordon("agents", "remove", "hello")
}

// visit makes one request with these headers, and follows no redirect.
func (s *stack) visit(t *testing.T, method, path, body string, header http.Header) (status int, _ http.Header, reply []byte) {
	request, err := http.NewRequestWithContext(t.Context(), method, s.api.url+path, strings.NewReader(body))
	check(t, err)
	request.Header = header
	response, err := new(http.Transport).RoundTrip(request)
	check(t, err)
	defer response.Body.Close()
	reply, err = io.ReadAll(response.Body)
	check(t, err)
	return response.StatusCode, response.Header, reply
}

func (s *stack) testIdempotentStart(t *testing.T) {
	s.api.push(t, s.world.agent("once"))
	start := func() string {
		_, _, reply := s.visit(t, "POST", "/v1/agents/once/runs", `{"prompt": "Go."}`, http.Header{
			"Authorization": {"Bearer " + s.api.key}, "Content-Type": {"application/json"}, "Idempotency-Key": {"order 7, line 2"},
		})
		return decode[run.Record](t, reply).ID
	}
	first := start()
	if second := start(); first == "" || second != first {
		t.Errorf("one key started %q and %q", first, second)
	}
	s.api.expect(t, first, "succeeded:")
}

// testConsole holds that a session survives the gateway, which carries cookies apart from headers.
func (s *stack) testConsole(t *testing.T) {
	status, header, reply := s.visit(t, "POST", "/console/sign-in", url.Values{"key": {s.api.key}}.Encode(), http.Header{
		"Content-Type": {"application/x-www-form-urlencoded"}, "Origin": {"https://" + rig.Domain},
	})
	cookie, err := http.ParseSetCookie(header.Get("Set-Cookie"))
	if err != nil || !cookie.Secure {
		t.Fatalf("signing in got %d, the cookie %v and %.2000s", status, cookie, reply)
	}
	status, _, reply = s.visit(t, "GET", "/console/runs", "", http.Header{"Cookie": {cookie.Name + "=" + cookie.Value}})
	if status != http.StatusOK || !strings.Contains(string(reply), "refunds") {
		t.Errorf("the list of runs is %d %.2000s", status, reply)
	}
}
