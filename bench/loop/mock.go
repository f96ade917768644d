package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime/pprof"
	"strings"
	"sync/atomic"
	"time"
)

// work is what a prompt asks of the mock model: replies with calls, then an answer.
type work struct {
	turns, calls int // calls in each turn
	method       string
	delayMS      int // of each call
}

const promptFormat = "Take %d turns of %d %s requests of %d ms."

func (w work) prompt() string {
	return fmt.Sprintf(promptFormat, w.turns, w.calls, w.method, w.delayMS)
}

// receipt is in each of the API's responses. The model's answer counts those that it was shown.
const (
	receipt      = "receipt-from-the-shop"
	answerFormat = "I saw %d receipts."
)

// A mock is a Chat Completions endpoint and an API, each on a loopback port.
type mock struct {
	model, api      *httptest.Server
	asked, requests atomic.Int64
	job             atomic.Pointer[job] // if set, it answers in their place
}

func startMock() *mock {
	m := &mock{}
	// The servers' goroutines inherit the label, by which a profile can leave them out.
	pprof.Do(context.Background(), pprof.Labels("side", "mock"), func(context.Context) {
		m.model = httptest.NewServer(http.HandlerFunc(m.serveModel))
		m.api = httptest.NewServer(http.HandlerFunc(m.serveAPI))
	})
	return m
}

func (m *mock) stop() {
	m.model.Close()
	m.api.Close()
}

// An outcome is a run's time and its final answer.
type outcome struct {
	Took   time.Duration
	Answer string
}

// A side is Cordon or the peer.
type side interface {
	run(context.Context, work) (outcome, error)
}

// measure returns the time of a run, or an error if it did more or less than the work.
func (m *mock) measure(ctx context.Context, s side, w work) (time.Duration, error) {
	asked, requests := m.asked.Load(), m.requests.Load()
	o, err := s.run(ctx, w)
	if err != nil {
		return 0, err
	}
	const summary = "%d requests to the model, %d to the API, and the answer %q"
	got := fmt.Sprintf(summary, m.asked.Load()-asked, m.requests.Load()-requests, o.Answer)
	want := fmt.Sprintf(summary, w.turns+1, w.turns*w.calls, fmt.Sprintf(answerFormat, w.turns*w.calls))
	if got != want {
		return 0, fmt.Errorf("got %s; want %s", got, want)
	}
	return o.Took, nil
}

// serveAPI answers a read with 1 KB, and a write briefly. No two answers are
// the same, so no store can keep them as one.
func (m *mock) serveAPI(w http.ResponseWriter, r *http.Request) {
	if j := m.job.Load(); j != nil {
		j.serveAPI(w, r)
		return
	}
	serial := m.requests.Add(1)
	if delay, err := time.ParseDuration(r.URL.Query().Get("delay")); err == nil {
		time.Sleep(delay)
	}
	text := "Saved."
	if r.Method == http.MethodGet {
		text = strings.Repeat("word ", 190)
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = fmt.Fprintf(w, `{"id": "%s-%d", "text": "%s"}`, receipt, serial, text)
}

// serveModel searches the history rather than parsing it, which would add to
// both sides a time that grows with the run.
func (m *mock) serveModel(w http.ResponseWriter, r *http.Request) {
	if j := m.job.Load(); j != nil {
		j.serveModel(w, r)
		return
	}
	serial := m.asked.Add(1)
	request, err := io.ReadAll(r.Body)
	var todo work
	if err == nil {
		todo, err = findWork(request)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var message, reason string
	if done := bytes.Count(request, []byte(`"tool_call_id"`)); done < todo.turns*todo.calls {
		message, reason = `"content": null, "tool_calls": [`+todo.toolCalls(done)+`]`, "tool_calls"
	} else {
		message, reason = fmt.Sprintf(`"content": "`+answerFormat+`"`, bytes.Count(request, []byte(receipt))), "stop"
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = fmt.Fprintf(w, `{"id": "chatcmpl-%d", "object": "chat.completion", "created": 1, "model": "mock",
		"choices": [{"index": 0, "finish_reason": %q, "message": {"role": "assistant", %s}}],
		"usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}}`, serial, reason, message)
}

func (w work) toolCalls(done int) string {
	calls := make([]string, w.calls)
	for i := range calls {
		n := done + i + 1
		arguments := fmt.Sprintf(`{"method": "GET", "url": "/orders/%d?delay=%dms"}`, n, w.delayMS)
		if w.method != http.MethodGet {
			arguments = fmt.Sprintf(`{"method": %q, "url": "/refunds", "body": {"order": %d, "amount": 4200}}`, w.method, n)
		}
		calls[i] = fmt.Sprintf(`{"id": "call_%d", "type": "function", "function": {"name": "shop", "arguments": %q}}`, n, arguments)
	}
	return strings.Join(calls, ",")
}

// findWork reads the start of the first user message, to which a runtime may
// add notes. It parses nothing after that message.
func findWork(request []byte) (w work, err error) {
	const key = `"messages":`
	_, messages, _ := bytes.Cut(request, []byte(key))
	decoder := json.NewDecoder(bytes.NewReader(messages))
	for _, err = decoder.Token(); err == nil && decoder.More(); {
		var message struct {
			Role    string
			Content json.RawMessage
		}
		if err = decoder.Decode(&message); err != nil || message.Role != "user" {
			continue
		}
		var text string
		var parts []struct{ Text string }
		if json.Unmarshal(message.Content, &text) != nil && json.Unmarshal(message.Content, &parts) == nil && len(parts) > 0 {
			text = parts[0].Text
		}
		if _, err := fmt.Sscanf(text, promptFormat, &w.turns, &w.calls, &w.method, &w.delayMS); err != nil {
			return w, fmt.Errorf("the prompt %.100q names no work: %w", text, err)
		}
		return w, nil
	}
	return w, errors.Join(errors.New("the request has no user message"), err)
}
