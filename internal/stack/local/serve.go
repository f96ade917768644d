package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/front/api"
	"github.com/cordon/cordon/internal/front/console"
)

const (
	sweepInterval = time.Minute
	uploadTime    = 10 * time.Minute
	shutdownGrace = 5 * time.Second
)

// ServeConfig configures a server. Both fields are optional.
type ServeConfig struct {
	// AdminKey is stored as the key named admin.
	AdminKey string

	// BaseURL is where people reach the server. The default is its own address.
	BaseURL string
}

// Serve serves the API and the pages on ln, which it closes. Beside them it
// resumes runs, keeps their timers, retries webhooks and fires schedules. It
// returns nil once ctx ends.
func (s *Stack) Serve(ctx context.Context, ln net.Listener, config ServeConfig) error {
	defer ln.Close()
	base, err := checkBaseURL(cmp.Or(config.BaseURL, ownURL(ln.Addr())))
	if err != nil {
		return err
	}
	if config.AdminKey != "" {
		if err := s.service.AdoptAdminKey(ctx, config.AdminKey); err != nil {
			return err
		}
	}
	if err := s.home.update(baseURLFile, func([]byte) ([]byte, error) { return []byte(base + "\n"), nil }); err != nil {
		return fmt.Errorf("record the server's address: %w", err)
	}
	presence := s.home.lock(serverLock)
	if err := presence.RLock(); err != nil {
		return err
	}
	defer presence.Close()

	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	server := &http.Server{
		Handler:           patientWithUploads(s.handler(base, ctx.Done())),
		MaxHeaderBytes:    64 << 10, // anyone can send headers
		ErrorLog:          slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,
		WriteTimeout:      2 * time.Minute,
		IdleTimeout:       2 * time.Minute,
	}
	wg.Go(func() { s.background(ctx) })
	wg.Go(func() {
		<-ctx.Done()
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
		defer cancel()
		if server.Shutdown(grace) != nil {
			_ = server.Close()
		}
	})
	if err := server.Serve(ln); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s *Stack) handler(base string, closing <-chan struct{}) http.Handler {
	served := *s.service
	served.Closing = closing
	baseURL := func(*http.Request) string { return base }
	return s.budget.Handler(api.New(api.Config{Service: &served, BaseURL: baseURL, Pages: console.New(&served, baseURL)}))
}

// patientWithUploads gives a file longer to arrive than any other body.
func patientWithUploads(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut && strings.HasPrefix(r.URL.Path, "/v1/uploads/") {
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(uploadTime))
		}
		next.ServeHTTP(w, r)
	})
}

func (s *Stack) background(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { s.driver.poll(ctx) })
	wg.Go(func() { s.fireSchedules(ctx) })
	repeat(ctx, sweepInterval, "the sweep", func() error {
		_, err := s.service.Ledger.SweepUploads(ctx, "")
		return errors.Join(err, s.tasks.Sweep(ctx), s.store.DropExpired(ctx, time.Now()))
	})
}

func ownURL(address net.Addr) string {
	if tcp, ok := address.(*net.TCPAddr); ok && tcp.IP.IsUnspecified() {
		return fmt.Sprintf("http://127.0.0.1:%d", tcp.Port)
	}
	return "http://" + address.String()
}

func checkBaseURL(base string) (string, error) {
	u, err := url.Parse(base)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || strings.ContainsAny(base, "?#") {
		return "", fmt.Errorf("the base URL %.200q cannot be used: write it as https://cordon.example.com", base)
	}
	return strings.TrimRight(u.String(), "/"), nil
}
