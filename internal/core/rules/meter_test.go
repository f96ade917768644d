package rules

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
)

func listOf(n int, item string) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }

// evaluated returns a condition's outcome, and the work that it took.
func evaluated(when string, q Question) (result string, work int, err error) {
	m := newMeter()
	ok, err := ruleScope.evaluate(m, when, ruleVariables(m, q))
	return outcome(ok, err), m.used, err
}

func TestWorkIsBounded(t *testing.T) {
	long := strings.Repeat("a", 1<<16)
	q := Question{Request: inspect(t, request("POST", "/", asJSON, fmt.Sprintf(
		`{"n":%s,"few":%s,"words":%s,"wrapped":[%[1]s],"long":%[4]q,"mid":%q,"path":"/%[4]s","flags":%[6]s}`,
		listOf(5000, "1"), listOf(40, "1"), listOf(2000, `"a"`), long, long[:4000], listOf(5000, "false"))))}
	expectStopped := func(when string) {
		t.Helper()
		m := newMeter()
		m.limit /= 20 // to be quick
		if _, err := ruleScope.evaluate(m, "[request.data].all(d, "+when+") || true", ruleVariables(m, q)); !errors.Is(err, errTooMuchWork) {
			t.Errorf("%s: got %v", when, err)
		}
	}
	for _, each := range []string{
		"d.wrapped == d.wrapped",
		"d.?wrapped == d.?wrapped",
		"!(2 in d.n)",
		"'a' in d.n || true",
		"d.n.sum() > 0",
		"size(d.values('n')) > 0",
		"size(d.values('n[x]')) == 0",
		"size(d.long) > 0",
		"!(d.long in d)",
		"{'a': 1}[?d.long].orValue(1) == 1",
		"size({d.long: 1}) == 1",
		"d.flags.exists_one(f, false) || true",
		"timestamp(0).getHours('Europe/Paris') + timestamp(0).getHours('Asia/Tokyo') >= 0 || true",
	} {
		expectStopped("d.words.all(i, " + each + ")")
	}
	for _, once := range []string{
		"d.long.indexOf(d.mid + 'b') < 0",
		"size(d.mid.replace('a', d.mid)) > 0",
		"size(d.words.join(d.long)) > 0",
		"size(d.words.map(w, d.long).join()) > 0",
		"size('%s'.format([d.words.map(w, d.long)])) > 0",
		"size((d.long + d.long + d.long + d.long + d.long).split('')) > 0",
		"d.few.all(i, dyn(d.path) != '/a')",
		"d.few.all(i, !d.path.startsWith('/b'))",
		"d.long.matches('a{1000}b')",
		"'a'.matches(d.long)",
		"'a'.matches('" + strings.Repeat("a{1000}", 40) + "')",
		"size([d.n]" + strings.Repeat(".map(l, l + l)", 12) + "[0]) > 0",
	} {
		expectStopped(once)
	}
}

func TestLargeWritesTakeTheSameWorkUnderLoad(t *testing.T) {
	var prices []string
	for i := range 1000 {
		prices = append(prices, fmt.Sprintf(`"ab-%d":%d`, i, i))
	}
	q := Question{
		Request: inspect(t, request("POST", "/", asJSON, `{"items":`+listOf(22_000, `{"sku":"ab-123","qty":2}`)+`}`)),
		Input:   json.RawMessage(`{` + strings.Join(prices, ",") + `}`),
	}
	for _, when := range []string{
		"request.data.items.all(i, i.qty < 5)",
		"request.data.items.all(i, i.sku.matches('^[a-z]+-[0-9]+$'))",
		"request.data.items.all(i, i.sku in run.input)",
		"request.data.values('items[qty]').sum() == 44000",
		"run.input.exists(k, k == 'ab-500')",
	} {
		_, alone, _ := evaluated(when, q)
		var group sync.WaitGroup
		for range 4 {
			group.Go(func() {
				if got, work, err := evaluated(when, q); got != "true" || work != alone || work > maxWork/5 {
					t.Errorf("%s: got %s, %v after %d units, and %d alone", when, got, err, work, alone)
				}
			})
		}
		group.Wait()
	}
}

func TestStandardFunctionsWorkUnderTheMeter(t *testing.T) {
	q := Question{Request: inspect(t, request("POST", "/", asJSON, `{"s":"a,b","n":7,"at":"2026-01-02T03:04:05Z"}`))}
	for when, want := range map[string]string{
		"request.data.s.split(',').join('-').replace('-', '', 1).upperAscii().substring(0, 1) == 'A'":  "true",
		"'%d'.format([request.data.n % 4]) == string(-(-3)) && type(request.data) == map":              "true",
		"timestamp(request.data.at).getHours('+01:00') == 4 && duration('1h') > duration('1m')":        "true",
		"{'a,b': 1}[request.data.s] == 1 && {'a': [1]}.a[0] == 1 && {'a': 1}.all(k, k == 'a')":         "true",
		"request.data.?x.or(request.data.?n).orValue(1) == 7 && !optional.none().hasValue()":           "true",
		"request.data.?n.optMap(n, n + 1).value() == 8 && [?request.data.?x] == [] && 'a' in {'a': 1}": "true",
		"(request.data.n > 1 ? {'a': 1} : {'a': 2}).a == 1 && [1, 2].exists_one(x, x > 1)":             "true",
		"[1].map(x, x > 0, [x].filter(y, y == x)) == [[1]] && bytes(request.data.s) == b'a,b'":         "true",
		"{'d': 1, 'b': 1, 'a': 1, 'c': 1, 'e': 1}.map(k, k) == ['a', 'b', 'c', 'd', 'e']":              "true",
		"request.data.?n == optional.of('7')":                                                          "error",
		"size(request.data.n) > 0":                                                                     "error",
		"request.data.s < 1":                                                                           "error",
	} {
		if got, _, err := evaluated(when, q); got != want {
			t.Errorf("%s: got %s, %v", when, got, err)
		}
	}
}
