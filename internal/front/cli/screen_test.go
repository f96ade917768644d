package cli

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/tool"
)

func printed(t *testing.T, print func(*screen)) string {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "screen"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	print(newScreen(file))
	data, err := os.ReadFile(file.Name())
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func hostileText(random *rand.Rand) string {
	pieces := []string{"a", "é", " ", "\n", "\r", "\t", "\b", "\x00", "\x1b[2J", "\x7f", "\u009b", "\u202e", "\u2066", "\u200b", "\u2028", "\U000e0041", "%s", "%", `"`, `\`}
	var b strings.Builder
	for range 1 + random.IntN(8) {
		b.WriteString(pieces[random.IntN(len(pieces))])
	}
	return b.String()
}

func TestNoFieldOfARunReachesTheTerminalRaw(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	some := func() string { return hostileText(random) }
	statuses := []run.CallStatus{run.CallWaiting, run.CallSucceeded, run.CallFailed, run.CallUnknown, run.CallDenied, run.CallRejected, run.CallPreviewed}
	for i := range 70 {
		c := run.CallRecord{
			ID: "t1c1", Turn: 1, Tool: some(), Effect: tool.Write, Status: statuses[i%len(statuses)], Reason: some(),
			Arguments: run.JSON(some()), Result: run.JSON(map[string]string{"result": some()}),
			Request:  &run.RequestRecord{Method: some(), URL: some(), Headers: map[string]string{some(): some()}, Body: run.JSON(some())},
			Verdict:  &run.Verdict{Ruling: "ask", Rule: some(), Reason: some()},
			Approval: &run.ApprovalRecord{Decision: run.Approve, DecidedBy: some(), Reason: some()},
		}
		r := &run.Record{
			Agent: some(), Prompt: some(), Input: run.JSON(some()), Output: some(), DryRun: i%2 == 0, Calls: []run.CallRecord{c},
			Replies: []run.Turn{{Number: 1, Text: some()}}, Error: &run.Error{Code: some(), Message: some()},
		}
		got := printed(t, func(s *screen) {
			printRun(s, r, false)
			printWholeCall(s, r, c)
			(&progress{callList: callList{screen: s}}).show(r)
			s.prose(r.Output)
			other := c
			other.Request = &run.RequestRecord{Method: some(), URL: c.Request.URL + "?" + some(), Headers: c.Request.Headers, Body: run.JSON(some())}
			printBatch(s, r.ID, &run.BatchRecord{}, []run.CallRecord{c, other})
		})
		if strings.ContainsFunc(got, text.Hidden) || strings.Contains(got, "%!") {
			t.Fatalf("run %d printed %q", i, got)
		}
	}
}

func TestSafeJSONLosesNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 500 {
		want := hostileText(random)
		var got string
		if safe := safeJSON(want); strings.ContainsFunc(safe, text.Hidden) || json.Unmarshal([]byte(safe), &got) != nil || got != want {
			t.Fatalf("%q became %s", want, safe)
		}
	}
}

func TestProseKeepsWhatWritingNeeds(t *testing.T) {
	for words, want := range map[string]string{
		"1\u00a0000\r\n€":            "1\u00a0000\n€\n",
		"\U0001f469\u200d\U0001f4bb": "\U0001f469\u200d\U0001f4bb\n",
		"pay\u200dpal":               "pay<U+200D>pal\n",
		"\u26a0\ufe0f\ufe0f":         "\u26a0\ufe0f<U+FE0F>\n",
		"sent\rrefused":              "sent<U+000D>refused\n",
	} {
		if got := printed(t, func(s *screen) { s.prose(words) }); got != want {
			t.Errorf("%q became %q, not %q", words, got, want)
		}
	}
}

func TestABodyIsLaidOutWithNothingLost(t *testing.T) {
	form := map[string]string{"content-type": "application/x-www-form-urlencoded; charset=utf-8"}
	deep := strings.Repeat("[", 5000) + strings.Repeat("]", 5000)
	for _, test := range []struct {
		body    string
		headers map[string]string
		want    string
	}{
		{`{"b":18446744073709551616,"a":1.10}`, nil, "{\n  \"b\": 18446744073709551616,\n  \"a\": 1.10\n}"},
		{"note=a%0Aamount+%3D+1&amount=900", form, "note = \"a\\namount = 1\"\namount = \"900\"\n"},
		{"a=%zz", form, "a=%zz"},
		{"a=1", nil, "a=1"},
		{deep, nil, deep},
		{`["\"` + deep + `"]`, nil, "[\n  \"\\\"" + deep + "\"\n]"},
	} {
		if got := layOut(test.body, test.headers); got != test.want {
			t.Errorf("%s became %q, not %q", test.body, got, test.want)
		}
	}
}
