package local

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"testing/synctest"
)

// pipes is a listener and its dialer. It opens no socket, so it works on synctest's clock.
type pipes struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newPipes() *pipes { return &pipes{conns: make(chan net.Conn), closed: make(chan struct{})} }

func (p *pipes) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 9} }
func (p *pipes) Close() error   { p.once.Do(func() { close(p.closed) }); return nil }

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) DialContext(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case p.conns <- server:
		return client, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

// reach has handler answer all that the stack sends.
func (c command) reach(handler http.Handler) {
	ln, server := newPipes(), &http.Server{Handler: handler}
	c.tasks.Network.Dialer, c.service.Network.Dialer = ln, ln
	go func() { _ = server.Serve(ln) }()
	c.Cleanup(func() { _ = server.Close() })
}

// serveOnPipes serves until stop is called, or the test ends.
func (c command) serveOnPipes() (ln *pipes, stop func()) {
	ctx, cancel := context.WithCancel(c.Context())
	ln, served := newPipes(), make(chan error, 1)
	go func() { served <- c.Serve(ctx, ln, ServeConfig{AdminKey: adminKey}) }()
	stop = sync.OnceFunc(func() { cancel(); must(c, <-served) })
	c.Cleanup(stop)
	synctest.Wait()
	return ln, stop
}

// ask sends the admin's request, whose rest follows its first headers, and gives the reply's status and body.
func (p *pipes) ask(line, rest string) <-chan string {
	reply := make(chan string, 1)
	go func() {
		conn, err := p.DialContext(context.Background(), "", "")
		if err != nil {
			reply <- err.Error()
			return
		}
		defer conn.Close()
		go fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: 127.0.0.1:9\r\nAuthorization: Bearer %s\r\n%s", line, adminKey, rest)
		resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			reply <- err.Error()
			return
		}
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		reply <- fmt.Sprintf("%d %s", resp.StatusCode, body)
	}()
	return reply
}
