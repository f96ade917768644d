package run

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/tool"
)

// turnOf has a call for each letter: r is a read, w a write that is allowed, c code,
// x a write that was denied, and R and W are a read and a write that ask.
func turnOf(letters string) *State {
	s := &State{Run: &Run{ID: NewID(time.Now()), Status: Running, ApprovalTTL: agent.Duration{Duration: time.Hour}}, Now: time.Now()}
	var calls []*Call
	for i, letter := range letters {
		c := &Call{ID: CallID(1, i+1), Turn: 1, Effect: tool.Write, Status: CallPending}
		c.Request, c.Verdict = NewValue([]byte(c.ID), BytesForm), &Verdict{Ruling: Allow}
		switch letter {
		case 'r', 'R':
			c.Effect = tool.Read
		case 'c':
			c.Effect, c.Verdict = tool.None, nil
		case 'x':
			c.Status = CallDenied
		}
		if letter == 'R' || letter == 'W' {
			c.Verdict.Ruling = Ask
		}
		calls = append(calls, c)
	}
	s.AddTurn(calls)
	return s
}

func TestOnlyWhatIsReadyCanBeClaimed(t *testing.T) {
	for letters, want := range map[string]string{
		"": "", "xx": "", "rrr": "123", "rrwr": "12", "wr": "1", "ww": "1", "xwr": "2", "rxr": "13",
		"rcr": "1", "cr": "1", "rRr": "1", "Rr": "1", "Ww": "1", "rWr": "1",
	} {
		s, got := turnOf(letters), ""
		for c := range s.Ready() {
			got += strings.TrimPrefix(c.ID, "t1c")
		}
		if got != want {
			t.Errorf("of %q, calls %q are ready, want %q", letters, got, want)
		}
		for i := range letters {
			s := turnOf(letters)
			c := s.Calls[i]
			waits := !c.Status.Ended() && !strings.Contains(want, fmt.Sprint(i+1))
			if grant := s.Claim(c, Bid{Attempt: "a", Digest: c.Digest()}); (grant == Later) != waits {
				t.Errorf("of %q, a bid for %s got %d", letters, c.ID, grant)
			}
		}
	}
}

func TestAWriteWaitsForTheLastOfTheReadsBeforeIt(t *testing.T) {
	s := turnOf("rrw")
	claim := func(i int) Grant { return s.Claim(s.Calls[i], Bid{Attempt: "a", Digest: s.Calls[i].Digest()}) }
	for _, i := range []int{0, 1} {
		if claim(i) != Granted || claim(2) != Later {
			t.Fatalf("with read %d on its way, the write is %+v", i+1, s.Calls[2])
		}
		s.Report(s.Calls[i], "a", "", Receipt{Status: CallSucceeded})
	}
	if claim(2) != Granted {
		t.Error("the write was not granted after the reads")
	}
}

func TestARefusedBatchDecisionChangesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		before func(*State)
		except []string
	}{
		"expired":   {before: func(s *State) { s.Now = s.Now.Add(time.Hour) }},
		"cancelled": {before: func(s *State) { s.Cancel("admin", "") }},
		"edited":    {before: func(s *State) { _ = s.Decide(s.Calls[2], Answer{Decision: Approve, Edit: turnOf("W").Calls[0]}) }},
		"rejected":  {before: func(s *State) { _ = s.DecideBatch(BatchOf(s.Calls, &Call{Turn: 1}), Answer{Decision: Reject}, nil) }},
		"an exception that is approved already": {
			before: func(s *State) { _ = s.Decide(s.Calls[2], Answer{Decision: Approve}) }, except: []string{"t1c3"},
		},
	} {
		s := turnOf("WWW")
		seen := BatchOf(s.Calls, &Call{Turn: 1}).Digest()
		c.before(s)
		before := string(JSON(s.Calls))
		if err := s.DecideBatch(BatchOf(s.Calls, &Call{Turn: 1}), Answer{Decision: Approve, Digest: seen}, c.except); !errors.Is(err, ErrTooLate) || string(JSON(s.Calls)) != before {
			t.Errorf("%s: got %v, and the calls are %s", name, err, JSON(s.Calls))
		}
	}
}

func TestABatchsLinkTakesEveryCallsLink(t *testing.T) {
	b := BatchOf(turnOf("WwRW").Calls, &Call{Turn: 1})
	if len(b) != 3 {
		t.Fatalf("the batch has %d calls, want those that ask", len(b))
	}
	for _, c := range b {
		before := b.LinkToken()
		if c.Approval.LinkToken += "x"; b.LinkToken() == before {
			t.Errorf("the batch's link can be worked out without that of %s", c.ID)
		}
	}
}
