package gate

import (
	"testing"

	"github.com/cordon/cordon/internal/core/run"
)

func TestAWriteThatFormat1FingerprintedStaysBarred(t *testing.T) {
	b := newBench(t, "false")
	calls := b.admit(b.drafts(1), "pending")
	calls[0].Fingerprint = "as the first release took it"
	b.commit(calls, run.Reject)
	b.Origin.Run.FirstTurn = 2
	b.admit(b.drafts(2, 1), "pending denied")
}
