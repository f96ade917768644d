// Package providertest has strict mock servers for Bedrock Converse, the
// Messages API and Chat Completions. A request that the real service would
// refuse gets a 400, and fails the test.
package providertest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/provider"
)

// Key is the only key that a Server takes. For Bedrock it is the session token.
const Key = "sk-mock-4f9c2b7e1d8a6c30"

// Providers lists those that Start can imitate.
var Providers = []string{agent.Bedrock, agent.Anthropic, agent.OpenAI}

// Usage is what every reply reports.
var Usage = provider.Usage{Input: 100, Output: 20, CacheRead: 60}

// Reply is what a Server answers to one request.
type Reply struct {
	Text string

	// Calls are sent as they are. For Bedrock and Anthropic, Arguments that are
	// empty are left out, and those that are not JSON are sent as a string.
	Calls []provider.ToolUse

	// Stop defaults to provider.Complete.
	Stop provider.Stop

	// Thinking adds a signed block with no text and a redacted one, or for Chat
	// Completions reasoning_content. Later requests must return them unchanged,
	// after an unchanged conversation.
	Thinking bool

	// Status makes the answer an error, with Text as its message.
	Status     int
	RetryAfter string

	// Handler, if set, answers in place of all the above.
	Handler http.HandlerFunc
}

// Request is what a Server was asked. Its Turns hold no Message.
type Request struct {
	provider.Request
	Model     string
	MaxTokens int
	URI       string
	Header    http.Header
	Body      []byte
}

// Server is a mock of one provider, on loopback.
type Server struct {
	*httptest.Server
	t        testing.TB
	provider string
	dialect  dialect

	mu       sync.Mutex
	requests []Request
	replies  []Reply
	respond  func(Request) Reply
	thoughts map[string]bool // the signatures that were given out
}

// dialect is one service's wire format and the rules that only it has.
type dialect interface {
	authorized(*http.Request) bool
	parse(r *http.Request, body []byte) (conversation, error)
	reply(reply Reply, signature string) object
	failure(message string) object
}

type object = map[string]any

// Start returns a Server that gives the replies in order, then the last for ever.
func Start(t testing.TB, providerName string, replies ...Reply) *Server {
	t.Helper()
	dialects := map[string]dialect{agent.Bedrock: converse{}, agent.Anthropic: messagesAPI{}, agent.OpenAI: chatCompletions{}}
	s := &Server{t: t, provider: providerName, dialect: dialects[providerName], replies: replies, thoughts: map[string]bool{}}
	if s.dialect == nil {
		t.Fatalf("no mock of provider %q", providerName)
	}
	s.Server = httptest.NewServer(http.HandlerFunc(s.serve))
	t.Cleanup(s.Close)
	return s
}

// Respond has a function choose each reply from now on.
func (s *Server) Respond(respond func(Request) Reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.respond = respond
}

// Requests returns the valid requests so far.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Model is the entry of an agent that uses this Server, but for its api_key.
func (s *Server) Model() agent.Model {
	model := agent.Model{Provider: s.provider, Name: "mock-model", BaseURL: s.URL, MaxTokens: 1024}
	switch s.provider {
	case agent.OpenAI:
		model.BaseURL += "/v1"
	case agent.Bedrock:
		model.Name = "us.anthropic.claude-mock-v1:0"
	}
	return model
}

// Address is the Server's IP:PORT, for CORDON_MODEL_ALLOW.
func (s *Server) Address() string { return s.Listener.Addr().String() }

// Env lets a provider reach this Server. Bedrock also needs [AWSEnvironment].
func (s *Server) Env() provider.Env {
	exceptions, err := egress.ParseExceptions(s.Address())
	if err != nil {
		s.t.Fatal(err)
	}
	env := provider.Env{Network: egress.Policy{UnsafeAllow: exceptions}}
	if s.provider != agent.Bedrock {
		env.Key = Key
	}
	return env
}

// AWSEnvironment has the variables that give the AWS SDK the mock's
// credentials, and keep it from the machine's own.
func AWSEnvironment(t testing.TB) map[string]string {
	absent := filepath.Join(t.TempDir(), "absent")
	return map[string]string{
		"AWS_REGION": "us-east-1", "AWS_ACCESS_KEY_ID": "AKIDMOCK", "AWS_SECRET_ACCESS_KEY": "mock", "AWS_SESSION_TOKEN": Key,
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": absent, "AWS_SHARED_CREDENTIALS_FILE": absent,
		"AWS_PROFILE": "", "AWS_BEARER_TOKEN_BEDROCK": "", "AWS_WEB_IDENTITY_TOKEN_FILE": "",
		"AWS_CONTAINER_CREDENTIALS_FULL_URI": "", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI": "",
	}
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // the client has gone
	}
	if !s.dialect.authorized(r) {
		write(w, http.StatusUnauthorized, s.dialect.failure(fmt.Sprint("invalid credentials in ", r.Header)))
		return
	}
	asked, err := s.accept(r, body)
	if err != nil {
		s.t.Errorf("%s would refuse this request: %v\n%.2000s", s.provider, err, body)
		write(w, http.StatusBadRequest, s.dialect.failure(err.Error()))
		return
	}
	request := asked.request()
	request.URI, request.Header, request.Body = r.RequestURI, r.Header, body
	reply := s.next(request)
	switch {
	case reply.Handler != nil:
		reply.Handler(w, r)
	case reply.Status != 0:
		if reply.RetryAfter != "" {
			w.Header().Set("Retry-After", reply.RetryAfter)
		}
		write(w, reply.Status, s.dialect.failure(cmp.Or(reply.Text, http.StatusText(reply.Status))))
	default:
		signature := asked.signature(len(asked.Messages))
		s.mu.Lock()
		s.thoughts[signature] = reply.Thinking
		s.mu.Unlock()
		reply.Stop = cmp.Or(reply.Stop, provider.Complete)
		write(w, http.StatusOK, s.dialect.reply(reply, signature))
	}
}

func (s *Server) accept(r *http.Request, body []byte) (conversation, error) {
	if r.Method != http.MethodPost || r.Header.Get("Content-Type") != "application/json" {
		return conversation{}, fmt.Errorf("want a POST of application/json, got a %s of %q", r.Method, r.Header.Get("Content-Type"))
	}
	asked, err := s.dialect.parse(r, body)
	if err != nil {
		return conversation{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return asked, asked.check(s.thoughts)
}

func (s *Server) next(request Request) Reply {
	s.mu.Lock()
	s.requests = append(s.requests, request)
	count, respond := len(s.requests), s.respond
	s.mu.Unlock()
	if respond != nil {
		return respond(request)
	}
	if len(s.replies) == 0 {
		return Reply{Text: "Done."}
	}
	return s.replies[min(count, len(s.replies))-1]
}

func write(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

// withInput adds a call's arguments for a service that sends them as a value.
func withInput(block object, arguments string) object {
	if json.Valid([]byte(arguments)) {
		block["input"] = json.RawMessage(arguments)
	} else if arguments != "" {
		block["input"] = arguments
	}
	return block
}
