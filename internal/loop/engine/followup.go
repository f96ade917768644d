package engine

import (
	"context"
	"errors"

	"github.com/cordon/cordon/internal/core/ledger"
)

// WakeDue wakes a run whose wait is over. The store decides and a token only
// wakes, so anyone may call this at any time.
func WakeDue(ctx context.Context, e Engine, l *ledger.Ledger, id string) error {
	tokens, r, err := l.Tokens(ctx, id)
	if err != nil || r.Waits(l.Now()) {
		return err
	}
	var failures error
	for _, token := range tokens {
		if err = e.Wake(ctx, token); err == nil {
			err = l.DropToken(ctx, id, token)
		}
		failures = errors.Join(failures, err)
	}
	return failures
}
