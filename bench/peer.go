package main

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"
)

// A peer is peer.mjs or monty.py, kept running so that it is warm.
type peer struct {
	command  *exec.Cmd
	requests io.WriteCloser
	replies  *json.Decoder
}

type reply struct {
	MS     float64
	Result json.RawMessage
}

func startPeer(name string, arguments ...string) *peer {
	command := exec.Command(name, arguments...)
	command.Stderr = os.Stderr
	requests, err := command.StdinPipe()
	check(err)
	replies, err := command.StdoutPipe()
	check(err)
	check(command.Start())
	return &peer{command, requests, json.NewDecoder(replies)}
}

func (p *peer) stop() {
	check(p.requests.Close())
	check(p.command.Wait())
}

func (p *peer) calls(mode, code string, count int) side {
	return func() (time.Duration, string) {
		check(json.NewEncoder(p.requests).Encode(map[string]any{"mode": mode, "code": code, "count": count}))
		var r reply
		check(p.replies.Decode(&r))
		return time.Duration(r.MS * float64(time.Millisecond)), string(r.Result)
	}
}

// process times a command that reads code on stdin and prints {"result": ...}.
func process(code, name string, arguments ...string) side {
	return func() (time.Duration, string) {
		command := exec.Command(name, arguments...)
		command.Stdin, command.Stderr = strings.NewReader(code), os.Stderr
		start := time.Now()
		output, err := command.Output()
		took := time.Since(start)
		check(err)
		var r reply
		check(json.Unmarshal(output, &r))
		return took, string(r.Result)
	}
}
