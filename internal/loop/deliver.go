package loop

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/loop/notify"
	"github.com/cordon/cordon/statemachine"
)

// startDeliveries never fails the run: the sweep starts whatever is lost here.
func (t *Tasks) startDeliveries(ctx context.Context, r *run.Run) {
	all, err := t.Ledger.Deliveries(ctx, r)
	for _, d := range all {
		if d.Pending() && d.Attempts == 0 {
			err = errors.Join(err, t.Engine.StartDelivery(ctx, statemachine.DeliveryInput{Run: r.ID, Delivery: d.ID}))
		}
	}
	if err != nil {
		slog.WarnContext(ctx, "delivery not started", "run", r.ID, "error", err)
	}
}

// deliver makes one attempt, or gives up. Its error makes the state machine try again.
func (t *Tasks) deliver(ctx context.Context, task statemachine.Task) error {
	r, err := t.Ledger.Run(ctx, task.Run)
	if err != nil {
		return err
	}
	all, err := t.Ledger.Deliveries(ctx, r)
	i := slices.IndexFunc(all, func(d *run.Delivery) bool { return d.ID == task.Delivery && d.Pending() })
	if i < 0 {
		return err
	}
	if task.Name == "give_up" {
		return t.changeDelivery(ctx, r, all[i], giveUp)
	}
	setup, err := t.Ledger.Setup(ctx, r.ID)
	if err != nil {
		return err
	}
	message := notify.Message{Delivery: all[i]}
	if message.Record, err = t.Ledger.Record(ctx, r.ID, r.BaseURL); err != nil {
		return err
	}
	// The record may have moved on from the batch.
	if turn, _, _ := run.ParseCallID(message.Call); message.Batch != "" {
		calls, err := t.Ledger.Calls(ctx, r.ID, turn)
		if err != nil {
			return err
		}
		batch := run.BatchOf(calls, calls[slices.IndexFunc(calls, func(c *run.Call) bool { return c.ID == message.Call })])
		message.Asked, message.InBatch = batch.Record(r.ID, r.BaseURL), map[string]bool{}
		for _, c := range batch {
			message.InBatch[c.ID] = true
		}
	}

	sender := notify.Sender{Network: t.Network, Secrets: secret.NewVault(t.Secrets)}
	problem := sender.Send(ctx, &setup.Agent, message)
	status, reason := run.Delivered, ""
	if problem != nil {
		status, reason = run.DeliveryPending, sender.Secrets.ScrubString(problem.Error())
		if errors.Is(problem, notify.ErrFinal) {
			status = run.DeliveryFailed
		}
	}
	err = t.changeDelivery(context.WithoutCancel(ctx), r, all[i], func(d *run.Delivery) { d.Tried(status, reason) })
	if err == nil && status == run.DeliveryPending {
		err = fmt.Errorf("delivery %s did not arrive: the run's record says why", task.Delivery)
	}
	return err
}

func giveUp(d *run.Delivery) { d.Status = run.DeliveryFailed }

func (t *Tasks) changeDelivery(ctx context.Context, r *run.Run, d *run.Delivery, change func(*run.Delivery)) error {
	now, err := t.Ledger.ChangeDelivery(ctx, r, *d, change)
	if err != nil || now.Pending() {
		return err
	}
	slog.InfoContext(ctx, "delivery ended", "run", r.ID, "delivery", d.ID, "status", now.Status)
	return t.Ledger.SettleDeliveries(ctx, r)
}
