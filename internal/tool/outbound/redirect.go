package outbound

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/tool"
)

// maxShownURL bounds what a server can put in the record by a redirect.
const maxShownURL = 2 << 10

// mayFollow reports whether a call may go on to a URL that the gate has not seen.
func mayFollow(spec agent.Tool, req tool.Request, env tool.Env, belowBase bool) bool {
	// A GET may be a write. Below a connector's base are the operations that it leaves out.
	return req.Effect == tool.Read && !tool.Pinned(spec, env) && (spec.Type != agent.Connector || !belowBase)
}

// showHop returns where a redirect leads as a prepared request would show it:
// without the query credential, or the path and query of a secret base_url.
func showHop(ctx context.Context, spec agent.Tool, vault *secret.Vault, hop *url.URL) string {
	origin, path := originOf(hop), hop.EscapedPath()
	var hidden []Field
	if spec.Auth != nil && spec.Auth.Type == queryAuth {
		hidden = append(hidden, Field{Name: spec.Auth.Name})
	}
	if IsSecret(spec.BaseURL) {
		// A call to another host has not read the secret, and may be led below it.
		base, err := realBase(ctx, vault, spec.BaseURL)
		if err != nil {
			return text.Cut(vault.ScrubString(origin), maxShownURL)
		}
		if base.holds(hop) {
			path, _ = canonicalPath(path) // holds has checked it
			path, hidden = strings.TrimPrefix(path, strings.TrimSuffix(base.path, "/")), append(hidden, base.query...)
		}
	}
	pairs := slices.DeleteFunc(strings.Split(hop.RawQuery, "&"), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return slices.ContainsFunc(hidden, func(f Field) bool { return tool.SameField(tool.Unescape(name), f.Name) })
	})
	shown := strings.TrimSuffix(origin+path+"?"+strings.Join(pairs, "&"), "?")
	return text.Cut(vault.ScrubString(shown), maxShownURL) // half a secret would not be recognised
}
