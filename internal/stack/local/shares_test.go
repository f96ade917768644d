package local

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/statemachine"
)

func TestOneAgentsDeliveriesDelayNoOtherAgents(t *testing.T) {
	onMachine(t, func(m *machine) {
		var reads atomic.Int32
		answer := make(chan struct{})
		m.delivery = func(context.Context) error { <-answer; return nil }
		d := m.process(nil)
		d.agentOf = func(_ context.Context, delivery string) string { reads.Add(1); return delivery[:1] }
		go d.poll(m.Context())
		synctest.Wait()
		deliver := func(id string) {
			must(m, d.engine.StartDelivery(m.Context(), statemachine.DeliveryInput{Run: id, Delivery: id}))
		}
		for i := range maxDeliveries {
			deliver(fmt.Sprint("a", i))
		}
		deliver("b")
		time.Sleep(3 * pollInterval)
		before := reads.Load()
		time.Sleep(5 * pollInterval)
		m.expect(fmt.Sprint("deliver:", maxAgentDeliveries+1))
		if again := reads.Load() - before; again > 0 {
			m.Errorf("polls read the store %d more times", again)
		}

		close(answer)
		time.Sleep(time.Second)
		m.expect(fmt.Sprint("deliver:", maxDeliveries+1))
	})
}

func TestAServerCountsADeliveryAgainstItsAgentAndACommandDoesNot(t *testing.T) {
	const agent = `
name: refunds
model: {provider: script, script: [{answer: Done.}]}
webhooks: [{url: "http://127.0.0.1:9/hook", secret: "${secret:HOOK_KEY}", events: [run.finished]}]`
	synctest.Test(t, func(t *testing.T) {
		c := open(t, t.TempDir(), nil, "CORDON_SECRET_HOOK_KEY=whsec_"+strings.Repeat("a2V5", 8))
		c.reach(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
		name := "delivery/" + c.follow(c.start(agent), run.Succeeded).Deliveries[0].ID
		if share := c.driver.shareOf(name); share != "" {
			t.Errorf("a command counts it against %q", share)
		}
		c.serveOnPipes()
		if share := c.driver.shareOf(name); share != "refunds" {
			t.Errorf("a server counts it against %q", share)
		}
	})
}
