//go:build mcp

package session

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/schema"
	"github.com/cordon/cordon/internal/tool"
)

// startEverything runs the protocol's reference server, and returns its URL.
func startEverything(t *testing.T) string {
	script := os.Getenv("MCP_EVERYTHING")
	if script == "" {
		t.Fatal("MCP_EVERYTHING is not set: run `make test-mcp`")
	}
	server := exec.CommandContext(t.Context(), "node", "--require", "./testdata/loopback.cjs", script, "streamableHttp")
	server.Env = []string{"PATH=" + os.Getenv("PATH")} // one of its tools returns its environment
	server.Stderr = t.Output()
	output, err := server.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if port, ok := strings.CutPrefix(lines.Text(), "address 127.0.0.1:"); ok {
			go func() { _, _ = io.Copy(io.Discard, output) }()
			return "http://127.0.0.1:" + port
		}
	}
	t.Fatal("the server ended without listening")
	return ""
}

func TestServerEverything(t *testing.T) {
	e := newEntry(t, startEverything(t)).push()
	t.Logf("%d tools", len(e.catalog.Definitions))
	if len(e.catalog.Warnings) > 0 {
		t.Errorf("warnings: %q", e.catalog.Warnings)
	}
	for _, test := range []struct{ tool, arguments, holds string }{
		{"echo", `{"message":"héllo <&>"}`, "Echo: héllo <&>"},
		{"get-sum", `{"a":40,"b":2}`, "42"},
		{"get-structured-content", `{"location":"Chicago"}`, `"temperature":`},
		{"get-tiny-image", `{}`, "\x89PNG"},
		{"get-resource-links", `{"count":2}`, `"type":"resource_link"`},
		{"get-resource-reference", `{"resourceType":"Text","resourceId":1}`, "plaintext resource"},
		{"get-resource-reference", `{"resourceType":"Blob","resourceId":2}`, "base64 blob"},
		{"get-annotated-message", `{"messageType":"error"}`, "Error:"},
		{"trigger-long-running-operation", `{"duration":1,"steps":2}`, "completed"},
	} {
		checker, err := schema.Compile(e.definition(test.tool).Schema)
		if err == nil {
			err = checker.Validate([]byte(test.arguments))
		}
		outcome := e.call(test.tool, test.arguments)
		if err != nil || outcome.Status != tool.Succeeded {
			t.Errorf("%s: %v, %s: %s", test.tool, err, outcome.Status, outcome.Reason)
			continue
		}
		all := [][]byte{outcome.Result, outcome.Artifact.Data}
		for _, attachment := range outcome.Attachments {
			all = append(all, attachment.Data)
		}
		if !bytes.Contains(bytes.Join(all, nil), []byte(test.holds)) {
			t.Errorf("%s: no %q in %q", test.tool, test.holds, all)
		}
	}
	wantOutcome(t, e.call("get-sum", `{"a":"forty"}`), tool.Failed, "error")
}
