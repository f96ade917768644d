package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/front/client"
	"github.com/cordon/cordon/internal/front/service"
	"github.com/cordon/cordon/internal/stack/local"
)

func (a *app) serveCommand() *cobra.Command {
	var address string
	var config local.ServeConfig
	cmd := a.command("serve", `Serve the API, the approval pages and the console from this machine.

It also fires schedules, retries webhooks and resumes runs. Its admin key is CORDON_API_KEY; without
that, the first start makes one and prints it once. Other commands can use CORDON_HOME meanwhile.`, func(ctx context.Context, _ []string) error {
		if _, _, err := net.SplitHostPort(address); err != nil {
			return badUsage("--listen is %.80q: write it as HOST:PORT, such as %s", address, local.DefaultAddress)
		}
		a.log(slog.LevelInfo)
		if err := a.openLocal(); err != nil {
			return err
		}
		ln, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
		if err != nil {
			return fmt.Errorf("%w: choose another address with --listen", err)
		}
		config.AdminKey = strings.TrimSpace(os.Getenv("CORDON_API_KEY"))
		announce := sync.OnceValue(func() error { return a.announce(ctx, ln.Addr().(*net.TCPAddr), config) })
		return a.local.Serve(ctx, announcing{ln, announce}, config)
	})
	cmd.Flags().StringVar(&address, "listen", local.DefaultAddress, "the `ADDR` to listen on; port 0 picks a free one")
	cmd.Flags().StringVar(&config.BaseURL, "base-url", "", "the `URL` at which people reach the server, for approval links")
	return cmd
}

// announcing is a listener that speaks up only once the server has got as far as accepting.
type announcing struct {
	net.Listener
	announce func() error
}

func (l announcing) Accept() (net.Conn, error) {
	if err := l.announce(); err != nil {
		return nil, err
	}
	return l.Listener.Accept()
}

func (a *app) announce(ctx context.Context, address *net.TCPAddr, config local.ServeConfig) (err error) {
	var started struct {
		URL      string `json:"url"`
		AdminKey string `json:"admin_key,omitempty"`
	}
	started.URL = "http://" + address.String()
	if config.AdminKey == "" {
		if started.AdminKey, err = a.firstAdminKey(ctx); err != nil {
			return err
		}
	}
	if !address.IP.IsLoopback() && !strings.HasPrefix(config.BaseURL, "https://") {
		a.warn("other machines can reach this address, and keys travel to it in the clear: put a TLS proxy in front, and name it with --base-url")
	}
	return a.result(started, func() {
		a.out.print("Listening on %s\nThe console is at %s/\n", bold(started.URL), strings.TrimRight(cmp.Or(config.BaseURL, started.URL), "/"))
		if started.AdminKey != "" {
			a.out.print("The admin key, which is not shown again: %s\n", bold(started.AdminKey))
		} else if config.AdminKey == "" {
			a.out.print("The admin key is the same as before. If it is lost: cordon key create NAME --role admin\n")
		}
	})
}

// firstAdminKey makes the key named admin, or returns "" if there is one.
func (a *app) firstAdminKey(ctx context.Context) (string, error) {
	api, err := client.New(local.URL, "", a.local.Client().Transport)
	if err != nil {
		return "", err
	}
	admin := service.Admin()
	key, err := api.CreateKey(ctx, service.NewKey{Name: admin.Name, Roles: admin.Roles})
	if refusal, ok := errors.AsType[*service.Error](err); ok && refusal.Status == http.StatusConflict {
		return "", nil
	} else if err != nil {
		return "", err
	}
	return key.Key, nil
}
