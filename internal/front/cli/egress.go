package cli

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/client"
)

func (a *app) egressCommand() *cobra.Command {
	check := a.command("check IP", `Say whether the guard allows an address, and by which rule.

IP may have a port. It opens no socket, and heeds this shell's CORDON_UNSAFE_ALLOW. It exits 0 if
the address is allowed, and 1 if it is refused.`, func(_ context.Context, args []string) error {
		target, err := netip.ParseAddrPort(args[0])
		if err != nil {
			addr, err := netip.ParseAddr(strings.TrimSuffix(strings.TrimPrefix(args[0], "["), "]"))
			if err != nil {
				return badUsage("%.80q is not an IP address, and names are not looked up here: write it as 192.0.2.1, 192.0.2.1:443 or 2001:db8::1", args[0])
			}
			target = netip.AddrPortFrom(addr, 0)
		}
		allow, err := exceptions("CORDON_UNSAFE_ALLOW")
		if err != nil {
			return err
		}
		verdict := egress.Policy{UnsafeAllow: allow}.CheckAddr(target)
		word, code := green("allowed"), error(nil)
		if !verdict.Allowed {
			word, code = red("refused"), exitFailed
		}
		_ = a.result(map[string]any{"address": args[0], "allowed": verdict.Allowed, "rule": verdict.Rule}, func() {
			a.out.print("%s is %s: %s\n", args[0], word, verdict.Rule)
		})
		return code
	})
	return group("egress", "Ask the network guard about an address", check)
}

// checkReach stops a local command before it spends an approval or a plan on a
// request that the guard would refuse, because this shell lacks the exception
// that the run began with. It looks up no name.
func (a *app) checkReach(ctx context.Context, api *client.Client, runID string, wouldSend func(run.CallRecord) bool) error {
	if a.local == nil {
		return nil
	}
	r, err := api.Run(ctx, runID)
	if err != nil {
		return nil //nolint:nilerr // the request that follows says why
	}
	allow, _ := exceptions("CORDON_UNSAFE_ALLOW") // checked when the stack was opened
	for _, c := range r.Calls {
		if c.Request == nil || !wouldSend(c) {
			continue
		}
		u, err := url.Parse(c.Request.URL)
		if err != nil {
			continue
		}
		port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
		written := net.JoinHostPort(u.Hostname(), port)
		target, err := netip.ParseAddrPort(strings.Replace(written, "localhost:", "127.0.0.1:", 1))
		if err == nil && !(egress.Policy{UnsafeAllow: allow}).CheckAddr(target).Allowed {
			return badUsage("%s goes to %s, which this process may not reach, so nothing was decided or sent: set CORDON_UNSAFE_ALLOW=%[2]s", c.ID, written)
		}
	}
	return nil
}

func exceptions(variable string) (egress.Exceptions, error) {
	allow, err := egress.ParseExceptions(os.Getenv(variable))
	if err != nil {
		return allow, badUsage("%s: %v", variable, err)
	}
	return allow, nil
}
