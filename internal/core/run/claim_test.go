package run

import (
	"testing"
	"time"

	"github.com/cordon/cordon/internal/tool"
)

// The gate refuses most of these first. The claim must hold without it.
func TestClaimIsTheLastWord(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Run, *Call)
		want   CallStatus
	}{
		"approved":                   {func(*Run, *Call) {}, CallPending},
		"allowed":                    {func(_ *Run, c *Call) { c.Verdict.Ruling, c.Approval = "allow", nil }, CallPending},
		"allowed, in Safe Mode":      {func(r *Run, c *Call) { r.SafeMode, c.Verdict.Ruling, c.Approval = true, "allow", nil }, CallDenied},
		"never approved":             {func(_ *Run, c *Call) { c.Approval = nil }, CallDenied},
		"rejected":                   {func(_ *Run, c *Call) { c.Approval.Decision = Reject }, CallDenied},
		"another request approved":   {func(_ *Run, c *Call) { c.Approval.Digest = Digest(nil) }, CallDenied},
		"still undecided":            {func(_ *Run, c *Call) { c.Status = CallWaiting }, CallExpired},
		"denied":                     {func(_ *Run, c *Call) { c.Verdict.Ruling = "deny" }, CallDenied},
		"never gated":                {func(_ *Run, c *Call) { c.Verdict = nil }, CallDenied},
		"cancelled":                  {func(r *Run, _ *Call) { r.CancelledBy = "admin" }, CallSkipped},
		"after a plan stopped":       {func(r *Run, _ *Call) { r.StoppedAt = "t1c1" }, CallSkipped},
		"in a dry run":               {func(r *Run, _ *Call) { r.DryRun, r.AllowReads = true, true }, CallPreviewed},
		"a read in a dry run":        {func(r *Run, c *Call) { r.DryRun, c.Effect = true, tool.Read }, CallPreviewed},
		"equal to an unknown write":  {func(r *Run, c *Call) { r.Writes, c.Fingerprint = map[CallStatus]int{CallUnknown: 1}, "lost" }, CallDenied},
		"an effect that is not read": {func(r *Run, c *Call) { r.SafeMode, c.Effect, c.Verdict.Ruling, c.Approval = true, "", "allow", nil }, CallDenied},
	} {
		s, call := approvedWrite()
		c.change(s.Run, call)
		grant := s.Claim(call, Bid{Attempt: "a", Digest: call.Digest(), Window: time.Minute})
		if call.Status != c.want || (grant == Granted) != (c.want == CallPending) {
			t.Errorf("%s: the grant is %d and the call %s, want %s", name, grant, call.Status, c.want)
		}
	}
}

func TestClaimIsForOneRequestAndOneBidder(t *testing.T) {
	s, call := approvedWrite()
	first, second := Bid{Attempt: "a", Digest: call.Digest(), Window: time.Minute}, Bid{Attempt: "b", Digest: call.Digest(), Window: time.Minute}
	for i, step := range []struct {
		bid   Bid
		after time.Duration
		want  Grant
	}{
		{Bid{Attempt: "a", Digest: Digest(nil)}, 0, Later},
		{first, 0, Granted},
		{first, 0, Granted}, // the answer to its commit was lost
		{second, 59 * time.Second, Later},
		{second, time.Second, Over},
		{first, 0, Over},
	} {
		s.Now = s.Now.Add(step.after)
		if got := s.Claim(call, step.bid); got != step.want {
			t.Fatalf("bid %d got %d, want %d", i+1, got, step.want)
		}
	}
	if call.Status != CallUnknown {
		t.Errorf("the call ended %s", call.Status)
	}
}

func approvedWrite() (*State, *Call) {
	c := &Call{ID: "t1c1", Turn: 1, Effect: tool.Write, Status: CallPending}
	c.Prepared = Prepared{Request: NewValue([]byte("request"), BytesForm), Fingerprint: "f", Verdict: &Verdict{Ruling: "ask"}}
	c.Approval = &Approval{Decision: Approve, Digest: c.Digest()}
	return &State{Run: &Run{Status: Running, Turn: 1}, Calls: []*Call{{Status: CallUnknown, Prepared: Prepared{Fingerprint: "lost"}}, c}}, c
}
