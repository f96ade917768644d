//go:build aws

package aws

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	awsscheduler "github.com/aws/aws-sdk-go-v2/service/scheduler"

	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/stack/cloud"
	"github.com/cordon/cordon/internal/stack/cloud/scheduler"
	"github.com/cordon/cordon/internal/stack/cloud/secrets"
	"github.com/cordon/cordon/internal/store"
	"github.com/cordon/cordon/internal/store/bucket"
	"github.com/cordon/cordon/internal/store/dynamo"
	"github.com/cordon/cordon/internal/store/storetest"
	"github.com/cordon/cordon/test/aws/rig"
)

// TestAdapters has a stack of its own: moto goes through the whole table for each
// query, so the contract's items would slow every other test.
func TestAdapters(t *testing.T) {
	r, err := rig.Start(t.Context(), root, nil)
	check(t, err)
	defer r.Close()

	t.Run("expiry", func(t *testing.T) { testExpiry(t, r) })
	t.Run("table", func(t *testing.T) { storetest.Store(t, dynamo.New(r.Operator(), r.Template["Table"].Name)) })
	t.Run("bucket", func(t *testing.T) { storetest.Blobs(t, bucket.New(r.Operator(), r.Template["Bucket"].Name)) })
	t.Run("secrets", func(t *testing.T) { testSecrets(t, r) })
	t.Run("schedules", func(t *testing.T) { testSchedules(t, r) })
}

func testExpiry(t *testing.T, r *rig.Rig) {
	table := r.Template["Table"].Name
	check(t, dynamo.New(r.Operator(), table).Commit(t.Context(), store.Write{Key: store.Key{Partition: "p", Sort: "s"}, ExpiresAt: time.Unix(4e9, 0)}))
	out, err := dynamodb.NewFromConfig(r.Operator()).Scan(t.Context(), &dynamodb.ScanInput{TableName: &table})
	check(t, err)

	ttl := rig.Properties[struct {
		TimeToLiveSpecification struct{ AttributeName string }
	}](r.Template, "Table").TimeToLiveSpecification.AttributeName
	if got, ok := out.Items[0][ttl].(*types.AttributeValueMemberN); !ok || got.Value != "4000000000" {
		t.Errorf("the table's TTL attribute %q is %+v", ttl, got)
	}
}

func testSecrets(t *testing.T, r *rig.Rig) {
	ctx, s := t.Context(), secrets.New(r.Operator(), "cordon/a")
	check(t, secrets.New(r.Operator(), "cordon/ab").Put(ctx, "OTHER_STACK", "x", false))
	show := func(value string, err error) string {
		if _, missing := errors.AsType[*secret.MissingError](err); missing {
			return "missing"
		}
		check(t, err)
		return value
	}
	for i, step := range []struct {
		change func() error
		want   string // what a tool gets, what guest code gets, the list
	}{
		{func() error { return s.Put(ctx, "KEY", "1", false) }, "1 missing [{KEY false}]"},
		{func() error { return s.Put(ctx, "KEY", "2", false) }, "2 missing [{KEY false}]"},
		{func() error { return s.Put(ctx, "KEY", "3", true) }, "3 3 [{KEY true}]"},
		{func() error { return s.Put(ctx, "KEY", "4", false) }, "4 missing [{KEY false}]"},
		{func() error { return s.Delete(ctx, "KEY") }, "missing missing []"},
		{func() error { return s.Put(ctx, "KEY", "5", true) }, "5 5 [{KEY true}]"},
		{func() error { return s.Delete(ctx, "KEY") }, "missing missing []"},
	} {
		check(t, step.change())
		list, err := s.List(ctx)
		check(t, err)
		if got := fmt.Sprint(show(s.Get(ctx, "KEY")), " ", show(s.GetGuest(ctx, "KEY")), " ", list); got != step.want {
			t.Errorf("after step %d: %s, want %s", i+1, got, step.want)
		}
	}
	if got := show("no error", s.Delete(ctx, "KEY")); got != "missing" {
		t.Errorf("removing it again: %s", got)
	}
}

func testSchedules(t *testing.T, r *rig.Rig) {
	s := scheduler.New(r.Operator(), scheduler.Target{
		Group: r.Template["Schedules"].Name, Function: r.Template["ScheduleFunction"].Arn, Role: r.Template["SchedulerRole"].Arn,
	})
	weekdays := agent.Schedule{Name: "weekdays", Cron: "0 7 * * 1-5", Timezone: "Europe/Berlin"}
	often := agent.Schedule{Name: "often", Cron: "rate(2 hours)"}
	moved := agent.Schedule{Name: "often", Cron: "rate(3 hours)"}
	check(t, s.Sync(t.Context(), "report-2", []agent.Schedule{often}))

	const other = "report-2/often rate(2 hours) UTC"
	for _, step := range []struct {
		schedules []agent.Schedule
		want      []string
	}{
		{[]agent.Schedule{weekdays, often}, []string{other, "report/often rate(2 hours) UTC", "report/weekdays cron(0 7 ? * MON-FRI *) Europe/Berlin"}},
		{[]agent.Schedule{moved}, []string{other, "report/often rate(3 hours) UTC"}},
		{[]agent.Schedule{moved}, []string{other, "report/often rate(3 hours) UTC"}},
		{nil, []string{other}},
	} {
		check(t, s.Sync(t.Context(), "report", step.schedules))
		var got []string
		for _, stored := range schedules(t, r) {
			var firing cloud.Firing
			check(t, json.Unmarshal(fire(stored, time.Now()), &firing))
			got = append(got, fmt.Sprintf("%s/%s %s %s", firing.Agent, firing.Schedule, *stored.ScheduleExpression, *stored.ScheduleExpressionTimezone))
			if strings.HasPrefix(*stored.ScheduleExpression, "rate") && stored.StartDate == nil {
				t.Errorf("%s would fire on the push itself", *stored.Name)
			}
		}
		if slices.Sort(got); !slices.Equal(got, step.want) {
			t.Errorf("got %q\nwant %q", got, step.want)
		}
	}
}

func schedules(t *testing.T, r *rig.Rig) (all []*awsscheduler.GetScheduleOutput) {
	client, group := awsscheduler.NewFromConfig(r.Operator()), aws.String(r.Template["Schedules"].Name)
	list, err := client.ListSchedules(t.Context(), &awsscheduler.ListSchedulesInput{GroupName: group})
	check(t, err)
	for _, summary := range list.Schedules {
		stored, err := client.GetSchedule(t.Context(), &awsscheduler.GetScheduleInput{GroupName: group, Name: summary.Name})
		check(t, err)
		all = append(all, stored)
	}
	return all
}

// fire returns the event that Scheduler would send. Moto's schedules never fire.
func fire(stored *awsscheduler.GetScheduleOutput, at time.Time) []byte {
	return []byte(strings.ReplaceAll(*stored.Target.Input, "<aws.scheduler.scheduled-time>", at.UTC().Format(time.RFC3339)))
}
