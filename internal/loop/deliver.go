package loop

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/loop/notify"
	"github.com/cordon/cordon/statemachine"
)

// deliver makes one attempt. Its error makes the state machine try again.
func (s *Tasks) deliver(ctx context.Context, task statemachine.Task) error {
	r, err := s.Ledger.Run(ctx, task.Run)
	if err != nil {
		return err
	}
	d := r.PendingDelivery(task.Delivery)
	if d == nil {
		return nil
	}
	setup, err := s.Ledger.Setup(ctx, r.ID)
	if err != nil {
		return err
	}
	record, err := s.Ledger.Record(ctx, r.ID, r.BaseURL)
	if err != nil {
		return err
	}

	sender := notify.Sender{Network: s.Network, Secrets: secret.NewVault(s.Secrets)}
	problem := sender.Send(ctx, &setup.Agent, d, record)
	status, reason := run.Delivered, ""
	if problem != nil {
		status, reason = run.DeliveryPending, sender.Secrets.ScrubString(problem.Error())
		if errors.Is(problem, notify.ErrFinal) {
			status = run.DeliveryFailed
		}
	}
	err = s.changeDelivery(context.WithoutCancel(ctx), r.ID, d.ID, func(d *run.Delivery) { d.Tried(status, reason) })
	if err == nil && status == run.DeliveryPending {
		err = fmt.Errorf("delivery %s did not arrive: the run's record says why", d.ID)
	}
	return err
}

func (s *Tasks) giveUp(ctx context.Context, runID, id string) error {
	return s.changeDelivery(ctx, runID, id, func(d *run.Delivery) { d.Status = run.DeliveryFailed })
}

func (s *Tasks) changeDelivery(ctx context.Context, runID, id string, change func(*run.Delivery)) error {
	var d *run.Delivery
	_, err := s.Ledger.Update(ctx, runID, func(state *run.State) error {
		if d = state.Run.PendingDelivery(id); d != nil {
			change(d)
		}
		return nil
	})
	if err == nil && d != nil && d.Status != run.DeliveryPending {
		slog.InfoContext(ctx, "delivery ended", "run", runID, "delivery", id, "status", d.Status)
	}
	return err
}
