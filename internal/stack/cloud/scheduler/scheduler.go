// Package scheduler keeps agents' schedules in a group of EventBridge Scheduler.
package scheduler

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/scheduler"
	"github.com/aws/aws-sdk-go-v2/service/scheduler/types"

	"github.com/cordon/cordon/internal/config/schedule"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/stack/cloud"
)

// Target says where schedules are kept and what they invoke.
type Target struct {
	Group    string
	Function string // ARN of the function that gets each [cloud.Firing]
	Role     string // ARN of the role that Scheduler invokes it with
}

// Scheduler creates and deletes schedules.
type Scheduler struct {
	client *scheduler.Client
	target Target
}

// New returns a Scheduler. It makes no request.
func New(config aws.Config, target Target) *Scheduler {
	return &Scheduler{client: scheduler.NewFromConfig(config), target: target}
}

// Sync makes the agent's schedules exactly these. It is safe to repeat.
//
// A schedule's name holds a digest of its definition. So an entry that did not
// change is not touched, and one that did is replaced before the old one goes.
func (s *Scheduler) Sync(ctx context.Context, agentName string, schedules []agent.Schedule) error {
	var wanted []*scheduler.CreateScheduleInput
	for _, entry := range schedules {
		inputs, err := s.define(agentName, entry)
		if err != nil {
			return err
		}
		wanted = append(wanted, inputs...)
	}
	stale, err := s.list(ctx, agentName)
	if err != nil {
		return fmt.Errorf("list the schedules of %s: %w", agentName, err)
	}
	for _, in := range wanted {
		if stale[*in.Name] {
			delete(stale, *in.Name)
			continue
		}
		_, err := s.client.CreateSchedule(ctx, in)
		if _, exists := errors.AsType[*types.ConflictException](err); err != nil && !exists {
			return fmt.Errorf("create schedule %s: %w", *in.Name, err)
		}
	}
	for name := range stale {
		_, err := s.client.DeleteSchedule(ctx, &scheduler.DeleteScheduleInput{GroupName: &s.target.Group, Name: &name})
		if _, gone := errors.AsType[*types.ResourceNotFoundException](err); err != nil && !gone {
			return fmt.Errorf("delete schedule %s: %w", name, err)
		}
	}
	return nil
}

func (s *Scheduler) list(ctx context.Context, agentName string) (map[string]bool, error) {
	names := map[string]bool{}
	pages := scheduler.NewListSchedulesPaginator(s.client, &scheduler.ListSchedulesInput{
		GroupName: &s.target.Group, NamePrefix: aws.String(namePrefix(agentName)),
	})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, summary := range page.Schedules {
			names[aws.ToString(summary.Name)] = true
		}
	}
	return names, nil
}

// define returns a schedule for each expression that an entry needs.
func (s *Scheduler) define(agentName string, entry agent.Schedule) ([]*scheduler.CreateScheduleInput, error) {
	spec, err := schedule.Parse(entry.Cron, entry.Timezone)
	if err != nil {
		return nil, err
	}
	var inputs []*scheduler.CreateScheduleInput
	for _, expression := range spec.AWS() {
		payload := cloud.FiringTemplate(agentName, entry.Name)
		in := &scheduler.CreateScheduleInput{
			GroupName:                  &s.target.Group,
			Name:                       aws.String(namePrefix(agentName) + label(entry.Name, expression, spec.Timezone(), payload, s.target.Function, s.target.Role)),
			ScheduleExpression:         &expression,
			ScheduleExpressionTimezone: aws.String(spec.Timezone()),
			FlexibleTimeWindow:         &types.FlexibleTimeWindow{Mode: types.FlexibleTimeWindowModeOff},
			State:                      types.ScheduleStateEnabled,
			Target:                     &types.Target{Arn: &s.target.Function, RoleArn: &s.target.Role, Input: &payload},
		}
		if spec.IsRate() {
			in.StartDate = aws.Time(spec.Next(time.Now())) // without one, a rate fires at once
		}
		inputs = append(inputs, in)
	}
	return inputs, nil
}

// namePrefix starts the names of an agent's schedules, and no other agent's.
func namePrefix(agentName string) string { return label(agentName) + "." }

var notInName = regexp.MustCompile(`[^0-9A-Za-z_-]`)

// label is the start of name, for people, and a digest of it and the rest. Two
// labels and a dot fit Scheduler's 64 characters.
func label(name string, rest ...string) string {
	digest := sha256.Sum256([]byte(name + "\x00" + strings.Join(rest, "\x00")))
	return fmt.Sprintf("%.18s-%x", notInName.ReplaceAllString(name, "_"), digest[:6])
}
