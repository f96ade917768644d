package loop

import (
	"bytes"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/evidence"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/front/service"
	"github.com/cordon/cordon/internal/store"
)

// verified returns a run's evidence, once it has passed the offline check.
func (w *world) verified(r *run.Record) []byte {
	w.Helper()
	export, err := w.service.Audit(ctx, admin, r.ID)
	w.check(err)
	_, err = evidence.Verify(export, publicKey)
	w.check(err)
	return export
}

func TestEvidenceSaysWhoDidWhat(t *testing.T) {
	w := newWorld(t)
	w.says(calls(refund(500)), done)
	w.push(sumRule)
	r := w.startAs(key("billing", service.RoleRun), service.Options{})
	_, err := w.service.Audit(ctx, admin, r.ID)
	w.expectRefusal(err, http.StatusConflict, "signed when it ends")
	r = w.decide(r, "t1c1", run.Approve)

	var types []string
	events := map[string]run.Event{}
	for line := range bytes.Lines(w.verified(r)) {
		var e run.Event
		w.check(json.Unmarshal(line, &e))
		types, events[e.Type] = append(types, e.Type), e
	}
	want := strings.Fields("run.started model.replied call.gated approval.requested approval.decided call.claimed call.ended model.replied run.ended seal")
	started, gated, decided, ended := events[run.EventStarted], events[run.EventGated], events[run.EventDecided], events[run.EventCallEnded]
	if digest := r.Calls[0].Digest; !slices.Equal(types, want) ||
		started.By != "billing" || started.AgentVersion != 1 || started.AgentDigest != r.AgentDigest ||
		gated.Digest != digest || !strings.HasPrefix(gated.Verdict.Rule, "rule 1") || decided.By != "admin" || decided.Digest != digest ||
		ended.Status != "succeeded" || !slices.Equal(ended.Addresses, []string{w.pay.Listener.Addr().String()}) {
		t.Errorf("the evidence is\n%s", w.verified(r))
	}

	published, err := w.service.AuditKey(ctx, admin)
	w.check(err)
	if parsed, err := evidence.ParseKey(run.JSON(published)); err != nil || !parsed.Equal(publicKey) {
		t.Errorf("the published key is %+v: %v", published, err)
	}
}

func TestNewerRecordIsRefused(t *testing.T) {
	w := newWorld(t)
	r := w.start()
	head := store.Key{Partition: "run/" + r.ID, Sort: "head"}
	w.check(w.store.Commit(ctx, store.Write{Key: head, Unconditional: true, Data: []byte(`{"data":{"id":[]},"format":3}`)}))
	if _, err := w.service.Run(ctx, admin, r.ID); err == nil || !strings.Contains(err.Error(), "upgrade Cordon") {
		t.Errorf("got %v", err)
	}
}
