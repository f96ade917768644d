package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"
)

// bytesPerToken is the usual rule of thumb. It cancels out of a ratio.
const bytesPerToken = 4

type object = map[string]any

type toolCall struct {
	tool      string
	arguments object
}

// A job takes over the mock for one run.
type job struct {
	agent     string
	decisions int // the most that it may take

	// model is given the results so far. If it makes no calls, it answers with the last of them.
	model func(turn int, results []string) ([]toolCall, error)
	// api gives the answer to a request, after delay.
	api   func(*http.Request) string
	delay time.Duration

	// requests has each request that the API must get, once. The answer must hold says.
	requests []string
	says     string

	mu       sync.Mutex
	received map[string]int
}

// writesProgram is a model that runs one program, and then answers.
func writesProgram(language, source string) func(int, []string) ([]toolCall, error) {
	return func(turn int, _ []string) ([]toolCall, error) {
		if turn > 1 {
			return nil, nil
		}
		return []toolCall{{"code_execution", object{"language": language, "code": source}}}, nil
	}
}

// during lets a job answer for the mock while do runs, and checks what the API was sent.
func (m *mock) during(j *job, do func() error) error {
	j.received = map[string]int{}
	m.job.Store(j)
	defer m.job.Store(nil)
	if err := do(); err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	others := maps.Clone(j.received)
	for _, request := range j.requests {
		if n := j.received[request]; n != 1 {
			return fmt.Errorf("the API got %s %d times", request, n)
		}
		delete(others, request)
	}
	if len(others) > 0 {
		return fmt.Errorf("the API also got %.500s", fmt.Sprint(others))
	}
	return nil
}

// do returns a run, or an error if it did more or less than the job.
func (m *mock) do(ctx context.Context, s *server, j *job) (r record, err error) {
	err = m.during(j, func() error {
		r, err = s.follow(ctx, j.agent, "Do the job.", j.decisions)
		if err == nil && !strings.Contains(r.Output, j.says) {
			return fmt.Errorf("the answer is %.500s; want %s in it", r.Output, j.says)
		}
		return err
	})
	return r, err
}

func (j *job) serveAPI(w http.ResponseWriter, r *http.Request) {
	due := time.Now().Add(j.delay)
	body, _ := io.ReadAll(r.Body)
	j.mu.Lock()
	j.received[strings.TrimSpace(fmt.Sprintf("%s %s %s", r.Method, r.URL, body))]++
	j.mu.Unlock()
	answer := j.api(r)
	time.Sleep(time.Until(due))
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, answer)
}

func (j *job) serveModel(w http.ResponseWriter, r *http.Request) {
	reply, err := j.reply(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(reply)
}

func (j *job) reply(body io.Reader) (object, error) {
	data, err := io.ReadAll(body)
	if err != nil {
		return nil, err
	}
	var request struct {
		Messages []struct{ Role, Content string }
	}
	if err := json.Unmarshal(data, &request); err != nil {
		return nil, err
	}
	turn, last := 1, ""
	var results []string
	for _, message := range request.Messages {
		switch message.Role {
		case "assistant":
			turn++
		case "tool":
			results, last = append(results, message.Content), message.Content
		}
	}
	calls, err := j.model(turn, results)
	if err != nil {
		return nil, err
	}
	message, reason := object{"role": "assistant", "content": last}, "stop"
	if len(calls) > 0 {
		made := make([]object, len(calls))
		for i, c := range calls {
			made[i] = object{"id": fmt.Sprintf("call_%d_%d", turn, i), "type": "function", "function": object{"name": c.tool, "arguments": compact(c.arguments)}}
		}
		message, reason = object{"role": "assistant", "tool_calls": made}, "tool_calls"
	}
	return object{
		"choices": []object{{"message": message, "finish_reason": reason}},
		"usage":   object{"prompt_tokens": len(data) / bytesPerToken, "completion_tokens": len(compact(message)) / bytesPerToken},
	}, nil
}

// compact is JSON as an API or a model writes it, with & left as it is.
func compact(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return strings.TrimSpace(text.String())
}
