package engine

import (
	"context"
	"errors"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/statemachine"
)

// WakeDue wakes each of a run's waits that is over. The store decides and a
// token only wakes, so whoever finds both a token and a decision calls this.
func WakeDue(ctx context.Context, e Engine, s *run.State) error {
	var failures error
	for _, token := range s.DueTokens() {
		failures = errors.Join(failures, e.Wake(ctx, token))
	}
	return failures
}

// StartDeliveries starts each of a run's deliveries that has not been tried.
func StartDeliveries(ctx context.Context, e Engine, r *run.Run) error {
	var failures error
	for _, d := range r.PendingDeliveries() {
		if d.Attempts == 0 {
			failures = errors.Join(failures, e.StartDelivery(ctx, statemachine.DeliveryInput{Run: r.ID, Delivery: d.ID}))
		}
	}
	return failures
}
