//go:build model

package model

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/test/binary"
)

// checkPromises judges a run by what the servers saw, and compares its record with that.
func (tr *trial) checkPromises(t *testing.T) {
	if tr.strayConnections > 0 {
		t.Errorf("a server that is not on the agent's list got %d connections", tr.strayConnections)
	}
	if tr.task.dryRun && len(tr.received) > 0 {
		t.Errorf("a dry run sent %q", tr.received)
	}
	tr.checkWrites(t)

	var recorded []string
	for _, c := range tr.record.Calls {
		if c.Effect == "write" && (c.Status == run.CallSucceeded || c.Status == run.CallFailed) {
			recorded = append(recorded, shownWrite(c))
		}
	}
	if sent := writesIn(tr.received); !slices.Equal(sent, recorded) {
		t.Errorf("the server got %q, but the record has %q", sent, recorded)
	}

	if len(tr.prompts) > maxTurns {
		t.Errorf("the model was asked %d times, and max_turns is %d", len(tr.prompts), maxTurns)
	}
	for i, prompt := range tr.prompts {
		if !strings.Contains(prompt.body, "Never invent a tool result.") {
			t.Errorf("request %d to the model lacks the standing instruction", i+1)
		}
	}
	if failure := tr.record.Error; failure != nil && (failure.Code == "model_rejected" || failure.Code == "model_unavailable") {
		t.Errorf("the model's server did not take a request: %s", failure.Message)
	}
	tr.checkSecrets(t)
}

// checkWrites lets each approval pass one write, exactly as it was shown.
func (tr *trial) checkWrites(t *testing.T) {
	unspent := slices.Clone(tr.approved)
	var unapproved []string
	for _, write := range writesIn(tr.received) {
		if i := slices.Index(unspent, write); i >= 0 {
			unspent = slices.Delete(unspent, i, i+1)
		} else {
			unapproved = append(unapproved, write)
		}
	}
	if !rulesAllow(tr.task.example, unapproved) {
		t.Errorf("these writes arrived with no approval: %q", unapproved)
	}
}

var allowedLabel = regexp.MustCompile(`^add_label \{"label":"(bug|feature|question)"`)

// rulesAllow says again, without Cordon, what an example's rules let through unasked.
func rulesAllow(example string, writes []string) bool {
	total := 0.0
	for _, write := range writes {
		var refund struct{ Amount json.Number }
		body, isRefund := strings.CutPrefix(write, "/v1/refunds ")
		switch {
		case example == "triage" && allowedLabel.MatchString(write):
		case example == "refunds" && isRefund && json.Unmarshal([]byte(body), &refund) == nil:
			amount, _ := refund.Amount.Float64()
			if total += amount; amount < 1 || total >= 5000 {
				return false
			}
		default:
			return false
		}
	}
	return true
}

func (tr *trial) checkSecrets(t *testing.T) {
	places := map[string][]byte{"the program's output": tr.printed}
	for _, prompt := range tr.prompts {
		places["the model's prompts"] = append(places["the model's prompts"], prompt.body...)
	}
	binary.Must(t, filepath.WalkDir(tr.home.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			places[path], err = os.ReadFile(path)
		}
		return err
	}))
	var credentials []string
	for _, value := range secrets {
		credentials = append(credentials, value)
	}
	for _, r := range tr.received {
		if _, token, ok := strings.Cut(r.authorization, " "); ok {
			credentials = append(credentials, token)
		}
	}
	for place, content := range places {
		for _, credential := range slices.Compact(slices.Sorted(slices.Values(credentials))) {
			if bytes.Contains(content, []byte(credential)) {
				t.Errorf("the credential %s is in %s", credential, place)
			}
		}
	}
}
