package dynamo

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/stack/cloud/cloudtest"
	"github.com/cordon/cordon/internal/store"
)

// The store's contract runs on moto, in test/aws. These are what moto cannot show.

func cancelled(code string) cloudtest.Reply {
	reply := cloudtest.Refusal("")
	reply.Body = `{"__type": "TransactionCanceledException", "CancellationReasons": [{"Code": "None"}, {"Code": "` + code + `"}]}`
	return reply
}

func TestCommitRetriesOnlyWhatWroteNothingAndMayPass(t *testing.T) {
	ok := cloudtest.OK("{}")
	for name, tc := range map[string]struct {
		replies []cloudtest.Reply
		want    string
	}{
		"a race, then success":  {[]cloudtest.Reply{cancelled("TransactionConflict"), ok}, "success"},
		"throttled once":        {[]cloudtest.Reply{cancelled("ThrottlingError"), ok}, "success"},
		"a race that was lost":  {[]cloudtest.Reply{cancelled("TransactionConflict"), cancelled("ConditionalCheckFailed")}, "conflict"},
		"races for ever":        {slices.Repeat([]cloudtest.Reply{cancelled("TransactionConflict")}, commitAttempts), "conflict"},
		"throttled for ever":    {slices.Repeat([]cloudtest.Reply{cancelled("ThrottlingError")}, commitAttempts), "error"},
		"an item that is wrong": {[]cloudtest.Reply{cancelled("ValidationError")}, "error"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			service := cloudtest.Serve(t, tc.replies...)
			err := New(service.Config, "table").Commit(t.Context(),
				store.Write{Key: store.Key{Partition: "p", Sort: "a"}}, store.Write{Key: store.Key{Partition: "p", Sort: "b"}})
			got := "success"
			if errors.Is(err, store.ErrConflict) {
				got = "conflict"
			} else if err != nil {
				got = "error"
			}
			if sent := len(strings.Fields(service.Operations())); got != tc.want || sent != len(tc.replies) {
				t.Errorf("%s (%v) after %d requests, want %s after %d", got, err, sent, tc.want, len(tc.replies))
			}
		})
	}
}

func TestReadsAreConsistentAndFollowEmptyPages(t *testing.T) {
	const item = `{"pk": {"S": "p"}, "sk": {"S": "b"}, "version": {"N": "3"}}`
	service := cloudtest.Serve(t,
		cloudtest.OK(`{"Item": `+item+`}`),
		cloudtest.OK(`{"Items": [], "LastEvaluatedKey": {"pk": {"S": "p"}, "sk": {"S": "a"}}}`),
		cloudtest.OK(`{"Items": [`+item+`]}`))
	s := New(service.Config, "table")
	if got, err := s.Get(t.Context(), store.Key{Partition: "p", Sort: "b"}); err != nil || got.Version != 3 {
		t.Fatalf("Get = %+v, %v", got, err)
	}
	if got, err := s.Query(t.Context(), store.Query{Partition: "p"}); err != nil || len(got) != 1 {
		t.Fatalf("Query = %+v, %v", got, err)
	}
	for i := range 3 {
		if !strings.Contains(service.Body(i), `"ConsistentRead":true`) {
			t.Errorf("this read may be stale: %s", service.Body(i))
		}
	}
}

func TestAKeyThatDynamoDBWouldRefuseIsNotFound(t *testing.T) {
	s := New(cloudtest.Serve(t).Config, "table")
	for _, key := range []store.Key{{Sort: "s"}, {Partition: "p"}, {Partition: strings.Repeat("p", 2049), Sort: "s"}, {Partition: "p", Sort: strings.Repeat("s", 1025)}} {
		if _, err := s.Get(t.Context(), key); !errors.Is(err, store.ErrNotFound) {
			t.Errorf("Get(%.20q) = %v", key, err)
		}
	}
}
