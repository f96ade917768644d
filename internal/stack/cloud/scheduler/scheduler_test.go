package scheduler

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/agent"
)

func TestNamesAreValidAndBelongToOneAgent(t *testing.T) {
	valid := regexp.MustCompile(`^[0-9A-Za-z_.-]{1,64}$`)
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.StringN(1, 100, -1).Draw(t, "agent")
		other := name + rapid.StringN(1, 5, -1).Draw(t, "suffix")
		inputs, err := new(Scheduler).define(other, agent.Schedule{Name: rapid.String().Draw(t, "entry"), Cron: "@daily"})
		if err != nil {
			t.Fatal(err)
		}
		got := *inputs[0].Name
		if !valid.MatchString(got) || !strings.HasPrefix(got, namePrefix(other)) || strings.HasPrefix(got, namePrefix(name)) {
			t.Fatalf("the schedule of %q is named %q", other, got)
		}
	})
}
