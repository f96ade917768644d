package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

//go:embed peer.py
var peerSource string

// A peer is peer.py, kept running so that its imports are not timed.
type peer struct {
	name    string
	command *exec.Cmd
	prompts io.WriteCloser
	replies *json.Decoder
}

func startPeer(ctx context.Context, m *mock, dir string) (*peer, error) {
	command := exec.CommandContext(ctx, *python, "-I", "-c", peerSource, m.model.URL+"/v1", m.api.URL, filepath.Join(dir, "peer.db"))
	command.Env = []string{"HOME=" + dir, "LANGSMITH_TRACING=false", "LANGCHAIN_TRACING_V2=false", "AWS_EC2_METADATA_DISABLED=true"}
	command.Stderr = os.Stderr
	prompts, inErr := command.StdinPipe()
	replies, outErr := command.StdoutPipe()
	if err := errors.Join(inErr, outErr, command.Start()); err != nil {
		return nil, fmt.Errorf("start the peer, which `make bench-loop` installs: %w", err)
	}
	p := &peer{command: command, prompts: prompts, replies: json.NewDecoder(replies)}
	if err := p.replies.Decode(&p.name); err != nil {
		p.stop()
		return nil, fmt.Errorf("the peer did not start: %w", err)
	}
	return p, nil
}

func (p *peer) stop() {
	_ = p.prompts.Close()
	_ = p.command.Wait()
}

func (p *peer) run(_ context.Context, w work) (o outcome, err error) {
	if _, err = fmt.Fprintln(p.prompts, w.prompt()); err == nil {
		err = p.replies.Decode(&o)
	}
	return o, err
}
