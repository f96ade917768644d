package notify

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/cordon/cordon/internal/core/run"
)

// CheckKey says why a secret cannot sign webhooks.
func CheckKey(key string) error {
	_, err := signer(key)
	return err
}

func signer(key string) (*standardwebhooks.Webhook, error) {
	hook, err := standardwebhooks.NewWebhook(key)
	if err != nil || strings.TrimPrefix(key, "whsec_") == "" {
		return nil, errors.New("a webhook's secret must be whsec_ and then base64: make one with `echo whsec_$(openssl rand -base64 32)`")
	}
	return hook, nil
}

func sign(key, id string, now time.Time, body []byte) (http.Header, error) {
	hook, err := signer(key)
	if err != nil {
		return nil, err
	}
	signature, err := hook.Sign(id, now, body)
	header := http.Header{}
	header.Set(standardwebhooks.HeaderWebhookID, id)
	header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	return header, err
}

// webhookBody is the run's record without what tools returned, which a
// receiver can fetch if it has the right to. Only the link that the event is
// about is in it.
func webhookBody(d Message) []byte {
	record := d.Record
	data := struct {
		run.Record
		Approval *run.ApprovalRecord `json:"approval,omitempty"`
		Call     *run.CallRecord     `json:"call,omitempty"`
	}{Record: *record}
	data.Replies, data.Deliveries, data.Calls = nil, nil, []run.CallRecord{}
	if d.Asked != nil {
		data.Batch = d.Asked
	} else if data.Batch != nil {
		data.Batch = new(*data.Batch)
		data.Batch.URL = ""
	}
	for _, c := range record.Calls {
		c.Result = nil
		if c.ID == d.Call && d.Asked == nil {
			data.Call, data.Approval = new(c), c.Approval
		} else if c.Approval != nil {
			c.Approval = new(*c.Approval)
			c.Approval.URL = ""
		}
		data.Calls = append(data.Calls, c)
	}
	return run.JSON(struct {
		Type      string    `json:"type"`
		Timestamp time.Time `json:"timestamp"`
		Data      any       `json:"data"`
	}{d.Event, d.CreatedAt, data})
}
