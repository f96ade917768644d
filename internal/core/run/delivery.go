package run

import (
	"slices"
	"time"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/agent"
)

// The kinds of receiver.
const (
	WebhookReceiver = "webhook"
	SlackReceiver   = "slack"
)

// Listener is a receiver's interest in one event. Index is its place in the
// agent's webhooks or approvals.notify.
type Listener struct {
	Event    string `json:"event"`
	Receiver string `json:"receiver"`
	Index    int    `json:"index"`
}

// ListenersOf returns who the agent tells of its runs.
func ListenersOf(a *agent.Agent) []Listener {
	var listeners []Listener
	for i, hook := range a.Webhooks {
		for _, event := range []string{agent.ApprovalRequested, agent.BatchRequested, agent.RunFinished} {
			if slices.Contains(hook.Events, event) {
				listeners = append(listeners, Listener{event, WebhookReceiver, i})
			}
		}
	}
	for i := range a.Approvals.Notify {
		listeners = append(listeners, Listener{agent.ApprovalRequested, SlackReceiver, i})
	}
	return listeners
}

// DeliveryStatus is where a delivery stands.
type DeliveryStatus string

// The statuses of a delivery.
const (
	DeliveryPending DeliveryStatus = "pending"
	Delivered       DeliveryStatus = "delivered"
	DeliveryFailed  DeliveryStatus = "failed"
)

// Delivery is one event on its way to one receiver.
type Delivery struct {
	ID string `json:"id"`
	Listener
	Call      string         `json:"call,omitempty"`
	Batch     string         `json:"batch,omitempty"` // if it is about one, whose first call is Call
	CreatedAt time.Time      `json:"created_at"`
	Status    DeliveryStatus `json:"status"`
	Attempts  int            `json:"attempts"`
	Reason    string         `json:"reason,omitempty"` // why the last attempt failed
}

func (s *State) announce(event string, about *Call) {
	r := s.Run
	for _, listener := range r.Listeners {
		wanted := listener.Event
		if listener.Receiver == SlackReceiver {
			wanted = agent.BatchRequested // people get one message, however many calls wait
		}
		// A program's calls are not announced singly. A webhook that would hear nothing gets the first.
		firstOnly := wanted == agent.ApprovalRequested && about != nil && about.Parent != "" &&
			!slices.Contains(r.Listeners, Listener{agent.BatchRequested, listener.Receiver, listener.Index})
		if firstOnly {
			wanted = agent.BatchRequested
		}
		if wanted != event || r.DryRun {
			continue
		}
		r.Announced++
		d := &Delivery{ID: deliveryID(r.ID, r.Announced), Listener: listener, CreatedAt: s.Now, Status: DeliveryPending}
		if about != nil {
			d.Call = about.ID
		}
		if event == agent.BatchRequested && !firstOnly {
			d.Batch = about.BatchID(r.ID)
		}
		s.Deliveries = append(s.Deliveries, d)
	}
}

// Pending reports whether the delivery has not ended.
func (d *Delivery) Pending() bool { return d.Status == DeliveryPending }

// Tried records an attempt that left the delivery with that status.
func (d *Delivery) Tried(status DeliveryStatus, reason string) {
	d.Attempts++
	d.Status, d.Reason = status, text.Cut(reason, 300)
}
