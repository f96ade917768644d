package console

import (
	"cmp"
	"encoding/base64"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"

	"github.com/aws/aws-lambda-go/events"
	"golang.org/x/net/html"

	"github.com/cordon/cordon/internal/stack/cloud/gateway"
)

// RoundTrip serves a request as AWS does at its worst: through API Gateway, by
// a handler that has seen no other request, behind a proxy that strips a prefix.
func (s *stack) RoundTrip(r *http.Request) (*http.Response, error) {
	path, ok := strings.CutPrefix(r.URL.Path, s.prefix+"/")
	if !ok || r.URL.Scheme+"://"+r.URL.Host != origin {
		s.Errorf("%s is outside the stack", r.URL)
	}
	body, _ := io.ReadAll(cmp.Or[io.ReadCloser](r.Body, http.NoBody))
	event := events.APIGatewayV2HTTPRequest{RawPath: "/" + path, RawQueryString: r.URL.RawQuery, Body: string(body), Headers: map[string]string{}}
	event.RequestContext.DomainName, event.RequestContext.HTTP.Method = "gateway.test", r.Method
	for name := range r.Header {
		event.Headers[strings.ToLower(name)] = r.Header.Get(name)
	}
	pages := New(s.service, func(*http.Request) string { return origin + s.prefix })
	// With no Downloads, a page too large for Lambda panics.
	reply, err := gateway.Gateway{Handler: pages}.Serve(r.Context(), event)
	s.must(err)

	recorder := httptest.NewRecorder()
	recorder.Header()["Set-Cookie"] = reply.Cookies
	for name, value := range reply.Headers {
		recorder.Header().Set(name, value)
	}
	recorder.WriteHeader(reply.StatusCode)
	_, err = io.Copy(recorder, base64.NewDecoder(base64.StdEncoding, strings.NewReader(reply.Body)))
	response := recorder.Result()
	response.Request = r
	return response, err
}

// person keeps cookies and follows redirects.
type person struct {
	*stack
	client *http.Client
	header http.Header
}

func (s *stack) stranger() *person {
	jar, err := cookiejar.New(nil)
	s.must(err)
	return &person{s, &http.Client{Transport: s, Jar: jar}, http.Header{}}
}

func (s *stack) signedIn(key string) *person {
	s.Helper()
	p := s.stranger()
	p.get("/console").submit("sign-in", "key", key).want(http.StatusOK, "Sign out")
	return p
}

// with returns the same person, sending more headers.
func (p *person) with(header http.Header) *person { return &person{p.stack, p.client, header} }

func (p *person) get(target string) *shown { return p.do(http.MethodGet, target, nil) }

func (p *person) post(target string, pairs ...string) *shown {
	return p.do(http.MethodPost, target, set(url.Values{}, pairs))
}

func set(form url.Values, pairs []string) url.Values {
	for pair := range slices.Chunk(pairs, 2) {
		form.Set(pair[0], pair[1])
	}
	return form
}

func (p *person) do(method, target string, form url.Values) *shown {
	p.Helper()
	if strings.HasPrefix(target, "/") {
		target = origin + p.prefix + target
	}
	request, err := http.NewRequestWithContext(p.Context(), method, target, strings.NewReader(form.Encode()))
	p.must(err)
	request.Header = p.header.Clone()
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := p.client.Do(request)
	p.must(err)
	defer response.Body.Close()
	source, err := io.ReadAll(response.Body)
	p.must(err)
	root, err := html.Parse(strings.NewReader(string(source)))
	p.must(err)
	return &shown{p, response.StatusCode, response.Header, response.Request.URL, string(source), root}
}

// shown is a page as it was parsed.
type shown struct {
	*person
	status  int
	headers http.Header
	url     *url.URL
	source  string
	root    *html.Node
}

func elements(root *html.Node, tag string) (found []*html.Node) {
	for n := range root.Descendants() {
		if n.Type == html.ElementNode && (tag == "*" || n.Data == tag) {
			found = append(found, n)
		}
	}
	return found
}

func attribute(n *html.Node, name string) string {
	for _, a := range n.Attr {
		if a.Key == name {
			return a.Val
		}
	}
	return ""
}

func textOf(root *html.Node) string {
	var b strings.Builder
	for n := range root.Descendants() {
		if n.Type == html.TextNode && n.Parent.Data != "script" && n.Parent.Data != "style" {
			b.WriteString(n.Data)
		}
	}
	return b.String()
}

func (s *shown) want(status int, phrases ...string) *shown {
	s.Helper()
	text := textOf(s.root)
	if s.status != status || slices.ContainsFunc(phrases, func(p string) bool { return !strings.Contains(text, p) }) {
		s.Fatalf("%s: want %d with %q, got %d: %.1500s", s.url, status, phrases, s.status, strings.Join(strings.Fields(text), " "))
	}
	return s
}

func (s *shown) lacks(phrases ...string) *shown {
	s.Helper()
	for _, phrase := range phrases {
		if strings.Contains(s.source, phrase) {
			s.Errorf("%s holds %q", s.url, phrase)
		}
	}
	return s
}

func (s *shown) resolve(reference string) string {
	u, err := s.url.Parse(reference)
	s.must(err)
	return u.String()
}

// follow opens the first link that holds the text.
func (s *shown) follow(text string) *shown {
	s.Helper()
	for _, a := range elements(s.root, "a") {
		if strings.Contains(textOf(a), text) {
			return s.get(s.resolve(attribute(a, "href")))
		}
	}
	s.Fatalf("%s has no link %q", s.url, text)
	return nil
}

// submit posts the last form whose action ends so, with its hidden fields, its ticks and the pairs.
func (s *shown) submit(action string, pairs ...string) *shown {
	s.Helper()
	for _, form := range slices.Backward(elements(s.root, "form")) {
		if !strings.HasSuffix(attribute(form, "action"), action) {
			continue
		}
		values := url.Values{}
		for _, input := range elements(form, "input") {
			ticked := slices.ContainsFunc(input.Attr, func(a html.Attribute) bool { return a.Key == "checked" })
			if kind := attribute(input, "type"); kind == "hidden" || kind == "checkbox" && ticked {
				values.Add(attribute(input, "name"), attribute(input, "value"))
			}
		}
		return s.do(http.MethodPost, s.resolve(attribute(form, "action")), set(values, pairs))
	}
	s.Fatalf("%s has no form for %q", s.url, action)
	return nil
}

func (s *shown) untick(calls ...string) *shown {
	for _, input := range elements(s.root, "input") {
		if slices.Contains(calls, attribute(input, "value")) {
			input.Attr = slices.DeleteFunc(input.Attr, func(a html.Attribute) bool { return a.Key == "checked" })
		}
	}
	return s
}

func (s *shown) decide(decision string, pairs ...string) *shown {
	s.Helper()
	return s.submit("", append(pairs, "decision", decision)...)
}

const decisionButton = `name="decision"`
