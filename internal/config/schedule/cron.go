package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

var shorthands = map[string]string{
	"@HOURLY":   "0 * * * *",
	"@DAILY":    "0 0 * * *",
	"@MIDNIGHT": "0 0 * * *",
	"@WEEKLY":   "0 0 * * 0",
	"@MONTHLY":  "0 0 1 * *",
	"@YEARLY":   "0 0 1 1 *",
	"@ANNUALLY": "0 0 1 1 *",
}

var longestMonths = [...]int{1: 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31}

// parseUnix reads five-field cron, and also returns it in AWS's form.
func parseUnix(text string) (calendar, []string, error) {
	f := strings.Fields(cmp.Or(shorthands[text], text))
	if len(f) != 5 {
		return calendar{}, nil, fmt.Errorf(`cron has five fields (minute hour day month weekday), such as "0 7 * * MON-FRI", and this has %d; AWS's six go inside cron(…)`, len(f))
	}
	dayText, weekdayText := strings.ReplaceAll(f[2], "?", "*"), strings.ReplaceAll(f[4], "?", "*")
	c, err := parseCommon(f[0], f[1], f[3], "*")
	dayList, dayErr := days.parse(dayText)
	weekdayList, weekdayErr := unixWeekdays.parse(weekdayText)
	if err := cmp.Or(err, dayErr, weekdayErr); err != nil {
		return c, nil, err
	}
	for i := range weekdayList {
		weekdayList[i]++
	}

	expression := func(day, weekday string) string {
		return fmt.Sprintf("cron(%s %s %s %s %s *)", minutes.format(c.minutes), hours.format(c.hours), day, months.format(c.months), weekday)
	}
	byDay, byWeekday := onDays(dayList), onWeekdays(weekdayList)
	aws := []string{expression(days.format(dayList), "?"), expression("?", awsWeekdays.format(weekdayList))}
	dayStar, weekdayStar := dayText[0] == '*', weekdayText[0] == '*'
	switch {
	case weekdayStar && awsWeekdays.all(weekdayList):
		c.day, aws = byDay, aws[:1]
	case dayStar && days.all(dayList):
		c.day, aws = byWeekday, aws[1:]
	case dayStar || weekdayStar:
		return c, nil, errors.New("cron programs disagree on what */N means when both day fields are set: write it as a range, such as 1-31/2, to fire when either field matches")
	case !slices.ContainsFunc(c.months, func(month int) bool { return dayList[0] <= longestMonths[month] }):
		c.day, aws = byWeekday, aws[1:] // the other expression would never fire
	default:
		c.day = func(date time.Time) bool { return byDay(date) || byWeekday(date) }
	}
	for _, e := range aws {
		if len(e) > maxExpression {
			return c, nil, fmt.Errorf("in AWS's form its %d characters are over the limit of %d: split it in two", len(e), maxExpression)
		}
	}
	return c, aws, nil
}

// parseAWS reads what is inside cron(…).
func parseAWS(text string) (calendar, error) {
	f := strings.Fields(text)
	if len(f) != 6 {
		return calendar{}, fmt.Errorf("cron(…) has six fields (minute hour day month weekday year), such as cron(0 7 ? * MON-FRI *), and this has %d", len(f))
	}
	c, err := parseCommon(f[0], f[1], f[3], f[5])
	switch {
	case err != nil:
	case (f[2] == "?") == (f[4] == "?"):
		err = errors.New("in cron(…), exactly one of the day of the month and the day of the week must be ?")
	case f[4] == "?":
		c.day, err = parseAWSDay(f[2])
	default:
		c.day, err = parseAWSWeekday(f[4])
	}
	return c, err
}

func parseCommon(minute, hour, month, year string) (c calendar, _ error) {
	var errs [4]error
	c.minutes, errs[0] = minutes.parse(minute)
	c.hours, errs[1] = hours.parse(hour)
	c.months, errs[2] = months.parse(month)
	c.years, errs[3] = years.parse(year)
	return c, cmp.Or(errs[:]...)
}

func parseAWSDay(text string) (dayRule, error) {
	switch {
	case text == "L":
		return func(date time.Time) bool { return date.Day() == lastDay(date) }, nil
	case text == "LW":
		return func(date time.Time) bool { return date.Day() == nearestWorkday(date, lastDay(date)) }, nil
	case strings.HasSuffix(text, "W"):
		day, err := days.value(strings.TrimSuffix(text, "W"))
		return func(date time.Time) bool { return date.Day() == nearestWorkday(date, day) }, err
	}
	list, err := days.parse(text)
	return onDays(list), err
}

func parseAWSWeekday(text string) (dayRule, error) {
	if text == "L" {
		text = "SAT"
	}
	if name, ok := strings.CutSuffix(text, "L"); ok {
		weekday, err := awsWeekdays.value(name)
		on := onWeekdays([]int{weekday})
		return func(date time.Time) bool { return on(date) && date.Day()+7 > lastDay(date) }, err
	}
	if name, nth, ok := strings.Cut(text, "#"); ok {
		weekday, err := awsWeekdays.value(name)
		week, weekErr := field{name: "week after #", min: 1, max: 5}.value(nth)
		on := onWeekdays([]int{weekday})
		return func(date time.Time) bool { return on(date) && (date.Day()+6)/7 == week }, cmp.Or(err, weekErr)
	}
	list, err := awsWeekdays.parse(text)
	return onWeekdays(list), err
}
