package schedule

import (
	"slices"
	"time"
)

// calendar is a set of wall-clock times. Its lists are sorted.
type calendar struct {
	minutes, hours, months, years []int
	day                           dayRule
}

// A dayRule is given a date as midnight UTC.
type dayRule func(date time.Time) bool

func (c calendar) next(after time.Time, location *time.Location) time.Time {
	_, offset := after.In(location).Zone()
	shown := after.UTC().Add(time.Duration(offset) * time.Second)
	y, m, d := shown.Date()
	for date := time.Date(y, m, d, 0, 0, 0, 0, time.UTC); date.Year() <= years.max; date = date.AddDate(0, 0, 1) {
		if !slices.Contains(c.months, int(date.Month())) || !c.day(date) || !slices.Contains(c.years, date.Year()) {
			continue
		}
		for _, hour := range c.hours {
			for _, minute := range c.minutes {
				wall := date.Add(time.Duration(hour)*time.Hour + time.Duration(minute)*time.Minute)
				if !wall.After(shown) {
					continue
				}
				if t, ok := firstInstant(wall, location); ok && t.After(after) {
					return t
				}
			}
		}
	}
	return time.Time{}
}

// firstInstant returns when the location's clocks first show wall, if they do.
// time.Date would not say which of a repeated hour's two instants it chose.
func firstInstant(wall time.Time, location *time.Location) (time.Time, bool) {
	for _, near := range []time.Duration{-24 * time.Hour, 24 * time.Hour} {
		_, offset := wall.Add(near).In(location).Zone()
		t := wall.Add(-time.Duration(offset) * time.Second).In(location)
		if _, actual := t.Zone(); actual == offset {
			return t, true
		}
	}
	return time.Time{}, false
}

func onDays(days []int) dayRule {
	return func(date time.Time) bool { return slices.Contains(days, date.Day()) }
}

// onWeekdays numbers Sunday 1, as AWS does.
func onWeekdays(weekdays []int) dayRule {
	return func(date time.Time) bool { return slices.Contains(weekdays, int(date.Weekday())+1) }
}

func lastDay(date time.Time) int { return date.AddDate(0, 1, -date.Day()).Day() }

// nearestWorkday returns the Monday to Friday that is closest to day in date's
// month, or 0 if the month has no such day.
func nearestWorkday(date time.Time, day int) int {
	if day > lastDay(date) {
		return 0
	}
	switch weekday := date.AddDate(0, 0, day-date.Day()).Weekday(); {
	case weekday == time.Saturday && day == 1:
		return 3
	case weekday == time.Saturday:
		return day - 1
	case weekday == time.Sunday && day == lastDay(date):
		return day - 2
	case weekday == time.Sunday:
		return day + 1
	}
	return day
}
