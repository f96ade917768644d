//go:build aws

package aws

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sfn"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/test/aws/rig"
)

func (s *stack) testNoCallDenied(t *testing.T) {
	reported := map[string]bool{}
	for _, call := range s.Calls() {
		if key := call.Caller + call.Operation; call.Denied && !reported[key] {
			reported[key] = true
			t.Errorf("the role of %s does not allow %s, which needs %v", call.Caller, call.Operation, call.Needs)
		}
	}
}

// excused lists the grants that no scenario uses, as patterns, with the reason for each.
var excused = map[string]string{
	`^\w+Function logs:`: "Lambda writes the log with the function's role",
	`^\w+Function xray:`: "Lambda sends the trace with the function's role",
	`^\w+Machine managed-policy .*/AWSXrayWriteOnlyAccess$`: "SAM adds it for tracing",
}

func (s *stack) testNoGrantUnused(t *testing.T) {
	calls := s.Calls()
	// One transaction, written once, changes a run for every function. So the
	// policy for it is judged as a whole, and the rest for each role.
	shared := s.Template.PolicyGrants("RunsPolicy")
	used := func(holder string, grant rig.Grant) bool {
		return slices.ContainsFunc(calls, func(call rig.Call) bool {
			return (call.Caller == holder || slices.Contains(shared, grant)) && slices.ContainsFunc(call.Needs, grant.Covers)
		})
	}
	for _, holder := range slices.Concat(s.Template.OfType(rig.FunctionType), s.Template.OfType(rig.MachineType)) {
		for _, grant := range s.Template.Grants(holder) {
			if !isExcused(holder+" "+grant.String()) && !used(holder, grant) {
				t.Errorf("%s never used %s", holder, grant)
			}
		}
	}
}

func isExcused(grant string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(excused)), func(pattern string) bool {
		return regexp.MustCompile(pattern).MatchString(grant)
	})
}

var filterTerm = regexp.MustCompile(`\$\.(\w+) = "([^"]*)"`)

// testMetrics applies the template's metric filters to what the functions logged.
func (s *stack) testMetrics(t *testing.T) {
	var lines []object
	for _, function := range s.Template.OfType(rig.FunctionType) {
		if rig.Properties[rig.Function](s.Template, function).LoggingConfig.LogGroup != s.Template["Logs"].Name {
			continue
		}
		for line := range strings.Lines(s.lambda.Log(function)) {
			lines = append(lines, decode[object](t, []byte(line)))
		}
	}
	// The runs that failed had a bad model key, an aborted execution and one that timed out.
	for filter, want := range map[string]int{"FailedRunsMetric": 3, "UnknownWritesMetric": 1, "UndeliveredWebhooksMetric": 1} {
		terms := filterTerm.FindAllStringSubmatch(rig.Properties[struct{ FilterPattern string }](s.Template, filter).FilterPattern, -1)
		got := 0
		for _, line := range lines {
			if line["run"] != nil && !slices.ContainsFunc(terms, func(term []string) bool { return line[term[1]] != term[2] }) {
				got++
			}
		}
		if got != want {
			t.Errorf("%s counts %d, want %d", filter, got, want)
		}
	}
}

// testNothingLeaked looks for credentials in the logs, the executions' histories
// and everything that was written to the table or the bucket.
func (s *stack) testNothingLeaked(t *testing.T) {
	var logs, histories, stored strings.Builder
	for _, function := range s.Template.OfType(rig.FunctionType) {
		logs.WriteString(s.lambda.Log(function))
	}
	client := sfn.NewFromConfig(s.Operator())
	for _, machine := range s.Template.OfType(rig.MachineType) {
		list, err := client.ListExecutions(t.Context(), &sfn.ListExecutionsInput{StateMachineArn: new(s.Template[machine].Arn)})
		check(t, err)
		for _, execution := range list.Executions {
			history, err := client.GetExecutionHistory(t.Context(), &sfn.GetExecutionHistoryInput{ExecutionArn: execution.ExecutionArn})
			check(t, err)
			histories.Write(run.JSON(history.Events))
		}
	}
	for _, call := range s.Calls() {
		switch call.Service {
		case "s3":
			stored.Write(call.Body)
		case "dynamodb":
			for _, binary := range regexp.MustCompile(`"B":("[^"]*")`).FindAllSubmatch(call.Body, -1) {
				var data []byte
				check(t, json.Unmarshal(binary[1], &data))
				stored.Write(data)
			}
		}
	}

	credentials := append(slices.Collect(maps.Values(testSecretValues)), s.api.key)
	for place, text := range map[string]string{"the logs": logs.String(), "the histories": histories.String(), "the store": stored.String()} {
		if !strings.Contains(text, "t1c1") {
			t.Errorf("%s were not read", place)
		}
		for _, credential := range credentials {
			if strings.Contains(text, credential) {
				t.Errorf("%s is in %s", credential, place)
			}
		}
	}
	tokens := regexp.MustCompile(`"link_token":"([^"]+)"`).FindAllStringSubmatch(stored.String(), -1)
	if len(tokens) == 0 {
		t.Error("found no link token to look for")
	}
	for _, token := range tokens {
		if strings.Contains(logs.String(), token[1]) || strings.Contains(histories.String(), token[1]) {
			t.Errorf("the link token %s is in a log or a history", token[1])
		}
	}
	if log := s.lambda.Log("CodeFunction"); log != "" {
		t.Errorf("the code function had to compile, or failed: %s", log)
	}
}
