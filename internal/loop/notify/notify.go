// Package notify sends webhooks and Slack notifications, through the guard.
package notify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/core/secret"
)

// timeout is the least that Standard Webhooks recommends.
const timeout = 15 * time.Second

// ErrFinal is wrapped by the error of an attempt that should be the last.
var ErrFinal = errors.New("not tried again")

// Sender makes attempts at deliveries.
type Sender struct {
	Network egress.Policy
	Secrets *secret.Vault
}

// Message is what a delivery tells of. Its records have the approval links.
type Message struct {
	*run.Delivery
	Record *run.Record

	// If the delivery is about a batch: that, and the ids of all its calls.
	Asked   *run.BatchRecord
	InBatch map[string]bool
}

// Send makes one attempt.
func (s Sender) Send(ctx context.Context, a *agent.Agent, d Message) error {
	if d.Receiver == run.SlackReceiver {
		return s.post(ctx, a.Approvals.Notify[d.Index].URL, slackMessage(d), http.Header{})
	}
	hook := a.Webhooks[d.Index]
	key, err := s.Secrets.Expand(ctx, hook.Secret)
	if err != nil {
		return err
	}
	body := webhookBody(d)
	header, err := sign(key, d.ID, time.Now(), body)
	if err != nil {
		return err
	}
	return s.post(ctx, hook.URL, body, header)
}

func (s Sender) post(ctx context.Context, template string, body []byte, header http.Header) error {
	address, err := s.Secrets.Expand(ctx, template)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return fmt.Errorf("%s is not a URL", template)
	}
	req.Header = header
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "Cordon")

	// The body can hold an approval link, which is as good as a secret.
	network := s.Network
	network.Hosts, network.RequireTLS = []string{egress.HostOf(req.URL)}, true
	resp, err := network.Client().Do(req)
	if quoted, ok := errors.AsType[*url.Error](err); ok {
		return quoted.Err // without the URL, which may be a secret
	} else if err != nil {
		return err
	}
	_ = resp.Body.Close()
	switch {
	case resp.StatusCode == http.StatusGone:
		return fmt.Errorf("the receiver answered 410: %w", ErrFinal)
	case resp.StatusCode/100 != 2:
		return fmt.Errorf("the receiver answered %d", resp.StatusCode)
	}
	return nil
}
