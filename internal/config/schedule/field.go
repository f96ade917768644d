package schedule

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// field describes one column of a cron expression.
type field struct {
	name     string
	min, max int
	words    []string // for the values from min up
}

var (
	weekdayNames = strings.Fields("SUN MON TUE WED THU FRI SAT")

	minutes     = field{"minute", 0, 59, nil}
	hours       = field{"hour", 0, 23, nil}
	days        = field{"day of the month", 1, 31, nil}
	months      = field{"month", 1, 12, strings.Fields("JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC")}
	years       = field{"year", 1970, 2199, nil}
	awsWeekdays = field{"day of the week", 1, 7, weekdayNames}

	// Sunday is both 0 and 7.
	unixWeekdays = field{"day of the week", 0, 7, weekdayNames}
)

// parse reads a list of values, ranges and steps, and returns the values in order.
func (f field) parse(text string) ([]int, error) {
	var values []int
	for item := range strings.SplitSeq(text, ",") {
		span, stepText, stepped := strings.Cut(item, "/")
		step := 1
		if stepped {
			var ok bool
			if step, ok = number(stepText); !ok || step < 1 || step > f.max {
				return nil, fmt.Errorf("the %s's step %q must be from 1 to %d", f.name, stepText, f.max)
			}
		}
		first, last, err := f.span(span, stepped)
		if err != nil {
			return nil, err
		}
		// A range such as 22-2 or FRI-MON wraps round.
		cycle := f.max - f.min + 1
		if f.words != nil {
			cycle = len(f.words)
		}
		if last < first {
			last += cycle
		}
		for v := first; v <= last; v += step {
			values = append(values, f.min+(v-f.min)%cycle)
		}
	}
	slices.Sort(values)
	return slices.Compact(values), nil
}

func (f field) span(text string, stepped bool) (first, last int, err error) {
	if text == "*" {
		return f.min, f.max, nil
	}
	from, to, isRange := strings.Cut(text, "-")
	first, err = f.value(from)
	switch {
	case err != nil:
		return 0, 0, err
	case isRange:
		last, err = f.value(to)
		return first, last, err
	case stepped:
		return first, f.max, nil
	}
	return first, first, nil
}

func (f field) value(text string) (int, error) {
	if i := slices.Index(f.words, text); i >= 0 {
		return f.min + i, nil
	}
	if n, ok := number(text); ok && f.min <= n && n <= f.max {
		return n, nil
	}
	allowed := fmt.Sprintf("%d to %d", f.min, f.max)
	if f.words != nil {
		allowed += fmt.Sprintf(", or %s to %s", f.words[0], f.words[len(f.words)-1])
	}
	return 0, fmt.Errorf("the %s %q must be from %s", f.name, text, allowed)
}

func number(text string) (int, bool) {
	n, err := strconv.ParseUint(text, 10, 16)
	return int(n), err == nil
}

func (f field) all(values []int) bool { return len(values) == f.max-f.min+1 }

// format writes sorted values as a list of ranges, which every dialect reads alike.
func (f field) format(values []int) string {
	if f.all(values) {
		return "*"
	}
	word := func(v int) string {
		if f.words != nil {
			return f.words[v-f.min]
		}
		return strconv.Itoa(v)
	}
	var items []string
	for len(values) > 0 {
		n := 1
		for n < len(values) && values[n] == values[0]+n {
			n++
		}
		item := word(values[0])
		if n > 1 {
			item += "-" + word(values[n-1])
		}
		items, values = append(items, item), values[n:]
	}
	return strings.Join(items, ",")
}
